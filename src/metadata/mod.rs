//! What the cluster has agreed on: an immutable [`Image`], and the [`Record`]s that change it.

mod broker;
mod image;
mod record;
mod replay;
#[cfg(test)]
mod tests;
mod topic;

use std::collections::BTreeMap;

pub use broker::{Address, Broker, BrokerEpoch, Registration};
pub use image::{Image, TopicChange};
pub use record::{Placement, Record, Resource};
pub use topic::{Partition, Topic, check_topic_name};

/// Settings changed at run time, by key.
pub type Configs = BTreeMap<String, String>;

/// The most partitions that one topic may have.
pub const TOPIC_PARTITIONS_MAX: usize = 100_000;

/// The most partitions that all topics together may have.
pub const CLUSTER_PARTITIONS_MAX: usize = 200_000;
