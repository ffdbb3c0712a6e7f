//! Large runs, which go straight to their segments and are synced there, beside the round's entry.
//! Through the journal they would be written twice, and halve the disk's bandwidth.

use std::path::Path;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::error::Fault;
use super::layout::{SegmentFile, Stem};
use super::log::Log;
use super::segment::Segment;
use super::write_back::write_segment;
use crate::env::{Disk, Mode};

/// One sync that a round waits for, besides the journal's.
pub struct Run {
    log: Arc<Log>,
    segment: Stem,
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
        let segment = segment.summary.stem();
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
        let path = SegmentFile::Log.path(folder, *segment);
        let file = disk.open(&path, Mode::Write)?;
        match self.work {
            Work::Write(to) => {
                write_segment(disk, log, &log.writing.lock(), segment.offset, to)?;
                file.sync().map_err(Fault::Sync)
            }
            Work::Link => {
                let folder = [Path::new(folder).to_owned()];
                disk.sync_paths(&folder).map_err(Fault::Sync)?;
                if let Some(segment) = log.state.lock().segment(segment.offset) {
                    segment.linked = true;
                }
                Ok(())
            }
        }
    }
}

/// Hands runs to threads that sync side by side. The round's own thread takes any that are left,
/// so it works with no others.
#[derive(Default)]
pub struct Runs {
    queue: Mutex<Queue>,
    queued: Condvar,
    finished: Condvar,
}

#[derive(Default)]
struct Queue {
    runs: Vec<Run>,
    unfinished: usize,
    fault: Option<Fault>,
    stopping: bool,
}

impl Runs {
    pub fn start(&self, runs: Vec<Run>) {
        let mut queue = self.queue.lock();
        (queue.unfinished, queue.runs) = (runs.len(), runs);
        for _ in 0..queue.unfinished {
            self.queued.notify_one();
        }
    }

    /// Waits for all that were started. A failed sync outranks a failed write.
    pub fn finish(&self, disk: &dyn Disk) -> Result<(), Fault> {
        let mut queue = self.queue.lock();
        self.perform_queued(disk, &mut queue);
        self.finished
            .wait_while(&mut queue, |queue| queue.unfinished > 0);
        queue.fault.take().map_or(Ok(()), Err)
    }

    /// Performs runs until [`Runs::stop`].
    pub fn serve(&self, disk: &dyn Disk) {
        let mut queue = self.queue.lock();
        while !queue.stopping {
            self.queued.wait(&mut queue);
            self.perform_queued(disk, &mut queue);
        }
    }

    pub fn stop(&self) {
        self.queue.lock().stopping = true;
        self.queued.notify_all();
    }

    fn perform_queued(&self, disk: &dyn Disk, queue: &mut MutexGuard<'_, Queue>) {
        while let Some(run) = queue.runs.pop() {
            if let Err(fault) = MutexGuard::unlocked(queue, || run.perform(disk))
                && !matches!(queue.fault, Some(Fault::Sync(_)))
            {
                queue.fault = Some(fault);
            }
            queue.unfinished -= 1;
            if queue.unfinished == 0 {
                self.finished.notify_one();
            }
        }
    }
}
