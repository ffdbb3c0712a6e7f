//! Offsets committed in a transaction, which count only once its commit marker is in the log.
//!
//! Of two records for one partition, the later in the log wins, whichever is committed first: that
//! is all that compaction leaves of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::offset_map::topic_bytes;
use super::record::{Committed, OffsetKey};
use crate::coordinator::allowance::{Allowance, Charge};
use crate::record::{Marker, Outcome};
use crate::types::ProducerId;

/// In the order of the log, one for each producer, and never empty.
type Candidates = Vec<(ProducerId, Committed)>;

/// One group's.
#[derive(Debug)]
pub(super) struct Pending {
    /// By topic name and partition.
    topics: BTreeMap<Arc<str>, BTreeMap<i32, Candidates>>,
    charge: Charge,
}

fn held_bytes(candidates: &Candidates) -> usize {
    (candidates.iter().map(|(_, offset)| offset.held_bytes())).sum()
}

impl Pending {
    pub fn new(memory: Arc<Allowance>) -> Self {
        Self {
            topics: BTreeMap::new(),
            charge: Charge::new(memory),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub fn get(&self, topic: &str, partition: i32) -> impl Iterator<Item = &Committed> {
        self.candidates(topic, partition).map(|(_, offset)| offset)
    }

    pub fn writers(&self, topic: &str, partition: i32) -> impl Iterator<Item = ProducerId> {
        self.candidates(topic, partition).map(|(writer, _)| *writer)
    }

    fn candidates(
        &self,
        topic: &str,
        partition: i32,
    ) -> impl Iterator<Item = &(ProducerId, Committed)> {
        let candidates = self.topics.get(topic).and_then(|it| it.get(&partition));
        candidates.into_iter().flatten()
    }

    pub fn partitions(&self) -> impl Iterator<Item = (&Arc<str>, i32)> {
        let topics = self.topics.iter();
        topics.flat_map(|(name, partitions)| partitions.keys().map(move |&index| (name, index)))
    }

    /// Forgets those that a later record outside any transaction has overtaken.
    pub fn supersede(&mut self, topic: &str, partition: i32) {
        if let Some(partitions) = self.topics.get_mut(topic) {
            let mut freed = partitions.remove(&partition).as_ref().map_or(0, held_bytes);
            if partitions.is_empty() {
                self.topics.remove(topic);
                freed += topic_bytes(topic);
            }
            self.charge.exchange(freed, 0);
        }
    }

    pub fn insert(&mut self, key: OffsetKey, producer: ProducerId, committed: Committed) {
        let partitions = self.topics.entry(key.topic.into()).or_insert_with(|| {
            self.charge.exchange(0, topic_bytes(key.topic));
            BTreeMap::new()
        });
        let candidates = partitions.entry(key.partition).or_default();
        let before = held_bytes(candidates);
        candidates.retain(|(writer, _)| *writer != producer);
        candidates.reserve_exact(1);
        candidates.push((producer, committed));
        self.charge.exchange(before, held_bytes(candidates));
    }

    /// Takes out a transaction's offsets, and returns them if it commits.
    pub fn end(&mut self, marker: &Marker) -> Vec<(Arc<str>, i32, Committed)> {
        let (mut committed, mut freed) = (Vec::new(), 0);
        self.topics.retain(|topic, partitions| {
            partitions.retain(|&partition, candidates| {
                if let Some(at) = (candidates.iter()).position(|(id, _)| *id == marker.producer.id)
                {
                    let before = held_bytes(candidates);
                    let (_, offset) = candidates.remove(at);
                    if marker.outcome == Outcome::Commit {
                        candidates.drain(..at);
                        committed.push((topic.clone(), partition, offset));
                    }
                    freed += before - held_bytes(candidates);
                }
                !candidates.is_empty()
            });
            if partitions.is_empty() {
                freed += topic_bytes(topic);
            }
            !partitions.is_empty()
        });
        self.charge.exchange(freed, 0);
        committed
    }
}
