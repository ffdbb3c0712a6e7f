//! Work that is done one commit at a time, each awaited: offsets, and transactions.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::pace::{Pace, Schedule};
use super::report::{Report, WriteReport};
use super::tally::Arrival;
use super::trial::{Setup, Shared, Trial};
use crate::client;
use crate::env::{self, Alarm};

pub trait Commit: Send + 'static {
    /// Returns how long the broker throttled it.
    fn commit(&mut self, shared: &Shared) -> impl Future<Output = client::Result<Duration>> + Send;
}

/// Runs them all at `pace`, and gives them back.
pub async fn run_all<C: Commit>(
    setup: &Setup,
    shared: &Arc<Shared>,
    committers: Vec<C>,
    pace: Pace,
) -> anyhow::Result<(Report, Vec<C>)> {
    let trial = Trial::start(setup, shared);
    let (start, count, mut tasks) = (trial.start, committers.len(), JoinSet::new());
    for (before, mut committer) in (0..).zip(committers) {
        let schedule = Schedule::new(pace, start, count, before);
        let (shared, alarm) = (shared.clone(), Alarm::new()?);
        tasks.spawn(async move {
            run(&mut committer, &shared, schedule, alarm).await;
            committer
        });
    }
    let committers = tasks.join_all().await;
    let mut report = trial.finish()?;
    report.commit = Some(WriteReport::new(&shared.tally.lock(), start, pace.rate));
    Ok((report, committers))
}

async fn run(
    committer: &mut impl Commit,
    shared: &Shared,
    mut schedule: Schedule,
    mut alarm: Alarm,
) {
    while let Some(due) = schedule.due(env::monotonic()) {
        let Some(sent) = shared.stop.run_until_cancelled(alarm.until(due)).await else {
            break;
        };
        schedule.sent(1);
        let throttled = match committer.commit(shared).await {
            Ok(throttled) => throttled,
            Err(error) => {
                shared.tally.lock().failed(error.kind(), 1);
                shared.abort(error.into());
                break;
            }
        };
        let (at, mut tally) = (env::monotonic(), shared.tally.lock());
        tally.writes.requests += 1;
        tally.writes.throttled += throttled;
        tally.round_trip.add(at - sent, 1);
        tally.acknowledged(Arrival {
            records: 1,
            bytes: 0,
            at,
            latency: at - due,
        });
    }
    shared.tally.lock().unsent += schedule.overdue(env::monotonic());
}
