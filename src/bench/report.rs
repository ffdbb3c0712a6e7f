//! The results of a run. These structs are also the layout of `--json`.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::Serialize;

use super::check::Findings;
use super::tally::{Flow, Tally};

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub topic: String,
    pub partitions: usize,
    pub seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub produce: Option<WriteReport>,
    /// A commit counts as one record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<WriteReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consume: Option<ReadReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckReport>,
    pub generator_cpu_seconds: f64,
    /// The share of its threads' time that the generator spent working.
    pub generator_busy: f64,
    /// The error that ended the run early.
    pub stopped: Option<String>,
    pub timeline: Vec<Sample>,
}

impl Report {
    pub fn writes(&self) -> Option<&WriteReport> {
        self.produce.as_ref().or(self.commit.as_ref())
    }

    /// Whether it ran to its end, no write failed, and the check found nothing.
    pub fn is_clean(&self) -> bool {
        self.stopped.is_none()
            && self.writes().is_none_or(|writes| writes.errors.is_empty())
            && self.check.as_ref().is_none_or(|check| check.passed)
    }
}

/// In milliseconds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Percentiles {
    pub mean: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

#[derive(Debug, Serialize)]
pub struct FlowReport {
    pub records: u64,
    /// Of batches as they travel, after compression.
    pub bytes: u64,
    pub requests: u64,
    pub seconds: f64,
    pub records_per_second: f64,
    pub megabytes_per_second: f64,
    /// From when a record was due to be sent, until it was acknowledged or processed.
    pub latency_ms: Option<Percentiles>,
    /// Summed over all connections.
    pub throttled_ms: u128,
    /// Attempts that failed and were made again, by the kind of error.
    pub retries: BTreeMap<String, u64>,
    /// Those of the retries that followed a time-out, ours or the broker's.
    pub timeouts: u64,
}

impl FlowReport {
    fn new(flow: &Flow, start: Instant, seconds_min: f64) -> Self {
        let seconds = flow.last.map_or(0.0, |last| (last - start).as_secs_f64());
        let seconds = seconds.max(seconds_min).max(1e-6);
        let timeouts = (flow.retries.iter()).filter(|(kind, _)| kind.ends_with("TimedOut"));
        Self {
            records: flow.records,
            bytes: flow.bytes,
            requests: flow.requests,
            seconds,
            records_per_second: flow.records as f64 / seconds,
            megabytes_per_second: flow.bytes as f64 / 1e6 / seconds,
            latency_ms: flow.latency.percentiles(),
            throttled_ms: flow.throttled.as_millis(),
            retries: flow.retries.clone(),
            timeouts: timeouts.map(|(_, count)| count).sum(),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct WriteReport {
    #[serde(flatten)]
    pub flow: FlowReport,
    /// Records a second that were asked for; null for flat out.
    pub offered_rate: Option<f64>,
    /// Of the records sent, the share that was acknowledged.
    pub success_rate: f64,
    /// Records given up on, by the kind of error.
    pub errors: BTreeMap<String, u64>,
    /// Records that were due, and that the run ended without sending.
    pub unsent: u64,
    /// From when a request left until its reply.
    pub round_trip_ms: Option<Percentiles>,
    /// How late the generator woke for a request that nothing else held up.
    pub lateness_ms: Option<Percentiles>,
}

impl WriteReport {
    pub fn new(tally: &Tally, start: Instant, offered_rate: Option<f64>) -> Self {
        let records = tally.writes.records as f64;
        let failed = tally.errors.values().sum::<u64>() as f64;
        // At a fixed rate, the last request's share of the time lies after it.
        let scheduled = offered_rate.map_or(0.0, |rate| records / rate);
        Self {
            flow: FlowReport::new(&tally.writes, start, scheduled),
            offered_rate,
            success_rate: records / (records + failed).max(1.0),
            errors: tally.errors.clone(),
            unsent: tally.unsent,
            round_trip_ms: tally.round_trip.percentiles(),
            lateness_ms: tally.lateness.percentiles(),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct ReadReport {
    /// Summed over all consumers.
    #[serde(flatten)]
    pub flow: FlowReport,
    pub consumers: usize,
    /// From the start, so with the time that a group takes to form.
    pub first_record_ms: Option<f64>,
    /// Records that the slowest consumer had yet to process.
    pub backlog_max: u64,
    pub backlog_at_end: u64,
    /// Records that a group was given again after a rebalance.
    pub redelivered: u64,
    pub members: Vec<MemberReport>,
}

impl ReadReport {
    /// The rate counts from `assigned`, when there first were partitions to read.
    pub fn new(tally: &Tally, start: Instant, assigned: Instant, timeline: &[Sample]) -> Self {
        let backlogs = timeline.iter().filter_map(|sample| sample.backlog);
        let members = tally.consumers.iter().flat_map(|c| &c.members);
        Self {
            flow: FlowReport::new(&tally.reads, assigned, 0.0),
            consumers: tally.consumers.len(),
            first_record_ms: (tally.reads.first).map(|first| (first - start).as_secs_f64() * 1e3),
            backlog_max: backlogs.fold(tally.backlog(), u64::max),
            backlog_at_end: tally.backlog(),
            redelivered: tally.redelivered,
            members: members.cloned().collect(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct MemberReport {
    pub consumer: usize,
    pub member: usize,
    /// As last assigned.
    pub partitions: Vec<i32>,
    pub records: u64,
    /// Attempts at a record that failed, and were made again.
    pub failures: u64,
    #[serde(skip)]
    pub generation: Option<i32>,
    #[serde(skip)]
    pub first_assigned: Option<Instant>,
}

impl MemberReport {
    pub fn new(consumer: usize, member: usize) -> Self {
        Self {
            consumer,
            member,
            ..Self::default()
        }
    }
}

#[derive(Debug, Serialize)]
pub struct CheckReport {
    pub passed: bool,
    /// Whether it is known what was acknowledged, without which no loss can be seen.
    pub covers_loss: bool,
    #[serde(flatten)]
    pub found: Findings,
}

impl CheckReport {
    pub fn new(found: Findings, covers_loss: bool) -> Self {
        Self {
            passed: found.passed(),
            covers_loss,
            found,
        }
    }
}

/// The quarter of a second that ends `seconds` after the start.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sample {
    pub seconds: f64,
    pub writes: Option<FlowSample>,
    pub reads: Option<FlowSample>,
    pub backlog: Option<u64>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct FlowSample {
    pub records_per_second: f64,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}
