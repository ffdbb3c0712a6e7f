//! An operator's view of transactions, and the abort of one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Transactions, WAIT_MAX, settled};
use crate::client::local::Call;
use crate::coordinator::transaction::{Filter, Listing, Transaction};
use crate::env::wall_clock;
use crate::peer::Service;
use crate::record::{Marker, Outcome};
use crate::security::{Action, Denials};
use crate::storage::ProducerState;
use crate::types::{ErrorCode, Principal, ProducerId, Refusal, TRANSACTIONS_TOPIC};

/// From a partition's leader to a coordinator: if one of these shards has the producer's
/// transaction, and that has the partition, it is to be aborted.
#[derive(Serialize, Deserialize)]
pub(super) struct Abort {
    shards: Vec<i32>,
    producer: ProducerId,
    place: (Arc<str>, i32),
}

impl Call for Abort {
    type Reply = Result<(), Refusal>;
}

impl Service for Abort {
    const NAME: &'static str = "abort";
}

impl Transactions {
    /// Answers for each id in turn, without the topics that the principal may not see.
    pub async fn describe(
        &self,
        principal: &Principal,
        ids: &[&str],
    ) -> Vec<Result<Transaction, ErrorCode>> {
        let (authorizer, mut ids) = (self.authorizer(), ids.to_vec());
        let denials = Denials::sift(&mut ids, |id| {
            authorizer.check(principal, Action::DescribeTransaction, id)
        });
        let described = (self.0.runtime).call_each(&ids, |shard, id, _| shard.describe(id));
        let mut described = described.await;
        for transaction in described.iter_mut().flatten() {
            (transaction.partitions)
                .retain(|(topic, _)| authorizer.allows(principal, Action::DescribeTopic, topic));
        }
        denials.among(described)
    }

    pub async fn list(
        &self,
        principal: &Principal,
        filter: &Filter,
    ) -> Result<Vec<Listing>, ErrorCode> {
        let now = wall_clock();
        // Filtered outside the shards' locks, since a client chooses what a pattern costs.
        let shards = (self.0.runtime).read_all(|shard| Vec::from_iter(shard.list()));
        let mut listings = Vec::new();
        let shards: Result<Vec<_>, _> = shards.await.into_iter().collect();
        for listing in shards?.into_iter().flatten() {
            let is_visible =
                (self.authorizer()).allows(principal, Action::DescribeTransaction, &listing.id);
            listings.extend((is_visible && filter.accepts(&listing, now)).then_some(listing));
            tokio::task::consume_budget().await;
        }
        Ok(listings)
    }

    pub fn producers(
        &self,
        principal: &Principal,
        topic: &str,
        index: i32,
    ) -> Result<Vec<ProducerState>, Refusal> {
        (self.authorizer()).check(principal, Action::DescribeProducers, topic)?;
        self.partition(topic, index)?.producers()
    }

    /// Aborts the transaction that `marker`'s producer has open in a partition: through its
    /// coordinator, and so as a whole, or else, if none knows of it, with this marker.
    pub async fn abort(
        &self,
        principal: &Principal,
        topic: &str,
        index: i32,
        marker: Marker,
    ) -> Result<(), Refusal> {
        (self.authorizer()).check_cluster(principal, Action::AbortTransaction)?;
        if marker.outcome == Outcome::Commit {
            let reason = "only a transaction's coordinator may commit it";
            return Err(Refusal::new(ErrorCode::InvalidRequest, reason));
        }
        let partition = self.partition(topic, index)?;
        partition.check_epoch(None)?;
        let producer = marker.producer;
        let Some(open) = partition.open_transaction(producer.id) else {
            return Ok(());
        };
        if producer.epoch < open.epoch {
            return Err(ErrorCode::InvalidProducerEpoch.into());
        }
        let (image, mut coordinators) = (self.0.admin.image(), BTreeMap::<_, Vec<i32>>::new());
        let homes = image.topic(TRANSACTIONS_TOPIC).into_iter();
        for (id, home) in homes.flat_map(|topic| topic.partitions_by_id()) {
            let coordinator = home.leader.ok_or(ErrorCode::CoordinatorNotAvailable)?;
            coordinators.entry(coordinator).or_default().push(id.index);
        }
        // A producer that carries on at once must not lose its next transaction too.
        let hangs = || partition.open_transaction(producer.id) == Some(open);
        for (node, shards) in coordinators {
            let call = Abort {
                shards,
                producer: producer.id,
                place: (topic.into(), index),
            };
            if node == self.0.admin.node() {
                self.abort_whole(call, hangs).await?;
            } else if hangs() {
                let reply = self.0.peers.call(node, call, WAIT_MAX).await;
                reply.or(Err(ErrorCode::CoordinatorNotAvailable))??;
            }
        }
        let placed = self.place(partition.id(), marker, |_, now| now == Some(open));
        let placed = placed.await?;
        self.0.replicas.storage().start_round();
        placed.committed().await
    }

    pub(super) async fn abort_whole(
        &self,
        call: Abort,
        is_wanted: impl Fn() -> bool,
    ) -> Result<(), Refusal> {
        for &index in &call.shards {
            let found = self.0.runtime.submit_at(index, |shard, _, _| {
                shard.list().find(|it| it.producer == call.producer)
            });
            if let Some(Listing { id, .. }) = found.await?.committed().await? {
                let abort = self
                    .0
                    .runtime
                    .call(&id, |shard, _, step| match is_wanted() {
                        true => shard.abort(&id, &call.place, step),
                        false => Ok(()),
                    });
                // Whatever markers it waited for, they have ended what was open.
                settled(abort.await?).await?;
            }
        }
        Ok(())
    }
}
