//! What a run has counted so far.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use super::check::Check;
use super::report::{FlowSample, MemberReport, Percentiles};
use crate::types::Offset;

/// Lengths of time, to the microsecond and three digits.
pub struct Spans(Histogram<u64>);

impl Default for Spans {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are allowed"))
    }
}

impl Spans {
    pub fn add(&mut self, span: Duration, count: u64) {
        // A record's age is whatever its timestamp says.
        const MICROS_MAX: u128 = 1 << 50;
        let micros = span.as_micros().min(MICROS_MAX) as u64;
        (self.0.record_n(micros, count)).expect("the histogram grows to fit");
    }

    pub fn percentiles(&self) -> Option<Percentiles> {
        let at = |quantile| self.0.value_at_quantile(quantile) as f64 / 1e3;
        (!self.0.is_empty()).then(|| Percentiles {
            mean: self.0.mean() / 1e3,
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            p999: at(0.999),
            max: at(1.0),
        })
    }
}

/// Records on their way to the broker, or from it.
#[derive(Default)]
pub struct Flow {
    pub records: u64,
    pub bytes: u64,
    pub requests: u64,
    pub throttled: Duration,
    pub retries: BTreeMap<String, u64>,
    pub first: Option<Instant>,
    pub last: Option<Instant>,
    /// From when each record was due, after the warm-up.
    pub latency: Spans,
    /// The same since the last sample, warm-up or not.
    recent: Spans,
}

impl Flow {
    pub fn retried(&mut self, kind: String) {
        *self.retries.entry(kind).or_default() += 1;
    }

    fn arrived(&mut self, arrival: Arrival, warm_from: Option<Instant>) {
        self.records += arrival.records;
        self.bytes += arrival.bytes;
        self.first.get_or_insert(arrival.at);
        self.last = Some(arrival.at);
        self.recent.add(arrival.latency, arrival.records);
        if warm_from
            .is_none_or(|from| arrival.at.saturating_duration_since(from) >= arrival.latency)
        {
            self.latency.add(arrival.latency, arrival.records);
        }
    }

    /// Sums up the `period` since the last sample.
    pub fn sample(&mut self, period: Duration) -> FlowSample {
        let latency = self.recent.percentiles();
        let records = self.recent.0.len();
        self.recent.0.reset();
        FlowSample {
            records_per_second: records as f64 / period.as_secs_f64(),
            p50_ms: latency.map(|latency| latency.p50),
            p99_ms: latency.map(|latency| latency.p99),
        }
    }
}

/// Some records that were acknowledged, or consumed.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub records: u64,
    pub bytes: u64,
    pub at: Instant,
    pub latency: Duration,
}

/// One consumer of the whole topic, which may be a group.
pub struct Progress {
    /// By partition, the offset after the last record processed.
    pub next: Vec<Offset>,
    pub records: u64,
    pub check: Check,
    pub members: Vec<MemberReport>,
}

#[derive(Default)]
pub struct Tally {
    pub writes: Flow,
    pub reads: Flow,
    /// Records due before this stay out of the percentiles.
    pub warm_from: Option<Instant>,
    /// From the moment a request left until its reply.
    pub round_trip: Spans,
    /// How late the generator woke for a request that nothing else held up.
    pub lateness: Spans,
    /// Records given up on, by the kind of error.
    pub errors: BTreeMap<String, u64>,
    /// Records that were due, and that the run ended without sending.
    pub unsent: u64,
    /// Records that a group was given again after a rebalance.
    pub redelivered: u64,
    /// By partition, the highest end offset that any reply has told of.
    pub ends: Vec<Offset>,
    pub consumers: Vec<Progress>,
}

impl Tally {
    pub fn acknowledged(&mut self, arrival: Arrival) {
        self.writes.arrived(arrival, self.warm_from);
    }

    pub fn consumed(&mut self, arrival: Arrival) {
        self.reads.arrived(arrival, self.warm_from);
    }

    pub fn failed(&mut self, kind: String, records: u64) {
        *self.errors.entry(kind).or_default() += records;
    }

    pub fn raise_end(&mut self, partition: i32, to: Offset) {
        if let Some(end) = self.ends.get_mut(partition as usize) {
            *end = to.max(*end);
        }
    }

    /// How many records the slowest consumer has left before `ends`.
    pub fn backlog_to(&self, ends: &[Offset]) -> u64 {
        let behind = |consumer: &Progress| {
            let partitions = ends.iter().zip(&consumer.next);
            partitions.map(|(end, &next)| end.since(next)).sum()
        };
        self.consumers.iter().map(behind).max().unwrap_or(0)
    }

    pub fn backlog(&self) -> u64 {
        self.backlog_to(&self.ends)
    }
}
