//! One member of a share group: its heartbeats, and a session with each of its partitions' leaders.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::share_fetch_request::{
    AcknowledgementBatch, FetchPartition, FetchTopic,
};
use kafka_protocol::messages::share_fetch_response::PartitionData;
use kafka_protocol::messages::{ShareFetchRequest, ShareGroupHeartbeatRequest};
use parking_lot::Mutex;
use tokio::time::sleep;
use uuid::Uuid;

use super::options::Sharing;
use super::tally::Arrival;
use super::trial::Shared;
use crate::client::{Cluster, Connection, Error, Result, throttle, wire_name};
use crate::env::monotonic;
use crate::record;
use crate::types::{Offset, Spans, Timestamp, TopicId};

const ACCEPT: i8 = 1;

/// The last acknowledgements are answered only when their fetch gives up, so this is short.
const WAIT_MAX: Duration = Duration::from_millis(20);
const BYTES_MAX: i32 = 50 << 20;

pub struct Member {
    heartbeat: ShareGroupHeartbeatRequest,
    interval: Duration,
    pub epoch: i32,
    pub partitions: Vec<i32>,
}

/// By partition, the records whose acceptance the broker has confirmed.
pub struct Accepted(Mutex<Vec<Spans<()>>>);

/// A session with one leader. It does not follow a partition that moves.
pub struct Worker {
    shared: Arc<Shared>,
    accepted: Arc<Accepted>,
    /// Its member's, in the tally.
    place: usize,
    connection: Connection,
    /// The next one, with the acknowledgements for the last.
    request: ShareFetchRequest,
    /// By partition, the size and the time of the records that it acknowledges.
    pending: BTreeMap<i32, (u64, Timestamp)>,
}

impl Member {
    pub fn new(group: &str) -> Self {
        // Kafka spells every id so.
        let id = TopicId(Uuid::new_v4()).to_string();
        let heartbeat = ShareGroupHeartbeatRequest::default().with_group_id(wire_name(group));
        Self {
            heartbeat: heartbeat.with_member_id(id.into()),
            interval: Duration::ZERO,
            epoch: 0,
            partitions: Vec::new(),
        }
    }

    pub async fn beat(&mut self, shared: &Shared) -> Result<()> {
        self.heartbeat.subscribed_topic_names = Some(vec![wire_name(&shared.topic)]);
        self.send(&shared.cluster).await
    }

    /// Ends only with an error.
    pub async fn stay(&mut self, shared: &Shared) -> Result<()> {
        loop {
            sleep(self.interval).await;
            self.beat(shared).await?;
        }
    }

    pub async fn leave(&mut self, cluster: &Cluster) -> Result<()> {
        self.epoch = -1;
        self.send(cluster).await
    }

    async fn send(&mut self, cluster: &Cluster) -> Result<()> {
        self.heartbeat.member_epoch = self.epoch;
        let request = &self.heartbeat;
        let reply = cluster.retrying(|| async {
            let reply = cluster.call_coordinator(&request.group_id, request).await?;
            let action = || "take part in the share group".into();
            Error::check(reply.error_code, reply.error_message.as_ref(), action).map(|()| reply)
        });
        let reply = reply.await?;
        self.epoch = reply.member_epoch;
        self.interval = Duration::from_millis(reply.heartbeat_interval_ms.max(100) as u64);
        if let Some(assignment) = reply.assignment {
            let topics = assignment.topic_partitions.into_iter();
            self.partitions = topics.flat_map(|topic| topic.partitions).collect();
        }
        Ok(())
    }
}

impl Accepted {
    pub fn new(partitions: usize) -> Self {
        Self(Mutex::new(vec![Spans::default(); partitions]))
    }

    /// Returns how many of them are new.
    fn add(&self, partition: i32, batch: &AcknowledgementBatch) -> u64 {
        let spans = &mut self.0.lock()[partition as usize];
        let before = spans.offsets();
        spans.insert(
            Offset(batch.first_offset as u64)..Offset(batch.last_offset as u64) + 1,
            (),
        );
        spans.offsets() - before
    }
}

impl Worker {
    /// One for each leader of the member's partitions.
    pub async fn connect(
        shared: &Arc<Shared>,
        member: &Member,
        place: usize,
        sharing: &Sharing,
        accepted: &Arc<Accepted>,
    ) -> Result<Vec<Self>> {
        let (cluster, mut workers) = (&shared.cluster, Vec::new());
        let topic = cluster.retrying(|| cluster.topic(&shared.topic)).await?;
        for (leader, partitions) in topic.by_leader(member.partitions.iter().copied())? {
            let partition = |index| FetchPartition::default().with_partition_index(index);
            let topic = FetchTopic::default()
                .with_topic_id(topic.id)
                .with_partitions(partitions.into_iter().map(partition).collect());
            let request = ShareFetchRequest::default()
                .with_group_id(Some(member.heartbeat.group_id.clone()))
                .with_member_id(Some(member.heartbeat.member_id.clone()))
                .with_max_wait_ms(WAIT_MAX.as_millis() as i32)
                .with_min_bytes(1)
                .with_max_bytes(BYTES_MAX)
                .with_max_records(sharing.records_per_fetch as i32)
                .with_batch_size(sharing.records_per_fetch as i32)
                .with_topics(vec![topic]);
            workers.push(Self {
                shared: shared.clone(),
                accepted: accepted.clone(),
                place,
                connection: cluster.open(&leader).await?,
                request,
                pending: BTreeMap::new(),
            });
        }
        Ok(workers)
    }

    /// Its session ends with its connection.
    pub async fn run(mut self) {
        let shared = self.shared.clone();
        while let Some(fetched) = shared.stop.run_until_cancelled(self.fetch()).await {
            if let Err(error) = fetched {
                return shared.abort(error.into());
            }
        }
    }

    async fn fetch(&mut self) -> Result<()> {
        self.connection.send(&self.request, WAIT_MAX).await?;
        let reply = self.connection.receive::<ShareFetchRequest>().await?;
        Error::check(reply.error_code, reply.error_message.as_ref(), || {
            "fetch for the share group".into()
        })?;
        self.request.share_session_epoch = self.request.share_session_epoch % i32::MAX + 1;
        {
            let reads = &mut self.shared.tally.lock().reads;
            reads.requests += 1;
            reads.throttled += throttle(reply.throttle_time_ms);
        }
        let mut partitions = reply.responses.into_iter().flat_map(|it| it.partitions);
        partitions.try_for_each(|data| self.take(data))
    }

    /// Counts the records that were accepted in one partition, and accepts those that came.
    fn take(&mut self, data: PartitionData) -> Result<()> {
        let index = data.partition_index;
        let action = || format!("work through partition {index}");
        Error::check(
            data.acknowledge_error_code,
            data.acknowledge_error_message.as_ref(),
            action,
        )?;
        let (now, mut tally) = (monotonic(), self.shared.tally.lock());
        match Error::check(data.error_code, data.error_message.as_ref(), action) {
            Err(error) if error.is_retriable() => tally.reads.retried(error.kind()),
            checked => checked?,
        }
        let mut asked = self.request.topics[0].partitions.iter_mut();
        let asked = asked.find(|it| it.partition_index == index);
        let asked =
            asked.ok_or_else(|| self.connection.malformed("it has a partition too many"))?;
        if let Some((bytes, timestamp)) = self.pending.remove(&index) {
            let mut records = 0;
            for batch in &asked.acknowledgement_batches {
                let new = self.accepted.add(index, batch);
                tally.redelivered += batch.last_offset.abs_diff(batch.first_offset) + 1 - new;
                records += new;
            }
            tally.consumed(Arrival {
                records,
                bytes,
                at: now,
                latency: self.shared.due_times.age(None, timestamp, now),
            });
            let progress = &mut tally.consumers[0];
            progress.records += records;
            progress.members[self.place].records += records;
            // Records are finished out of order, so this is a count and no longer a place.
            progress.next[index as usize] = progress.next[index as usize] + records;
        }
        drop(tally);

        let acquired = data.acquired_records.iter().map(|it| {
            AcknowledgementBatch::default()
                .with_first_offset(it.first_offset)
                .with_last_offset(it.last_offset)
                .with_acknowledge_types(vec![ACCEPT])
        });
        asked.acknowledgement_batches = acquired.collect();
        if let Some(first) = asked.acknowledgement_batches.first() {
            let (mut bytes, mut timestamp) = (0, Timestamp::NONE);
            for batch in record::batches(data.records.unwrap_or_default()) {
                let batch = batch.map_err(|cause| Error::Corrupt {
                    partition: index,
                    from: Offset(first.first_offset as u64),
                    cause,
                })?;
                bytes += batch.header().size() as u64;
                timestamp = timestamp.max(batch.header().max_timestamp());
            }
            self.pending.insert(index, (bytes, timestamp));
        }
        Ok(())
    }
}
