//! A partition as Metadata and DescribeTopicPartitions show it.

use kafka_protocol::messages::BrokerId;

use super::broker_ids;
use crate::api::Context;
use crate::metadata::{Image, Partition};
use crate::types::NodeId;

/// Only a node that has the client's listener counts as leading, or as online.
pub struct Shown {
    pub leader: Option<NodeId>,
    pub replicas: Vec<BrokerId>,
    pub isr: Vec<BrokerId>,
    pub offline: Vec<BrokerId>,
}

pub fn show(partition: &Partition, reachable: &[NodeId]) -> Shown {
    let offline = (partition.replicas.iter()).filter(|node| !reachable.contains(node));
    Shown {
        leader: partition.leader.filter(|node| reachable.contains(node)),
        replicas: broker_ids(&partition.replicas),
        isr: broker_ids(&partition.isr),
        offline: offline.map(|node| BrokerId(node.0)).collect(),
    }
}

/// The nodes that the client can be sent to.
pub fn reachable(image: &Image, cx: &Context) -> Vec<NodeId> {
    let brokers = image
        .active_brokers()
        .filter(|broker| broker.address(&cx.listener, cx.local).is_some());
    brokers.map(|broker| broker.id()).collect()
}
