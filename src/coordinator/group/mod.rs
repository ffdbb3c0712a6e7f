//! The groups in one partition of `__consumer_offsets`: their members and their offsets.
//!
//! Everything here is a pure state machine. This file finds a request's group and keeps the
//! deadlines; who may be a member is up to the group's protocol, in [`classic`].

pub mod classic;
mod expiry;
mod offsets;
mod pending;
mod problems;
mod record;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

pub use offsets::{Commit, PartitionCommit, TopicOffsets, TopicRef};
pub use record::Committed;
pub use rules::{NAME_BYTES_MAX, Rules};

use self::classic::{ClassicGroup, Description, Identity, Join, JoinRefusal, Joined, Sync, Synced};
use self::offsets::Offsets;
use self::problems::Problems;
use self::record::Record;
use super::fields::Malformed;
use super::runtime::{Parked, StateMachine, Step};
use super::timers::Timers;
use crate::metadata::Image;
use crate::metrics::GroupMetrics;
use crate::record::Marker;
use crate::types::{ErrorCode, ProducerId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    Empty,
    PreparingRebalance,
    CompletingRebalance,
    Stable,
}

impl GroupState {
    /// As Kafka spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::PreparingRebalance => "PreparingRebalance",
            Self::CompletingRebalance => "CompletingRebalance",
            Self::Stable => "Stable",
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
    membership: ClassicGroup,
    offsets: Offsets,
}

impl Group {
    fn listing(&self) -> Listing {
        Listing {
            id: self.membership.id().clone(),
            group_type: "classic",
            protocol_type: self.membership.protocol_type().clone(),
            state: self.membership.state(),
            members: self.membership.member_count(),
        }
    }
}

pub struct GroupShard {
    rules: Rules,
    metrics: GroupMetrics,
    groups: BTreeMap<Arc<str>, Group>,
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
            groups: BTreeMap::new(),
            offset_bytes: 0,
            timers: Timers::default(),
            next_expiry: None,
            problems: Problems::default(),
            transactions: BTreeMap::new(),
        }
    }

    pub fn join(
        &mut self,
        id: &str,
        join: &Join,
        step: &mut Step,
    ) -> Result<Parked<Result<Joined, JoinRefusal>>, ErrorCode> {
        require_id(id)?;
        join.check(&self.rules)?;
        let founds = join.identity.member_id.is_empty() && !self.groups.contains_key(id);
        if founds {
            self.create(id, step.now)?;
        }
        if self
            .group(id)
            .is_ok_and(|group| group.membership.state() == GroupState::Empty)
        {
            self.review_subscriptions(id, step.now);
        }
        let holder = |shard: &Self| {
            let group = shard.groups.get(id)?;
            group.membership.holder(join.identity.instance_id?)
        };
        let before = holder(self);
        let outcome = self.as_member(id, join.identity, step.now, |group, rules| {
            group.join(join, rules, step)
        });
        if let (Some(before), Some(after)) = (before, holder(self))
            && before.member_id != after.member_id
        {
            self.note_takeover(id, before, after, step.now);
            self.review_subscriptions(id, step.now);
        }
        if founds && outcome.is_err() {
            self.groups.remove(id);
        }
        outcome
    }

    pub fn sync(
        &mut self,
        id: &str,
        sync: &Sync,
        step: &mut Step,
    ) -> Result<Parked<Result<Synced, ErrorCode>>, ErrorCode> {
        require_id(id)?;
        let (parked, completed) = self.as_member(id, sync.identity, step.now, |group, _| {
            let before = group.state();
            Ok((group.sync(sync, step)?, group.state() != before))
        })?;
        if completed {
            self.metrics.record_rebalance();
            self.review_subscriptions(id, step.now);
        }
        Ok(parked)
    }

    pub fn heartbeat(
        &mut self,
        id: &str,
        identity: Identity,
        generation: i32,
        step: &Step,
    ) -> Result<(), ErrorCode> {
        require_id(id)?;
        self.as_member(id, identity, step.now, |group, _| {
            group.heartbeat(identity, generation, step.now)
        })
    }

    /// Answers for each leaver in turn.
    pub fn leave(
        &mut self,
        id: &str,
        leavers: &[Identity],
        step: &mut Step,
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        require_id(id)?;
        let outcomes = self.with_membership(id, |group, _| Ok(group.leave(leavers, step)));
        Ok(outcomes.unwrap_or_else(|unknown| vec![Err(unknown); leavers.len()]))
    }

    pub fn describe(&self, id: &str) -> Result<Description, ErrorCode> {
        Ok(self.group(id)?.membership.describe())
    }

    pub fn list(&self) -> impl Iterator<Item = Listing> {
        self.groups.values().map(Group::listing)
    }

    /// Deletes a group that has no members, with its offsets.
    pub fn delete(&mut self, id: &str, step: &mut Step) -> Result<(), ErrorCode> {
        let group = self.group(id)?;
        if group.membership.state() != GroupState::Empty {
            return Err(ErrorCode::NonEmptyGroup);
        }
        // Compaction goes by key, so each offset needs a tombstone of its own.
        self.forget_offsets(id, group.offsets.select(|_, _| true), step);
        self.write(Record::Group(id, None), step);
        Ok(())
    }

    fn group(&self, id: &str) -> Result<&Group, ErrorCode> {
        self.groups.get(id).ok_or(ErrorCode::GroupIdNotFound)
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
                membership: ClassicGroup::new(id.clone()),
                offsets: Offsets::default(),
            };
            self.groups.insert(id, group);
        }
        self.groups.get_mut(id).expect("inserted above")
    }

    /// Runs a member's request, which may move its group's deadline.
    fn with_membership<T>(
        &mut self,
        id: &str,
        operation: impl FnOnce(&mut ClassicGroup, &Rules) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        let group = self.groups.get_mut(id).ok_or(ErrorCode::UnknownMemberId)?;
        let outcome = operation(&mut group.membership, &self.rules);
        group.membership.arm(&mut self.timers);
        outcome
    }

    /// As [`Self::with_membership`], for a request that a fenced process might have sent.
    fn as_member<T>(
        &mut self,
        id: &str,
        identity: Identity,
        now: Instant,
        operation: impl FnOnce(&mut ClassicGroup, &Rules) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        let outcome = self.with_membership(id, operation);
        if let (Err(ErrorCode::FencedInstanceId), Some(instance_id)) =
            (&outcome, identity.instance_id)
        {
            self.note_fenced(id, instance_id, identity.member_id, now);
        }
        outcome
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
            Record::Group(id, Some(stored)) => self.entry(id).membership.restore(&stored),
            Record::Group(id, None) => {
                let removed = self.groups.remove(id);
                self.offset_bytes -= removed.map_or(0, |group| group.offsets.held_bytes());
                self.timers.cancel(id);
                self.problems.forget(id);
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
        if let Some(record) = Record::decode(key, value)? {
            self.apply(record);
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
        for group in self.groups.values_mut() {
            group.membership.resume(step.now);
            group.membership.arm(&mut self.timers);
        }
        for id in Vec::from_iter(self.groups.keys().cloned()) {
            self.review_subscriptions(&id, step.now);
        }
        self.plan_expiry(step.now);
        self.forget_missing_topics(image, step);
    }

    fn handle_image(&mut self, old: &Image, new: &Image, step: &mut Step) {
        self.forget_deleted_topics(old, new, step);
    }

    fn handle_timeout(&mut self, step: &mut Step) {
        while let Some(id) = self.timers.pop_due(step.now) {
            let group = self
                .groups
                .get_mut(&id)
                .expect("timers go with their groups");
            group.membership.handle_timeout(step);
            group.membership.arm(&mut self.timers);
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
