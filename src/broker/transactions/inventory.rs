//! An operator's view of transactions, and the abort of one.

use super::Transactions;
use crate::coordinator::transaction::{Filter, Listing, Transaction};
use crate::env::wall_clock;
use crate::record::{Marker, Outcome};
use crate::storage::ProducerState;
use crate::types::{ErrorCode, Principal, Refusal};

impl Transactions {
    /// Answers for each id in turn.
    pub async fn describe(
        &self,
        _: &Principal,
        ids: &[&str],
    ) -> Vec<Result<Transaction, ErrorCode>> {
        let described = (self.0.runtime).call_each(ids, |shard, id, _| shard.describe(id));
        described.await
    }

    pub async fn list(&self, _: &Principal, filter: &Filter) -> Result<Vec<Listing>, ErrorCode> {
        let now = wall_clock();
        // Filtered outside the shards' locks, since a client chooses what a pattern costs.
        let shards = (self.0.runtime).read_all(|shard| Vec::from_iter(shard.list()));
        let mut listings = Vec::new();
        for listing in shards.await?.into_iter().flatten() {
            listings.extend(filter.accepts(&listing, now).then_some(listing));
            tokio::task::consume_budget().await;
        }
        Ok(listings)
    }

    pub fn producers(
        &self,
        _: &Principal,
        topic: &str,
        index: i32,
    ) -> Result<Vec<ProducerState>, Refusal> {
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
        if marker.outcome == Outcome::Commit {
            let reason = "only a transaction's coordinator may commit it";
            return Err(Refusal::new(ErrorCode::InvalidRequest, reason));
        }
        let partition = self.partition(topic, index)?;
        let producer = marker.producer;
        let Some(open) = partition.open_transaction(producer.id) else {
            return Ok(());
        };
        if producer.epoch < open.epoch {
            return Err(ErrorCode::InvalidProducerEpoch.into());
        }
        let place = (topic.into(), index);
        let filter = Filter {
            producers: Some([producer.id].into()),
            ..Filter::default()
        };
        for Listing { id, .. } in self.list(principal, &filter).await? {
            // A producer that carries on at once must not lose its next transaction too.
            let aborted = self.call(principal, &id, |shard, step| {
                match partition.open_transaction(producer.id) == Some(open) {
                    true => shard.abort(&id, &place, step),
                    false => Ok(()),
                }
            });
            aborted.await?;
        }
        let hangs = || partition.open_transaction(producer.id) == Some(open);
        let placed = self.place(&place, marker, hangs).await?;
        self.0.replicas.storage().start_round();
        placed.committed().await
    }
}
