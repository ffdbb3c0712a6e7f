//! Runs the trials that a [`Search`] asks for.

use std::fmt;
use std::time::Duration;

use anyhow::bail;
use serde::Serialize;

use super::options::{Load, Reading, Run};
use super::pace::Pace;
use super::report::{FlowReport, Percentiles, Report};
use super::search::{Limit, Outcome, Search};
use super::text::{amount, millis};
use super::trial::Setup;
use super::{scratch, workloads};

const TRIAL_DURATION: Duration = Duration::from_secs(3);
const TRIAL_REQUESTS_MIN: f64 = 100.0;
/// To count as a cure, twice the connections must hold this much more than the rate that failed.
const WIDER_GAIN: f64 = 1.25;

#[derive(Debug, Serialize)]
pub struct Capacity {
    pub p99_target_ms: f64,
    /// The highest rate that held the target, if any did.
    pub records_per_second: Option<f64>,
    pub p99_ms: Option<f64>,
    pub limit: Limit,
    pub explanation: String,
    /// The first ran flat out.
    pub trials: Vec<Outcome>,
}

pub struct Experiment<'a> {
    pub setup: Setup,
    pub run: &'a Run,
    pub reading: Option<&'a Reading>,
    pub p99: Duration,
}

impl Experiment<'_> {
    pub async fn find_capacity(&self, load: &Load) -> anyhow::Result<Capacity> {
        let target = self.p99.as_secs_f64() * 1e3;
        let mut trials = vec![self.trial(load, None).await?];
        let rate_min =
            TRIAL_REQUESTS_MIN * load.records_per_request() as f64 / self.duration().as_secs_f64();
        let mut search = Search::new(target, rate_min, trials[0]);
        while let Some(rate) = search.next_rate() {
            let outcome = self.trial(load, Some(rate)).await?;
            search.record(outcome);
            trials.push(outcome);
        }

        let mut limit = search.bound.limit(target);
        if limit == Limit::Concurrency {
            let wider = Load {
                connections: load.connections * 2,
                ..load.clone()
            };
            let outcome = (self.trial(&wider, Some(search.bound_rate() * WIDER_GAIN))).await?;
            if !outcome.holds(target) {
                // If a quota or the generator stopped the wider trial, that is the nearer limit.
                limit = match outcome.limit(target) {
                    Limit::Concurrency => Limit::Broker,
                    other => other,
                };
            }
        }
        Ok(Capacity {
            p99_target_ms: target,
            records_per_second: search.best.and_then(|best| best.offered_rate),
            p99_ms: search.best.map(|best| best.p99_ms),
            limit,
            explanation: explain(limit, &search.bound, load),
            trials,
        })
    }

    fn duration(&self) -> Duration {
        self.run.duration.unwrap_or(TRIAL_DURATION)
    }

    /// Unless the user named a topic, each trial has its own, which bounds the disk space used.
    async fn trial(&self, load: &Load, rate: Option<f64>) -> anyhow::Result<Outcome> {
        let pace = Pace {
            rate,
            duration: Some(self.duration()),
            records: self.run.records,
        };
        // A record that takes longer than this has failed the trial anyway.
        let catch_up = self.p99 + Duration::from_secs(1);
        let reading = self.reading.map(|reading| (reading, catch_up));
        let (report, _) = scratch::with_topic(&self.setup.cluster, self.run, async |topic| {
            workloads::produce(&self.setup, topic, load, pace, reading).await
        })
        .await?;
        if self.setup.interrupt.is_cancelled() {
            bail!("interrupted before the search ended");
        }
        if report.stopped.is_some() || report.check.as_ref().is_some_and(|check| !check.passed) {
            bail!("a trial went wrong, so the search has stopped\n{report}");
        }
        let outcome = self.outcome(&report, load);
        eprintln!(
            "{:>8} offered on {} connections: reached {}/s, p99 {}",
            rate.map_or("max".into(), |rate| format!("{}/s", amount(rate))),
            load.connections,
            amount(outcome.rate),
            millis(outcome.p99_ms),
        );
        Ok(outcome)
    }

    fn outcome(&self, report: &Report, load: &Load) -> Outcome {
        let writes = report.writes().expect("a trial writes");
        let p99 = |spans: Option<Percentiles>| spans.map_or(0.0, |spans| spans.p99);
        let throttled = |flow: &FlowReport, connections: usize| {
            flow.throttled_ms as f64 / 1e3 / flow.seconds / connections as f64
        };
        let write_rate = writes.flow.records_per_second;
        let round_trip_ms = writes.round_trip_ms.map_or(0.0, |spans| spans.mean);
        let in_flight = writes.flow.requests as f64 / writes.flow.seconds * round_trip_ms / 1e3;
        let mut outcome = Outcome {
            offered_rate: writes.offered_rate,
            rate: write_rate,
            write_rate,
            p99_ms: p99(writes.flow.latency_ms),
            reply_p99_ms: p99(writes.flow.latency_ms),
            failed: !writes.errors.is_empty(),
            throttled_share: throttled(&writes.flow, load.connections),
            generator_busy: report.generator_busy,
            lateness_p99_ms: p99(writes.lateness_ms),
            window_share: in_flight / (load.connections * load.in_flight) as f64,
            processing_share: 0.0,
            round_trip_ms,
        };
        if let (Some(reads), Some(reading)) = (&report.consume, self.reading) {
            let read_rate = reads.flow.records_per_second / reads.consumers as f64;
            let members = reading.members.unwrap_or(1).min(report.partitions) as f64;
            let each = reading.processing_time.unwrap_or_default().as_secs_f64();
            outcome.rate = write_rate.min(read_rate);
            outcome.p99_ms = p99(reads.flow.latency_ms);
            outcome.failed |= reads.backlog_at_end > 0;
            outcome.throttled_share += throttled(&reads.flow, reads.members.len());
            outcome.processing_share = write_rate * each / (1.0 - reading.failure_rate) / members;
        }
        outcome
    }
}

fn explain(limit: Limit, bound: &Outcome, load: &Load) -> String {
    let percent = |share: f64| format!("{:.0}%", share * 100.0);
    match limit {
        Limit::Throttling => "throttling: the broker held requests back under a quota. Raise the \
                              quota or the limit to measure the broker itself."
            .into(),
        Limit::Generator => format!(
            "the generator: it was {} busy and woke up to {} late. Give it more --threads, or \
             cores of its own.",
            percent(bound.generator_busy),
            millis(bound.lateness_p99_ms)
        ),
        Limit::Consumers => format!(
            "the consumers: processing needs {} of their time. Add --members, and --partitions \
             for them.",
            percent(bound.processing_share)
        ),
        Limit::Concurrency => format!(
            "concurrency: {} in flight x {} records a request, over a round trip of {}, allow \
             {}/s. Twice the connections held a higher rate, so add connections or enlarge batches.",
            load.connections * load.in_flight,
            load.records_per_request(),
            millis(bound.round_trip_ms),
            amount(
                (load.connections * load.in_flight) as f64 * load.records_per_request() as f64
                    / (bound.round_trip_ms / 1e3)
            )
        ),
        Limit::Broker => format!(
            "the broker, or the network to it: at {}/s its replies took {} at p99, with no \
             throttling and the generator {} busy. Look at its CPU and disk.",
            amount(bound.write_rate),
            millis(bound.reply_p99_ms),
            percent(bound.generator_busy)
        ),
    }
}

impl fmt::Display for Capacity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = millis(self.p99_target_ms);
        match self.records_per_second.zip(self.p99_ms) {
            Some((rate, p99)) => {
                let (rate, p99) = (amount(rate), millis(p99));
                writeln!(
                    f,
                    "{rate} records/s hold a p99 of {target} (measured: {p99})."
                )?;
            }
            None => writeln!(f, "No rate that was tried holds a p99 of {target}.")?,
        }
        writeln!(f, "The limit is {}", self.explanation)
    }
}
