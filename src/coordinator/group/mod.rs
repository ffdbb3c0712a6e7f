//! The groups in one partition of `__consumer_offsets`: their members and their offsets.
//!
//! Everything here is a pure state machine. This file keeps the groups and their deadlines; who may
//! be a member is up to a group's protocol, [`classic`] or [`consumer`].

mod assignor;
pub mod classic;
pub mod consumer;
mod embedded;
mod expiry;
mod membership;
mod memory;
mod offsets;
mod pending;
mod problems;
mod record;
mod requests;
mod rules;
mod shares;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Instant;

pub use memory::MemberMemory;
pub use offsets::{Commit, PartitionCommit, TopicOffsets, TopicRef};
pub use record::Committed;
pub use rules::{NAME_BYTES_MAX, Rules};
pub use shares::{Share, TopicShare};

use self::classic::ClassicGroup;
use self::consumer::{ConsumerGroup, Replayed};
use self::membership::Membership;
use self::memory::Charge;
use self::offsets::Offsets;
use self::problems::Problems;
use self::record::Record;
use self::rules::Context;
use super::fields::Malformed;
use super::runtime::{StateMachine, Step};
use super::timers::Timers;
use crate::metadata::{Image, TopicChange};
use crate::metrics::GroupMetrics;
use crate::record::Marker;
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
    /// What their offsets take in memory.
    offset_bytes: usize,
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
            rules,
            metrics,
            image: Image::default(),
            groups: BTreeMap::new(),
            replayed: Replayed::default(),
            offset_bytes: 0,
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
            Membership::Consumer(_) => Err(ErrorCode::GroupIdNotFound),
        }
    }

    pub fn describe_consumer(&self, id: &str) -> Result<consumer::Description, Refusal> {
        require_id(id)?;
        Ok(self.consumer_group(id)?.describe(&self.context()))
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
        group.membership.erase(step);
        self.timers.cancel(id);
        self.problems.forget(id);
    }

    fn context(&self) -> Context<'_> {
        Context::new(&self.rules, &self.image)
    }

    fn group(&self, id: &str) -> Result<&Group, ErrorCode> {
        self.groups.get(id).ok_or(ErrorCode::GroupIdNotFound)
    }

    fn consumer_group(&self, id: &str) -> Result<&ConsumerGroup, Refusal> {
        match self.groups.get(id).map(|group| &group.membership) {
            Some(Membership::Consumer(group)) => Ok(group),
            _ => Err(self.no_consumer_group(id)),
        }
    }

    fn no_consumer_group(&self, id: &str) -> Refusal {
        let message = match self.groups.contains_key(id) {
            true => format!("Group {id} is not a consumer group."),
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
                offsets: Offsets::default(),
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

    /// Has the consumer groups reassign the topics that were created, grown or deleted.
    fn follow_topics(&mut self, old: &Image, new: &Image, step: &mut Step) {
        let changed = new.changed_topics(old).filter_map(|change| match change {
            TopicChange::Created(topic) | TopicChange::Deleted(topic) => Some(topic),
            TopicChange::Changed { old, new } => {
                (old.partitions.len() != new.partitions.len()).then_some(new)
            }
        });
        let changed = Vec::from_iter(changed);
        if changed.is_empty() {
            return;
        }
        for group in self.groups.values_mut() {
            if let Membership::Consumer(consumer) = &mut group.membership {
                consumer.follow_topics(&changed, new, step);
                group.charge.set(consumer.held_bytes());
            }
        }
    }

    /// Changes the state the way that replay will.
    fn write(&mut self, record: Record, step: &mut Step) {
        record.write(step.records);
        match step.records.transaction {
            Some(producer) => self.apply_pending(producer.id, record),
            None => self.apply(record),
        }
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Offset(key, Some(committed)) => {
                let offsets = &mut self.entry(key.group).offsets;
                let added = committed.held_bytes();
                let replaced = offsets.insert(key.topic, key.partition, committed);
                self.offset_bytes += added;
                self.offset_bytes -= replaced.map_or(0, |old| old.held_bytes());
            }
            Record::Offset(key, None) => {
                if let Some(group) = self.groups.get_mut(key.group) {
                    let removed = group.offsets.remove(key.topic, key.partition);
                    self.offset_bytes -= removed.map_or(0, |old| old.held_bytes());
                }
            }
            Record::Group(id, Some(stored)) => {
                let group = ClassicGroup::restore(id.into(), &stored);
                self.entry(id).membership = Membership::Classic(group);
            }
            // A group that has moved to the consumer protocol keeps its offsets.
            Record::Group(id, None) => {
                let group = self.entry(id);
                group.membership = Membership::Classic(ClassicGroup::new(id.into()));
                if group.offsets.is_empty() {
                    self.groups.remove(id);
                }
            }
        }
    }
}

/// Offsets may be kept under the empty group id, but nobody may be a member of it.
fn require_id(id: &str) -> Result<(), ErrorCode> {
    match id {
        "" => Err(ErrorCode::InvalidGroupId),
        _ => Ok(()),
    }
}

impl StateMachine for GroupShard {
    fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Malformed> {
        match Record::decode(key, value)? {
            Some(record) => self.apply(record),
            None => self.replayed.apply(key, value)?,
        }
        Ok(())
    }

    fn replay_pending(
        &mut self,
        producer: ProducerId,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<(), Malformed> {
        if let Some(record) = Record::decode(key, value)? {
            self.apply_pending(producer, record);
        }
        Ok(())
    }

    fn replay_marker(&mut self, marker: &Marker) {
        self.apply_marker(marker);
    }

    fn handle_loaded(&mut self, image: &Image, step: &mut Step) {
        self.image = image.clone();
        for group in mem::take(&mut self.replayed).into_groups(&self.context(), step) {
            let membership = &mut self.entry(&group.id().clone()).membership;
            let old = mem::replace(membership, Membership::Consumer(group));
            // A crash in the middle of a conversion leaves the group under both protocols.
            if !old.is_deserted() {
                old.erase(step);
            }
        }
        for id in Vec::from_iter(self.groups.keys().cloned()) {
            self.with_membership(&id, |membership, _| {
                if let Membership::Classic(group) = membership {
                    group.resume(step);
                }
            });
            self.follow_up(&id, step);
            self.review_subscriptions(&id, step.now);
        }
        self.plan_expiry(step.now);
        self.forget_missing_topics(image, step);
    }

    fn handle_image(&mut self, old: &Image, new: &Image, step: &mut Step) {
        self.image = new.clone();
        if !self.groups.is_empty() {
            self.forget_deleted_topics(old, new, step);
            self.follow_topics(old, new, step);
        }
    }

    fn handle_timeout(&mut self, step: &mut Step) {
        while let Some(id) = self.timers.pop_due(step.now) {
            self.with_membership(&id, |group, _| group.handle_timeout(step));
            self.follow_up(&id, step);
        }
        self.handle_problem_timeouts(step.now);
        if self.next_expiry.take_if(|at| *at <= step.now).is_some() {
            self.expire(step);
            self.plan_expiry(step.now);
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [
            self.timers.next(),
            self.next_expiry,
            self.problems.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }
}
