//! Brokers and partitions, under kafka_exporter's names.

use std::net::SocketAddr;
use std::sync::Arc;

use crate::metadata::{Image, Partition};
use crate::metrics::Exposition;
use crate::replica::{Offsets, Topic};
use crate::types::NodeId;

struct Row<'a> {
    topic: &'a Topic,
    index: usize,
    placement: &'a Partition,
    offsets: Offsets,
}

/// Each node reports itself, and the active one with the lowest id reports the count.
pub fn write_brokers(
    text: &mut Exposition,
    image: &Image,
    node: NodeId,
    (listener, bound): &(String, SocketAddr),
) {
    let mut brokers = text.gauge("kafka_brokers", "Nodes that are up.");
    if image
        .active_brokers()
        .next()
        .is_some_and(|first| first.id() == node)
    {
        brokers.sample(&[], image.active_brokers().count());
    }
    let mut info = text.gauge("kafka_broker_info", "Always 1. The labels name the node.");
    if let Some(address) = image
        .broker(node)
        .and_then(|own| own.address(listener, *bound))
    {
        info.sample(&[("id", &node), ("address", &address)], 1);
    }
}

/// A partition's leader reports it, and a topic goes with its first partition.
pub fn write_partitions(text: &mut Exposition, image: &Image, node: NodeId, topics: &[Arc<Topic>]) {
    let rows = led_by(node, image, topics);

    let mut counts = text.gauge("kafka_topic_partitions", "Partitions in the topic.");
    for Row { topic, .. } in rows.iter().filter(|row| row.index == 0) {
        counts.sample(&[("topic", &topic.name)], topic.partitions.len());
    }

    let mut gauge = |name, help, value: fn(&Row) -> i64| {
        let mut family = text.gauge(name, help);
        for row in &rows {
            family.sample(
                &[("topic", &row.topic.name), ("partition", &row.index)],
                value(row),
            );
        }
    };
    gauge(
        "kafka_topic_partition_current_offset",
        "The high watermark.",
        |row| row.offsets.high_watermark.to_wire(),
    );
    gauge(
        "kafka_topic_partition_oldest_offset",
        "The first offset that is kept.",
        |row| row.offsets.start.to_wire(),
    );
    gauge("kafka_topic_partition_leader", "The leader's id.", |row| {
        row.placement.leader.map_or(-1, |leader| leader.0.into())
    });
    gauge(
        "kafka_topic_partition_leader_is_preferred",
        "1 if the first replica leads.",
        |row| (row.placement.leader.as_ref() == row.placement.replicas.first()).into(),
    );
    gauge("kafka_topic_partition_replicas", "Replicas.", |row| {
        row.placement.replicas.len() as i64
    });
    gauge(
        "kafka_topic_partition_in_sync_replica",
        "Replicas that are in sync.",
        |row| row.placement.isr.len() as i64,
    );
    gauge(
        "kafka_topic_partition_under_replicated_partition",
        "1 if a replica is out of sync.",
        |row| (row.placement.isr.len() < row.placement.replicas.len()).into(),
    );
}

fn led_by<'a>(node: NodeId, image: &'a Image, topics: &'a [Arc<Topic>]) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for topic in topics {
        let placed = image.topic_by_id(topic.id).into_iter();
        let placements = placed.flat_map(|placed| &placed.partitions);
        for (index, (placement, partition)) in placements.zip(&topic.partitions).enumerate() {
            if placement.leader == Some(node) {
                rows.push(Row {
                    topic,
                    index,
                    placement,
                    offsets: partition.offsets(),
                });
            }
        }
    }
    rows
}
