//! One broker: its parts wired together, started and stopped in order.

mod data_dir;
mod locks;
mod ports;
mod running;
mod scrape;
mod status;

use std::net::SocketAddr;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use crate::config::Settings;
use crate::controller::StartError;
use crate::env::{Turns, ask_for};
use running::Running;

/// The most reads from files that are under way at once.
const READER_THREADS: usize = 8;

/// A running broker, on threads of its own. Dropping it stops it cleanly.
///
/// ```
/// let node = klamm::Node::ephemeral()?;
/// let bootstrap_servers = node.address().to_string();
/// # anyhow::Ok(())
/// ```
pub struct Node {
    addresses: Addresses,
    stop: CancellationToken,
    thread: Option<JoinHandle<Result<()>>>,
}

/// Where a node listens.
#[derive(Clone, Debug)]
pub struct Addresses {
    /// In the order of the `listeners` setting.
    pub kafka: Vec<SocketAddr>,
    pub http: SocketAddr,
}

impl Node {
    /// Recovers the data directory, and returns once clients are being served. In a cluster, that
    /// takes a quorum.
    pub fn start(settings: Settings) -> Result<Self> {
        let stop = CancellationToken::new();
        let (started, addresses) = mpsc::channel();
        let stopped = stop.clone();
        // The caller may be in a runtime, where another can be neither driven nor dropped.
        let thread = thread::Builder::new().name("node".into());
        let thread = thread.spawn(move || run(settings, &stopped, |at| drop(started.send(at))));
        let thread = thread.context("cannot start a thread")?;
        match addresses.recv() {
            Ok(addresses) => Ok(Self {
                addresses,
                stop,
                thread: Some(thread),
            }),
            Err(_) => Err(join(thread).expect_err("it ended without starting")),
        }
    }

    /// A broker for a test: on free ports of the loopback address, and keeping nothing.
    pub fn ephemeral() -> Result<Self> {
        Self::start(Settings::from_pairs([
            ("klamm.ephemeral", "true"),
            ("listeners", "PLAINTEXT://127.0.0.1:0"),
            ("klamm.http.listen", "127.0.0.1:0"),
        ])?)
    }

    /// Where Kafka clients connect: the first listener.
    pub fn address(&self) -> SocketAddr {
        self.addresses.kafka[0]
    }

    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    /// Answers the writes in hand, writes a last checkpoint, and frees the data directory.
    pub fn stop(mut self) -> Result<()> {
        self.stop_once()
    }

    fn stop_once(&mut self) -> Result<()> {
        self.stop.cancel();
        self.thread.take().map_or(Ok(()), join)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Err(error) = self.stop_once() {
            tracing::error!("{error:#}");
        }
    }
}

/// Runs a broker on the calling thread, until `stop` or until its cluster expels it.
pub fn run(
    settings: Settings,
    stop: &CancellationToken,
    on_start: impl FnOnce(Addresses),
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(settings.network_threads)
        .max_blocking_threads(READER_THREADS)
        .thread_name("network")
        .on_thread_start(|| ask_for(Turns::Short))
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let running = match Running::start(settings, stop.clone()).await {
            Err(error) if matches!(error.downcast_ref(), Some(StartError::GaveUp)) => return Ok(()),
            started => started?,
        };
        on_start(running.addresses.clone());
        let failure = stop.run_until_cancelled(running.controller.failed()).await;
        running.stop().await?;
        failure.map_or(Ok(()), |reason| Err(StartError::Failed(reason).into()))
    })
}

fn join(thread: JoinHandle<Result<()>>) -> Result<()> {
    let ended = thread.join();
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
