//! The APIs for the cluster, its topics and their configs.

pub mod alter_configs;
pub mod create_partitions;
pub mod create_topics;
pub mod delete_topics;
pub mod describe_cluster;
pub mod describe_configs;
pub mod incremental_alter_configs;
mod items;
pub mod metadata;
mod resource;
#[cfg(test)]
mod tests;

use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::StrBytes;

use crate::types::NodeId;

/// The value of an `authorized_operations` field that was not asked for.
const OPERATIONS_OMITTED: i32 = i32::MIN;

fn text(text: impl Into<String>) -> StrBytes {
    StrBytes::from_string(text.into())
}

fn nodes(ids: &[BrokerId]) -> Vec<NodeId> {
    ids.iter().map(|id| NodeId(id.0)).collect()
}
