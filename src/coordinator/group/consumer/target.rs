//! The target assignment: when it is computed, and the group in an assignor's terms.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::members::{Member, Members};
use super::{ConsumerGroup, Kind, PARTITION_BYTES};
use crate::config::Assignor;
use crate::coordinator::group::assignor::{self, Demand};
use crate::coordinator::group::rules::Context;
use crate::coordinator::group::shares::Share;
use crate::coordinator::runtime::Step;
use crate::metadata::Image;
use crate::types::{PartitionId, TopicId};

/// A [`Demand`], and what its numbers stand for.
struct Plan<'a> {
    demand: Demand,
    topics: Vec<TopicId>,
    members: Vec<&'a Member>,
}

impl Plan<'_> {
    /// The members whose targets would change, with the new ones.
    fn changes(&self, kind: Kind, assignor: Assignor) -> Vec<(Arc<str>, Share)> {
        let identify = |(topic, index): assignor::Partition| PartitionId {
            topic: self.topics[topic],
            index: index as i32,
        };
        let shares = match kind {
            Kind::Consumer => assignor::assign(assignor, &self.demand),
            Kind::Share => assignor::sharing::assign(&self.demand),
        };
        let shares = shares
            .into_iter()
            .map(|share| Share::from_iter(share.into_iter().map(identify)));
        (self.members.iter().zip(shares))
            .filter(|(member, share)| member.target != *share)
            .map(|(member, share)| (member.id.clone(), share))
            .collect()
    }
}

impl ConsumerGroup {
    /// The one that most members ask for. The order of the setting breaks a tie.
    pub(super) fn assignor(&self, cx: &Context) -> Assignor {
        let offered = cx.rules.consumer().assignors.iter().copied();
        let chosen = offered.min_by_key(|&it| Reverse(self.members.votes_for(it)));
        chosen.expect("the setting is never empty")
    }

    /// Marks the assignment as out of date.
    pub(super) fn next_epoch(&mut self, step: &mut Step) {
        // Epochs below 1 are requests on the wire.
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
        self.store_epoch(step);
        if self.members.is_empty() {
            self.finish_assignment(0, step);
            self.assign_after = None;
            // Emptied maps keep a node each, and the group may stay for days for its offsets.
            self.members = Members::default();
        }
    }

    pub fn follow_topics(&mut self, changed: &BTreeSet<&str>, image: &Image, step: &mut Step) {
        if self.members.subscriptions.follow(changed, image) {
            self.next_epoch(step);
        }
    }

    pub(super) fn assign_if_due(&mut self, cx: &Context, step: &mut Step) {
        if self.epoch == self.assignment_epoch || self.assign_after > Some(step.now) {
            return;
        }
        self.assign_after = Some(step.now + cx.config(&self.id, self.kind).assignment_interval);
        let plan = self.plan(cx.image);
        let partitions: usize = plan.demand.topics.iter().sum();
        if !cx.rules.memory.has_room(self.growth(partitions)) {
            if !std::mem::replace(&mut self.starved, true) {
                tracing::warn!(
                    group = ?self.id,
                    partitions,
                    "a group keeps its old assignment, since the new one does not fit in the \
                     memory for members: raise klamm.memory.bytes"
                );
            }
            return;
        }
        for (id, target) in plan.changes(self.kind, self.assignor(cx)) {
            self.members.set_target(&id, target);
            self.store_target(&id, step);
        }
        self.finish_assignment(partitions, step);
    }

    /// The memory that an assignment of this many partitions needs beyond the last one's.
    pub(super) fn growth(&self, partitions: usize) -> usize {
        partitions.saturating_sub(self.partitions) * PARTITION_BYTES
    }

    /// Whether assigning now would change nothing.
    pub(super) fn is_target_current(&self, cx: &Context) -> bool {
        self.plan(cx.image)
            .changes(self.kind, self.assignor(cx))
            .is_empty()
    }

    fn finish_assignment(&mut self, partitions: usize, step: &mut Step) {
        self.partitions = partitions;
        self.starved = false;
        (self.assignment_epoch, self.assigned_at) = (self.epoch, step.timestamp);
        self.store_assignment_epoch(step);
    }

    fn plan(&self, image: &Image) -> Plan<'_> {
        let (mut demand, mut topics) = (Demand::default(), Vec::new());
        let (mut by_name, mut by_address) = (HashMap::default(), HashMap::default());
        for (subscription, names) in self.members.subscriptions.iter() {
            let number = |name| {
                *by_name.entry(name).or_insert_with(|| {
                    let topic = image.topic(name)?;
                    demand.topics.push(topic.partitions.len());
                    topics.push(topic.id);
                    Some(topics.len() - 1)
                })
            };
            let numbers = names.filter_map(number).collect();
            by_address.insert(Arc::as_ptr(subscription), demand.subscriptions.len());
            demand.subscriptions.push(numbers);
        }

        // A static member keeps its rank, and so its range, when it returns with a new member id.
        let mut members = Vec::from_iter(self.members.iter());
        members.sort_by_key(|member| {
            let instance_id = member.profile.instance_id.as_ref();
            (instance_id.is_none(), instance_id)
        });
        let by_id: HashMap<TopicId, usize> = topics.iter().copied().zip(0..).collect();
        let number = |it: PartitionId| Some((*by_id.get(&it.topic)?, it.index.try_into().ok()?));
        let describe = |member: &&Member| assignor::Member {
            subscription: by_address[&Arc::as_ptr(&member.profile.subscription)],
            previous: member.target.iter().filter_map(number).collect(),
        };
        demand.members = members.iter().map(describe).collect();
        Plan {
            demand,
            topics,
            members,
        }
    }
}
