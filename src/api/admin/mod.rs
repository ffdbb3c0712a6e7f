//! The APIs for the cluster, its topics and their configs.

pub mod add_raft_voter;
pub mod alter_client_quotas;
pub mod alter_configs;
pub mod alter_partition_reassignments;
pub mod alter_replica_log_dirs;
pub mod create_partitions;
pub mod create_topics;
pub mod delete_topics;
pub mod describe_client_quotas;
pub mod describe_cluster;
pub mod describe_configs;
pub mod describe_log_dirs;
pub mod describe_quorum;
pub mod describe_topic_partitions;
pub mod elect_leaders;
pub mod incremental_alter_configs;
pub mod list_config_resources;
pub mod list_partition_reassignments;
pub mod metadata;
mod mutations;
mod partition;
mod placement;
pub mod remove_raft_voter;
mod resource;
#[cfg(test)]
mod tests;
pub mod unregister_broker;
pub mod update_features;
mod voter;

use kafka_protocol::messages::BrokerId;

use super::{items, text};
use crate::types::NodeId;

/// The value of an `authorized_operations` field that was not asked for.
const OPERATIONS_OMITTED: i32 = i32::MIN;

fn nodes(ids: &[BrokerId]) -> Vec<NodeId> {
    ids.iter().map(|id| NodeId(id.0)).collect()
}

fn broker_ids(nodes: &[NodeId]) -> Vec<BrokerId> {
    nodes.iter().map(|node| BrokerId(node.0)).collect()
}
