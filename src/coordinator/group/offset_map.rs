//! One group's offsets, and the memory that they take.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::TopicOffsets;
use super::pending::Pending;
use super::record::{Committed, OffsetKey};
use crate::coordinator::allowance::{Allowance, Charge};
use crate::record::Marker;
use crate::types::ProducerId;

#[derive(Debug)]
pub(super) struct Offsets {
    /// By topic name and partition. No topic's map is empty.
    settled: BTreeMap<Arc<str>, BTreeMap<i32, Committed>>,
    pending: Pending,
    /// For `settled`.
    charge: Charge,
}

/// Topic names and partitions.
pub(super) type Selection = Vec<(Arc<str>, i32)>;

impl Committed {
    /// About what it takes in memory, in a map whose nodes are half full.
    pub(super) fn held_bytes(&self) -> usize {
        160 + self.metadata.len()
    }
}

/// About what a group's first offset in a topic takes besides: a node of that map.
pub(super) fn topic_bytes(name: &str) -> usize {
    896 + name.len()
}

impl Offsets {
    pub fn new(memory: Arc<Allowance>) -> Self {
        Self {
            settled: BTreeMap::new(),
            pending: Pending::new(memory.clone()),
            charge: Charge::new(memory),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.settled.is_empty() && self.pending.is_empty()
    }

    pub fn insert(&mut self, topic: &str, partition: i32, new: Committed) {
        self.pending.supersede(topic, partition);
        self.settle(topic, partition, new);
    }

    pub fn insert_pending(&mut self, key: OffsetKey, producer: ProducerId, new: Committed) {
        self.pending.insert(key, producer, new);
    }

    pub fn end_transaction(&mut self, marker: &Marker) {
        for (topic, partition, committed) in self.pending.end(marker) {
            self.settle(&topic, partition, committed);
        }
    }

    fn settle(&mut self, topic: &str, partition: i32, new: Committed) {
        let bytes = new.held_bytes();
        if let Some(partitions) = self.settled.get_mut(topic) {
            let old = partitions.insert(partition, new);
            return (self.charge).exchange(old.map_or(0, |old| old.held_bytes()), bytes);
        }
        self.settled.insert(topic.into(), [(partition, new)].into());
        self.charge.exchange(0, topic_bytes(topic) + bytes);
    }

    pub fn remove(&mut self, topic: &str, partition: i32) {
        self.pending.supersede(topic, partition);
        let Some(partitions) = self.settled.get_mut(topic) else {
            return;
        };
        let mut freed = (partitions.remove(&partition)).map_or(0, |old| old.held_bytes());
        if partitions.is_empty() {
            self.settled.remove(topic);
            freed += topic_bytes(topic);
        }
        self.charge.exchange(freed, 0);
    }

    /// Whether `new` takes the place of an offset that is no smaller. In a transaction it waits
    /// beside that one, so only one producer at a time may do this.
    pub fn only_moves(
        &self,
        key: &OffsetKey,
        new: &Committed,
        transaction: Option<ProducerId>,
    ) -> bool {
        let old = self.get(key.topic, key.partition);
        let mut writers = self.pending.writers(key.topic, key.partition);
        old.is_some_and(|old| old.held_bytes() >= new.held_bytes())
            && transaction.is_none_or(|producer| writers.all(|writer| writer == producer))
    }

    pub fn is_unstable(&self, topic: &str, partition: i32) -> bool {
        self.pending.get(topic, partition).next().is_some()
    }

    /// The partitions in which every offset, pending ones too, is `wanted`.
    pub fn select(&self, wanted: impl Fn(&str, &Committed) -> bool) -> Selection {
        let all = self.settled.iter().flat_map(|(topic, partitions)| {
            partitions.keys().map(move |&partition| (topic, partition))
        });
        all.chain(self.only_pending())
            .filter(|&(topic, partition)| {
                self.versions(topic, partition).all(|it| wanted(topic, it))
            })
            .map(|(topic, partition)| (topic.clone(), partition))
            .collect()
    }

    /// All partitions of these topics, at the cost of the fewer: its own topics, or these.
    pub fn select_topics(&self, names: &BTreeSet<&str>) -> Selection {
        let settled = match self.settled.len() < names.len() {
            true => Vec::from_iter(
                self.settled
                    .iter()
                    .filter(|(it, _)| names.contains(&it[..])),
            ),
            false => Vec::from_iter(
                names
                    .iter()
                    .filter_map(|&it| self.settled.get_key_value(it)),
            ),
        };
        let settled = settled.into_iter().flat_map(|(topic, partitions)| {
            partitions.keys().map(move |&partition| (topic, partition))
        });
        let pending = self
            .only_pending()
            .filter(|(it, _)| names.contains(&it[..]));
        let all = settled.chain(pending);
        all.map(|(topic, partition)| (topic.clone(), partition))
            .collect()
    }

    fn only_pending(&self) -> impl Iterator<Item = (&Arc<str>, i32)> {
        (self.pending.partitions()).filter(|&(topic, index)| self.get(topic, index).is_none())
    }

    pub fn versions(&self, topic: &str, partition: i32) -> impl Iterator<Item = &Committed> {
        (self.get(topic, partition).into_iter()).chain(self.pending.get(topic, partition))
    }

    pub fn get(&self, topic: &str, partition: i32) -> Option<&Committed> {
        self.settled.get(topic)?.get(&partition)
    }

    pub fn by_topic(&self) -> Vec<TopicOffsets> {
        let topics = self.settled.iter().filter_map(|(name, partitions)| {
            Some(TopicOffsets {
                name: name.clone(),
                id: partitions.values().next()?.topic_id,
                partitions: partitions.clone().into_iter().collect(),
            })
        });
        topics.collect()
    }
}
