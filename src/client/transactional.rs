//! Producing in transactions, by the protocol before KIP-890, which every broker speaks.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::{AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest};

use super::cluster::Coordinated;
use super::{Acks, Cluster, Error, Identity, Request, Result, outcomes, produce_request};
use super::{wire_millis, wire_name};
use crate::env;
use crate::record::BatchBuilder;
use crate::types::{ErrorCode, ProducerId};

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(60);

/// A later Produce would tell the broker that we follow KIP-890.
const PRODUCE_VERSION_MAX: i16 = 11;

/// The pause while the last transaction's markers are being written.
const MARKER_PAUSE: Duration = Duration::from_millis(1);

/// Writes to one topic. After an error it is of no further use, and the broker aborts what is open.
pub struct TransactionalProducer {
    cluster: Cluster,
    id: String,
    topic: String,
    coordinator: Arc<str>,
    identity: Identity,
    sequences: HashMap<i32, i32>,
}

impl TransactionalProducer {
    pub async fn connect(cluster: Cluster, id: &str, topic: &str) -> Result<Self> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(wire_name(id)))
            .with_transaction_timeout_ms(wire_millis(TRANSACTION_TIMEOUT));
        let initialize = || async {
            let coordinator = cluster.find(Coordinated::Transactions, id).await?;
            let reply = cluster.call(&coordinator, &request).await?;
            Error::check(reply.error_code, None, || format!("take the id {id:?}"))?;
            let (id, epoch) = (ProducerId(reply.producer_id.0), reply.producer_epoch);
            Ok((coordinator, Identity { id, epoch }))
        };
        let (coordinator, identity) = cluster.retrying(initialize).await?;
        Ok(Self {
            id: id.to_owned(),
            topic: topic.to_owned(),
            sequences: HashMap::new(),
            cluster,
            coordinator,
            identity,
        })
    }

    /// Writes a batch to each partition named, and commits them together.
    pub async fn commit(&mut self, batches: BTreeMap<i32, BatchBuilder>) -> Result<()> {
        let Identity { id, epoch } = self.identity;
        let partitions = AddPartitionsToTxnTopic::default()
            .with_name(wire_name(&self.topic))
            .with_partitions(batches.keys().copied().collect());
        let add = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(wire_name(&self.id))
            .with_v3_and_below_producer_id(id.0.into())
            .with_v3_and_below_producer_epoch(epoch)
            .with_v3_and_below_topics(vec![partitions]);
        self.ask_coordinator(&add, |reply| {
            let topics = reply.results_by_topic_v3_and_below.iter();
            let partitions = topics.flat_map(|topic| &topic.results_by_partition);
            let mut codes = partitions.map(|partition| partition.partition_error_code);
            codes.find(|code| *code != 0).unwrap_or(0)
        })
        .await?;

        self.write(batches).await?;

        let end = EndTxnRequest::default()
            .with_transactional_id(wire_name(&self.id))
            .with_producer_id(id.0.into())
            .with_producer_epoch(epoch)
            .with_committed(true);
        self.ask_coordinator(&end, |reply| reply.error_code).await
    }

    async fn write(&mut self, mut batches: BTreeMap<i32, BatchBuilder>) -> Result<()> {
        let (cluster, Identity { id, epoch }) = (&self.cluster, self.identity);
        let topic = cluster.topic(&self.topic).await?;
        for (leader, partitions) in topic.by_leader(batches.keys().copied())? {
            let led = partitions.into_iter().filter_map(|partition| {
                let builder = batches.remove(&partition)?;
                let sequence = self.sequences.entry(partition).or_default();
                let batch = builder.producer(id, epoch, *sequence);
                let batch = batch.transactional().finish();
                *sequence = batch.header().producer()?.next_sequence();
                Some((partition, batch.bytes().clone()))
            });
            let request = produce_request(&topic, Acks::All, cluster.timeout(), led)
                .with_transactional_id(Some(wire_name(&self.id)));
            let reply = (cluster.call_up_to(&leader, &request, PRODUCE_VERSION_MAX)).await?;
            outcomes(&reply).try_for_each(|(_, outcome)| outcome.map(drop))?;
        }
        Ok(())
    }

    async fn ask_coordinator<R: Request>(
        &self,
        request: &R,
        code_of: impl Fn(&R::Response) -> i16,
    ) -> Result<()> {
        let deadline = env::monotonic() + self.cluster.timeout();
        loop {
            let code = code_of(&self.cluster.call(&self.coordinator, request).await?);
            if code != ErrorCode::ConcurrentTransactions.code() || env::monotonic() >= deadline {
                return Error::check(code, None, || format!("run a transaction of {:?}", self.id));
            }
            tokio::time::sleep(MARKER_PAUSE).await;
        }
    }
}
