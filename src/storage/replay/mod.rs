//! Bringing the logs of a checkpoint up to date with the journal's rounds, and noting what damage to
//! those has lost. A log passes over the changes that its checkpoint already holds.

mod appends;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use super::checkpoint::Checkpoint;
use super::journal::{Change, Entry, StoredRound};
use super::layout::Era;
use super::log::{Identity, Log, LogId, LogState, Snapshot, Stage};
use super::registry::folder_by_id;
use super::segment::{Segment, Summary};
use super::{Error, Storage, loss};
use crate::types::{Offset, PartitionId, Timestamp};

pub struct Replay<'a> {
    storage: &'a Storage,
    now: Timestamp,
    logs: BTreeMap<LogId, Arc<Log>>,
    /// The logs that the journal goes on to delete. A successor may have their files by now.
    deleted: BTreeSet<LogId>,
    /// A log numbered below this, unless the checkpoint lists it, was deleted before it.
    first_new_incarnation: u64,
    /// Rounds are lost that may have touched any log, or made one.
    past_hole: bool,
}

impl<'a> Replay<'a> {
    pub fn from(
        storage: &'a Storage,
        checkpoint: Checkpoint,
        deleted: BTreeSet<LogId>,
        now: Timestamp,
    ) -> Self {
        let first_new_incarnation = checkpoint.head.next_incarnation;
        let after_deleted = deleted.iter().map(|id| id.incarnation + 1);
        let next_incarnation = after_deleted.fold(first_new_incarnation, u64::max);
        storage.registry.lock().next_incarnation = next_incarnation;
        storage.vouch_for_metadata(checkpoint.head.metadata_version);
        let mut replay = Self {
            storage,
            now,
            logs: BTreeMap::new(),
            deleted,
            first_new_incarnation,
            past_hole: false,
        };
        storage.checkpoints.lock().deleted = checkpoint.deleted;
        let untidy = BTreeSet::from_iter(checkpoint.untidy);
        for snapshot in checkpoint.logs {
            let damage = loss::shortfall(&*storage.disk, &snapshot);
            let Snapshot {
                identity,
                ledger,
                segments,
            } = snapshot;
            let untidy = untidy.contains(&identity.id);
            let segment = |summary: Summary| Segment {
                staged: untidy && summary.version > 0,
                ..Segment::checkpointed(summary)
            };
            let state = LogState {
                synced: ledger.end,
                ledger,
                segments: segments.into_iter().map(segment).collect(),
                stage: Stage::Checkpointed,
                untidy,
                damage,
                ..LogState::default()
            };
            replay.add(identity, state);
        }
        replay
    }

    fn add(&mut self, identity: Identity, mut state: LogState) {
        let storage = self.storage;
        if self.deleted.contains(&identity.id) {
            return storage.checkpoints.lock().deleted.push(identity);
        }
        storage.count_producers(&mut state);
        let changed = state.untidy || state.stage < Stage::Checkpointed;
        let log = Arc::new(Log::recovered(identity, state));
        storage.registry.lock().insert(log.clone());
        if changed {
            storage.changed(&log, &mut log.state.lock());
        }
        self.logs.insert(log.identity().id, log);
    }

    fn create(&mut self, id: LogId, folder: String) {
        if id.incarnation < self.first_new_incarnation || self.logs.contains_key(&id) {
            return;
        }
        // A name is reused only after a deletion, so that entry was in a damaged round.
        if self.storage.registry.lock().owns_folder(&folder) {
            let same =
                |_: &LogId, log: &mut Arc<Log>| log.identity().folder.eq_ignore_ascii_case(&folder);
            for (_, old) in self.logs.extract_if(.., same) {
                let mut state = old.state.lock();
                state.deleted = true;
                state.discard_content();
                self.storage.changed(&old, &mut state);
                self.storage.registry.lock().remove(&old);
            }
        }
        let state = LogState {
            stage: Stage::Journaled,
            ..LogState::default()
        };
        self.add(Identity { id, folder }, state);
    }

    /// Takes every log to have lost whatever followed its present end.
    fn pass_hole(&mut self) {
        self.past_hole = true;
        self.logs.values().for_each(|log| self.doubt(log));
    }

    fn doubt(&self, log: &Arc<Log>) {
        let state = &mut *log.state.lock();
        state.lose("a part of the journal is gone", None);
        self.storage.changed(log, state);
    }

    /// After a hole, a partition that seems empty may have lost its whole log.
    pub fn finish(mut self, open_ended: bool, partitions: &[PartitionId]) {
        if open_ended {
            self.pass_hole();
        }
        if !self.past_hole {
            return;
        }
        for &partition in partitions {
            let registry = self.storage.registry.lock();
            if !registry.logs.contains_key(&partition) {
                let incarnation = registry.next_incarnation;
                drop(registry);
                let id = LogId {
                    partition,
                    incarnation,
                };
                self.create(id, folder_by_id(partition));
                self.doubt(&self.logs[&id]);
            }
        }
    }

    /// In the `last` round, what fails its check was never acknowledged. In any other it is lost.
    pub fn round(&mut self, round: &StoredRound, last: bool) -> io::Result<()> {
        let (table, payload) = round.load()?;
        if round.follows_hole {
            self.pass_hole();
        }
        for id in table.previous.iter().filter(|_| round.follows_damage) {
            self.create(*id, folder_by_id(id.partition));
            if let Some(log) = self.logs.get(id) {
                let state = &mut *log.state.lock();
                state.lose("a round of the journal is unreadable", None);
                self.storage.changed(log, state);
            }
        }
        let mut payload = &payload[..];
        let mut torn = None;
        for entry in table.entries {
            let size = entry.change.payload_bytes() as usize;
            let bytes;
            (bytes, payload) = payload.split_at(size.min(payload.len()));
            if let Change::Create {
                folder,
                metadata_version,
            } = entry.change
            {
                self.storage.vouch_for_metadata(metadata_version);
                self.create(entry.log, folder);
                continue;
            }
            if self.past_hole {
                self.create(entry.log, folder_by_id(entry.log.partition));
            }
            let Some(log) = self
                .logs
                .get(&entry.log)
                .filter(|_| torn != Some(entry.log))
            else {
                continue;
            };
            if !self.redo(log, &entry, bytes, last)? {
                torn = Some(entry.log);
            }
            let state = &mut *log.state.lock();
            state.synced = state.ledger.end;
            self.storage.changed(log, state);
            self.storage.plan_write_back(log, state, 0);
        }
        Ok(())
    }

    /// Makes one change to a log, unless it has it already. `false` if a crash tore the entry.
    fn redo(&self, log: &Log, entry: &Entry, bytes: &[u8], last: bool) -> io::Result<bool> {
        let mut state = log.state.lock();
        let era = state.ledger.era;
        match &entry.change {
            Change::Append(append) if entry.era >= era => {
                if entry.era > era {
                    state.truncate_unread(append.offsets.start, entry.era, "a truncation is lost");
                }
                return self.redo_append(log, &mut state, append, bytes, last);
            }
            Change::Trim { start } if entry.era == era => {
                let start = state.ledger.end.min(*start);
                state.trim(start);
            }
            Change::Truncate { end } if entry.era > era => {
                drop(state);
                self.redo_truncation(log, *end, entry.era)?;
            }
            Change::Reset { start } if entry.era > era => state.reset(*start, entry.era),
            Change::Bookmark(bookmark) => _ = state.ledger.raise_bookmark(*bookmark),
            _ => {}
        }
        Ok(true)
    }

    fn redo_truncation(&self, log: &Log, end: Offset, era: Era) -> io::Result<()> {
        match self.storage.plan_truncation(log, end) {
            Ok(truncation) => log.state.lock().truncate(truncation, era),
            Err(Error::Io(error)) => return Err(error),
            Err(_) => (log.state.lock()).truncate_unread(end, era, "a truncation has met damage"),
        }
        Ok(())
    }
}
