//! This node's share of each topic: its traffic, its size and its damage.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::metrics::Exposition;
use crate::replica::{Topic, Traffic};
use crate::view::Views;

pub fn write(text: &mut Exposition, topics: &[Arc<Topic>]) {
    write_traffic(text, topics);

    let mut sizes = text.gauge("klamm_topic_size_bytes", "Bytes of record batches kept.");
    for topic in topics {
        let bytes: u64 = topic.partitions.iter().map(|p| p.bytes()).sum();
        sizes.sample(&[("topic", &topic.name)], bytes);
    }

    let help = "1 for a partition whose data is damaged. Others have no series.";
    let mut offline = text.gauge("klamm_partition_offline", help);
    for topic in topics {
        for (index, partition) in topic.partitions.iter().enumerate() {
            if partition.is_offline() {
                offline.sample(&[("topic", &topic.name), ("partition", &index)], 1);
            }
        }
    }
}

pub fn write_views(text: &mut Exposition, views: &Views) {
    let help = "Offsets of its source that a view has yet to pass.";
    let mut family = text.gauge("klamm_view_lag", help);
    for lag in views.lags() {
        family.sample(
            &[("topic", &lag.view), ("partition", &lag.index)],
            lag.offsets,
        );
    }
}

fn write_traffic(text: &mut Exposition, topics: &[Arc<Topic>]) {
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
