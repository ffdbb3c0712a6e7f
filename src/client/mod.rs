//! The one outbound client: a thin layer over the Kafka protocol that works with any broker.
//!
//! A [`Connection`] speaks to one broker. A [`Cluster`] knows which broker to ask, and asks again
//! while an error may pass. [`Producer`] and [`Consumer`] move records over it.

mod alter;
mod assignor;
mod backlog;
mod brokers;
mod cluster;
mod commits;
mod connection;
mod consumer;
mod error;
mod fetcher;
mod groups;
mod isolation;
pub mod local;
mod member;
mod nodes;
mod offsets;
mod partitioner;
mod placement;
mod producer;
mod quotas;
mod retry;
mod security;
mod share_groups;
mod time;
mod topics;
mod transactional;

pub use alter::TopicSetting;
pub use brokers::Brokers;
pub use cluster::{Cluster, Topic};
pub use commits::commit_request;
pub use connection::{Access, CLIENT_ID, Carrier, Connection, RequestFrame};
pub use consumer::{Consumer, Event};
pub use error::{Error, Result};
pub use fetcher::Fetched;
pub use groups::GroupList;
pub use isolation::Isolation;
pub use nodes::{Listed, Placed, Quorum};
pub use offsets::Position;
pub use partitioner::partition_of;
pub use producer::{Acks, Identity, Producer, outcomes, produce_request};
pub use quotas::EntityQuotas;
pub use retry::{Outcomes, Retry};
pub use share_groups::SharePosition;
pub use time::{format_time, parse_time};
pub use topics::NewTopic;
pub use transactional::TransactionalProducer;

use std::time::Duration;

use kafka_protocol::protocol::StrBytes;

use crate::protocol::ThrottleTime;

/// How many topics, partitions, groups or ACLs one request names, which keeps it within a broker's
/// limits.
const ITEMS_AT_ONCE: usize = 1000;

/// A request that this client can send, since it can find the throttle time in its reply.
pub trait Request: kafka_protocol::protocol::Request<Response: ThrottleTime> {}

impl<R: kafka_protocol::protocol::Request<Response: ThrottleTime>> Request for R {}

/// A name as the protocol's structs hold it: a topic's, a group's, or a bare string.
pub fn wire_name<T: From<StrBytes>>(name: &str) -> T {
    StrBytes::from_string(name.to_owned()).into()
}

/// A reply's `throttle_time_ms`: how long the broker holds this client back under a quota.
pub fn throttle(millis: i32) -> Duration {
    Duration::from_millis(millis.max(0) as u64)
}

fn wire_millis(span: Duration) -> i32 {
    i32::try_from(span.as_millis()).unwrap_or(i32::MAX)
}
