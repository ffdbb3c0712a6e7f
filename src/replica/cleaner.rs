//! The threads that apply retention and compaction. They are two, so that a long compaction does
//! not let the disk fill.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{Replicas, Topic};
use crate::env::{monotonic, wall_clock};
use crate::metrics::CompactionMetrics;
use crate::storage::{self, Compaction, Retention, Signal};

/// While the disk is full, a lowered retention takes effect this soon.
const FULL_DISK_INTERVAL: Duration = Duration::from_secs(1);

/// The first wait for the checkpoint that must come between two passes over a log.
const PAUSE_MIN: Duration = Duration::from_millis(20);

pub struct Cleaner {
    shared: Arc<Shared>,
    threads: Vec<(Arc<Signal>, JoinHandle<()>)>,
}

struct Shared {
    replicas: Arc<Replicas>,
    metrics: CompactionMetrics,
    stopping: AtomicBool,
}

impl Cleaner {
    pub fn start(replicas: Arc<Replicas>, metrics: CompactionMetrics) -> std::io::Result<Self> {
        let shared = Arc::new(Shared {
            replicas,
            metrics,
            stopping: AtomicBool::new(false),
        });
        let spawn = |name: &str, work: fn(&Shared, &Signal)| {
            let stop = Arc::new(Signal::default());
            let (shared, signal) = (shared.clone(), stop.clone());
            let thread = thread::Builder::new().name(name.to_owned());
            std::io::Result::Ok((stop, thread.spawn(move || work(&shared, &signal))?))
        };
        let threads = vec![
            spawn("retention", Shared::run_retention)?,
            spawn("compaction", Shared::run_compaction)?,
        ];
        Ok(Self { shared, threads })
    }

    pub fn stop(self) {
        self.shared.stopping.store(true, Ordering::SeqCst);
        for (stop, thread) in self.threads {
            stop.raise();
            thread.join().expect("a cleaner thread panicked");
        }
    }
}

impl Shared {
    fn run_retention(&self, stop: &Signal) {
        let interval = self.replicas.settings.retention_check_interval;
        let mut last = monotonic();
        while !stop.wait(Some(monotonic() + interval.min(FULL_DISK_INTERVAL))) {
            self.replicas.storage.shed_producers(wall_clock());
            if monotonic() - last >= interval || self.replicas.storage.is_disk_full() {
                last = monotonic();
                self.replicas.topics().iter().for_each(|t| self.expire(t));
            }
        }
    }

    fn expire(&self, topic: &Topic) {
        let config = &topic.config;
        let retention = Retention {
            age: config.retention.filter(|_| config.delete),
            bytes: config.retention_bytes.filter(|_| config.delete),
            file_delay: config.file_delete_delay,
            producer_age: self.replicas.settings.producer_id_expiration,
        };
        let now = wall_clock();
        for partition in &topic.partitions {
            partition.expire(&retention, now);
        }
    }

    fn run_compaction(&self, stop: &Signal) {
        let backoff = self.replicas.settings.cleaner_backoff;
        let mut pause = backoff;
        while !stop.wait(monotonic().checked_add(pause)) {
            let topics = self.replicas.topics();
            let compacted = topics.iter().filter(|topic| topic.config.compact);
            let unfinished = compacted.filter(|topic| self.compact(topic)).count();
            // A full back-off for each map of keys would let a busy log outrun compaction.
            pause = backoff.min(match unfinished {
                0 => pause.saturating_mul(2),
                _ => PAUSE_MIN,
            });
        }
    }

    /// Says whether a pass left keys for another.
    fn compact(&self, topic: &Topic) -> bool {
        let config = &topic.config;
        let policy = Compaction {
            segment_bytes: config.segment_bytes,
            dirty_ratio: config.min_cleanable_dirty_ratio,
            lag_min: config.min_compaction_lag,
            lag_max: config.max_compaction_lag,
            tombstone_age: config.delete_retention,
            keys_bytes: (self.replicas.settings.cleaner_dedupe_buffer_bytes)
                .min(self.replicas.settings.memory.compaction_key_bytes()),
            file_delay: config.file_delete_delay,
        };
        let stopping = || self.stopping.load(Ordering::SeqCst);
        let mut is_unfinished = false;
        for (index, partition) in topic.partitions.iter().enumerate() {
            match partition.compact(&policy, wall_clock(), &stopping) {
                Ok(Some(pass)) => {
                    (self.metrics).record_pass(pass.read_bytes, pass.written_bytes);
                    is_unfinished |= pass.is_partial;
                }
                Ok(None) | Err(storage::Error::Deleted) => {}
                Err(error) => {
                    self.metrics.record_failure();
                    let topic = &*topic.name;
                    tracing::error!(topic, index, "compaction failed, and will retry: {error}");
                }
            }
        }
        is_unfinished
    }
}
