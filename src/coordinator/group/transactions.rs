//! A shard's part in transactions: their commits wait in [`super::pending`] for a marker.

use super::consumer::Kind;
use super::record::Record;
use super::{Commit, GroupShard};
use crate::coordinator::runtime::Step;
use crate::metadata::Image;
use crate::record::Marker;
use crate::types::{ErrorCode, ProducerId, ProducerIdAndEpoch};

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
        let takes_offsets = self.groups.contains_key(id) && self.find(id, Kind::Share).is_none();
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
