//! Offsets committed in a transaction, which count only once its commit marker is in the log.
//!
//! Of two records for one partition, the later in the log wins, whichever is committed first: that
//! is all that compaction leaves of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::offset_map::topic_bytes;
use super::record::{Committed, OffsetKey, Record};
use super::{Commit, GroupShard};
use crate::coordinator::allowance::{Allowance, Charge};
use crate::coordinator::runtime::Step;
use crate::metadata::Image;
use crate::record::{Marker, Outcome};
use crate::types::{ErrorCode, ProducerId, ProducerIdAndEpoch};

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

impl GroupShard {
    /// As [`Self::commit`], in the transaction that `producer` has open.
    pub fn commit_in_transaction(
        &mut self,
        id: &str,
        commit: &Commit,
        producer: ProducerIdAndEpoch,
        image: &Image,
        step: &mut Step,
    ) -> Vec<Result<(), ErrorCode>> {
        step.records.transaction = Some(producer);
        self.commit(id, commit, image, step)
    }

    /// A producer is not held to the group's phase, and older ones cannot name a member.
    pub(super) fn admit_in_transaction(
        &mut self,
        id: &str,
        commit: &Commit,
        step: &Step,
    ) -> Result<(), ErrorCode> {
        let identity = commit.identity;
        let anonymous = identity.member_id.is_empty() && identity.instance_id.is_none();
        let takes_offsets = self.groups.contains_key(id) && self.share_group(id).is_err();
        if anonymous && commit.generation < 0 && takes_offsets {
            return Ok(());
        }
        match self.admit_commit(id, commit, step) {
            Err(ErrorCode::RebalanceInProgress) => Ok(()),
            admitted => admitted,
        }
    }

    /// Whether an open transaction may yet change the group's offset in this partition.
    pub(super) fn is_unstable(&self, id: &str, topic: &str, partition: i32) -> bool {
        let group = self.groups.get(id);
        group.is_some_and(|group| group.offsets.is_unstable(topic, partition))
    }

    pub fn end_transaction(&mut self, marker: Marker, step: &mut Step) {
        step.records.marker = Some(marker);
        self.apply_marker(&marker);
    }

    pub(super) fn apply_pending(&mut self, producer: ProducerId, record: Record) {
        if let Record::Offset(key, Some(committed)) = record {
            let offsets = &mut self.entry(key.group).offsets;
            offsets.insert_pending(key, producer, committed);
            let groups = self.transactions.entry(producer).or_default();
            groups.insert(key.group.into());
        }
    }

    pub(super) fn apply_marker(&mut self, marker: &Marker) {
        for id in self
            .transactions
            .remove(&marker.producer.id)
            .unwrap_or_default()
        {
            if let Some(group) = self.groups.get_mut(&id) {
                group.offsets.end_transaction(marker);
            }
        }
    }
}
