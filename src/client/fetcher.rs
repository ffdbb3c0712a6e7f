//! Reads some partitions of one topic, with a fetch always under way at each of their leaders.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::{
    Cluster, Connection, Error, Isolation, Result, Topic, throttle, wire_millis, wire_name,
};
use crate::diagnosis::TopicPartition;
use crate::record::{self, Batch};
use crate::types::{Offset, ProducerId};

// The Java consumer's defaults.
const WAIT_MAX: Duration = Duration::from_millis(500);
const PARTITION_BYTES_MAX: i32 = 1 << 20;
const FETCH_BYTES_MAX: i32 = 50 << 20;

/// What one fetch brought from one partition.
#[derive(Debug)]
pub struct Fetched {
    pub partition: i32,
    /// The offset asked for. The first batch may start before it; those records were not wanted.
    pub from: Offset,
    /// They include transaction markers and aborted records: see [`Self::visible`].
    pub batches: Vec<Batch>,
    /// The first offset and the producer of each aborted transaction, under read-committed.
    pub aborted: Vec<(Offset, ProducerId)>,
    pub high_watermark: Offset,
}

impl Fetched {
    /// `None` if there are no batches.
    fn read(topic: &str, data: PartitionData, from: Offset) -> Result<Option<Self>> {
        let partition = data.partition_index;
        Error::check(data.error_code, None, || {
            format!("read partition {partition} of {topic:?}")
        })?;
        let batches = record::batches(data.records.unwrap_or_default())
            .collect::<std::result::Result<Vec<_>, _>>()
            .map_err(|cause| Error::Corrupt {
                partition,
                from,
                cause,
            })?;
        let aborted = (data.aborted_transactions.iter().flatten()).filter_map(|aborted| {
            let first = Offset::from_wire(aborted.first_offset)?;
            Some((first, ProducerId(aborted.producer_id.0)))
        });
        let Some(end) = batches.last().map(|last| last.header().next_offset()) else {
            return Ok(None);
        };
        Ok(Some(Self {
            partition,
            from,
            batches,
            aborted: aborted.collect(),
            high_watermark: Offset::from_wire(data.high_watermark).unwrap_or(end.max(from)),
        }))
    }

    /// Where the next fetch goes on.
    pub fn next_offset(&self) -> Offset {
        let last = self.batches.last();
        last.map_or(self.from, |it| it.header().next_offset().max(self.from))
    }
}

impl Cluster {
    /// What one partition has now at `from`, or `None`. A broker sends the first batch whole. A
    /// partition that is offline is not waited for.
    pub async fn fetch(
        &self,
        id: &TopicPartition,
        from: Offset,
        bytes_max: i32,
        isolation: Isolation,
    ) -> Result<Option<Fetched>> {
        let attempt = || async {
            let topic = self.topic(&id.topic).await?;
            let request = request(&topic, [(id.partition, from)], bytes_max, isolation);
            let reply = self.call(topic.leader(id.partition)?, &request).await?;
            Error::check(reply.error_code, None, || format!("read partition {id}"))?;
            let data = reply
                .responses
                .into_iter()
                .flat_map(|it| it.partitions)
                .next();
            data.map_or(Ok(None), |data| Fetched::read(&topic.name, data, from))
        };
        self.retrying(|| async { Error::unless_offline(attempt().await) })
            .await?
    }
}

/// One that the broker answers at once.
fn request(
    topic: &Topic,
    positions: impl IntoIterator<Item = (i32, Offset)>,
    partition_bytes_max: i32,
    isolation: Isolation,
) -> FetchRequest {
    let partitions = positions.into_iter().map(|(partition, offset)| {
        FetchPartition::default()
            .with_partition(partition)
            .with_fetch_offset(offset.to_wire())
            .with_partition_max_bytes(partition_bytes_max)
    });
    let topic = FetchTopic::default()
        .with_topic(wire_name(&topic.name))
        .with_topic_id(topic.id)
        .with_partitions(partitions.collect());
    FetchRequest::default()
        .with_isolation_level(isolation as i8)
        .with_max_bytes(FETCH_BYTES_MAX)
        .with_topics(vec![topic])
}

/// A leader, and the partitions read from it.
struct Source {
    connection: Connection,
    topic: Arc<Topic>,
    partitions: Vec<i32>,
    isolation: Isolation,
}

pub struct Fetcher {
    cluster: Cluster,
    topic: String,
    isolation: Isolation,
    /// The next offset to ask for in each partition.
    positions: BTreeMap<i32, Offset>,
    sources: Vec<Source>,
}

impl Fetcher {
    pub fn new(
        cluster: Cluster,
        topic: &str,
        isolation: Isolation,
        positions: BTreeMap<i32, Offset>,
    ) -> Self {
        Self {
            cluster,
            topic: topic.to_owned(),
            isolation,
            positions,
            sources: Vec::new(),
        }
    }

    pub fn positions(&self) -> &BTreeMap<i32, Offset> {
        &self.positions
    }

    /// Waits for the next reply, and returns what it held and how long the broker throttled it.
    /// After an error, the next call finds the leaders anew. Safe to cancel.
    pub async fn fetch(&mut self) -> Result<(Vec<Fetched>, Duration)> {
        let outcome = self.try_fetch().await;
        if outcome.is_err() {
            self.sources.clear();
        }
        outcome
    }

    /// Opens the connections, unless they are open.
    pub async fn connect(&mut self) -> Result<()> {
        if !self.sources.is_empty() {
            return Ok(());
        }
        let topic = self.cluster.topic(&self.topic).await?;
        let mut sources = Vec::new();
        for (leader, partitions) in topic.by_leader(self.positions.keys().copied())? {
            sources.push(Source {
                connection: self.cluster.open(&leader).await?,
                topic: topic.clone(),
                partitions,
                isolation: self.isolation,
            });
        }
        self.sources = sources;
        Ok(())
    }

    async fn try_fetch(&mut self) -> Result<(Vec<Fetched>, Duration)> {
        self.connect().await?;
        let (index, reply) = loop {
            match poll_fn(|cx| self.poll_sources(cx)).await {
                (index, Some(reply)) => break (index, reply?),
                (index, None) => self.sources[index].ask(&self.positions).await?,
            }
        };
        let throttle = throttle(reply.throttle_time_ms);
        let mut positions = self.positions.clone();
        let source = &mut self.sources[index];
        let fetched = source.read(reply, &mut positions)?;
        // The broker works on the next fetch while the caller works on this one.
        if throttle.is_zero() {
            source.ask(&positions).await?;
        }
        self.positions = positions;
        // A leader that always has records must not starve the others.
        self.sources.rotate_left(index + 1);
        Ok((fetched, throttle))
    }

    /// The place of a source that is due to be asked, or else of one that has replied.
    fn poll_sources(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<(usize, Option<Result<FetchResponse>>)> {
        let mut connections = self.sources.iter_mut().map(|it| &mut it.connection);
        let due =
            connections.position(|it| it.in_flight() == 0 && it.poll_unthrottled(cx).is_ready());
        if let Some(index) = due {
            return Poll::Ready((index, None));
        }
        for (index, source) in self.sources.iter_mut().enumerate() {
            if let Poll::Ready(reply) = source.connection.poll_receive::<FetchRequest>(cx) {
                return Poll::Ready((index, Some(reply)));
            }
        }
        Poll::Pending
    }
}

impl Source {
    async fn ask(&mut self, positions: &BTreeMap<i32, Offset>) -> Result<()> {
        let positions = self.partitions.iter().map(|&it| (it, positions[&it]));
        let request = request(&self.topic, positions, PARTITION_BYTES_MAX, self.isolation)
            .with_max_wait_ms(wire_millis(WAIT_MAX))
            .with_min_bytes(1);
        self.connection.send(&request, WAIT_MAX).await
    }

    /// Cuts a reply into batches, and moves `positions` past them.
    fn read(
        &mut self,
        reply: FetchResponse,
        positions: &mut BTreeMap<i32, Offset>,
    ) -> Result<Vec<Fetched>> {
        let name = &self.topic.name;
        Error::check(reply.error_code, None, || format!("read topic {name:?}"))?;
        let mut fetched = Vec::new();
        for data in reply.responses.into_iter().flat_map(|t| t.partitions) {
            let Some(position) = positions.get_mut(&data.partition_index) else {
                continue;
            };
            if let Some(found) = Fetched::read(name, data, *position)? {
                *position = found.next_offset();
                fetched.push(found);
            }
        }
        // The broker fills a reply in the order asked, so those just served go to the back.
        if let Some(last) = fetched.last() {
            let served = self.partitions.iter().position(|&p| p == last.partition);
            self.partitions.rotate_left(served.map_or(0, |at| at + 1));
        }
        Ok(fetched)
    }
}
