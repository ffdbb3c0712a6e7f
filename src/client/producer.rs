//! Idempotent producing.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest, ProduceResponse};

use super::{Cluster, Error, Result, Retry, Topic, wire_millis, wire_name};
use crate::record::{Batch, BatchBuilder};
use crate::types::{ErrorCode, Offset, ProducerId};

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
        let mut queues = BTreeMap::new();
        for (partition, builder) in batches {
            let sequence = sequences.entry(partition).or_default();
            let batch = builder
                .producer(identity.id, identity.epoch, *sequence)
                .finish();
            *sequence = next_sequence(&batch);
            queues.insert(partition, VecDeque::from([batch]));
        }
        let written = self.write(queues).await?;
        self.session = Some((identity, sequences));
        Ok(written)
    }

    /// A batch that is too large goes in halves, since a writer may not be allowed to see the limit.
    async fn write(
        &self,
        mut queues: BTreeMap<i32, VecDeque<Batch>>,
    ) -> Result<BTreeMap<i32, Offset>> {
        let (cluster, mut firsts, mut retry) = (&self.cluster, BTreeMap::new(), Retry::default());
        while !queues.is_empty() {
            let fronts = queues
                .iter()
                .map(|(&at, queue)| (at, queue[0].bytes().clone()));
            let (mut unsent, mut written) = (fronts.collect(), BTreeMap::new());
            let outcome = cluster
                .try_produce(&self.topic, &mut unsent, &mut written)
                .await;
            for (partition, offset) in written {
                firsts.entry(partition).or_insert(offset);
                queues.entry(partition).or_default().pop_front();
                retry = Retry::default();
            }
            queues.retain(|_, queue| !queue.is_empty());
            let Err(error) = outcome else { continue };
            let mut has_split = false;
            if error.code() == Some(ErrorCode::MessageTooLarge) {
                for (_, queue) in queues.iter_mut().filter(|(at, _)| unsent.contains_key(at)) {
                    if let Some([first, second]) = halves(&queue[0]) {
                        queue[0] = second;
                        queue.push_front(first);
                        has_split = true;
                    }
                }
            }
            if !has_split {
                retry.after(error, cluster).await?;
            }
        }
        Ok(firsts)
    }
}

fn next_sequence(batch: &Batch) -> i32 {
    (batch.header().producer()).map_or(0, |producer| producer.next_sequence())
}

/// `None` for a single record.
fn halves(batch: &Batch) -> Option<[Batch; 2]> {
    let (header, records) = (batch.header(), batch.records().ok()?);
    let count = header.record_count() as usize;
    let producer = header.producer().filter(|_| count > 1)?;
    let (mut records, mut sequence) = (records.iter().flatten(), producer.first_sequence);
    Some([count / 2, count - count / 2].map(|count| {
        let mut half =
            BatchBuilder::new(header.codec()).producer(producer.id, producer.epoch, sequence);
        for record in records.by_ref().take(count) {
            half.push_with(record.timestamp, record.key, record.value, record.headers());
        }
        let half = half.finish();
        sequence = next_sequence(&half);
        half
    }))
}
