//! One node's Prometheus metrics.
//!
//! Figures of the node as a whole are recorded here, through stored handles. A series can never
//! leave the registry, so those of a topic, a partition or a group stay on that object and are
//! written at each scrape, through an [`Exposition`].

mod exposition;
mod histogram;
mod registry;
mod requests;
mod shares;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use metrics::{Counter, Gauge};

pub use exposition::{Exposition, Family};
use histogram::Histogram;
use registry::Registry;
use requests::Requests;
pub use shares::{Fate, Fates, ShareMetrics};

use crate::types::ErrorCode;

/// Owns its registry, so that several nodes can share a process. The parts are cheap to clone.
pub struct Metrics {
    pub journal: JournalMetrics,
    pub connections: ConnectionMetrics,
    pub compaction: CompactionMetrics,
    pub groups: GroupMetrics,
    pub shares: ShareMetrics,
    requests: Requests,
    registry: Registry,
}

#[derive(Clone)]
pub struct JournalMetrics {
    bytes: Counter,
    sync_time: Arc<Histogram>,
    checkpoint_time: Arc<Histogram>,
}

#[derive(Clone)]
pub struct ConnectionMetrics {
    open: Gauge,
    max: Gauge,
    accepted: Counter,
}

/// Counts a connection as open until it is dropped.
#[must_use]
pub struct OpenConnection(Gauge);

#[derive(Clone)]
pub struct CompactionMetrics {
    passes: Counter,
    read_bytes: Counter,
    written_bytes: Counter,
    failures: Counter,
}

#[derive(Clone)]
pub struct GroupMetrics {
    rebalances: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let registry = Registry::new();
        let counter = |name, help| registry.counter(name, help, vec![]);
        Self {
            journal: JournalMetrics {
                bytes: counter(
                    "klamm_journal_written_bytes_total",
                    "Bytes written to the journal.",
                ),
                sync_time: Arc::default(),
                checkpoint_time: Arc::default(),
            },
            connections: ConnectionMetrics {
                open: registry.gauge(
                    "klamm_connections_open",
                    "Client connections that are open.",
                ),
                max: registry.gauge(
                    "klamm_connections_max",
                    "The most client connections that may be open.",
                ),
                accepted: counter(
                    "klamm_connections_accepted_total",
                    "Client connections accepted.",
                ),
            },
            compaction: CompactionMetrics {
                passes: counter(
                    "klamm_compaction_passes_total",
                    "Compaction passes completed.",
                ),
                read_bytes: counter(
                    "klamm_compaction_read_bytes_total",
                    "Bytes of segments before compaction.",
                ),
                written_bytes: counter(
                    "klamm_compaction_written_bytes_total",
                    "Bytes of segments after compaction.",
                ),
                failures: counter(
                    "klamm_compaction_failures_total",
                    "Compaction passes that failed.",
                ),
            },
            groups: GroupMetrics {
                rebalances: counter(
                    "klamm_group_rebalances_total",
                    "Rebalances completed, in all groups.",
                ),
            },
            shares: ShareMetrics::new(&registry),
            requests: Requests::default(),
            registry,
        }
    }

    /// Counts a request that took `elapsed` to answer.
    pub fn record_request(&self, api: ApiKey, elapsed: Duration) {
        self.requests.of(api).record(elapsed);
    }

    /// Counts one error code in a response, which has one for each partition or topic that failed.
    pub fn record_error(&self, api: ApiKey, error: ErrorCode) {
        self.requests.of(api).record_error(error, &self.registry);
    }

    /// The buckets of an API's latency: seconds, and how many requests took no longer. Those
    /// beyond the last bucket are left out.
    pub fn request_times(&self, api: ApiKey) -> Vec<(f64, u64)> {
        let buckets = self
            .requests
            .times(api)
            .into_iter()
            .flat_map(Histogram::buckets);
        buckets.filter(|(bound, _)| bound.is_finite()).collect()
    }

    /// The node-wide series in Prometheus's text format, for others to add theirs to.
    pub fn render(&self) -> Exposition {
        let mut text = Exposition::after(self.registry.render());
        self.journal.write_times(&mut text);
        self.requests.write_times(&mut text);
        text
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self::new()
    }
}

impl JournalMetrics {
    pub fn record_round(&self, bytes: u64, sync_time: Duration) {
        self.bytes.increment(bytes);
        self.sync_time.record(sync_time);
    }

    pub fn record_checkpoint(&self, time: Duration) {
        self.checkpoint_time.record(time);
    }

    fn write_times(&self, text: &mut Exposition) {
        let help = "Time to make one commit round durable.";
        let mut family = text.histogram("klamm_journal_sync_duration_seconds", help);
        self.sync_time.write(&mut family, &[]);
        let help = "Time to sync the segments and free the journal.";
        let mut family = text.histogram("klamm_checkpoint_duration_seconds", help);
        self.checkpoint_time.write(&mut family, &[]);
    }
}

impl ConnectionMetrics {
    pub fn set_max(&self, connections: usize) {
        self.max.set(connections as f64);
    }

    pub fn opened(&self) -> OpenConnection {
        self.accepted.increment(1);
        self.open.increment(1);
        OpenConnection(self.open.clone())
    }
}

impl Drop for OpenConnection {
    fn drop(&mut self) {
        self.0.decrement(1);
    }
}

impl CompactionMetrics {
    pub fn record_pass(&self, read_bytes: u64, written_bytes: u64) {
        self.passes.increment(1);
        self.read_bytes.increment(read_bytes);
        self.written_bytes.increment(written_bytes);
    }

    pub fn record_failure(&self) {
        self.failures.increment(1);
    }
}

impl GroupMetrics {
    pub fn record_rebalance(&self) {
        self.rebalances.increment(1);
    }
}
