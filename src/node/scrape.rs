//! The series that are read off topics and groups at each scrape, and so vanish with them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::broker::Broker;
use crate::metrics::Exposition;
use crate::replica::{Replicas, Topic, Traffic};

pub fn write(text: &mut Exposition, broker: &Broker, replicas: &Replicas) {
    let mut topics = replicas.topics();
    topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    write_topics(text, &topics);
    write_groups(text, broker, replicas);
}

fn write_topics(text: &mut Exposition, topics: &[Arc<Topic>]) {
    let mut counter = |name, help, count: fn(&Traffic) -> &AtomicU64| {
        let mut family = text.counter(name, help);
        for topic in topics {
            family.sample(
                &[("topic", &topic.name)],
                count(&topic.traffic).load(Relaxed),
            );
        }
    };
    counter(
        "klamm_topic_received_records_total",
        "Records that producers have written.",
        |traffic| &traffic.records_in,
    );
    counter(
        "klamm_topic_received_bytes_total",
        "Bytes of record batches that producers have written.",
        |traffic| &traffic.bytes_in,
    );
    counter(
        "klamm_topic_sent_bytes_total",
        "Bytes of record batches that consumers have fetched.",
        |traffic| &traffic.bytes_out,
    );
}

fn write_groups(text: &mut Exposition, broker: &Broker, replicas: &Replicas) {
    let help = "Records between a group's committed offset and the high watermark.";
    let mut lag = text.gauge("klamm_group_lag_records", help);
    for summary in broker.groups.summary() {
        for offsets in &summary.offsets {
            let Ok(topic) = replicas.topic_by_id(offsets.id) else {
                continue;
            };
            for (index, committed) in &offsets.partitions {
                let Ok(partition) = topic.partition(*index) else {
                    continue;
                };
                let offsets = partition.offsets();
                let position = committed.offset.max(offsets.start.to_wire());
                lag.sample(
                    &[
                        ("group", &summary.group.id),
                        ("topic", &topic.name),
                        ("partition", index),
                    ],
                    (offsets.high_watermark.to_wire() - position).max(0),
                );
            }
        }
    }
}
