//! `klamm serve`: one node, in the foreground, until a signal stops it.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::thread;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{LogFormat, ServeArgs, Settings};
use crate::env::machine;
use crate::node;

pub fn run(args: &ServeArgs) -> Result<ExitCode> {
    let settings = Settings::load(args, std::env::vars_os())?;
    start_logging(&settings);
    for ignored in &settings.ignored {
        tracing::warn!("{ignored}");
    }
    machine::raise_open_files_max();

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    runtime.block_on(async {
        // Before the start, so that a signal during recovery is a clean stop too.
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let stop = CancellationToken::new();
        let stopping = stop.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("stopping");
            stopping.cancel();
        });
        let (ended, outcome) = oneshot::channel();
        let thread = thread::Builder::new().name("node".into());
        thread.spawn(move || drop(ended.send(node::run(settings, &stop, drop))))?;
        outcome.await??;
        tracing::info!("stopped");
        Ok(ExitCode::SUCCESS)
    })
}

fn start_logging(settings: &Settings) {
    // Libraries log each step at their lower levels.
    // openraft reports each message that a node that is down has missed, ten times a second.
    let raft_level = (settings.log_level >= Level::DEBUG).then_some(Level::WARN);
    let targets = Targets::new()
        .with_target("openraft", LevelFilter::from(raft_level))
        .with_default(settings.log_level.min(Level::WARN))
        .with_target(env!("CARGO_CRATE_NAME"), settings.log_level);
    let lines = tracing_subscriber::fmt::layer().with_target(false);
    let lines = match settings.log_format {
        LogFormat::Text => lines.with_ansi(std::io::stdout().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(lines.with_filter(targets))
        .init();
}
