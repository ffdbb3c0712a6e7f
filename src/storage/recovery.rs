//! Opening a data directory: the last checkpoint, then the journal since, then a new checkpoint.
//!
//! It takes time in proportion to the journal, needs no metadata, and writes nothing that a second
//! crash could not make it write again. If even the reserve leaves no room for that, the logs are
//! served from memory, to readers only, until there is.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;

use super::checkpoint::{Chain, Checkpoints};
use super::error::{Fault, if_present};
use super::journal::{self, Change, Files, Generation, Journal};
use super::log::Snapshot;
use super::replay::Replay;
use super::reserve::Reserve;
use super::tail::TailMemory;
use super::trash::Trash;
use super::{OpenError, Options, Storage, layout, loss};
use crate::env::{Disk, Mode};
use crate::types::{PartitionId, Timestamp};

impl Storage {
    /// Opens or creates a data directory. `salt` must be random: it is what keeps a client from
    /// writing a record that recovery would take for a round.
    pub fn open(
        disk: Arc<dyn Disk>,
        options: Options,
        salt: u64,
        now: Timestamp,
    ) -> Result<Self, OpenError> {
        Self::recover(disk, options, salt, now, None)
    }

    /// With `salvaging`, which lists every partition, a journal with holes is not refused. Each
    /// log that they may have touched goes offline instead.
    pub(super) fn recover(
        disk: Arc<dyn Disk>,
        options: Options,
        salt: u64,
        now: Timestamp,
        salvaging: Option<&[PartitionId]>,
    ) -> Result<Self, OpenError> {
        layout::claim(&*disk)?;
        let (chain, checkpoint) = Chain::load(&*disk)?;
        let mut deleted = BTreeSet::new();
        let start = checkpoint.as_ref().map(|it| &it.head.journal);
        if start.is_none() {
            check_unused(&*disk)?;
        }
        let scan = journal::scan(&*disk, chain.newest, start, |table| {
            let deletions = table.entries.iter().filter(|e| e.change == Change::Delete);
            deleted.extend(deletions.map(|entry| entry.log));
        })?;
        if let (Some(refusal), None) = (scan.refusal, salvaging) {
            return Err(OpenError::Damaged(refusal));
        }

        let options = options.fitted_to(disk.space()?);
        let storage = Self {
            options,
            memory: Arc::new(TailMemory::new(options.memory_bytes)),
            admission: Default::default(),
            producers: Default::default(),
            reserve: Reserve::open(&*disk, &options)?,
            has_crashed: start.is_some_and(|start| !start.stopped),
            recovering: true.into(),
            stuck_steps: Default::default(),
            registry: Mutex::default(),
            waiting: Mutex::default(),
            journal: Mutex::new(Journal::new(Generation(salt), chain.newest)),
            journal_files: Files::new(options.journal_bytes, scan.files),
            runs: Default::default(),
            backlog: Mutex::default(),
            checkpoints: Mutex::new(Checkpoints::after(chain)),
            trash: Trash::open(&*disk)?,
            read_ahead: Default::default(),
            signals: Default::default(),
            disk,
        };
        if let Some(checkpoint) = checkpoint {
            let is_kept = |log: &&Snapshot| !deleted.contains(&log.identity.id);
            loss::rehouse(&*storage.disk, checkpoint.logs.iter().filter(is_kept))?;
            let mut replay = Replay::from(&storage, checkpoint, deleted, now);
            for (at, round) in scan.rounds.iter().enumerate() {
                replay.round(round, at + 1 == scan.rounds.len())?;
                storage.if_room(|| Ok(storage.write_back()?))?;
            }
            replay.finish(scan.open_ended, salvaging.unwrap_or_default());
        }
        storage.finish_recovery()?;
        storage.release_idle();
        storage.check_space()?;
        for log in storage.logs() {
            if let Err(error) = log.usable() {
                tracing::error!(partition = log.identity().folder, "{error}");
            }
        }
        Ok(storage)
    }

    /// Whether the last run may have ended with appends that were not synced.
    pub fn has_crashed(&self) -> bool {
        self.has_crashed
    }

    pub(super) fn is_recovering(&self) -> bool {
        self.recovering.load(Ordering::SeqCst)
    }

    fn finish_recovery(&self) -> Result<(), Fault> {
        // Before the checkpoint, which then vouches for it.
        if self.journal_files.wants_spare() {
            match (self.journal_files).add_spare(&*self.disk, &self.memory.pool) {
                // The first rounds need a file that the checkpoint knows of, if only an unfilled one.
                Err(fault) if fault.is_out_of_space() && self.journal_files.bytes() > 0 => {}
                outcome => outcome?,
            }
        }
        self.if_room(|| self.checkpoint(false))?;
        if self.is_recovering() {
            // Readers will see the last round's runs, which a kill may have left in the cache.
            let mut paths = Vec::new();
            for log in self.logs() {
                let folder = &log.identity().folder;
                let state = log.state.lock();
                for segment in state.segments.iter().filter(|segment| !segment.settled) {
                    paths.extend([segment.summary.log_path(folder), folder.into()]);
                }
            }
            self.disk.sync_paths(&paths).map_err(Fault::Sync)?;
            self.signals.checkpoint_within(Duration::ZERO);
        }
        Ok(())
    }

    /// Runs a step with the room that the trash and the reserve can give, or leaves it for later.
    fn if_room(&self, step: impl Fn() -> Result<(), Fault>) -> Result<(), Fault> {
        let outcome = self.with_reserve(|| match step() {
            Err(fault) if fault.is_out_of_space() => {
                self.empty_trash(&mut || true)?;
                step()
            }
            outcome => outcome,
        });
        match outcome {
            Err(fault) if fault.is_out_of_space() => Ok(()),
            outcome => outcome,
        }
    }
}

/// The first checkpoint comes before any log and before the metadata, so without one there must be
/// neither.
fn check_unused(disk: &dyn Disk) -> Result<(), OpenError> {
    let root = disk.list(Path::new(layout::ROOT))?;
    let metadata = if_present(disk.open(Path::new(layout::METADATA_LOG), Mode::Read))?;
    if metadata.is_some() || root.iter().any(|name| layout::is_partition_folder(name)) {
        return Err(OpenError::Damaged("its checkpoints are missing".into()));
    }
    Ok(())
}
