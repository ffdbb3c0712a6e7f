//! A group and the partitions that it reads, at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::{Notes, Process};
use crate::types::{Offset, Timestamp};

/// A record this young shows that its partition is in use.
pub const RECENT: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct TopicPartition {
    pub topic: Arc<str>,
    pub partition: i32,
}

impl TopicPartition {
    pub fn new(topic: &Arc<str>, partition: i32) -> Self {
        let topic = topic.clone();
        Self { topic, partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic.escape_debug(), self.partition)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Group {
    /// As Kafka spells it.
    pub state: String,
    /// `consumer` once consumers have joined; empty for a group that only holds offsets.
    pub protocol_type: String,
    pub assignor: String,
    pub members: Vec<Member>,
    /// `None` from a broker other than Klamm.
    pub notes: Option<Notes>,
}

impl Group {
    /// The protocol type of a share group.
    pub const SHARE: &str = "share";

    pub fn is_share_group(&self) -> bool {
        self.protocol_type == Self::SHARE
    }

    pub fn has_consumers(&self) -> bool {
        self.protocol_type == "consumer"
    }

    /// Only then do members' subscriptions and partitions mean anything.
    pub(super) fn has_settled_consumers(&self) -> bool {
        self.has_consumers() && self.state == "Stable"
    }

    /// The topics that its members ask for or hold. A pattern shows only in the latter.
    pub fn topics(&self) -> BTreeSet<&str> {
        let members = || self.members.iter();
        let asked = members()
            .flat_map(|member| &member.topics)
            .map(String::as_str);
        let held = members()
            .flat_map(|member| &member.partitions)
            .map(|id| &*id.topic);
        asked.chain(held).collect()
    }

    pub fn owners(&self) -> BTreeMap<&TopicPartition, &Member> {
        let members = self.members.iter();
        members
            .flat_map(|member| member.partitions.iter().map(move |id| (id, member)))
            .collect()
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Member {
    #[serde(flatten)]
    pub process: Process,
    pub topics: BTreeSet<String>,
    pub partitions: BTreeSet<TopicPartition>,
}

/// The limits past which a topic's records are deleted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    pub time: Option<Duration>,
    pub bytes: Option<u64>,
}

/// The first record at or after the committed offset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Oldest {
    /// There is none, though transaction markers may lie in between.
    Absent,
    /// It could not be read, or nothing is committed.
    Unknown,
    Found {
        timestamp: Timestamp,
        /// The mean stored size of it and its neighbours.
        bytes_per_offset: f64,
    },
}

#[derive(Clone, Debug)]
pub struct Partition {
    pub start: Offset,
    pub end: Offset,
    pub committed: Option<Offset>,
    pub oldest: Oldest,
    /// Whether it holds a record that is no older than [`RECENT`].
    pub has_recent: bool,
    pub retention: Retention,
}

impl Partition {
    /// The records still to read. Without a commit there is no telling where a consumer starts.
    pub fn lag(&self) -> Option<u64> {
        let committed = self.committed?;
        Some(match self.oldest {
            Oldest::Absent => 0,
            _ => lag(committed, self.start, self.end),
        })
    }

    /// The age of the oldest record still to read.
    pub fn lag_time(&self, now: Timestamp) -> Option<Duration> {
        match self.oldest {
            Oldest::Absent => Some(Duration::ZERO),
            Oldest::Found { timestamp, .. } if timestamp != Timestamp::NONE => {
                Some(now.since(timestamp))
            }
            _ => None,
        }
    }
}

/// The offsets between a commit and the end of its log, less those that are already deleted.
pub fn lag(committed: Offset, start: Offset, end: Offset) -> u64 {
    end.since(committed.max(start))
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub at: Timestamp,
    pub group: Group,
    /// All partitions of each topic that the group subscribes to or has offsets for,
    pub partitions: BTreeMap<TopicPartition, Partition>,
    /// but for those that are offline, of which only the commit is known.
    pub offline: BTreeMap<TopicPartition, Option<Offset>>,
}
