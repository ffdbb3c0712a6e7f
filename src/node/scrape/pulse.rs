//! This node's part of the console's charts.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kafka_protocol::messages::ApiKey;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::{Scraper, groups, shares};
use crate::console::{AskPulse, Pulse};
use crate::env::wall_clock;
use crate::metrics::Metrics;
use crate::peer::Peers;
use crate::replica::Traffic;

const LAGGARDS_MAX: usize = 5;

/// Answers every node's console from now on.
pub fn serve(peers: &Peers, scraper: Arc<Scraper>, metrics: Arc<Metrics>) {
    // They take turns, so that they leave the other reader threads to consumers.
    let turn = Arc::new(Mutex::new(()));
    peers.serve(move |AskPulse| {
        let (turn, scraper, metrics) = (turn.clone(), scraper.clone(), metrics.clone());
        async move {
            let turn = turn.lock_owned().await;
            let taking = spawn_blocking(move || {
                let _turn = turn;
                take(&scraper, &metrics)
            });
            taking.await.ok()
        }
    });
}

fn take(scraper: &Scraper, metrics: &Metrics) -> Pulse {
    let (admin, topics) = (&scraper.broker.admin, scraper.replicas.topics());
    let (image, groups) = (admin.image(), scraper.broker.groups.summary());
    let mut lags = BTreeMap::<Arc<str>, u64>::new();
    let of_both = [groups::lags, shares::lags].map(|lags| lags(&groups, &image, &scraper.leaders));
    for (group, lag) in of_both.into_iter().flatten() {
        let sum = lags.entry(group).or_default();
        *sum = sum.saturating_add(lag);
    }
    let lag = lags.values().copied().fold(0, u64::saturating_add);
    let mut laggards = Vec::from_iter(lags.into_iter().filter(|&(_, lag)| lag > 0));
    laggards.sort_by_key(|&(_, lag)| Reverse(lag));
    laggards.truncate(LAGGARDS_MAX);

    let total = |count: fn(&Traffic) -> &AtomicU64| {
        let counts = topics.iter().map(|it| count(&it.traffic).load(Relaxed));
        counts.sum()
    };
    let partitions = topics.iter().flat_map(|topic| &topic.partitions);
    Pulse {
        node: admin.node(),
        at: wall_clock().0,
        records_in: total(|it| &it.records_in),
        bytes_in: total(|it| &it.bytes_in),
        bytes_out: total(|it| &it.bytes_out),
        stored_bytes: partitions.map(|partition| partition.bytes()).sum(),
        produce_times: metrics.request_times(ApiKey::Produce),
        groups: groups.len(),
        lag,
        laggards,
    }
}
