//! The kinds of run: writing, with or without consumers; reading history; committing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::task::JoinSet;

use super::awaited::run_all;
use super::check::{Check, Findings, Written};
use super::committer::Committer;
use super::options::{Commits, Load, Reading, Transactions};
use super::pace::{Pace, Schedule};
use super::reader::Reader;
use super::report::{CheckReport, MemberReport, ReadReport, Report, WriteReport};
use super::scratch::unique_name;
use super::sender::Sender;
use super::tally::{Progress, Tally};
use super::transactor::Transactor;
use super::trial::{Setup, Shared, Trial};
use crate::client::{Acks, Consumer, Position};
use crate::types::Offset;

/// Writes at `pace`. With `reading`, consumers follow, and have `catch_up` to finish afterwards.
pub async fn produce(
    setup: &Setup,
    topic: &str,
    load: &Load,
    pace: Pace,
    reading: Option<(&Reading, Duration)>,
) -> anyhow::Result<(Report, Vec<Written>)> {
    let cluster = &setup.cluster;
    let shared = Shared::new(setup, topic, reading.is_some()).await?;
    let described = cluster.retrying(|| cluster.topic(topic)).await?;
    let leaders = described.by_leader(described.partitions())?.len();
    let mut senders = Vec::new();
    for index in 0..load.connections.max(leaders) {
        senders.push(Sender::connect(shared.clone(), load.clone(), index).await?);
    }
    let mut readers = None;
    if let Some((reading, _)) = reading {
        let starts = cluster.list_offsets(topic, Position::End).await?;
        shared.tally.lock().ends = starts.clone();
        readers = Some(Readers::start(&shared, reading, &starts, None));
        shared.wait_until(None, groups_are_settled).await;
    }

    let trial = Trial::start(setup, &shared);
    let (count, mut before, mut tasks) = (senders.len(), 0, JoinSet::new());
    for sender in senders {
        let schedule = Schedule::new(pace, trial.start, count, before);
        before += sender.records_per_request();
        tasks.spawn(sender.run(schedule));
    }
    let written: Vec<_> = tasks.join_all().await.into_iter().flatten().collect();

    let mut ends = Vec::new();
    if let Some((_, catch_up)) = reading {
        // A batch that timed out, or that nobody acknowledged, may lie beyond the ends we know.
        if !shared.stop.is_cancelled() {
            match cluster.list_offsets(topic, Position::End).await {
                Ok(listed) => ends = listed,
                Err(error) => shared.abort(error.into()),
            }
        }
        let caught_up = |tally: &Tally| tally.backlog() == 0 && tally.backlog_to(&ends) == 0;
        shared.wait_until(Some(catch_up), caught_up).await;
    }
    let start = trial.start;
    let mut report = finish(trial, &shared, readers).await?;
    let tally = shared.tally.lock();
    report.produce = Some(WriteReport::new(&tally, start, pace.rate));
    if reading.is_some() {
        report.consume = Some(ReadReport::new(&tally, start, start, &report.timeline));
        // With acks=0 nothing was acknowledged, so nothing is owed.
        let owed = if load.acks == Acks::None {
            &[][..]
        } else {
            &written
        };
        report.check = Some(check(&tally, owed, &ends));
    }
    Ok((report, written))
}

/// Reads from `from`, to where the topic now ends unless it is to `follow`. `written` is what must
/// be found there.
pub async fn consume(
    setup: &Setup,
    topic: &str,
    reading: &Reading,
    (from, follow): (Position, bool),
    pace: Pace,
    written: &[Written],
) -> anyhow::Result<Report> {
    let shared = Shared::new(setup, topic, true).await?;
    let starts = setup.cluster.list_offsets(topic, from).await?;
    let ends = setup.cluster.list_offsets(topic, Position::End).await?;
    anyhow::ensure!(
        follow || starts != ends,
        "topic {topic:?} has nothing to read there; choose an earlier --from, or wait for records \
         with --follow"
    );
    shared.tally.lock().ends = ends.clone();

    let trial = Trial::start(setup, &shared);
    let readers = Readers::start(&shared, reading, &starts, pace.records);
    // The wait for a group to form is no part of the rate.
    shared
        .wait_until(None, |tally| first_assignment(tally).is_some())
        .await;
    let done = |tally: &Tally| {
        let enough = |limit| tally.consumers.iter().all(|c| c.records >= limit);
        pace.records.is_some_and(enough) || !follow && tally.backlog_to(&ends) == 0
    };
    shared.wait_until(pace.duration, done).await;

    let start = trial.start;
    let mut report = finish(trial, &shared, Some(readers)).await?;
    let tally = shared.tally.lock();
    let assigned = first_assignment(&tally).unwrap_or(start);
    report.consume = Some(ReadReport::new(&tally, start, assigned, &report.timeline));
    report.check = Some(check(&tally, written, &ends));
    Ok(report)
}

pub async fn commit(
    setup: &Setup,
    topic: &str,
    commits: &Commits,
    pace: Pace,
) -> anyhow::Result<Report> {
    let shared = Shared::new(setup, topic, false).await?;
    let groups = Vec::from_iter((0..commits.groups).map(|_| unique_name()));
    let measure = async {
        let connecting = groups.iter().enumerate().map(|(index, group)| {
            let partitions = share_of(&shared, index, commits.partitions_per_commit);
            Committer::connect(&shared, group, partitions)
        });
        let committers = try_join_all(connecting).await?;
        let (mut report, committers) = run_all(setup, &shared, committers, pace).await?;
        if report.stopped.is_none() {
            let found = try_join_all(committers.iter().map(|it| it.check(&shared))).await?;
            let total = found.into_iter().fold(Findings::default(), Findings::plus);
            report.check = Some(CheckReport::new(total, true));
        }
        anyhow::Ok(report)
    };
    let report = measure.await;
    delete_groups(&shared, &groups).await;
    report
}

pub async fn transact(
    setup: &Setup,
    topic: &str,
    transactions: &Transactions,
    pace: Pace,
) -> anyhow::Result<Report> {
    let shared = Shared::new(setup, topic, false).await?;
    let connecting = (0..transactions.producers).map(|index| {
        let partitions = share_of(&shared, index, transactions.partitions_per_transaction);
        Transactor::connect(&shared, partitions, transactions.record_size)
    });
    let transactors = try_join_all(connecting).await?;
    Ok(run_all(setup, &shared, transactors, pace).await?.0)
}

/// The partitions of the committer with this index, dealt out in turn.
fn share_of(shared: &Shared, index: usize, width: usize) -> Vec<i32> {
    let width = width.min(shared.partitions);
    let partitions = (index * width..).take(width);
    Vec::from_iter(partitions.map(|at| (at % shared.partitions) as i32))
}

/// The running members of all consumers.
struct Readers {
    tasks: JoinSet<()>,
    groups: Vec<String>,
}

impl Readers {
    fn start(
        shared: &Arc<Shared>,
        reading: &Reading,
        starts: &[Offset],
        records: Option<u64>,
    ) -> Self {
        let (mut tasks, mut groups) = (JoinSet::new(), Vec::new());
        let positions: BTreeMap<_, _> = (0..).zip(starts.iter().copied()).collect();
        for consumer in 0..reading.consumers {
            let group = reading.members.map(|_| unique_name());
            let members = 0..reading.members.unwrap_or(1);
            shared.tally.lock().consumers.push(Progress {
                next: starts.to_vec(),
                records: 0,
                check: Check::default(),
                members: (members.clone().map(|at| MemberReport::new(consumer, at))).collect(),
            });
            for member in members {
                let (cluster, topic) = (shared.cluster.clone(), &shared.topic);
                let reader = Reader {
                    shared: shared.clone(),
                    reading: reading.clone(),
                    consumer: Consumer::new(cluster, topic, group.as_deref(), positions.clone()),
                    place: (consumer, member),
                    records,
                };
                tasks.spawn(reader.run());
            }
            groups.extend(group);
        }
        Self { tasks, groups }
    }
}

/// Ends the trial, and then the readers, whose leave-taking is not measured.
async fn finish(trial: Trial, shared: &Shared, readers: Option<Readers>) -> anyhow::Result<Report> {
    shared.stop.cancel();
    let report = trial.finish();
    if let Some(readers) = readers {
        readers.tasks.join_all().await;
        delete_groups(shared, &readers.groups).await;
    }
    report
}

/// A group that cannot be deleted does no harm: the broker lets it expire.
async fn delete_groups(shared: &Shared, groups: &[String]) {
    shared.cluster.delete_groups(groups).await;
}

/// Whether the members of each consumer have all been given their share in the same rebalance.
fn groups_are_settled(tally: &Tally) -> bool {
    tally.consumers.iter().all(|consumer| {
        let generation = consumer.members[0].generation;
        generation.is_some() && consumer.members.iter().all(|m| m.generation == generation)
    })
}

fn first_assignment(tally: &Tally) -> Option<Instant> {
    let members = tally.consumers.iter().flat_map(|c| &c.members);
    members.filter_map(|member| member.first_assigned).min()
}

/// The listed `ends` decide what was there to read, since a broker that has lost its tail ends
/// below what it acknowledged. They are empty if the run was cut short.
fn check(tally: &Tally, written: &[Written], ends: &[Offset]) -> CheckReport {
    let findings = tally.consumers.iter().map(|consumer| {
        let read_to_end = |at: usize| ends.get(at).is_some_and(|end| consumer.next[at] >= *end);
        consumer.check.finish(written, read_to_end)
    });
    let total = findings.fold(Findings::default(), Findings::plus);
    CheckReport::new(total, !written.is_empty())
}
