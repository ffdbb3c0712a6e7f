//! A share group that works through a topic's history and accepts every record.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures_util::future::{join_all, try_join_all};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::check::{Check, Findings};
use super::options::Sharing;
use super::report::{CheckReport, MemberReport, ReadReport, Report};
use super::scratch::unique_name;
use super::tally::{Progress, Tally};
use super::trial::{Setup, Shared, Trial};
use super::worker::{Accepted, Member, Worker};
use crate::client::Position;
use crate::env::monotonic;

const RESET: &str = "share.auto.offset.reset";

/// How often members ask for their partitions at the start, and a stalled run for its lag.
const POLL_PERIOD: Duration = Duration::from_millis(250);

pub async fn share(
    setup: &Setup,
    topic: &str,
    sharing: &Sharing,
    duration: Option<Duration>,
) -> anyhow::Result<Report> {
    let (cluster, group) = (&setup.cluster, unique_name());
    let shared = Shared::new(setup, topic, true).await?;
    let starts = cluster.list_offsets(topic, Position::Start).await?;
    let ends = cluster.list_offsets(topic, Position::End).await?;
    ensure!(starts != ends, "topic {topic:?} has nothing to read");
    cluster
        .alter_group(&group, &[(RESET, Some("earliest"))])
        .await?;
    let progress = Progress {
        next: starts,
        records: 0,
        check: Check::default(),
        members: (0..sharing.members)
            .map(|at| MemberReport::new(0, at))
            .collect(),
    };
    *shared.tally.lock() = Tally {
        ends,
        consumers: vec![progress],
        ..Tally::default()
    };

    let mut members = Vec::from_iter((0..sharing.members).map(|_| Member::new(&group)));
    let report = measure(setup, &shared, &group, &mut members, sharing, duration).await;
    // What cannot be cleared away does no harm.
    join_all(members.iter_mut().map(|member| member.leave(cluster))).await;
    drop(cluster.delete_group(&group).await);
    drop(cluster.alter_group(&group, &[(RESET, None)]).await);
    report
}

async fn measure(
    setup: &Setup,
    shared: &Arc<Shared>,
    group: &str,
    members: &mut [Member],
    sharing: &Sharing,
    duration: Option<Duration>,
) -> anyhow::Result<Report> {
    form(shared, members).await?;
    let (accepted, mut workers) = (Arc::new(Accepted::new(shared.partitions)), Vec::new());
    for (place, member) in members.iter().enumerate() {
        shared.tally.lock().consumers[0].members[place].partitions = member.partitions.clone();
        workers.extend(Worker::connect(shared, member, place, sharing, &accepted).await?);
    }

    let trial = Trial::start(setup, shared);
    let start = trial.start;
    let tasks = JoinSet::from_iter(workers.into_iter().map(Worker::run));
    let staying = try_join_all(members.iter_mut().map(|member| member.stay(shared)));
    let is_done = tokio::select! {
        done = work_through(shared, group, duration) => done,
        Err(error) = staying => Err(error.into()),
    };
    let is_done = is_done
        .map_err(|error| shared.abort(error))
        .unwrap_or(false);
    shared.stop.cancel();
    let report = trial.finish();
    tasks.join_all().await;

    let (mut report, tally) = (report?, shared.tally.lock());
    report.consume = Some(ReadReport::new(&tally, start, start, &report.timeline));
    let found = Findings {
        duplicated: tally.redelivered,
        unread: if is_done { 0 } else { tally.backlog() },
        ..Findings::default()
    };
    report.check = Some(CheckReport::new(found, is_done && tally.backlog() == 0));
    Ok(report)
}

/// Has the members join, until they share one assignment of all the partitions.
async fn form(shared: &Shared, members: &mut [Member]) -> anyhow::Result<()> {
    let deadline = monotonic() + shared.cluster.timeout();
    loop {
        try_join_all(members.iter_mut().map(|member| member.beat(shared))).await?;
        let covered = BTreeSet::from_iter(members.iter().flat_map(|it| &it.partitions));
        let is_placed = |it: &Member| it.epoch == members[0].epoch && !it.partitions.is_empty();
        if covered.len() == shared.partitions && members.iter().all(is_placed) {
            return Ok(());
        }
        ensure!(
            monotonic() < deadline,
            "the share group did not settle in time"
        );
        sleep(POLL_PERIOD).await;
    }
}

/// Returns whether the group has finished the topic, which only the broker knows if some offsets
/// have no record.
async fn work_through(
    shared: &Shared,
    group: &str,
    duration: Option<Duration>,
) -> anyhow::Result<bool> {
    let (start, mut moved) = (monotonic(), monotonic());
    let backlog = || shared.tally.lock().backlog();
    while !shared.stop.is_cancelled() && duration.is_none_or(|it| monotonic() - start < it) {
        let before = backlog();
        (shared.wait_until(Some(POLL_PERIOD), |tally| tally.backlog() == 0)).await;
        if backlog() == 0 {
            return Ok(true);
        } else if backlog() < before {
            moved = monotonic();
            continue;
        }
        let positions = shared.cluster.share_positions(group).await?;
        if positions.len() == shared.partitions && positions.values().all(|it| it.lag == Some(0)) {
            return Ok(true);
        }
        ensure!(
            monotonic() - moved < shared.cluster.timeout(),
            "the share group gets no more records"
        );
    }
    Ok(false)
}
