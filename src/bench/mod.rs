//! `klamm bench`: a load generator for any Kafka-compatible broker.
//!
//! It often shares cores with the broker, so it is built to cost little: one thread unless told
//! otherwise, requests that are encoded once (`stencil`), and work per batch, never per record.

mod awaited;
mod capacity;
mod check;
mod clock;
mod committer;
mod options;
mod pace;
mod payload;
mod plot;
mod reader;
mod report;
mod scratch;
mod search;
mod sender;
mod share;
mod stencil;
mod tally;
mod text;
mod transactor;
mod trial;
mod worker;
mod workloads;

pub use options::Command;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::Serialize;
use tokio::runtime::Builder;

use self::capacity::Experiment;
use self::options::{Load, Rate, Run};
use self::pace::Pace;
use self::report::Report;
use self::trial::Setup;
use crate::client::{Brokers, Position};
use crate::env::{interruption, machine};

/// A run that is given no end stops at the first of these, so that it cannot fill a disk.
const DEFAULT_DURATION: Duration = Duration::from_secs(10);
const DEFAULT_BYTES: u64 = 2_000_000_000;

/// Runs one test. It fails if a write did, if the check does, or if no rate holds a p99.
pub fn run(command: Command, brokers: &Brokers, json: bool) -> anyhow::Result<ExitCode> {
    let (run, load) = match &command {
        Command::Produce { run, load, .. }
        | Command::Consume { run, load, .. }
        | Command::Share { run, load, .. }
        | Command::E2e { run, load, .. }
        | Command::Capacity { run, load, .. } => (run, Some(load)),
        Command::Commit { run, .. } | Command::Transact { run, .. } => (run, None),
    };
    load.map_or(Ok(()), Load::validate)?;
    machine::raise_open_files_max();
    let connections = match &command {
        Command::Commit { commits, .. } => commits.groups,
        Command::Transact { transactions, .. } => transactions.producers,
        _ => load.map_or(0, |load| load.connections),
    };
    check_descriptors(connections, machine::open_files_max())?;
    let runtime = match run.threads {
        1 => Builder::new_current_thread().enable_all().build()?,
        threads => (Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all())
        .build()?,
    };
    let passed = runtime.block_on(async {
        let setup = Setup {
            cluster: (brokers.connect(run.timeout).await?).with_client_id(&run.client_id),
            interrupt: interruption()?,
            warmup: run.warmup,
            threads: run.threads,
            show_progress: true,
        };
        execute(&command, setup, json).await
    })?;
    Ok(ExitCode::from(u8::from(!passed)))
}

/// Each connection has a socket and a timer. Running out later would look like a broker that is down.
fn check_descriptors(connections: usize, limit: u64) -> anyhow::Result<()> {
    let needed = 2 * connections as u64 + 32;
    ensure!(
        needed <= limit,
        "{connections} connections need {needed} open files, and the limit is {limit}; raise `ulimit -Hn`, or use fewer"
    );
    Ok(())
}

async fn execute(command: &Command, setup: Setup, json: bool) -> anyhow::Result<bool> {
    let setup = &setup;
    match command {
        Command::Produce { rate, load, run } => {
            let pace = pace(*rate, run, Some(load));
            measure(setup, run, json, async |topic| {
                Ok(workloads::produce(setup, topic, load, pace, None).await?.0)
            })
            .await
        }
        Command::E2e {
            rate,
            load,
            reading,
            run,
        } => {
            let (pace, reading) = (pace(*rate, run, Some(load)), Some((reading, run.timeout)));
            measure(setup, run, json, async |topic| {
                Ok(workloads::produce(setup, topic, load, pace, reading)
                    .await?
                    .0)
            })
            .await
        }
        Command::Consume {
            from,
            follow,
            reading,
            load,
            run,
        } => {
            let (duration, records) = (run.duration, run.records);
            let limits = Pace {
                rate: None,
                duration,
                records,
            };
            let span = (*from, *follow);
            if let Some(topic) = &run.topic {
                let report = workloads::consume(setup, topic, reading, span, limits, &[]).await?;
                return present_report(&report, run, json);
            }
            measure(setup, run, json, async |topic| {
                let fill = pace(Rate(None), run, Some(load));
                let (filled, written) = workloads::produce(setup, topic, load, fill, None).await?;
                ensure!(filled.is_clean(), "cannot fill the topic\n{filled}");
                let owed = if *from == Position::Start {
                    &written[..]
                } else {
                    &[]
                };
                let limits = Pace {
                    records: None,
                    ..limits
                };
                workloads::consume(setup, topic, reading, span, limits, owed).await
            })
            .await
        }
        Command::Share { sharing, load, run } => {
            measure(setup, run, json, async |topic| {
                if run.topic.is_none() {
                    let fill = pace(Rate(None), run, Some(load));
                    let (filled, _) = workloads::produce(setup, topic, load, fill, None).await?;
                    ensure!(filled.is_clean(), "cannot fill the topic\n{filled}");
                }
                share::share(setup, topic, sharing, run.duration).await
            })
            .await
        }
        Command::Commit { rate, commits, run } => {
            measure(setup, run, json, async |topic| {
                workloads::commit(setup, topic, commits, pace(*rate, run, None)).await
            })
            .await
        }
        Command::Transact {
            rate,
            transactions,
            run,
        } => {
            measure(setup, run, json, async |topic| {
                workloads::transact(setup, topic, transactions, pace(*rate, run, None)).await
            })
            .await
        }
        Command::Capacity {
            p99,
            produce_only,
            load,
            reading,
            run,
        } => {
            let experiment = Experiment {
                setup: Setup {
                    show_progress: false,
                    ..setup.clone()
                },
                run,
                reading: (!produce_only).then_some(reading),
                p99: *p99,
            };
            let capacity = experiment.find_capacity(load).await?;
            present(&capacity, plot::over_rate, run, json)?;
            Ok(capacity.records_per_second.is_some())
        }
    }
}

fn pace(Rate(rate): Rate, run: &Run, load: Option<&Load>) -> Pace {
    let (duration, records) = match (run.duration, run.records) {
        (None, None) => (
            Some(DEFAULT_DURATION),
            load.map(|load| DEFAULT_BYTES / load.record_bytes()),
        ),
        given => given,
    };
    Pace {
        rate,
        duration,
        records,
    }
}

async fn measure(
    setup: &Setup,
    run: &Run,
    json: bool,
    test: impl AsyncFnOnce(&str) -> anyhow::Result<Report>,
) -> anyhow::Result<bool> {
    // Shown before the topic is deleted, which can take a while.
    scratch::with_topic(&setup.cluster, run, async |topic| {
        present_report(&test(topic).await?, run, json)
    })
    .await
}

fn present_report(report: &Report, run: &Run, json: bool) -> anyhow::Result<bool> {
    present(report, plot::over_time, run, json)?;
    Ok(report.is_clean())
}

fn present<R: Display + Serialize>(
    result: &R,
    draw: fn(&R) -> String,
    run: &Run,
    json: bool,
) -> anyhow::Result<()> {
    let text = match json {
        true => serde_json::to_string_pretty(result)? + "\n",
        false => result.to_string(),
    };
    std::io::stdout().write_all(text.as_bytes())?;
    if let Some(path) = &run.plot {
        std::fs::write(path, draw(result))
            .with_context(|| format!("cannot write the plot to {}", path.display()))?;
    }
    Ok(())
}
