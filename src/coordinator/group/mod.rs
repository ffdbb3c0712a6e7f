//! The groups in one partition of `__consumer_offsets`: their members and their offsets.
//!
//! Everything here is a pure state machine. This file keeps the groups and their deadlines; who may
//! be a member is up to a group's protocol, [`classic`], [`consumer`] or [`share`].

mod assignor;
pub mod classic;
pub mod consumer;
mod embedded;
mod expiry;
mod machine;
mod membership;
mod offset_map;
mod offsets;
mod pending;
mod problems;
mod record;
mod requests;
mod roster;
mod rules;
pub mod share;
mod shares;
mod tally;
#[cfg(test)]
mod tests;
mod transactions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

pub use offsets::{Commit, PartitionCommit, TopicOffsets, TopicRef};
pub use record::Committed;
pub use rules::{NAME_BYTES_MAX, Rules};
pub use shares::{Share, TopicShare};

use self::classic::ClassicGroup;
use self::consumer::{ConsumerGroup, Kind, Replayed};
use self::membership::Membership;
use self::offset_map::Offsets;
use self::problems::Problems;
use self::record::Record;
use self::rules::Context;
use self::share::Ledgers;
use super::allowance::Charge;
use super::runtime::Step;
use super::timers::Timers;
use crate::metadata::Image;
use crate::metrics::GroupMetrics;
use crate::types::{ErrorCode, ProducerId, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    Empty,
    Stable,
    // Of the classic protocol.
    PreparingRebalance,
    CompletingRebalance,
    // Of the consumer protocol.
    Assigning,
    Reconciling,
}

impl GroupState {
    /// As Kafka spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Stable => "Stable",
            Self::PreparingRebalance => "PreparingRebalance",
            Self::CompletingRebalance => "CompletingRebalance",
            Self::Assigning => "Assigning",
            Self::Reconciling => "Reconciling",
        }
    }
}

/// A group in a few words.
#[derive(Debug, PartialEq)]
pub struct Listing {
    pub id: Arc<str>,
    /// The protocol between its members and the coordinator, as Kafka spells it.
    pub group_type: &'static str,
    pub protocol_type: Arc<str>,
    pub state: GroupState,
    pub members: usize,
}

#[derive(Debug)]
struct Group {
    membership: Membership,
    /// For its members.
    charge: Charge,
    offsets: Offsets,
}

pub struct GroupShard {
    rules: Rules,
    metrics: GroupMetrics,
    /// The newest that the shard has been shown, for steps that come without one.
    image: Image,
    groups: BTreeMap<Arc<str>, Group>,
    /// Empty once the shard is loaded.
    replayed: Replayed,
    /// What share groups have in place of offsets.
    ledgers: Ledgers,
    /// Each group's next deadline.
    timers: Timers,
    /// When to look for expired offsets; never, while there is no group.
    next_expiry: Option<Instant>,
    problems: Problems,
    /// The groups in which each open transaction has committed offsets.
    transactions: BTreeMap<ProducerId, BTreeSet<Arc<str>>>,
}

impl GroupShard {
    pub fn new(rules: Rules, metrics: GroupMetrics) -> Self {
        Self {
            ledgers: Ledgers::new(rules.delivery_memory.clone()),
            rules,
            metrics,
            image: Image::default(),
            groups: BTreeMap::new(),
            replayed: Replayed::default(),
            timers: Timers::default(),
            next_expiry: None,
            problems: Problems::default(),
            transactions: BTreeMap::new(),
        }
    }

    /// As in Kafka, each protocol's request finds only that protocol's groups.
    pub fn describe(&self, id: &str) -> Result<classic::Description, ErrorCode> {
        match &self.group(id)?.membership {
            Membership::Classic(group) => Ok(group.describe()),
            Membership::Consumer(_) | Membership::Share(_) => Err(ErrorCode::GroupIdNotFound),
        }
    }

    pub fn describe_consumer(&self, id: &str) -> Result<consumer::Description, Refusal> {
        require_id(id)?;
        Ok(self.group_of(id, Kind::Consumer)?.describe(&self.context()))
    }

    pub fn list(&self) -> impl Iterator<Item = Listing> {
        self.groups.values().map(|group| group.membership.listing())
    }

    /// Deletes a group that has no members, with its offsets.
    pub fn delete(&mut self, id: &str, step: &mut Step) -> Result<(), ErrorCode> {
        let group = self.group(id)?;
        if group.membership.state() != GroupState::Empty {
            return Err(ErrorCode::NonEmptyGroup);
        }
        // Compaction goes by key, so each offset needs a tombstone of its own.
        self.forget_offsets(id, group.offsets.select(|_, _| true), step);
        self.erase(id, step);
        Ok(())
    }

    /// Removes a group that has neither members nor offsets.
    fn erase(&mut self, id: &str, step: &mut Step) {
        let group = self.groups.remove(id).expect("the caller found it");
        if let Membership::Consumer(members) | Membership::Share(members) = group.membership {
            members.erase(step);
        }
        self.ledgers.erase(Some(id), |_, _| true, step.records);
        // For a group of any protocol, since replaying its offsets makes it a classic one.
        Record::Group(id, None).write(step.records);
        self.timers.cancel(id);
        self.problems.forget(id);
    }

    fn context(&self) -> Context<'_> {
        Context::new(&self.rules, &self.image)
    }

    fn group(&self, id: &str) -> Result<&Group, ErrorCode> {
        self.groups.get(id).ok_or(ErrorCode::GroupIdNotFound)
    }

    fn find(&self, id: &str, kind: Kind) -> Option<&ConsumerGroup> {
        self.groups.get(id)?.membership.of_kind(kind)
    }

    fn group_of(&self, id: &str, kind: Kind) -> Result<&ConsumerGroup, Refusal> {
        (self.find(id, kind)).ok_or_else(|| self.no_such_group(id, kind))
    }

    fn no_such_group(&self, id: &str, kind: Kind) -> Refusal {
        let message = match self.groups.contains_key(id) {
            true => format!("Group {id} is not a {} group.", kind.name()),
            false => format!("Group {id} not found."),
        };
        Refusal::new(ErrorCode::GroupIdNotFound, message)
    }

    /// Makes room for a group. It reaches the log with its first generation or offset.
    fn create(&mut self, id: &str, now: Instant) -> Result<(), ErrorCode> {
        if id.len() > NAME_BYTES_MAX {
            return Err(ErrorCode::InvalidGroupId);
        }
        if self.groups.len() >= self.rules.groups_max {
            return Err(ErrorCode::PolicyViolation);
        }
        self.entry(id);
        if self.groups.len() == self.rules.groups_max {
            let groups = self.groups.len();
            tracing::warn!(
                groups,
                "a partition of the offsets topic can take no more groups"
            );
        }
        self.plan_expiry(now);
        Ok(())
    }

    fn entry(&mut self, id: &str) -> &mut Group {
        if !self.groups.contains_key(id) {
            let id = Arc::<str>::from(id);
            let group = Group {
                membership: Membership::Classic(ClassicGroup::new(id.clone())),
                charge: Charge::new(self.rules.memory.clone()),
                offsets: Offsets::new(self.rules.offset_memory.clone()),
            };
            self.groups.insert(id, group);
        }
        self.groups.get_mut(id).expect("inserted above")
    }

    /// Runs whatever may move a group's deadline or change its size. `None` if there is no group.
    fn with_membership<T>(
        &mut self,
        id: &str,
        operation: impl FnOnce(&mut Membership, &Context) -> T,
    ) -> Option<T> {
        let group = self.groups.get_mut(id)?;
        let outcome = operation(
            &mut group.membership,
            &Context::new(&self.rules, &self.image),
        );
        group.membership.arm(&mut self.timers);
        group.charge.set(group.membership.held_bytes());
        Some(outcome)
    }
}

/// Offsets may be kept under the empty group id, but nobody may be a member of it.
fn require_id(id: &str) -> Result<(), ErrorCode> {
    match id {
        "" => Err(ErrorCode::InvalidGroupId),
        _ => Ok(()),
    }
}
