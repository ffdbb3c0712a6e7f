//! Making folders match a checkpoint that is durable. Each step can be repeated, and recovery
//! repeats those of the last checkpoint.

use std::io;
use std::path::Path;

use super::{Checkpoint, Checkpoints};
use crate::env::Mode;
use crate::storage::Storage;
use crate::storage::error::if_present;
use crate::storage::layout::{ROOT, SegmentFile};
use crate::storage::log::{Log, Snapshot};

impl Storage {
    /// The next checkpoint syncs these changes before it forgets that they were due.
    pub(super) fn tidy(&self, checkpoint: &Checkpoint, debts: &mut Checkpoints) -> io::Result<()> {
        for deleted in &checkpoint.deleted {
            // A new log that has the name clears the folder itself.
            if !self.registry.lock().owns_folder(&deleted.folder) {
                self.discard(Path::new(&deleted.folder))?;
                debts.unsynced_folders.insert(ROOT.into());
            }
        }
        debts.deleted.clear();
        for snapshot in &checkpoint.logs {
            let identity = &snapshot.identity;
            if debts.untidy.contains(&identity.id) {
                self.tidy_folder(&debts.changed[&identity.id], snapshot)?;
                self.shorten_files(snapshot)?;
                debts.unsynced_folders.insert((&identity.folder).into());
            }
        }
        debts.untidy.clear();
        Ok(())
    }

    /// Cuts off what truncations have left at the ends of files. Nothing reads that, so it does no
    /// harm if a crash brings it back.
    fn shorten_files(&self, snapshot: &Snapshot) -> io::Result<()> {
        let shortened = snapshot.segments.iter().filter(|summary| summary.shortened);
        for summary in shortened.filter(|_| snapshot.ledger.loss.is_none()) {
            let path = summary.log_path(&snapshot.identity.folder);
            if let Some(file) = if_present(self.disk.open(&path, Mode::Read))?
                && file.size()? > summary.bytes
            {
                self.disk
                    .open(&path, Mode::Write)?
                    .set_size(summary.bytes)?;
            }
        }
        Ok(())
    }

    /// Gives compacted segments their names, and discards the files of those that are gone.
    fn tidy_folder(&self, log: &Log, snapshot: &Snapshot) -> io::Result<()> {
        let folder = &snapshot.identity.folder;
        let transactions = snapshot.ledger.transactions.as_deref();
        let names = if_present(self.disk.list(Path::new(folder)))?;
        for name in names.unwrap_or_default() {
            let Some((stem, kind)) = SegmentFile::parse(&name) else {
                continue;
            };
            // Such a segment was opened after the snapshot.
            if (stem.era, stem.offset) >= (snapshot.ledger.era, snapshot.ledger.end) {
                continue;
            }
            let at = (snapshot.segments).binary_search_by_key(&stem.offset, |s| s.base);
            let current = at.ok().map(|at| snapshot.segments[at]);
            let current = current.filter(|s| s.era == stem.era).map(|s| s.version);
            let path = kind.path(folder, stem);
            match (kind, current) {
                (SegmentFile::Compacted { version }, Some(current)) if version == current => {
                    let name = SegmentFile::Log.path(folder, stem);
                    self.discard(&name)?;
                    self.disk.rename(&path, &name)?;
                }
                (SegmentFile::Log, Some(_)) => {}
                (SegmentFile::Aborts, _) if transactions.is_some_and(|t| t.has_chunk(stem)) => {}
                // A later version is a compaction under way.
                (
                    SegmentFile::Index { version } | SegmentFile::Compacted { version },
                    Some(current),
                ) if version >= current => {}
                _ => self.discard(&path)?,
            }
        }
        let mut state = log.state.lock();
        for summary in &snapshot.segments {
            if let Some(segment) = state.segment(summary.base) {
                segment.staged &= segment.summary.version != summary.version;
            }
        }
        Ok(())
    }
}
