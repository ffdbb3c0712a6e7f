//! Requests made by hand, at every version, over a socket to a node in this process.

mod admin;
mod bad_input;
mod cluster;
mod fetch;
mod limits;
mod offsets;
mod produce;
mod quotas;
mod security;
mod share;
mod transactions;
mod views;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{CreateTopicsRequest, ProduceRequest, TopicName};
use kafka_protocol::protocol::{Request, StrBytes};
use klamm::record::BatchBuilder;
use klamm::types::{Codec, Timestamp};
use klamm::{Node, protocol};
use uuid::Uuid;

/// One connection.
struct Wire(TcpStream);

#[derive(Clone)]
struct Topic {
    name: TopicName,
    id: Uuid,
}

impl Topic {
    fn unknown() -> Self {
        Self {
            name: TopicName("unknown".into()),
            id: Uuid::from_u128(99),
        }
    }

    fn produce(&self, index: i32, records: Bytes) -> ProduceRequest {
        let data = PartitionProduceData::default()
            .with_index(index)
            .with_records(Some(records));
        let topic = TopicProduceData::default()
            .with_name(self.name.clone())
            .with_topic_id(self.id)
            .with_partition_data(vec![data]);
        (ProduceRequest::default().with_acks(-1)).with_topic_data(vec![topic])
    }
}

/// A batch with a record of 100 bytes for each timestamp.
fn batch(codec: Codec, timestamps: &[i64]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for timestamp in timestamps {
        builder.push(Timestamp(*timestamp), None, Some(&[7; 100]), &[]);
    }
    builder.finish().bytes().clone()
}

impl Wire {
    fn to(node: &Node) -> Self {
        Self::at(node.address())
    }

    fn at(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        Self(stream)
    }

    fn send<T: Request>(&mut self, version: i16, request: &T) {
        self.0.write_all(&encode(version, request)).unwrap();
    }

    /// `None` if the node has closed the connection.
    fn frame(&mut self) -> Option<Bytes> {
        let mut length = [0; 4];
        if let Err(error) = self.0.read_exact(&mut length) {
            assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock, "no answer");
            return None;
        }
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut frame).unwrap();
        Some(frame.into())
    }

    fn receive<T: Request>(&mut self, version: i16) -> T::Response {
        let frame = self.frame().expect("the connection was closed");
        protocol::decode_response(frame, version).unwrap().1
    }

    fn call<T: Request>(&mut self, version: i16, request: &T) -> T::Response {
        self.send(version, request);
        self.receive::<T>(version)
    }

    fn create(
        &mut self,
        name: &str,
        partitions: i32,
        configs: &[(&'static str, &'static str)],
    ) -> Topic {
        let name = TopicName(StrBytes::from_string(name.into()));
        let configs = configs.iter().map(|(key, value)| {
            (CreatableTopicConfig::default().with_name((*key).into()))
                .with_value(Some((*value).into()))
        });
        let topic = CreatableTopic::default()
            .with_name(name.clone())
            .with_num_partitions(partitions)
            .with_replication_factor(1)
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        let created = &self.call(7, &request).topics[0];
        assert_eq!(created.error_code, 0, "{created:?}");
        let id = created.topic_id;
        Topic { name, id }
    }

    fn produce(&mut self, version: i16, request: &ProduceRequest) -> PartitionProduceResponse {
        self.call(version, request).responses[0].partition_responses[0].clone()
    }

    fn append(&mut self, topic: &Topic, index: i32, timestamps: &[i64]) {
        let request = topic.produce(index, batch(Codec::None, timestamps));
        assert_eq!(self.produce(13, &request).error_code, 0);
    }
}

fn encode<T: Request>(version: i16, request: &T) -> Bytes {
    let mut frame = protocol::encode_request(1, version, &"test".into(), request).unwrap();
    frame.copy_to_bytes(frame.remaining())
}
