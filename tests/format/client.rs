//! Requests made by hand and commands, to nodes that may still be starting.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Buf;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::share_acknowledge_request::*;
use kafka_protocol::messages::share_fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};
use klamm::env::monotonic;
use klamm::protocol;
use klamm::record::{BatchBuilder, RecordHeader};
use klamm::types::{Codec, Timestamp};
use serde_json::Value;
use uuid::Uuid;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// The first success, or else the last failure.
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = monotonic() + PATIENCE;
    loop {
        match attempt() {
            Err(_) if monotonic() < deadline => std::thread::sleep(Duration::from_millis(50)),
            outcome => return outcome,
        }
    }
}

pub fn ok(code: i16) -> Result<()> {
    ResponseError::try_from_code(code).map_or(Ok(()), |error| Err(error.into()))
}

pub fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.into()).into()
}

pub fn klamm(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_klamm"));
    command.args(line.split_whitespace());
    command
}

/// What `klamm check` reports.
pub fn check(dir: &Path, options: &str) -> Result<Value> {
    let mut command = klamm(&format!("check --json {options} --data-dir"));
    let output = command.arg(dir).output()?;
    serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))
}

/// Is killed when it is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct Connection(TcpStream);

impl Connection {
    fn call<T: Request>(&mut self, version: i16, request: &T) -> Result<T::Response> {
        let mut frame = protocol::encode_request(1, version, &"fixture".into(), request).unwrap();
        self.0.write_all(&frame.copy_to_bytes(frame.remaining()))?;
        let mut length = [0; 4];
        self.0.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut frame)?;
        Ok(protocol::decode_response(frame.into(), version).unwrap().1)
    }
}

#[derive(Clone)]
pub struct Producer {
    pub transactional_id: Option<TransactionalId>,
    pub id: ProducerId,
    pub epoch: i16,
}

/// A batch of one record.
#[derive(Clone, Copy, Default)]
pub struct Record<'a> {
    pub codec: Codec,
    pub timestamp: i64,
    pub key: Option<&'a str>,
    pub value: Option<&'a str>,
    pub tag: Option<&'a str>,
    /// With the batch's sequence.
    pub by: Option<(&'a Producer, i32)>,
}

impl<'a> Record<'a> {
    pub fn of(value: &'a str) -> Self {
        Self {
            timestamp: 1000,
            value: Some(value),
            ..Self::default()
        }
    }

    pub fn tagged(self, tag: &'a str) -> Self {
        let tag = Some(tag);
        Self { tag, ..self }
    }

    pub fn by(self, producer: &'a Producer, sequence: i32) -> Self {
        let by = Some((producer, sequence));
        Self { by, ..self }
    }

    fn produce(self, topic: &str) -> ProduceRequest {
        let (mut batch, mut request) = (BatchBuilder::new(self.codec), ProduceRequest::default());
        if let Some((by, sequence)) = self.by {
            batch = batch.producer(klamm::types::ProducerId(by.id.0), by.epoch, sequence);
            request.transactional_id = by.transactional_id.clone();
        }
        if request.transactional_id.is_some() {
            batch = batch.transactional();
        }
        let [key, value, tag] = [self.key, self.value, self.tag].map(|it| it.map(str::as_bytes));
        let header = tag.map(|_| RecordHeader {
            key: b"tag",
            value: tag,
        });
        batch.push(Timestamp(self.timestamp), key, value, header.as_slice());
        let records = Some(batch.finish().bytes().clone());
        let topic = (TopicProduceData::default().with_name(text(topic)))
            .with_partition_data(vec![PartitionProduceData::default().with_records(records)]);
        (request.with_acks(-1).with_timeout_ms(30_000)).with_topic_data(vec![topic])
    }
}

/// Speaks to one node. What changes state concerns partition 0, and is tried until it succeeds.
#[derive(Clone, Copy)]
pub struct Client(pub SocketAddr);

impl Client {
    pub fn at(port: i32) -> Self {
        Self(([127, 0, 0, 1], port as u16).into())
    }

    fn connect(self) -> Result<Connection> {
        let stream = TcpStream::connect(self.0)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Connection(stream))
    }

    pub fn call<T: Request>(self, version: i16, request: &T) -> Result<T::Response> {
        self.connect()?.call(version, request)
    }

    /// The first JSON value that a command prints.
    pub fn run_with(self, line: &str, input: &str) -> Result<Value> {
        let mut command = klamm(&format!("{line} --json --brokers {}", self.0));
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn()?;
        (child.stdin.take().unwrap()).write_all(input.as_bytes())?;
        let output = child.wait_with_output()?;
        ensure!(output.status.success(), "{line}: {output:?}");
        let mut values = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        Ok(values.next().transpose()?.unwrap_or_default())
    }

    pub fn run(self, line: &str) -> Result<Value> {
        self.run_with(line, "")
    }

    /// Of one topic, or of all.
    pub fn metadata(self, topic: Option<&str>) -> Result<MetadataResponse> {
        let named = |name| vec![MetadataRequestTopic::default().with_name(Some(text(name)))];
        let request = MetadataRequest::default().with_allow_auto_topic_creation(false);
        self.call(12, &request.with_topics(topic.map(named)))
    }

    pub fn topic(self, name: &str) -> Result<MetadataResponseTopic> {
        let topic = self.metadata(Some(name))?.topics.remove(0);
        ok(topic.error_code).context(name.to_owned())?;
        Ok(topic)
    }

    pub fn node(self, id: BrokerId) -> Result<Self> {
        let brokers = self.metadata(None)?.brokers;
        let found = brokers.iter().find(|it| it.node_id == id);
        Ok(Self::at(found.context("the node is not up")?.port))
    }

    pub fn leader(self, topic: &str) -> Result<Self> {
        self.node(self.topic(topic)?.partitions[0].leader_id)
    }

    pub fn coordinator(self, group: &str) -> Result<Self> {
        let found = self.call(3, &FindCoordinatorRequest::default().with_key(text(group)))?;
        ok(found.error_code).map(|()| Self::at(found.port))
    }

    /// Returns the record's offset.
    pub fn append(self, topic: &str, record: Record) -> Result<i64> {
        eventually(|| {
            let response = self.leader(topic)?.call(12, &record.produce(topic))?;
            let partition = &response.responses[0].partition_responses[0];
            ok(partition.error_code).context(format!("appending to {topic}"))?;
            Ok(partition.base_offset)
        })
    }

    /// On a single node.
    pub fn end(self, producer: &mut Producer, commits: bool) -> Result<()> {
        let request = EndTxnRequest::default()
            .with_transactional_id(producer.transactional_id.clone().unwrap())
            .with_producer_id(producer.id)
            .with_producer_epoch(producer.epoch)
            .with_committed(commits);
        let ended = self.call(5, &request)?;
        (producer.id, producer.epoch) = (ended.producer_id, ended.producer_epoch);
        ok(ended.error_code).context("ending a transaction")
    }
}

pub const ACCEPT: i8 = 1;
pub const RELEASE: i8 = 2;
pub const REJECT: i8 = 3;

/// A session of a share group's member, on a single node.
pub struct Worker {
    connection: Connection,
    group: GroupId,
    topic: Uuid,
    epoch: i32,
    /// Offsets, with the number of their delivery.
    pub acquired: Vec<(Range<i64>, i16)>,
}

impl Worker {
    pub const ID: &str = "worker";

    pub fn fetch(client: Client, group: &str, topic: &str) -> Result<Self> {
        let topic = client.topic(topic)?.topic_id;
        let fetched = (FetchTopic::default().with_topic_id(topic))
            .with_partitions(vec![FetchPartition::default()]);
        let request = ShareFetchRequest::default()
            .with_group_id(Some(text(group)))
            .with_member_id(Some(text(Self::ID)))
            .with_max_wait_ms(30_000)
            .with_min_bytes(1)
            .with_max_records(500)
            .with_topics(vec![fetched]);
        let mut connection = client.connect()?;
        let response = connection.call(2, &request)?;
        ok(response.error_code)?;
        let partition = &response.responses[0].partitions[0];
        ok(partition.error_code)?;
        let acquired = partition.acquired_records.iter();
        let acquired = acquired.map(|it| (it.first_offset..it.last_offset + 1, it.delivery_count));
        Ok(Self {
            connection,
            group: text(group),
            topic,
            epoch: 0,
            acquired: acquired.collect(),
        })
    }

    pub fn acknowledge(&mut self, offsets: Range<i64>, verdict: i8) -> Result<()> {
        let batch = AcknowledgementBatch::default()
            .with_first_offset(offsets.start)
            .with_last_offset(offsets.end - 1)
            .with_acknowledge_types(vec![verdict]);
        let partition = AcknowledgePartition::default().with_acknowledgement_batches(vec![batch]);
        let topic = AcknowledgeTopic::default().with_topic_id(self.topic);
        self.epoch += 1;
        let request = ShareAcknowledgeRequest::default()
            .with_group_id(Some(self.group.clone()))
            .with_member_id(Some(text(Self::ID)))
            .with_share_session_epoch(self.epoch)
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        let response = self.connection.call(2, &request)?;
        ok(response.error_code)?;
        ok(response.responses[0].partitions[0].error_code)
    }
}
