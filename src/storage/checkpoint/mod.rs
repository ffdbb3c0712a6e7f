//! A checkpoint: sync the segments, record each changed log, and free the journal.
//!
//! Appends go on meanwhile. Each log is recorded as it stands when its turn comes, and replay
//! starts at a round from before the first turn and passes over what a log already has.

mod chain;
mod copies;
mod tidy;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use chain::{Chain, Checkpoint, Head};

use super::Storage;
use super::error::Fault;
use super::index::{self, ENTRY_BYTES};
use super::layout::ROOT;
use super::log::{Identity, Log, LogId, LogState, Snapshot, Stage};
use super::segment::Summary;
use super::write_back::write_segment;
use crate::env::Mode;

/// The chain of files, and what the next one owes. A failed attempt leaves its debts here.
#[derive(Default)]
pub struct Checkpoints {
    chain: Chain,
    changed: BTreeMap<LogId, Arc<Log>>,
    pub deleted: Vec<Identity>,
    untidy: BTreeSet<LogId>,
    unsynced_files: BTreeSet<PathBuf>,
    unsynced_folders: BTreeSet<PathBuf>,
}

impl Checkpoints {
    pub fn after(chain: Chain) -> Self {
        Self {
            chain,
            ..Self::default()
        }
    }
}

impl Storage {
    /// A step. With `stopping`, nothing may change afterwards, and the next start skips the journal.
    pub fn checkpoint(&self, stopping: bool) -> Result<(), Fault> {
        let debts = &mut *self.checkpoints.lock();
        let (start, replay_bytes) = {
            let mut journal = self.journal.lock();
            let start = journal.start(&*self.disk, &self.journal_files, stopping)?;
            (start, self.admission.replay_bytes())
        };
        let full = debts.chain.wants_full();
        let (changed, unchanged, next_incarnation) = {
            let mut registry = self.registry.lock();
            let all = registry.logs.values().take_while(|_| full).cloned();
            let all: Vec<Arc<Log>> = all.collect();
            let changed = std::mem::take(&mut registry.changed);
            (changed, all, registry.next_incarnation)
        };
        for log in &changed {
            log.state.lock().queued.checkpoint = false;
        }
        let logs = changed.into_iter().chain(unchanged);
        debts
            .changed
            .extend(logs.map(|log| (log.identity().id, log)));
        // A new log may take a deleted one's folder only once both facts are durable.
        while (debts.changed.values()).any(|log| log.state.lock().stage == Stage::Unborn) {
            self.commit()?;
        }

        let mut logs = Vec::with_capacity(debts.changed.len());
        for log in debts.changed.values().cloned().collect::<Vec<_>>() {
            match self.flush(&log, debts)? {
                Some(snapshot) => logs.push(snapshot),
                None => {
                    debts.changed.remove(&log.identity().id);
                    debts.deleted.push(log.identity().clone());
                }
            }
            // A long checkpoint must not leave busy logs to fill the memory.
            self.write_back()?;
        }
        let files: Vec<PathBuf> = std::mem::take(&mut debts.unsynced_files)
            .into_iter()
            .collect();
        self.disk.sync_paths(&files).map_err(Fault::Sync)?;
        let folders = Vec::from_iter(std::mem::take(&mut debts.unsynced_folders));
        self.disk.sync_paths(&folders).map_err(Fault::Sync)?;

        let checkpoint = Checkpoint {
            head: Head {
                journal: start,
                next_incarnation,
                metadata_version: self.metadata_version(),
            },
            full,
            logs,
            deleted: debts.deleted.clone(),
            untidy: debts.untidy.iter().copied().collect(),
        };
        debts.chain.write(&*self.disk, &checkpoint)?;

        self.journal.lock().checkpoint = debts.chain.newest;
        self.recovering.store(false, Ordering::SeqCst);
        (self.journal_files).free_before(checkpoint.head.journal.first_round);
        self.admission.checkpointed(replay_bytes);
        self.admission.made_room();
        for snapshot in &checkpoint.logs {
            adopt(&debts.changed[&snapshot.identity.id], snapshot);
        }
        // Tidying outdates the checkpoint before, which recovery must not take for the newest. On
        // a full disk it cannot wait for that, since it is what makes room.
        match self.seal() {
            Err(fault) if fault.is_out_of_space() => {}
            sealed => sealed?,
        }
        self.tidy(&checkpoint, debts)?;
        debts.changed.clear();
        if full {
            debts.chain.prune(&*self.disk)?;
        }
        Ok(())
    }

    /// Writes all of a log as it stands, and returns that state. `None` if it has been deleted.
    fn flush(&self, log: &Arc<Log>, debts: &mut Checkpoints) -> Result<Option<Snapshot>, Fault> {
        let identity = log.identity();
        self.store_aborts(log)?;
        let writing = log.writing.lock();
        let (snapshot, grown) = {
            let state = &mut *log.state.lock();
            if state.deleted {
                return Ok(None);
            }
            drop_trimmed_segments(state);
            if std::mem::take(&mut state.untidy) {
                debts.untidy.insert(identity.id);
            }
            if state.stage < Stage::Checkpointed {
                debts.unsynced_folders.insert(ROOT.into());
            }
            if state.segments.iter().any(|segment| !segment.linked) {
                debts.unsynced_folders.insert((&identity.folder).into());
            }
            let grown = state.segments.iter().filter(|segment| segment.grown);
            let grown: Vec<_> = grown.map(|s| (s.summary, s.new_index.clone())).collect();
            let snapshot = Snapshot {
                identity: identity.clone(),
                ledger: state.ledger.clone(),
                segments: state.segments.iter().map(|s| s.summary).collect(),
            };
            (snapshot, grown)
        };
        self.house(log)?;
        for (summary, new_index) in grown {
            write_segment(&*self.disk, log, &writing, summary.base, summary.bytes)?;
            self.finish_files(&snapshot, &summary, &new_index, debts)?;
            if let Some(segment) = log.state.lock().segment(summary.base) {
                segment.new_index.drain(..new_index.len());
                segment.new_index.shrink_to_fit();
                segment.grown = segment.summary != summary;
            }
        }
        let mut state = log.state.lock();
        state.pending.shrink_to_fit();
        state.release_read();
        // Deleted meanwhile, its last bytes may not have been written.
        Ok((!state.deleted).then_some(snapshot))
    }

    /// Cuts off what a crash left past a written segment's end, and extends its index.
    fn finish_files(
        &self,
        log: &Snapshot,
        summary: &Summary,
        new_index: &[index::Entry],
        debts: &mut Checkpoints,
    ) -> io::Result<()> {
        let identity = &log.identity;
        let path = summary.log_path(&identity.folder);
        let file = self.disk.open(&path, Mode::Write)?;
        // After a loss it may be runs that a second replay would need, and is evidence. What a
        // truncation has cut off is needed until this checkpoint is durable.
        if file.size()? > summary.bytes && log.ledger.loss.is_none() && !summary.shortened {
            file.set_size(summary.bytes)?;
        }
        debts.unsynced_files.insert(path);
        if !new_index.is_empty() {
            let path = summary.index_path(&identity.folder);
            let position = (summary.index_entries as usize - new_index.len()) * ENTRY_BYTES;
            let entries = index::encode(new_index, identity.index_salt());
            let file = self.disk.open(&path, Mode::Write)?;
            file.write_at(&entries, position as u64)?;
            debts.unsynced_files.insert(path);
        }
        Ok(())
    }
}

/// Drops the segments before the log's start, unless a round still needs their bytes.
fn drop_trimmed_segments(state: &mut LogState) {
    let before = state.ledger.start.min(state.synced);
    let trimmed = state.segments.len() - state.segments_from(before).len();
    if trimmed > 0 {
        state.segments.drain(..trimmed);
        state.shape += 1;
        state.untidy = true;
    }
}

/// Notes in a log that `snapshot` of it is durable.
fn adopt(log: &Log, snapshot: &Snapshot) {
    let mut state = log.state.lock();
    state.stage = Stage::Checkpointed;
    for summary in &snapshot.segments {
        if let Some(segment) = state.segment(summary.base)
            && (segment.summary.era, segment.summary.version) == (summary.era, summary.version)
        {
            segment.linked = true;
            segment.settled = segment.summary == *summary;
        }
    }
}
