//! A producer's operations on its transaction.

use std::sync::Arc;
use std::time::Duration;

use super::{Enlisted, Transactions};
use crate::broker::groups::ByPartition;
use crate::config::Writer;
use crate::coordinator::group::Commit;
use crate::coordinator::transaction::{Enlisting, Partitions};
use crate::record::Outcome;
use crate::security::Action;
use crate::types::{ErrorCode, Principal, ProducerIdAndEpoch, index_for, is_internal_topic};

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
        self.check_producer(principal, id)?;
        if id.is_empty() {
            return Err(ErrorCode::InvalidRequest);
        }
        let initialized = self.call(id, |shard, step| shard.initialize(id, timeout, held, step));
        initialized.await
    }

    /// A partition as a transaction holds it, if a producer may write to it.
    pub fn writable(
        &self,
        principal: &Principal,
        topic: &str,
        index: i32,
    ) -> Result<(Arc<str>, i32), ErrorCode> {
        self.authorizer().check(principal, Action::Produce, topic)?;
        let topic = self.0.replicas.topic(topic).map_err(|it| it.code)?;
        topic.partition(index).map_err(|refusal| refusal.code)?;
        match is_internal_topic(&topic.name) || topic.config.writer != Writer::Clients {
            true => Err(ErrorCode::TopicAuthorizationFailed),
            false => Ok((topic.name.clone(), index)),
        }
    }

    /// Returns once `partitions` are durably part of the producer's transaction, which this node
    /// must coordinate.
    pub async fn add(
        &self,
        principal: &Principal,
        id: &str,
        producer: ProducerIdAndEpoch,
        partitions: &Partitions,
    ) -> Result<(), ErrorCode> {
        self.check_producer(principal, id)?;
        let added = self.call(id, |shard, step| {
            shard.enlist(id, producer, partitions, Enlisting::Add, step)
        });
        added.await.map(drop)
    }

    /// The partition that holds a group's offsets, for the producer of `id` to commit them.
    pub async fn home_of_group(
        &self,
        principal: &Principal,
        id: &str,
        group: &str,
    ) -> Result<Partitions, ErrorCode> {
        self.check_producer(principal, id)?;
        self.authorizer()
            .check(principal, Action::UseGroup, group)?;
        let topic = self.0.admin.offsets_topic().await;
        let topic = topic.or(Err(ErrorCode::CoordinatorNotAvailable))?;
        let index = index_for(group, topic.partitions.len()).expect("a topic has partitions");
        Ok([(topic.name.clone(), index as i32)].into())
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
        let partitions = self.home_of_group(principal, id, group).await?;
        (self.enlist(principal, id, producer, partitions, enlisting)).await
    }

    /// Commits offsets that count once the transaction does. `enlisted` must be for this group.
    pub async fn commit_offsets(
        &self,
        principal: &Principal,
        enlisted: &Enlisted,
        group: &str,
        commit: Commit<'_>,
    ) -> ByPartition<()> {
        let admit = || {
            let home = enlisted.partitions.first().expect("it is for one group");
            let moved = |_| ErrorCode::NotCoordinator;
            if let Some(epoch) = enlisted.epoch_of(home).map_err(moved)? {
                let partition = self.partition(&home.0, home.1).map_err(moved)?;
                partition.check_epoch(Some(epoch)).map_err(moved)?;
            }
            (enlisted.is_open().then_some(())).ok_or(ErrorCode::InvalidTxnState)
        };
        let groups = &self.0.groups;
        (groups.commit_in_transaction(principal, group, commit, enlisted.producer, admit)).await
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
        self.check_producer(principal, id)?;
        let ended = self.call(id, |shard, step| {
            shard.end(id, producer, outcome, bumps, step)
        });
        ended.await
    }
}
