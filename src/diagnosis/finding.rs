//! What can be wrong with a group, in words: what was seen, and what to do about it.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::words::{counted, listed, span};
use super::{Duel, Process, Split, TopicPartition};
use crate::types::Offset;

/// It displays as what was seen.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Finding {
    Offline {
        partitions: Vec<TopicPartition>,
    },
    NoMembers {
        lag: u64,
    },
    IdleMembers {
        members: usize,
        partitions: usize,
        idle: Vec<Process>,
    },
    FallingBehind {
        partitions: Vec<TopicPartition>,
        produced_per_second: f64,
        consumed_per_second: f64,
    },
    CatchingUp {
        lag: u64,
        seconds: u64,
    },
    Stuck {
        partitions: Vec<TopicPartition>,
        /// Where the first of them stands.
        offset: Option<Offset>,
        owner: Process,
        commits_others: bool,
        watched_seconds: u64,
    },
    RetentionNear {
        partitions: Vec<TopicPartition>,
        /// `None` if it is the limit on size that is near.
        seconds_left: Option<u64>,
    },
    UnreadDeleted {
        partitions: Vec<TopicPartition>,
        records: u64,
    },
    CommitPastEnd {
        partitions: Vec<TopicPartition>,
    },
    SubscriptionsDiffer(Split),
    InstanceFenced(Duel),
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |partitions: &[TopicPartition]| listed(partitions.iter(), ", ");
        let time = |seconds: &u64| span(Duration::from_secs(*seconds));
        match self {
            Self::Offline { partitions } => write!(
                f,
                "Nothing can be read from what is offline, and the lag leaves it out: {}.",
                names(partitions)
            ),
            Self::NoMembers { lag } => write!(
                f,
                "Records are arriving and the group has no member to read them: {} unread.",
                counted(*lag, "record")
            ),
            Self::IdleMembers {
                members,
                partitions,
                idle,
            } => write!(
                f,
                "Members outnumber partitions, {members} to {partitions}, which leaves nothing to \
                 read for {}.",
                listed(idle.iter(), ", ")
            ),
            Self::FallingBehind {
                partitions,
                produced_per_second,
                consumed_per_second,
            } => write!(
                f,
                "Consumption is slower than production in {}: {produced_per_second:.1} records a \
                 second arrive and {consumed_per_second:.1} are consumed.",
                names(partitions)
            ),
            Self::CatchingUp { lag, seconds } => write!(
                f,
                "The group is {} behind and will catch up in about {} at this pace.",
                counted(*lag, "record"),
                time(seconds)
            ),
            Self::Stuck {
                partitions,
                offset,
                owner,
                commits_others,
                watched_seconds,
            } => {
                let names = names(partitions);
                match (partitions.len(), offset) {
                    (1, Some(offset)) => write!(f, "Partition {names} is stuck at offset {offset}"),
                    (1, None) => write!(f, "Partition {names} is stuck before its first commit"),
                    _ => write!(f, "Partitions {names} are stuck"),
                }?;
                write!(f, ": the owner, {owner}, is alive ")?;
                match commits_others {
                    true => write!(f, "and commits its other partitions."),
                    false => write!(f, "but committed nothing in {}.", time(watched_seconds)),
                }
            }
            Self::RetentionNear {
                partitions,
                seconds_left,
            } => {
                let names = names(partitions);
                write!(
                    f,
                    "Retention is about to delete unread records in {names}: "
                )?;
                match seconds_left {
                    Some(0) => write!(f, "the oldest are already past retention.ms."),
                    Some(left) => write!(f, "the oldest reach retention.ms in {}.", time(left)),
                    None => write!(f, "the backlog takes up most of retention.bytes."),
                }
            }
            Self::UnreadDeleted {
                partitions,
                records,
            } => write!(
                f,
                "The group lost {} in {}, deleted before it got there.",
                counted(*records, "record"),
                names(partitions)
            ),
            Self::CommitPastEnd { partitions } => write!(
                f,
                "The commit lies past the end of the log in {}, so the lag there means nothing.",
                names(partitions)
            ),
            Self::SubscriptionsDiffer(split) => split.fmt(f),
            Self::InstanceFenced(duel) => duel.fmt(f),
        }
    }
}

impl Finding {
    /// What to do about it.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Offline { .. } => {
                "Start any broker that is down. If a broker's log tells of damage, stop it and \
                 run `klamm check`."
            }
            Self::NoMembers { .. } => "Start its consumers, or delete the group if it is retired.",
            Self::IdleMembers { partitions: 0, .. } => {
                "No topic that they subscribe to exists: check the names, or create the topics."
            }
            Self::IdleMembers { .. } => {
                "Unless they are meant as standbys, run fewer members or add partitions."
            }
            Self::FallingBehind { .. } => {
                "The backlog will not shrink. Make the consumers faster or add members, and \
                 partitions once each member has only one."
            }
            Self::CatchingUp { .. } => "Wait, or add members to shorten it.",
            Self::Stuck {
                commits_others: true,
                ..
            } => {
                "Look in its log for a record that it keeps failing on, or a pause that it never \
                 ended. To skip the record, stop the group and shift the partition's offset by 1."
            }
            Self::Stuck { .. } => {
                "Look in its log for a record that it keeps failing on, or a call that hangs, and \
                 restart it. If it just commits rarely, watch with a longer window."
            }
            Self::RetentionNear { .. } => {
                "Raise the topic's retention now, and lower it again once the group has caught up."
            }
            Self::UnreadDeleted { .. } => {
                "Its consumers will go on from where their auto.offset.reset says. Reset the \
                 group to the start to keep all that is left, and raise the topic's retention."
            }
            Self::CommitPastEnd { .. } => {
                "A consumer that starts there may skip records. Reset the group to a time before \
                 the offsets were set or the log was restored."
            }
            Self::SubscriptionsDiffer(_) => {
                "That is harmless during a deployment. Otherwise two applications share a \
                 group.id and rebalance each other: give each its own."
            }
            Self::InstanceFenced(_) => "Give each process its own group.instance.id, or stop one.",
        }
    }
}
