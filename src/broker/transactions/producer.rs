//! A producer's operations on its transaction.

use std::sync::Arc;
use std::time::Duration;

use super::Transactions;
use crate::broker::groups::ByPartition;
use crate::coordinator::group::Commit;
use crate::coordinator::runtime::index_for;
use crate::coordinator::transaction::{Enlisting, Partitions, Permit};
use crate::record::{Batch, Outcome};
use crate::replica::Topic;
use crate::storage::Appended;
use crate::types::{
    ErrorCode, Principal, ProducerIdAndEpoch, Refusal, Timestamp, is_internal_topic,
};

/// Partitions that are durably part of a producer's transaction.
pub struct Enlisted {
    producer: ProducerIdAndEpoch,
    partitions: Partitions,
    enlisting: Enlisting,
    permit: Permit,
}

impl Enlisted {
    /// Appends a transactional batch to partition `index` of `topic`, while the transaction lasts.
    pub(in crate::broker) fn append(
        &self,
        topic: &Topic,
        index: i32,
        batch: &Batch,
        now: Timestamp,
    ) -> Result<Appended, Refusal> {
        let writer = batch.header().producer();
        if writer.map(|writer| writer.id_and_epoch()) != Some(self.producer) {
            let reason = "the transactional batches of one request must have one producer";
            return Err(Refusal::new(ErrorCode::InvalidTxnState, reason));
        }
        // It was created since the others were enlisted.
        if !self.partitions.contains(&(topic.name.clone(), index)) {
            return Err(ErrorCode::UnknownTopicOrPartition.into());
        }
        let partition = topic.partition(index)?;
        let restarts_sequence = self.enlisting == Enlisting::Add;
        partition.append_in_transaction(batch, now, restarts_sequence, || self.permit.is_valid())
    }
}

impl Transactions {
    /// An id and epoch for a producer. With a transactional id, it fences those before it.
    pub async fn initialize(
        &self,
        principal: &Principal,
        id: Option<&str>,
        timeout: Duration,
        held: Option<ProducerIdAndEpoch>,
    ) -> Result<ProducerIdAndEpoch, ErrorCode> {
        let Some(id) = id else {
            let id = self.0.admin.new_producer_id(principal);
            let id = id.map_err(|refusal| refusal.code)?;
            return Ok(ProducerIdAndEpoch { id, epoch: 0 });
        };
        if id.is_empty() {
            return Err(ErrorCode::InvalidRequest);
        }
        let initialized = self.call(principal, id, |shard, step| {
            shard.initialize(id, timeout, held, step)
        });
        initialized.await
    }

    /// A partition as a transaction holds it, if a producer may write to it.
    pub fn writable(
        &self,
        _: &Principal,
        topic: &str,
        index: i32,
    ) -> Result<(Arc<str>, i32), ErrorCode> {
        let topic = self.0.replicas.topic(topic).map_err(|it| it.code)?;
        topic.partition(index).map_err(|refusal| refusal.code)?;
        match is_internal_topic(&topic.name) {
            true => Err(ErrorCode::TopicAuthorizationFailed),
            false => Ok((topic.name.clone(), index)),
        }
    }

    /// Returns once `partitions` are durably part of the producer's transaction.
    pub async fn enlist(
        &self,
        principal: &Principal,
        id: &str,
        producer: ProducerIdAndEpoch,
        partitions: Partitions,
        enlisting: Enlisting,
    ) -> Result<Enlisted, ErrorCode> {
        let permit = self.call(principal, id, |shard, step| {
            shard.enlist(id, producer, &partitions, enlisting, step)
        });
        Ok(Enlisted {
            permit: permit.await?,
            producer,
            partitions,
            enlisting,
        })
    }

    /// As [`Self::enlist`], for the partition that holds a group's offsets.
    pub async fn enlist_group(
        &self,
        principal: &Principal,
        id: &str,
        producer: ProducerIdAndEpoch,
        group: &str,
        enlisting: Enlisting,
    ) -> Result<Enlisted, ErrorCode> {
        let topic = self.0.admin.offsets_topic().await;
        let topic = topic.or(Err(ErrorCode::CoordinatorNotAvailable))?;
        let index = index_for(group, topic.partitions.len()).expect("a topic has partitions");
        let partitions = Partitions::from([(topic.name.clone(), index as i32)]);
        (self.enlist(principal, id, producer, partitions, enlisting)).await
    }

    /// Commits offsets that count once the transaction does. `enlisted` must be for this group.
    pub async fn commit_offsets(
        &self,
        principal: &Principal,
        enlisted: &Enlisted,
        group: &str,
        commit: &Commit<'_>,
    ) -> ByPartition<()> {
        let Enlisted {
            producer, permit, ..
        } = enlisted;
        let groups = &self.0.groups;
        (groups.commit_in_transaction(principal, group, commit, *producer, permit)).await
    }

    /// Returns once the outcome is durable, with the id and epoch for the next transaction. The
    /// markers follow.
    pub async fn end(
        &self,
        principal: &Principal,
        id: &str,
        producer: ProducerIdAndEpoch,
        outcome: Outcome,
        bumps: bool,
    ) -> Result<ProducerIdAndEpoch, ErrorCode> {
        let ended = self.call(principal, id, |shard, step| {
            shard.end(id, producer, outcome, bumps, step)
        });
        ended.await
    }
}
