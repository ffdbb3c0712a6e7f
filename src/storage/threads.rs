//! The threads that drive storage's steps, and all of its timing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Storage;
use super::error::Fault;
use super::pace::{Ended, Pace};
use crate::env::{Turns, ask_for, halt, monotonic};
use crate::metrics::JournalMetrics;

/// With the round's own thread, this many runs are synced side by side.
const RUN_THREADS: usize = 3;

/// An idle journal is sealed after this time.
const SEAL_DELAY: Duration = Duration::from_secs(1);

/// The least time between checkpoints that a timer asks for.
const CHECKPOINT_GAP: Duration = Duration::from_millis(200);

/// How often memory kept for consumers is looked at.
const RELEASE_INTERVAL: Duration = Duration::from_secs(5);

/// The wait before a step that failed, or a disk that was full, is tried again.
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// A step that fails this often in a row counts as stuck.
const STUCK_FAILURES: u32 = 3;

/// Under traffic, the disk's free space is looked at this often.
const SPACE_INTERVAL: Duration = Duration::from_millis(250);

/// On a full disk no checkpoint waits longer, since it frees the journal and deleted files.
const FULL_DISK_CHECKPOINT_GAP: Duration = Duration::from_secs(1);

/// The rest between two large pieces of a deletion.
const DELETE_PAUSE: Duration = Duration::from_millis(5);

/// Drives a [`Storage`] until it is stopped.
pub struct Threads {
    driver: Arc<Driver>,
    steppers: Vec<JoinHandle<()>>,
    run_writers: Vec<JoinHandle<()>>,
}

struct Driver {
    storage: Arc<Storage>,
    metrics: JournalMetrics,
    stopping: AtomicBool,
}

impl Threads {
    pub fn start(storage: Arc<Storage>, metrics: JournalMetrics) -> std::io::Result<Self> {
        let driver = Arc::new(Driver {
            storage,
            metrics,
            stopping: AtomicBool::new(false),
        });
        let spawn = |name: &str, work: fn(&Driver)| {
            let driver = driver.clone();
            let thread = thread::Builder::new().name(name.to_owned());
            thread.spawn(move || work(&driver))
        };
        let steppers = vec![
            spawn("journal", Driver::commit)?,
            spawn("write-back", Driver::keep_up)?,
            spawn("trash", Driver::empty_trash)?,
            spawn("read-ahead", Driver::read_ahead)?,
        ];
        let run_writers = (0..RUN_THREADS).map(|_| spawn("runs", Driver::write_runs));
        let run_writers = run_writers.collect::<Result<_, _>>()?;
        Ok(Self {
            driver,
            steppers,
            run_writers,
        })
    }

    /// Stops the threads and writes a last checkpoint. Nothing may change a log from now on.
    pub fn stop(self) -> std::io::Result<()> {
        let storage = &self.driver.storage;
        self.driver.stopping.store(true, Ordering::SeqCst);
        let signals = &storage.signals;
        for signal in [
            &signals.commit,
            &signals.upkeep,
            &signals.trash,
            &signals.read_ahead,
        ] {
            signal.raise();
        }
        let join = |thread: JoinHandle<()>| thread.join().expect("a storage thread panicked");
        self.steppers.into_iter().for_each(join);
        storage.runs.stop();
        self.run_writers.into_iter().for_each(join);
        let finish = || storage.commit_all().and_then(|()| storage.checkpoint(true));
        storage.with_reserve(finish).map_err(std::io::Error::other)
    }
}

impl Storage {
    /// Whether writes to the journal, to segments or to checkpoints keep failing.
    pub fn is_stuck(&self) -> bool {
        self.stuck_steps.load(Ordering::Relaxed) > 0
    }
}

/// When upkeep has to wake by itself.
struct Schedule {
    checkpoint: Option<Instant>,
    last_checkpoint: Instant,
    release: Option<Instant>,
}

impl Driver {
    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::SeqCst)
    }

    fn commit(&self) {
        let storage = &*self.storage;
        ask_for(Turns::Shortest);
        let mut failures = Failures::of("write the journal", Some(&storage.stuck_steps));
        let (mut looked, mut bytes_since) = (monotonic(), 0);
        let (signal, mut pace) = (&storage.signals.commit, Pace::default());
        while !self.is_stopping() {
            let seal_at = (!storage.journal.lock().is_sealed()).then(|| monotonic() + SEAL_DELAY);
            signal.gather(1, seal_at);
            let asked = signal.take();
            let started = monotonic();
            let outcome = storage.with_reserve(|| {
                // Upkeep looks too, but may be asleep or in a long checkpoint.
                if started - looked >= SPACE_INTERVAL
                    || bytes_since >= storage.options.memory_bytes / 8
                {
                    (looked, bytes_since) = (started, 0);
                    storage.check_space()?;
                }
                match asked {
                    0 => storage.seal().map(|()| None),
                    _ => storage.commit(),
                }
            });
            match failures.check(outcome) {
                Some(Some(bytes)) => {
                    bytes_since += bytes;
                    let ended = monotonic();
                    let round = Ended {
                        carried: asked,
                        waiting: signal.marked(),
                        bytes,
                        took: ended - started,
                    };
                    self.metrics.record_round(bytes, round.took);
                    if let Some(next) = pace.after(&round) {
                        signal.gather(next.requests, Some(ended + next.wait_max));
                    }
                }
                Some(None) => {}
                None => {
                    storage.signals.upkeep.raise();
                    thread::sleep(RETRY_DELAY);
                    storage.start_round();
                }
            }
        }
    }

    fn keep_up(&self) {
        ask_for(Turns::Short);
        let stuck_steps = Some(&self.storage.stuck_steps);
        let mut failures = Failures::of("write segments or a checkpoint", stuck_steps);
        let mut schedule = Schedule {
            // Recovery's came before this run's first round, so it takes another to prove that a
            // copy of the journal from an earlier run is old.
            checkpoint: Some(monotonic()),
            last_checkpoint: monotonic(),
            release: None,
        };
        while !self.is_stopping() {
            let outcome = self.storage.with_reserve(|| self.upkeep(&mut schedule));
            if failures.check(outcome).is_none() {
                thread::sleep(RETRY_DELAY);
                continue;
            }
            let recheck = (self.storage.is_disk_full()).then(|| monotonic() + RETRY_DELAY);
            let deadlines = [schedule.checkpoint, schedule.release, recheck];
            let upkeep = &self.storage.signals.upkeep;
            upkeep.wait(deadlines.into_iter().flatten().min());
        }
    }

    fn upkeep(&self, schedule: &mut Schedule) -> Result<(), Fault> {
        let storage = &*self.storage;
        storage.keep_reserve()?;
        let now = monotonic();
        if let Some(delay) = storage.signals.take_checkpoint_delay() {
            let due = now.checked_add(delay);
            let due = due.map(|due| due.max(schedule.last_checkpoint + CHECKPOINT_GAP));
            schedule.checkpoint = schedule.checkpoint.into_iter().chain(due).min();
        }
        if storage.is_disk_full() {
            let soon = schedule.last_checkpoint + FULL_DISK_CHECKPOINT_GAP;
            schedule.checkpoint = schedule.checkpoint.map(|due| due.min(soon));
        }
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= now);
        if is_due(schedule.checkpoint) || storage.is_journal_half_full() {
            storage.checkpoint(false)?;
            (schedule.checkpoint, schedule.last_checkpoint) = (None, monotonic());
            (self.metrics).record_checkpoint(schedule.last_checkpoint - now);
        }
        storage.write_back()?;
        storage.memory.pool.warm_slabs().refill();
        if storage.wants_spare() {
            (storage.journal_files).add_spare(&*storage.disk, &storage.memory.pool)?;
        }
        if is_due(schedule.release) {
            storage.release_idle();
            schedule.release = None;
        }
        if storage.holds_memory() {
            schedule.release.get_or_insert(now + RELEASE_INTERVAL);
        }
        Ok(())
    }

    fn empty_trash(&self) {
        let mut failures = Failures::of("delete files", None);
        let mut pause = || {
            thread::sleep(DELETE_PAUSE);
            !self.is_stopping()
        };
        while !self.is_stopping() {
            let emptied = self.storage.empty_trash(&mut pause);
            let retry = failures.check(emptied.map_err(Fault::Write)).is_none();
            let trash = &self.storage.signals.trash;
            trash.wait(retry.then(|| monotonic() + RETRY_DELAY));
        }
    }

    fn read_ahead(&self) {
        ask_for(Turns::Short);
        let mut release_at = None;
        while !self.is_stopping() {
            if self.storage.read_ahead() {
                release_at.get_or_insert(monotonic() + RELEASE_INTERVAL);
            }
            if release_at.take_if(|due| *due <= monotonic()).is_some() {
                self.storage.release_read_ahead();
            }
            self.storage.signals.read_ahead.wait(release_at);
        }
    }

    fn write_runs(&self) {
        ask_for(Turns::Shortest);
        self.storage.runs.serve(&*self.storage.disk);
    }
}

/// Logs a step's failure once, however often it repeats, and stops the process on a failed sync.
struct Failures<'a> {
    step: &'static str,
    in_a_row: u32,
    /// Counts this step while it is stuck, if the node cannot go on without it.
    stuck_steps: Option<&'a AtomicUsize>,
}

impl<'a> Failures<'a> {
    fn of(step: &'static str, stuck_steps: Option<&'a AtomicUsize>) -> Self {
        Self {
            step,
            in_a_row: 0,
            stuck_steps,
        }
    }

    fn check<T>(&mut self, outcome: Result<T, Fault>) -> Option<T> {
        let (step, was_failing) = (self.step, self.in_a_row > 0);
        let was_stuck = self.in_a_row == STUCK_FAILURES;
        self.in_a_row = match outcome {
            Ok(_) => 0,
            Err(_) => STUCK_FAILURES.min(self.in_a_row + 1),
        };
        if let Some(stuck_steps) = self.stuck_steps {
            match (was_stuck, self.in_a_row == STUCK_FAILURES) {
                (false, true) => drop(stuck_steps.fetch_add(1, Ordering::Relaxed)),
                (true, false) => drop(stuck_steps.fetch_sub(1, Ordering::Relaxed)),
                _ => {}
            }
        }
        match &outcome {
            Err(fault @ Fault::Sync(_)) => halt(fault),
            Err(fault) if !was_failing => tracing::error!("cannot {step}, and will retry: {fault}"),
            Ok(_) if was_failing => tracing::info!("can {step} again"),
            _ => {}
        }
        outcome.ok()
    }
}
