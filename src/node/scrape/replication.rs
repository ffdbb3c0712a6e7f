//! How well this node's partitions are replicated, and what that has taken.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::metadata::Image;
use crate::metrics::Exposition;
use crate::replica::{Counts, Topic};
use crate::types::NodeId;

pub fn write_partitions(text: &mut Exposition, image: &Image, node: NodeId, topics: &[Arc<Topic>]) {
    let led = image.partitions().filter(|(_, it)| it.leader == Some(node));
    let help = "Partitions that this node leads.";
    (text.gauge("klamm_partitions_led", help)).sample(&[], led.count());

    let mut lags = BTreeMap::<NodeId, u64>::new();
    let partitions = topics.iter().flat_map(|topic| &topic.partitions);
    for (follower, lag) in partitions.flat_map(|partition| partition.follower_lags()) {
        *lags.entry(follower).or_default() += lag;
    }
    let help = "Offsets that a follower has yet to sync, in the partitions that this node leads.";
    let mut family = text.gauge("klamm_follower_lag", help);
    for (follower, lag) in lags {
        family.sample(&[("follower", &follower)], lag);
    }
}

pub fn write_counts(text: &mut Exposition, counts: &Counts) {
    for (name, help, count) in [
        (
            "klamm_replication_sent_bytes_total",
            "Bytes of record batches sent to followers.",
            &counts.sent_bytes,
        ),
        (
            "klamm_replication_received_bytes_total",
            "Bytes of record batches received from leaders.",
            &counts.received_bytes,
        ),
        (
            "klamm_isr_shrinks_total",
            "Replicas that left the in-sync set of a partition that this node leads.",
            &counts.shrinks,
        ),
        (
            "klamm_isr_expansions_total",
            "Replicas that joined one.",
            &counts.expansions,
        ),
        (
            "klamm_replica_truncations_total",
            "Logs on this node that were cut back to match a new leader's.",
            &counts.truncations,
        ),
        (
            "klamm_replica_restarts_total",
            "Logs on this node that were emptied, to be copied afresh.",
            &counts.restarts,
        ),
    ] {
        text.counter(name, help).sample(&[], count.load(Relaxed));
    }
}
