//! Opening a data directory: the last checkpoint, then the journal since, then a new checkpoint.
//!
//! It takes time in proportion to the journal, needs no metadata, and writes nothing that a second
//! crash could not make it write again. If even the reserve leaves no room for that, the logs are
//! served from memory, to readers only, until there is.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;

use super::checkpoint::{Chain, Checkpoint, Checkpoints};
use super::error::{Fault, if_present};
use super::journal::{self, Append, Change, Files, Generation, Journal, StoredRound};
use super::layout::{self, SegmentFile};
use super::log::{Identity, Log, LogId, LogState, Snapshot, Stage};
use super::loss;
use super::registry::folder_by_id;
use super::reserve::Reserve;
use super::segment::Segment;
use super::sieve;
use super::tail::TailMemory;
use super::trash::Trash;
use super::{OpenError, Options, Storage};
use crate::env::{Disk, Mode};
use crate::record::{self, HEADER_BYTES, Header};
use crate::types::{Offset, PartitionId, Timestamp};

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
        let head = checkpoint.as_ref().map(|checkpoint| &checkpoint.head);
        if head.is_none() {
            check_unused(&*disk)?;
        }
        let scan = journal::scan(&*disk, chain.newest, head, |table| {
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
            reserve: Reserve::open(&*disk, &options)?,
            recovering: true.into(),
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

    pub(super) fn is_recovering(&self) -> bool {
        self.recovering.load(Ordering::SeqCst)
    }

    fn finish_recovery(&self) -> Result<(), Fault> {
        // Before the checkpoint, which then vouches for it.
        if self.journal_files.wants_spare() {
            match (self.journal_files).add_spare(&*self.disk, &self.memory.pool) {
                Err(fault) if fault.is_out_of_space() => {}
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

/// The first checkpoint comes before any log, so without one there must be none.
fn check_unused(disk: &dyn Disk) -> Result<(), OpenError> {
    let root = disk.list(Path::new(layout::ROOT))?;
    if root.iter().any(|name| layout::is_partition_folder(name)) {
        return Err(OpenError::Damaged("its checkpoints are missing".into()));
    }
    Ok(())
}

struct Replay<'a> {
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
    fn from(
        storage: &'a Storage,
        checkpoint: Checkpoint,
        deleted: BTreeSet<LogId>,
        now: Timestamp,
    ) -> Self {
        let first_new_incarnation = checkpoint.head.next_incarnation;
        let after_deleted = deleted.iter().map(|id| id.incarnation + 1);
        let next_incarnation = after_deleted.fold(first_new_incarnation, u64::max);
        storage.registry.lock().next_incarnation = next_incarnation;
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
            let state = LogState {
                synced: ledger.end,
                ledger,
                segments: segments.into_iter().map(Segment::checkpointed).collect(),
                stage: Stage::Checkpointed,
                untidy: untidy.contains(&identity.id),
                damage,
                ..LogState::default()
            };
            replay.add(identity, state);
        }
        replay
    }

    fn add(&mut self, identity: Identity, state: LogState) {
        let storage = self.storage;
        if self.deleted.contains(&identity.id) {
            return storage.checkpoints.lock().deleted.push(identity);
        }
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
                (state.deleted, state.segments) = (true, Vec::new());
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
    fn finish(mut self, open_ended: bool, partitions: &[PartitionId]) {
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
    fn round(&mut self, round: &StoredRound, last: bool) -> Result<(), OpenError> {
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
            if let Change::Create { folder } = entry.change {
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
            let state = &mut *log.state.lock();
            match entry.change {
                Change::Append(append) if append.offsets.end > state.ledger.end => {
                    let bytes = self.with_run(log, &append, bytes)?;
                    if is_intact(&append, &bytes) {
                        self.append(state, &append, &bytes, last);
                    } else if last {
                        torn = Some(entry.log);
                    } else {
                        self.append_survivors(state, &append, &bytes)?;
                    }
                }
                Change::Trim { start } => state.trim(start.min(state.ledger.end)),
                _ => {}
            }
            state.synced = state.ledger.end;
            self.storage.changed(log, state);
            self.storage.plan_write_back(log, state);
        }
        Ok(())
    }

    /// An append's bytes: those that went straight to its segment, then those in the journal.
    fn with_run<'b>(
        &self,
        log: &Log,
        append: &Append,
        journaled: &'b [u8],
    ) -> std::io::Result<std::borrow::Cow<'b, [u8]>> {
        if append.bytes_in_segment == 0 {
            return Ok(journaled.into());
        }
        let path = SegmentFile::Log.path(&log.identity().folder, append.segment);
        let mut bytes = Vec::new();
        if let Some(file) = if_present(self.storage.disk.open(&path, Mode::Read))? {
            let held = file.size()?.saturating_sub(append.position);
            let size = held.min(append.bytes_in_segment) as usize;
            bytes.reserve_exact(size + journaled.len());
            bytes.resize(size, 0);
            let read = file.read_at(&mut bytes, append.position)?;
            bytes.truncate(read);
        }
        bytes.extend_from_slice(journaled);
        Ok(bytes.into())
    }

    /// Keeps the good batches of an append that is damaged.
    fn append_survivors(
        &self,
        state: &mut LogState,
        append: &Append,
        bytes: &[u8],
    ) -> std::io::Result<()> {
        const CAUSE: &str = "records in the journal fail their checksum";
        state.lose(CAUSE, None);
        for (at, batch) in sieve::survivors(bytes, append.offsets.clone())? {
            let survivor = Append {
                position: append.position + at,
                bytes_in_segment: 0,
                offsets: batch.header().base_offset()..batch.header().next_offset(),
                ..*append
            };
            if survivor.offsets.end > state.ledger.end {
                self.append(state, &survivor, batch.bytes(), false);
            }
        }
        state.lose(CAUSE, Some(append.offsets.end));
        Ok(())
    }

    fn append(&self, state: &mut LogState, append: &Append, mut bytes: &[u8], last: bool) {
        let end = state.ledger.end;
        // What follows a loss is kept, in a segment of its own, for an operator to accept.
        let gap = append.offsets.start > end;
        state.resume_at(append.offsets.start);
        let opens = append.position == 0 && append.offsets.start == end;
        // Nothing is added to a file that is missing or short, so that it can be restored.
        let is_closed = |last: &Segment| last.settled && state.damage.is_some();
        let mut roll = gap || opens || state.segments.last().is_none_or(is_closed);
        while let Ok(header) = Header::parse(bytes) {
            let batch;
            (batch, bytes) = bytes.split_at(header.size());
            if header.next_offset() > end {
                let (head, body) = batch.split_at(HEADER_BYTES);
                state.push(&self.storage.memory, [head, body], roll, self.now);
                roll = false;
            }
        }
        // A run's sync covered all before it in the file, but the last round's may not have ended.
        let segment = state.segments.last_mut().expect("just pushed to");
        let place = (segment.summary.base, segment.summary.bytes);
        let in_place = place == (append.segment, append.position + append.bytes);
        if append.bytes_in_segment > 0 && in_place && !last {
            segment.mark_written(append.position + append.bytes_in_segment);
        }
    }
}

/// Whether `bytes` are exactly the batches that `append` describes.
fn is_intact(append: &Append, mut bytes: &[u8]) -> bool {
    let complete = bytes.len() as u64 == append.bytes;
    let (mut digest, mut offsets) = (0, None::<Range<Offset>>);
    while let Ok(header) = record::verify(bytes) {
        digest = journal::extend_digest(digest, bytes);
        let start = offsets.map_or(header.base_offset(), |so_far| so_far.start);
        offsets = Some(start..header.next_offset());
        bytes = &bytes[header.size()..];
    }
    let as_described = digest == append.digest && offsets.as_ref() == Some(&append.offsets);
    complete && bytes.is_empty() && as_described
}
