//! Bringing one member to its target, so that no partition ever has two owners.
//!
//! A member first gives up what its target lacks, at its old epoch. Then it moves to the target's
//! epoch, and is given each of its partitions as soon as nobody else owns it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::members::Member;
use super::{ConsumerGroup, Kind};
use crate::coordinator::group::shares::Share;
use crate::coordinator::runtime::Step;
use crate::metadata::Image;
use crate::types::{PartitionId, TopicId};

/// Partitions, each with the member's epoch when it got it.
pub type Held = BTreeMap<PartitionId, i32>;

/// Numbered as in Kafka's records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Stable = 0,
    /// It stays at its old epoch until it has given up `revoking`.
    Revoking = 1,
    /// Others still own part of its target.
    Waiting = 2,
}

/// Where a member stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holding {
    pub epoch: i32,
    /// What it would send if the last answer was lost.
    pub previous_epoch: i32,
    pub progress: Progress,
    pub assigned: Held,
    pub revoking: Held,
}

impl Holding {
    /// What nobody else may have.
    pub fn owned(&self) -> impl Iterator<Item = PartitionId> {
        self.assigned.keys().chain(self.revoking.keys()).copied()
    }

    pub fn share(&self) -> Share {
        self.assigned.keys().copied().collect()
    }

    /// Keeps the partitions for a process that starts afresh, and so reads none of them yet.
    pub fn handed_over(&self, epoch: i32) -> Self {
        Self {
            epoch,
            assigned: self.assigned.keys().map(|&it| (it, 0)).collect(),
            ..Self::default()
        }
    }
}

/// A member that does not say what it owns may own anything.
fn may_own(owned: Option<&Share>, partitions: &Held) -> bool {
    (partitions.keys()).any(|&it| owned.is_none_or(|owned| owned.contains(it)))
}

impl ConsumerGroup {
    /// Takes a member as far as it can go, given what it says it owns. Returns whether its
    /// partitions changed.
    pub(super) fn reconcile(
        &mut self,
        id: &Arc<str>,
        owned: Option<&Share>,
        resubscribed: bool,
        image: &Image,
        step: &mut Step,
    ) -> bool {
        let member = self.members.known(id);
        let old = &member.holding;
        let new = match old.progress {
            Progress::Stable if old.epoch == self.assignment_epoch && !resubscribed => {
                return false;
            }
            Progress::Revoking if may_own(owned, &old.revoking) => match resubscribed {
                true => self.without_dropped_topics(member, image),
                false => return false,
            },
            _ => self.next_holding(member, owned, image),
        };
        if new == *old {
            return false;
        }
        let changed = !new.assigned.keys().eq(old.assigned.keys());
        let deadline = step.now + member.profile.rebalance_timeout;
        match new.progress {
            Progress::Revoking => self.members.deadlines.set(id, deadline),
            Progress::Stable | Progress::Waiting => self.members.deadlines.cancel(id),
        }
        self.members.set_holding(id, new);
        self.store_holding(id, step);
        changed
    }

    fn next_holding(&self, member: &Member, owned: Option<&Share>, image: &Image) -> Holding {
        let old = &member.holding;
        let target = self.wanted_target(member, image);
        let assigned = old.assigned.iter().map(|(&id, &since)| (id, since));
        let (mut assigned, revoking): (Held, Held) =
            assigned.partition(|&(partition, _)| target.contains(partition));
        if may_own(owned, &revoking) {
            return Holding {
                progress: Progress::Revoking,
                assigned,
                revoking,
                ..*old
            };
        }
        let epoch = self.assignment_epoch;
        for partition in target.iter() {
            // What it has just given up may be its own again.
            if self.kind == Kind::Share
                || self.members.owners(partition)
                    == usize::from(old.revoking.contains_key(&partition))
            {
                assigned.insert(partition, epoch);
            }
        }
        Holding {
            epoch,
            previous_epoch: match epoch == old.epoch {
                true => old.previous_epoch,
                false => old.epoch,
            },
            progress: match assigned.len() == target.len() {
                true => Progress::Stable,
                false => Progress::Waiting,
            },
            assigned,
            revoking: Held::new(),
        }
    }

    /// A member that is still giving up partitions also gives up those that it no longer asks for.
    fn without_dropped_topics(&self, member: &Member, image: &Image) -> Holding {
        let (wants, mut new) = (self.wants(member, image), member.holding.clone());
        let dropped = new.assigned.extract_if(.., |it, _| !wants(it.topic));
        new.revoking.extend(dropped);
        new
    }

    /// A target that is out of date may have topics that are gone, or that the member has dropped.
    fn wanted_target(&self, member: &Member, image: &Image) -> Share {
        let wants = self.wants(member, image);
        let topics = member.target.by_topic().filter(|&(id, _)| wants(id));
        topics.flat_map(|(_, all)| all).copied().collect()
    }

    fn wants<'a>(&'a self, member: &'a Member, image: &'a Image) -> impl Fn(TopicId) -> bool {
        let by_name = (self.members.subscriptions).filter(&member.profile.subscription);
        move |id| image.topic_by_id(id).is_some_and(|it| by_name(&it.name))
    }
}
