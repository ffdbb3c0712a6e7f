//! Offsets committed in a transaction, which count only once its commit marker is in the log.
//!
//! Of two records for one partition, the later in the log wins, whichever is committed first: that
//! is all that compaction leaves of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::record::{Committed, OffsetKey, Record};
use super::{Commit, GroupShard};
use crate::coordinator::runtime::Step;
use crate::metadata::Image;
use crate::record::{Marker, Outcome};
use crate::types::{ErrorCode, ProducerId, ProducerIdAndEpoch};

/// In the order of the log, one for each producer, and never empty.
type Candidates = Vec<(ProducerId, Committed)>;

/// One group's, by topic name and partition.
#[derive(Debug, Default)]
pub(super) struct Pending(BTreeMap<Arc<str>, BTreeMap<i32, Candidates>>);

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, topic: &str, partition: i32) -> impl Iterator<Item = &Committed> {
        let candidates = self.0.get(topic).and_then(|topic| topic.get(&partition));
        candidates.into_iter().flatten().map(|(_, offset)| offset)
    }

    pub fn partitions(&self) -> impl Iterator<Item = (&Arc<str>, i32)> {
        let topics = self.0.iter();
        topics.flat_map(|(name, partitions)| partitions.keys().map(move |&index| (name, index)))
    }

    /// Forgets those that a later record outside any transaction has overtaken.
    pub fn supersede(&mut self, topic: &str, partition: i32) {
        if let Some(partitions) = self.0.get_mut(topic) {
            partitions.remove(&partition);
            if partitions.is_empty() {
                self.0.remove(topic);
            }
        }
    }

    fn insert(&mut self, key: OffsetKey, producer: ProducerId, committed: Committed) {
        let partitions = self.0.entry(key.topic.into()).or_default();
        let candidates = partitions.entry(key.partition).or_default();
        candidates.retain(|(writer, _)| *writer != producer);
        candidates.push((producer, committed));
    }

    /// Takes out a transaction's offsets, and returns them if it commits.
    fn end(&mut self, marker: &Marker) -> Vec<(Arc<str>, i32, Committed)> {
        let mut committed = Vec::new();
        self.0.retain(|topic, partitions| {
            partitions.retain(|&partition, candidates| {
                if let Some(at) = (candidates.iter()).position(|(id, _)| *id == marker.producer.id)
                {
                    let (_, offset) = candidates.remove(at);
                    if marker.outcome == Outcome::Commit {
                        candidates.drain(..at);
                        committed.push((topic.clone(), partition, offset));
                    }
                }
                !candidates.is_empty()
            });
            !partitions.is_empty()
        });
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
        if anonymous && commit.generation < 0 && self.groups.contains_key(id) {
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
        group.is_some_and(|group| group.offsets.pending.get(topic, partition).next().is_some())
    }

    pub fn end_transaction(&mut self, marker: Marker, step: &mut Step) {
        step.records.marker = Some(marker);
        self.apply_marker(&marker);
    }

    pub(super) fn apply_pending(&mut self, producer: ProducerId, record: Record) {
        if let Record::Offset(key, Some(committed)) = record {
            let offsets = &mut self.entry(key.group).offsets;
            offsets.pending.insert(key, producer, committed);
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
                for (topic, partition, committed) in group.offsets.pending.end(marker) {
                    self.offset_bytes += committed.held_bytes();
                    let replaced = group.offsets.settle(&topic, partition, committed);
                    self.offset_bytes -= replaced.map_or(0, |old| old.held_bytes());
                }
            }
        }
    }
}
