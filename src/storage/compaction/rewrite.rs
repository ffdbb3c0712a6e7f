//! Writing a compacted segment beside those that it replaces.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::env::{Fault, File, Mode, replace_file};
use crate::record::{Batch, HEADER_BYTES};
use crate::storage::epochs::Epochs;
use crate::storage::layout::Era;
use crate::storage::log::Log;
use crate::storage::segment::{Segment, Summary, whole_blocks};
use crate::storage::{Error, Storage, index};
use crate::types::{Offset, Timestamp};

/// Its file is removed if it is dropped before it replaces anything.
pub struct Rewrite<'a> {
    storage: &'a Storage,
    log: &'a Arc<Log>,
    segment: Segment,
    epochs: Epochs,
    file: Box<dyn File>,
    /// `None` once the log has taken the file.
    path: Option<PathBuf>,
}

impl<'a> Rewrite<'a> {
    pub fn start(storage: &'a Storage, log: &'a Arc<Log>, first: &Summary) -> io::Result<Self> {
        let segment = Segment::new(first.stem(), first.version + 1);
        let path = segment.summary.compacted_path(&log.identity().folder);
        let file = storage.disk.open(&path, Mode::Write)?;
        // A pass that a crash cut short may have left one.
        file.set_size(0)?;
        Ok(Self {
            storage,
            log,
            segment,
            epochs: log.state.lock().ledger.epochs.clone(),
            file,
            path: Some(path),
        })
    }

    pub fn bytes(&self) -> u64 {
        self.segment.summary.bytes
    }

    /// Adds a batch, and fills the gap before it.
    pub fn push(&mut self, batch: &Batch, modified: Timestamp) -> io::Result<()> {
        let segment = &mut self.segment;
        let gap = segment.summary.end..batch.header().base_offset();
        for batch in self.epochs.blanks(gap).iter().chain([batch]) {
            let (head, body) = batch.bytes().split_at(HEADER_BYTES);
            segment.push(&self.storage.memory, batch.header(), [head, body], modified);
        }
        let end = segment.summary.bytes;
        if end - segment.written() >= self.storage.options.write_back_bytes {
            self.write(whole_blocks(end))?;
        }
        Ok(())
    }

    /// Puts the new segment in the place of `group`, unless the log has dropped any of that or
    /// has left `era`.
    pub fn replace(
        mut self,
        group: &[Summary],
        era: Era,
        file_delay: Duration,
    ) -> Result<bool, Error> {
        let summary = self.segment.summary;
        self.write(summary.bytes)?;
        (self.file.sync()).map_err(|error| Fault::Sync(error).or_halt())?;
        if summary.index_entries > 0 {
            let identity = self.log.identity();
            let entries = index::encode(&self.segment.new_index, identity.index_salt());
            let path = summary.index_path(&identity.folder);
            // Replaced, not overwritten: a crash must not bring back an earlier attempt's entries.
            replace_file(&*self.storage.disk, &path, &entries).map_err(Fault::or_halt)?;
        }

        let state = &mut *self.log.state.lock();
        state.usable()?;
        let first = (state.segments).partition_point(|s| s.summary.base < group[0].base);
        let is_there = (state.segments.get(first)).is_some_and(|s| s.summary == group[0]);
        if !is_there || state.ledger.era != era {
            return Ok(false);
        }
        let compacted = (summary.bytes > 0).then(|| {
            self.path = None;
            Segment {
                staged: true,
                settled: false,
                linked: false,
                ..Segment::checkpointed(summary)
            }
        });
        state.segments.splice(first..first + group.len(), compacted);
        state.shape += 1;
        state.untidy = true;
        self.storage.changed(self.log, state);
        self.storage.signals.checkpoint_within(file_delay);
        Ok(true)
    }

    fn write(&mut self, to: u64) -> io::Result<()> {
        if let (Some(unwritten), Some(path)) = (self.segment.unwritten(to), &self.path) {
            unwritten.write(&*self.storage.disk, path)?;
            self.segment.mark_written(to);
            self.segment.release(Offset::MAX);
        }
        Ok(())
    }
}

impl Drop for Rewrite<'_> {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            // If this fails too, the next pass writes over it.
            let _ = self.storage.discard(path);
        }
    }
}
