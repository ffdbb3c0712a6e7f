//! Idempotent producing.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest, ProduceResponse};

use super::{Cluster, Error, Result, Retry, Topic, wire_millis, wire_name};
use crate::record::BatchBuilder;
use crate::types::{Offset, ProducerId};

/// Which replicas must have a batch before the broker replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Acks {
    /// The broker does not reply
    #[value(name = "0")]
    None = 0,
    /// The leader
    #[value(name = "1")]
    Leader = 1,
    /// Every replica in sync
    #[value(alias = "-1")]
    All = -1,
}

/// What lets a broker tell a producer's retry from a new batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub id: ProducerId,
    pub epoch: i16,
}

/// A request that carries one batch for each of some partitions.
pub fn produce_request(
    topic: &Topic,
    acks: Acks,
    timeout: Duration,
    batches: impl IntoIterator<Item = (i32, Bytes)>,
) -> ProduceRequest {
    let partitions = batches.into_iter().map(|(partition, batch)| {
        PartitionProduceData::default()
            .with_index(partition)
            .with_records(Some(batch))
    });
    let data = TopicProduceData::default()
        .with_name(wire_name(&topic.name))
        .with_topic_id(topic.id)
        .with_partition_data(partitions.collect());
    ProduceRequest::default()
        .with_acks(acks as i16)
        .with_timeout_ms(wire_millis(timeout))
        .with_topic_data(vec![data])
}

/// Each partition in a reply, with the offset that its batch was given.
pub fn outcomes(reply: &ProduceResponse) -> impl Iterator<Item = (i32, Result<Offset>)> {
    let partitions = (reply.responses.iter()).flat_map(|topic| &topic.partition_responses);
    partitions.map(|partition| {
        let index = partition.index;
        let message = partition.error_message.as_ref();
        let checked = Error::check(partition.error_code, message, || {
            format!("write to partition {index}")
        });
        let offset = Offset::from_wire(partition.base_offset).unwrap_or_default();
        (index, checked.map(|()| offset))
    })
}

impl Cluster {
    /// A new identity, whose sequences start at zero in every partition.
    pub async fn init_producer(&self) -> Result<Identity> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(None)
            .with_transaction_timeout_ms(i32::MAX);
        self.retrying(|| async {
            let reply = self.call_any(&request).await?;
            Error::check(reply.error_code, None, || "get a producer id".into())?;
            Ok(Identity {
                id: ProducerId(reply.producer_id.0),
                epoch: reply.producer_epoch,
            })
        })
        .await
    }

    /// One attempt to write `batches` with `acks=all`. Those that are acknowledged move to
    /// `written`, as their first offsets, even if others fail.
    pub async fn try_produce(
        &self,
        topic: &str,
        batches: &mut BTreeMap<i32, Bytes>,
        written: &mut BTreeMap<i32, Offset>,
    ) -> Result<()> {
        let topic = self.topic(topic).await?;
        let (leaders, mut calls) = (topic.by_leader(batches.keys().copied())?, Vec::new());
        for (leader, partitions) in &leaders {
            let led = partitions.iter().map(|&at| (at, batches[&at].clone()));
            let request = produce_request(&topic, Acks::All, self.timeout(), led);
            calls.push(async move { self.call(leader, &request).await });
        }
        let (replies, mut outcome) = (join_all(calls).await, Ok(()));
        for ((leader, partitions), reply) in leaders.iter().zip(replies) {
            let reply = match reply {
                Ok(reply) => reply,
                Err(error) => {
                    outcome = outcome.and(Err(error));
                    continue;
                }
            };
            for (partition, offset) in outcomes(&reply) {
                match offset {
                    Ok(offset) => {
                        batches.remove(&partition);
                        written.insert(partition, offset);
                    }
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
            if outcome.is_ok() && partitions.iter().any(|at| batches.contains_key(at)) {
                return Err(Error::malformed(leader, "it leaves out a partition"));
            }
        }
        outcome
    }
}

/// Writes to one topic, so that a retry neither repeats nor reorders a batch.
pub struct Producer {
    cluster: Cluster,
    topic: String,
    /// Absent after a failure, which leaves it unknown what sequence the broker expects.
    session: Option<(Identity, HashMap<i32, i32>)>,
}

impl Producer {
    pub fn new(cluster: Cluster, topic: &str) -> Self {
        Self {
            cluster,
            topic: topic.to_owned(),
            session: None,
        }
    }

    /// Writes a batch to each partition named, and returns their first offsets once all are
    /// acknowledged. After an error, any of them may or may not have been written.
    pub async fn send(
        &mut self,
        batches: BTreeMap<i32, BatchBuilder>,
    ) -> Result<BTreeMap<i32, Offset>> {
        let (identity, mut sequences) = match self.session.take() {
            Some(session) => session,
            None => (self.cluster.init_producer().await?, HashMap::new()),
        };
        let mut unsent = BTreeMap::new();
        for (partition, builder) in batches {
            let sequence = sequences.entry(partition).or_default();
            let batch = builder
                .producer(identity.id, identity.epoch, *sequence)
                .finish();
            let producer = batch.header().producer();
            *sequence = producer.map_or(0, |producer| producer.next_sequence());
            unsent.insert(partition, batch.bytes().clone());
        }
        let (cluster, mut written, mut retry) = (&self.cluster, BTreeMap::new(), Retry::default());
        while let Err(error) = (cluster.try_produce(&self.topic, &mut unsent, &mut written)).await {
            retry.after(error, cluster).await?;
        }
        self.session = Some((identity, sequences));
        Ok(written)
    }
}
