//! Large runs, which go straight to their segments and are synced there, beside the round's entry.
//! Through the journal they would be written twice, and halve the disk's bandwidth.

use std::path::Path;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::error::Fault;
use super::log::Log;
use super::segment::Segment;
use super::write_back::write_segment;
use crate::env::{Disk, Mode};
use crate::types::Offset;

type Channel<T> = (Sender<T>, Receiver<T>);

/// One sync that a round waits for, besides the journal's.
pub struct Run {
    log: Arc<Log>,
    segment: Offset,
    work: Work,
}

enum Work {
    /// Write and sync the segment up to this position.
    Write(u64),
    /// Make its directory entry durable.
    Link,
}

impl Run {
    /// What it takes for `segment` to be durable up to position `to`.
    pub fn all_for(log: &Arc<Log>, segment: &Segment, to: u64) -> impl Iterator<Item = Self> {
        let link = (!segment.linked).then_some(Work::Link);
        let segment = segment.summary.base;
        [Work::Write(to)]
            .into_iter()
            .chain(link)
            .map(move |work| Self {
                log: log.clone(),
                segment,
                work,
            })
    }

    fn perform(&self, disk: &dyn Disk) -> Result<(), Fault> {
        let Self { log, segment, .. } = self;
        let folder = &log.identity().folder;
        let path = super::layout::SegmentFile::Log.path(folder, *segment);
        let file = disk.open(&path, Mode::Write)?;
        match self.work {
            Work::Write(to) => {
                write_segment(disk, log, &log.writing.lock(), *segment, to)?;
                file.sync().map_err(Fault::Sync)
            }
            Work::Link => {
                let folder = [Path::new(folder).to_owned()];
                disk.sync_paths(&folder).map_err(Fault::Sync)?;
                if let Some(segment) = log.state.lock().segment(*segment) {
                    segment.linked = true;
                }
                Ok(())
            }
        }
    }
}

/// Hands runs to threads that sync side by side. The round's own thread takes any that are left,
/// so it works with no others.
pub struct Runs {
    /// `None` tells one thread to stop.
    queue: Channel<Option<Run>>,
    outcomes: Channel<Result<(), Fault>>,
}

/// How many runs are under way.
#[must_use]
pub struct Started(usize);

impl Default for Runs {
    fn default() -> Self {
        Self {
            queue: unbounded(),
            outcomes: unbounded(),
        }
    }
}

impl Runs {
    pub fn start(&self, runs: Vec<Run>) -> Started {
        let started = Started(runs.len());
        runs.into_iter().for_each(|run| self.send(Some(run)));
        started
    }

    /// Waits for all of them. A failed sync outranks a failed write.
    pub fn finish(&self, disk: &dyn Disk, started: Started) -> Result<(), Fault> {
        let mut worst = Ok(());
        for _ in 0..started.0 {
            let outcome = match self.queue.1.try_recv() {
                Ok(Some(run)) => run.perform(disk),
                _ => self.outcomes.1.recv().expect("we hold a sender"),
            };
            if worst.is_ok() || matches!(outcome, Err(Fault::Sync(_))) {
                worst = outcome;
            }
        }
        worst
    }

    /// Performs runs until [`Runs::stop_one`].
    pub fn serve(&self, disk: &dyn Disk) {
        while let Ok(Some(run)) = self.queue.1.recv() {
            let sent = self.outcomes.0.send(run.perform(disk));
            sent.expect("we hold a receiver");
        }
    }

    /// Call only while no round is under way.
    pub fn stop_one(&self) {
        self.send(None);
    }

    fn send(&self, run: Option<Run>) {
        self.queue.0.send(run).expect("we hold a receiver");
    }
}
