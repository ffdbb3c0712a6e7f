//! A shard as the runtime drives it: records, loads, images and time.

use std::collections::BTreeSet;
use std::mem;
use std::time::Instant;

use super::GroupShard;
use super::classic::ClassicGroup;
use super::membership::Membership;
use super::record::Record;
use crate::coordinator::fields::Malformed;
use crate::coordinator::runtime::{StateMachine, Step};
use crate::metadata::{Image, TopicChange};
use crate::record::Marker;
use crate::types::ProducerId;

impl StateMachine for GroupShard {
    fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Malformed> {
        match Record::decode(key, value)? {
            Some(record) => self.apply(record),
            None => {
                self.replayed.apply(key, value)?;
                self.ledgers.replay(key, value)?;
            }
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
            let id = group.id().clone();
            let membership = &mut self.entry(&id).membership;
            let old = mem::replace(membership, Membership::from(group));
            // A crash in the middle of a conversion leaves the group under both protocols.
            if !old.is_deserted() {
                Record::Group(&id, None).write(step.records);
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
        self.forget_stray_ledgers(image, step);
    }

    fn handle_image(&mut self, old: &Image, new: &Image, step: &mut Step) {
        self.image = new.clone();
        if self.groups.is_empty() {
            return;
        }
        let (mut deleted, mut changed) = (Vec::new(), BTreeSet::new());
        for change in new.changed_topics(old) {
            let topic = match change {
                TopicChange::Deleted(topic) => {
                    deleted.push(&**topic);
                    topic
                }
                TopicChange::Created(topic) => topic,
                TopicChange::Changed { old, new }
                    if old.partitions.len() != new.partitions.len() =>
                {
                    new
                }
                TopicChange::Changed { .. } => continue,
            };
            changed.insert(&*topic.name);
        }
        if !deleted.is_empty() {
            self.forget_topics(&deleted, step);
        }
        if !changed.is_empty() {
            self.follow_topics(&changed, new, step);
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

impl GroupShard {
    /// Has the groups reassign the topics that were created, grown or deleted.
    fn follow_topics(&mut self, changed: &BTreeSet<&str>, image: &Image, step: &mut Step) {
        for group in self.groups.values_mut() {
            if let Membership::Consumer(consumer) | Membership::Share(consumer) =
                &mut group.membership
            {
                consumer.follow_topics(changed, image, step);
                group.charge.set(consumer.held_bytes());
            }
        }
    }

    /// Changes the state the way that replay will.
    pub(super) fn write(&mut self, record: Record, step: &mut Step) {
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
                offsets.insert(key.topic, key.partition, committed);
            }
            Record::Offset(key, None) => {
                if let Some(group) = self.groups.get_mut(key.group) {
                    group.offsets.remove(key.topic, key.partition);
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
