//! Moving tails to segment files in large pieces, and freeing their memory. Nothing here syncs.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::MutexGuard;

use super::Storage;
use super::log::{Log, LogState, Stage};
use super::segment::whole_blocks;
use crate::env::Disk;
use crate::types::Offset;

/// An evicted tail this small is written whole, since its ragged end would be most of it.
const RAGGED_BELOW_BYTES: u64 = 32 << 10;

#[derive(Default)]
pub struct Backlog {
    /// The logs with enough for a large write.
    ripe: VecDeque<Arc<Log>>,
    /// The logs with a tail. When memory is short they give it up in turn, so that each is written
    /// when it has gathered the most.
    resident: VecDeque<Arc<Log>>,
}

/// Writes a segment's file up to position `to`. The guard is the log's `writing`.
pub fn write_segment(
    disk: &dyn Disk,
    log: &Log,
    _writing: &MutexGuard<'_, ()>,
    base: Offset,
    to: u64,
) -> io::Result<()> {
    let owed = (log.state.lock().segment(base))
        .and_then(|segment| Some((segment.summary, segment.unwritten(to)?)));
    if let Some((summary, unwritten)) = owed {
        let path = summary.log_path(&log.identity().folder);
        let follows = unwritten.write(disk, &path)?;
        let mut state = log.state.lock();
        if let Some(segment) = state.segment(base) {
            segment.mark_written(to);
            if !follows {
                let reason = format!("{} was removed or cut short", path.display());
                state.take_offline(log, reason);
            }
        }
    }
    Ok(())
}

impl Storage {
    /// Queues a log whose appends have been synced, and says whether write-back should wake.
    pub(super) fn plan_write_back(
        &self,
        log: &Arc<Log>,
        state: &mut LogState,
        round_bytes: u64,
    ) -> bool {
        state.release_read();
        let segments = state.resident().iter();
        let unwritten: u64 = segments.map(|s| s.summary.bytes - s.written()).sum();
        let mut wake = false;
        if !state.queued.resident && !state.resident().is_empty() {
            state.queued.resident = true;
            let resident = &mut self.backlog.lock().resident;
            wake |= resident.is_empty();
            resident.push_back(log.clone());
        }
        if !state.queued.write_back && unwritten >= self.ripe_bytes(round_bytes) {
            state.queued.write_back = true;
            self.backlog.lock().ripe.push_back(log.clone());
            wake = true;
        }
        wake
    }

    /// A round waits for any write that is ahead of it on the disk, so beside small rounds the
    /// writes are small too.
    fn ripe_bytes(&self, round_bytes: u64) -> u64 {
        let most = self.options.write_back_bytes;
        (8 * round_bytes).clamp(most / 8, most)
    }

    pub(super) fn is_short_of_memory(&self) -> bool {
        self.memory.used_bytes() > self.options.memory_bytes / 4 * 3
    }

    /// Whether [`Storage::release_idle`] may have anything to do.
    pub(super) fn holds_memory(&self) -> bool {
        let resident = !self.backlog.lock().resident.is_empty();
        resident || self.memory.pool.free_bytes() > 0
    }

    /// A step: writes the logs that are ripe, then others while memory is short.
    pub fn write_back(&self) -> io::Result<()> {
        let held_bytes = self.memory.used_bytes();
        let ripe = self.backlog.lock().ripe.len();
        for _ in 0..ripe {
            let log = self.backlog.lock().ripe.pop_front().expect("counted");
            log.state.lock().queued.write_back = false;
            self.write_log(&log, false)?;
            log.state.lock().release_read();
        }
        self.wake_producers(held_bytes);
        self.visit_resident(|log| {
            let short = self.is_short_of_memory();
            if short {
                self.evict(log)?;
            }
            Ok(short)
        })
    }

    /// A step, every few seconds: frees what was kept for consumers that have stopped reading.
    pub(super) fn release_idle(&self) {
        let aged = self.visit_resident(|log| {
            let mut state = log.state.lock();
            state.readers.age();
            match state.queued.checkpoint {
                true => state.release_read(),
                false => state.release(),
            }
            Ok(true)
        });
        aged.expect("it does no I/O");
        // Under traffic the pages would be wanted again at once.
        if self.registry.lock().changed.is_empty() {
            self.memory.pool.trim();
        }
    }

    /// Gives each resident log a turn, until `visit` says that it did nothing.
    fn visit_resident(&self, visit: impl Fn(&Arc<Log>) -> io::Result<bool>) -> io::Result<()> {
        let resident = self.backlog.lock().resident.len();
        for _ in 0..resident {
            let log = self.backlog.lock().resident[0].clone();
            if !visit(&log)? {
                break;
            }
            let mut state = log.state.lock();
            state.queued.resident = !state.resident().is_empty();
            let resident = &mut self.backlog.lock().resident;
            resident.pop_front();
            resident.extend(state.queued.resident.then(|| log.clone()));
        }
        Ok(())
    }

    /// Frees what a log has already written; or else writes it, and frees that.
    fn evict(&self, log: &Arc<Log>) -> io::Result<()> {
        let held_bytes = self.memory.used_bytes();
        let mut state = log.state.lock();
        let held = |state: &mut LogState| -> u64 {
            let segments = state.resident().iter();
            segments.map(|s| s.summary.bytes - s.tail_start()).sum()
        };
        let before = held(&mut state);
        state.release();
        let after = held(&mut state);
        drop(state);
        if after > before / 2 {
            self.write_log(log, after < RAGGED_BELOW_BYTES)?;
            let mut state = log.state.lock();
            state.release();
            // A ragged end keeps all of its batch, and enough such batches would fill memory.
            if held(&mut state) > after / 2 {
                drop(state);
                self.write_log(log, true)?;
                log.state.lock().release();
            }
        }
        self.wake_producers(held_bytes);
        Ok(())
    }

    /// Writes a log's segments. The last one's ragged end waits for more, unless `whole`.
    fn write_log(&self, log: &Arc<Log>, whole: bool) -> io::Result<()> {
        let writing = log.writing.lock();
        let mut ends: Vec<(Offset, u64)> = {
            let mut state = log.state.lock();
            let segments = state.resident().iter();
            segments
                .map(|s| (s.summary.base, s.summary.bytes))
                .collect()
        };
        let Some((_, last)) = ends.last_mut() else {
            return Ok(());
        };
        if !whole {
            *last = whole_blocks(*last);
        }
        self.house(log)?;
        (ends.into_iter())
            .try_for_each(|(base, to)| write_segment(&*self.disk, log, &writing, base, to))
    }

    /// Gives a log an empty folder, if it has none yet.
    pub(super) fn house(&self, log: &Log) -> io::Result<()> {
        let stage = log.state.lock().stage;
        assert!(stage >= Stage::Journaled);
        let folder = Path::new(&log.identity().folder);
        if stage == Stage::Journaled {
            self.discard(folder)?;
        }
        // Also if someone has removed it: one log that cannot be written would stop every
        // checkpoint, and so all the others.
        self.disk.create_dir(folder)?;
        log.state.lock().stage = stage.max(Stage::Housed);
        Ok(())
    }
}
