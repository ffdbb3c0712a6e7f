//! One measured run: what its tasks share, and the sampling of their progress.

use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use parking_lot::Mutex;
use tokio::time::{MissedTickBehavior, interval_at, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::clock::{DueTimes, cpu_time};
use super::report::{Report, Sample};
use super::tally::Tally;
use super::text;
use crate::client::Cluster;
use crate::env;

const SAMPLE_PERIOD: Duration = Duration::from_millis(250);
/// Without a terminal, progress is a line for every so many samples.
const SAMPLES_PER_LINE: usize = 8;
/// Nothing that is measured depends on this, since tasks note their own times.
const POLL_PERIOD: Duration = Duration::from_millis(10);

/// What all trials of one command have in common.
#[derive(Clone)]
pub struct Setup {
    pub cluster: Cluster,
    /// Cancelled by Ctrl-C.
    pub interrupt: CancellationToken,
    pub warmup: Option<Duration>,
    pub threads: usize,
    pub show_progress: bool,
}

pub struct Shared {
    pub cluster: Cluster,
    pub topic: String,
    pub partitions: usize,
    pub has_consumers: bool,
    pub due_times: DueTimes,
    pub tally: Mutex<Tally>,
    /// Cancelled when the trial is over, for whatever reason.
    pub stop: CancellationToken,
    failure: Mutex<Option<anyhow::Error>>,
}

impl Shared {
    pub async fn new(setup: &Setup, topic: &str, has_consumers: bool) -> anyhow::Result<Arc<Self>> {
        let cluster = setup.cluster.clone();
        let partitions = cluster
            .retrying(|| cluster.topic(topic))
            .await?
            .leaders
            .len();
        anyhow::ensure!(partitions > 0, "topic {topic:?} has no partitions");
        Ok(Arc::new(Self {
            cluster,
            topic: topic.to_owned(),
            partitions,
            has_consumers,
            due_times: DueTimes::new(env::monotonic(), env::wall_clock()),
            tally: Mutex::default(),
            stop: setup.interrupt.child_token(),
            failure: Mutex::default(),
        }))
    }

    /// Ends the trial early. The first reason given is the one reported.
    pub fn abort(&self, error: anyhow::Error) {
        self.failure.lock().get_or_insert(error);
        self.stop.cancel();
    }

    /// Returns once `done` holds, `limit` has passed or the trial is stopped.
    pub async fn wait_until(&self, limit: Option<Duration>, done: impl Fn(&Tally) -> bool) {
        let start = env::monotonic();
        while !done(&self.tally.lock())
            && !self.stop.is_cancelled()
            && limit.is_none_or(|limit| env::monotonic() - start < limit)
        {
            sleep(POLL_PERIOD).await;
        }
    }
}

/// The measured part of a run, which starts once its connections are open.
pub struct Trial {
    pub start: Instant,
    shared: Arc<Shared>,
    setup: Setup,
    cpu_before: Duration,
    timeline: Arc<Mutex<Vec<Sample>>>,
    progress: ProgressBar,
    _sampler: AbortOnDropHandle<()>,
}

impl Trial {
    pub fn start(setup: &Setup, shared: &Arc<Shared>) -> Self {
        let start = env::monotonic();
        shared.tally.lock().warm_from = setup.warmup.map(|warmup| start + warmup);
        let progress = ProgressBar::new_spinner();
        let timeline = Arc::<Mutex<Vec<Sample>>>::default();
        let shown = setup.show_progress.then(|| progress.clone());
        let sampler = tokio::spawn(sample(shared.clone(), start, timeline.clone(), shown));
        Self {
            start,
            shared: shared.clone(),
            setup: setup.clone(),
            cpu_before: cpu_time(),
            timeline,
            progress,
            _sampler: AbortOnDropHandle::new(sampler),
        }
    }

    /// The parts of the report that every workload has, or the error if nothing was measured.
    pub fn finish(self) -> anyhow::Result<Report> {
        self.progress.finish_and_clear();
        let seconds = (env::monotonic() - self.start).as_secs_f64();
        let cpu_seconds = (cpu_time() - self.cpu_before).as_secs_f64();
        let tally = self.shared.tally.lock();
        let stopped = match self.shared.failure.lock().take() {
            Some(error) if tally.writes.records + tally.reads.records == 0 => return Err(error),
            failure => failure.map(|error| format!("{error:#}")),
        };
        Ok(Report {
            topic: self.shared.topic.clone(),
            partitions: self.shared.partitions,
            seconds,
            generator_cpu_seconds: cpu_seconds,
            generator_busy: cpu_seconds / seconds / self.setup.threads as f64,
            timeline: std::mem::take(&mut self.timeline.lock()),
            stopped,
            ..Report::default()
        })
    }
}

async fn sample(
    shared: Arc<Shared>,
    start: Instant,
    timeline: Arc<Mutex<Vec<Sample>>>,
    progress: Option<ProgressBar>,
) {
    let mut ticks = interval_at((start + SAMPLE_PERIOD).into(), SAMPLE_PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut previous = start;
    loop {
        ticks.tick().await;
        let now = env::monotonic();
        let period = now - std::mem::replace(&mut previous, now);
        let mut tally = shared.tally.lock();
        let sample = Sample {
            seconds: (now - start).as_secs_f64(),
            writes: (tally.writes.records > 0).then(|| tally.writes.sample(period)),
            reads: shared.has_consumers.then(|| tally.reads.sample(period)),
            backlog: shared.has_consumers.then(|| tally.backlog()),
        };
        drop(tally);
        let mut timeline = timeline.lock();
        timeline.push(sample);
        match &progress {
            Some(bar) if !bar.is_hidden() => bar.set_message(text::progress(&sample)),
            Some(_) if timeline.len().is_multiple_of(SAMPLES_PER_LINE) => {
                eprintln!("{}", text::progress(&sample));
            }
            _ => {}
        }
    }
}
