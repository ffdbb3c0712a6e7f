//! A consumer group to and from its records.
//!
//! Replay only collects the last value of each key, so the order that compaction leaves does not
//! matter. A group exists while its epoch record does. That is written last and erased first, and a
//! load sweeps up what a crash in between left.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::members::{Member, Profile};
use super::reconcile::{Holding, Progress};
use super::record::{self, AssignmentEpoch, Epoch, ShareEpoch, Value};
use super::{ConsumerGroup, Kind};
use crate::coordinator::fields::{Malformed, Reader};
use crate::coordinator::group::rules::Context;
use crate::coordinator::group::shares::Share;
use crate::coordinator::runtime::{Records, Step};

/// The consumer groups of a log that is being replayed.
#[derive(Debug, Default)]
pub struct Replayed(BTreeMap<Arc<str>, GroupRecords>);

#[derive(Debug, Default)]
struct GroupRecords {
    epoch: Option<Epoch>,
    share_epoch: Option<ShareEpoch>,
    assignment: Option<AssignmentEpoch>,
    members: BTreeMap<Arc<str>, MemberRecords>,
}

#[derive(Debug, Default, PartialEq)]
struct MemberRecords {
    profile: Option<Profile>,
    target: Option<Share>,
    holding: Option<Holding>,
}

impl Replayed {
    /// Passes over a type of record that is not a consumer group's.
    pub fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Malformed> {
        let mut key = Reader(key);
        let kind = key.i16()?;
        let (Epoch::KEY | ShareEpoch::KEY | Profile::KEY..=Holding::KEY) = kind else {
            return Ok(());
        };
        let id = key.string()?;
        let group = self.0.entry(id.into()).or_default();
        match kind {
            Epoch::KEY => group.epoch = record::read(value)?,
            ShareEpoch::KEY => group.share_epoch = record::read(value)?,
            AssignmentEpoch::KEY => group.assignment = record::read(value)?,
            _ => {
                let member_id = key.string()?;
                let member = group.members.entry(member_id.into()).or_default();
                match kind {
                    Profile::KEY => member.profile = record::read(value)?,
                    Share::KEY => member.target = record::read(value)?,
                    _ => member.holding = record::read(value)?,
                }
                if *member == MemberRecords::default() {
                    group.members.remove(member_id);
                }
            }
        }
        if group.epoch().is_none() && group.assignment.is_none() && group.members.is_empty() {
            self.0.remove(id);
        }
        Ok(())
    }

    pub fn into_groups(self, cx: &Context, step: &mut Step) -> Vec<ConsumerGroup> {
        let groups = self.0.into_iter();
        (groups.filter_map(|(id, records)| records.restore(id, cx, step))).collect()
    }
}

impl GroupRecords {
    fn epoch(&self) -> Option<(Kind, i32)> {
        let of_consumers = self.epoch.as_ref().map(|it| (Kind::Consumer, it.0));
        of_consumers.or(self.share_epoch.as_ref().map(|it| (Kind::Share, it.0.0)))
    }

    fn restore(self, id: Arc<str>, cx: &Context, step: &mut Step) -> Option<ConsumerGroup> {
        let found = self.epoch();
        let (Some((kind, epoch)), Some(assignment)) = (found, self.assignment) else {
            let kind = found.map_or(Kind::Consumer, |(kind, _)| kind);
            erase(&id, kind, self.members.keys(), step.records);
            return None;
        };
        let mut group = ConsumerGroup::at_epoch(id, kind, epoch);
        AssignmentEpoch(group.assignment_epoch, group.assigned_at) = assignment;
        for (id, records) in self.members {
            let (Some(profile), Some(holding)) = (records.profile, records.holding) else {
                record::erase_member(&group.id, &id, step.records);
                continue;
            };
            let member = Member {
                id,
                profile,
                target: records.target.unwrap_or_default(),
                holding,
                confirmed: false,
            };
            group.partitions += member.target.len();
            group.members.insert(member, cx.image);
        }
        group.resume(cx, step.now);
        // Topics may have changed while nobody was coordinator.
        if epoch == group.assignment_epoch && !group.is_target_current(cx) {
            group.next_epoch(step);
        }
        Some(group)
    }
}

fn write_epoch(group: &str, kind: Kind, epoch: Option<Epoch>, records: &mut Records) {
    match kind {
        Kind::Consumer => record::write(&[group], epoch.as_ref(), records),
        Kind::Share => record::write(&[group], epoch.map(ShareEpoch).as_ref(), records),
    }
}

fn erase<'a>(
    group: &str,
    kind: Kind,
    members: impl Iterator<Item = &'a Arc<str>>,
    records: &mut Records,
) {
    write_epoch(group, kind, None, records);
    record::write::<AssignmentEpoch>(&[group], None, records);
    members.for_each(|member| record::erase_member(group, member, records));
}

impl ConsumerGroup {
    /// Starts a group that was classic, or is new.
    pub fn found(&mut self, cx: &Context, step: &mut Step) {
        for Member { id, .. } in self.members.iter() {
            self.store_profile(id, step);
            self.store_target(id, step);
            self.store_holding(id, step);
        }
        self.store_assignment_epoch(step);
        self.store_epoch(step);
        self.resume(cx, step.now);
        // The leader's assignment may have been on its way out, or lack what is being revoked.
        self.inherited_target = !self.members.is_empty();
    }

    pub fn erase(&self, step: &mut Step) {
        let members = self.members.iter().map(|member| &member.id);
        erase(&self.id, self.kind, members, step.records);
    }

    /// Gives every member a whole session in which to find the coordinator.
    fn resume(&mut self, cx: &Context, now: Instant) {
        for id in self.members.ids() {
            let member = self.members.known(&id);
            let session = now + self.session_timeout(member, cx);
            if member.holding.progress == Progress::Revoking {
                let deadline = now + member.profile.rebalance_timeout;
                self.members.deadlines.set(&id, deadline);
            }
            self.members.sessions.set(&id, session);
        }
    }

    pub(super) fn store_epoch(&self, step: &mut Step) {
        write_epoch(&self.id, self.kind, Some(Epoch(self.epoch)), step.records);
    }

    pub(super) fn store_assignment_epoch(&self, step: &mut Step) {
        let value = AssignmentEpoch(self.assignment_epoch, self.assigned_at);
        record::write(&[&self.id], Some(&value), step.records);
    }

    pub(super) fn store_profile(&self, id: &str, step: &mut Step) {
        self.store_member(id, &self.members.known(id).profile, step);
    }

    pub(super) fn store_target(&self, id: &str, step: &mut Step) {
        self.store_member(id, &self.members.known(id).target, step);
    }

    pub(super) fn store_holding(&self, id: &str, step: &mut Step) {
        self.store_member(id, &self.members.known(id).holding, step);
    }

    fn store_member(&self, id: &str, value: &impl Value, step: &mut Step) {
        record::write(&[&self.id, id], Some(value), step.records);
    }
}
