//! A partition as Metadata and DescribeTopicPartitions show it.

use kafka_protocol::messages::BrokerId;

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
    let wire = |node: &NodeId| BrokerId(node.0);
    let offline = (partition.replicas.iter()).filter(|node| !reachable.contains(node));
    Shown {
        leader: partition.leader.filter(|node| reachable.contains(node)),
        replicas: partition.replicas.iter().map(wire).collect(),
        isr: partition.isr.iter().map(wire).collect(),
        offline: offline.map(wire).collect(),
    }
}

/// The nodes that the client can be sent to.
pub fn reachable(image: &Image, cx: &Context) -> Vec<NodeId> {
    let brokers = image
        .brokers()
        .filter(|broker| broker.address(&cx.listener, cx.local).is_some());
    brokers.map(|broker| broker.id()).collect()
}
