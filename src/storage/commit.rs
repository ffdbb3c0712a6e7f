//! A commit round: all that waits, for every log, made durable with one write and one sync.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot;

use super::Storage;
use super::error::Fault;
use super::journal::{Change, Entry, Journal};
use super::log::{Log, LogState, Stage};
use super::runs::Run;
use super::segment::whole_blocks;
use crate::types::Offset;

/// What the next round will take.
#[derive(Default)]
pub struct Waiting {
    logs: Vec<Arc<Log>>,
    barriers: Vec<oneshot::Sender<()>>,
    /// A round that could not be written. It goes first, and alone.
    stuck: Option<Round>,
}

/// Resolves once every change that came before it is durable.
#[must_use]
pub struct Synced(oneshot::Receiver<()>);

impl Future for Synced {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let done = Pin::new(&mut self.0).poll(cx);
        done.map(|done| done.expect("a round drops no barrier"))
    }
}

#[derive(Default)]
struct Round {
    /// Each with the offset that it will have synced.
    logs: Vec<(Arc<Log>, Offset)>,
    barriers: Vec<oneshot::Sender<()>>,
    entries: Vec<Entry>,
    payload: Vec<Bytes>,
    runs: Vec<Run>,
    /// The bytes of each run, and where in `payload` they would stand.
    spared: Vec<(usize, Vec<Bytes>)>,
}

impl Round {
    /// Moves the runs' bytes into the payload after all.
    fn give_up_runs(&mut self) {
        for (at, pieces) in self.spared.drain(..).rev() {
            self.payload.splice(at..at, pieces);
        }
        for entry in &mut self.entries {
            if let Change::Append(append) = &mut entry.change {
                append.bytes_in_segment = 0;
            }
        }
        self.runs.clear();
    }
}

impl Storage {
    /// Asks for a round. A request calls this after its last append, so that one round takes all.
    pub fn start_round(&self) {
        self.signals.commit.raise();
    }

    /// Asks for a round that makes every change so far durable.
    pub fn synced(&self) -> Synced {
        let (sender, done) = oneshot::channel();
        self.waiting.lock().barriers.push(sender);
        self.start_round();
        Synced(done)
    }

    pub(super) fn journal_change(&self, log: &Arc<Log>, state: &mut LogState, change: Change) {
        state.pending.push(change);
        if !std::mem::replace(&mut state.queued.commit, true) {
            self.waiting.lock().logs.push(log.clone());
        }
        self.changed(log, state);
    }

    /// A step: runs one round, and returns the size of its records if anything was waiting.
    pub fn commit(&self) -> Result<Option<u64>, Fault> {
        let mut journal = self.journal.lock();
        let stuck = self.waiting.lock().stuck.take();
        let was_stuck = stuck.is_some();
        let mut round = stuck.unwrap_or_else(|| self.gather());
        if round.entries.is_empty() {
            self.finish(round, 0);
            return Ok(None);
        }
        match self.write_round(&mut journal, &mut round) {
            Ok(journaled_bytes) => {
                // It has used up the signal of those that waited behind it.
                if was_stuck {
                    self.start_round();
                }
                Ok(Some(self.finish(round, journaled_bytes)))
            }
            Err(fault) => {
                round.give_up_runs();
                self.waiting.lock().stuck = Some(round);
                Err(fault)
            }
        }
    }

    /// Makes every change so far durable, on this thread.
    pub(super) fn commit_all(&self) -> Result<(), Fault> {
        // The first may be a round that was stuck.
        self.commit()?;
        self.commit().map(drop)
    }

    /// Whether a change to this log has yet to be synced. The caller holds the journal.
    pub(super) fn awaits_round(&self, log: &Arc<Log>, state: &LogState) -> bool {
        let has_log = |round: &Round| round.logs.iter().any(|(other, _)| Arc::ptr_eq(other, log));
        state.queued.commit || self.waiting.lock().stuck.as_ref().is_some_and(has_log)
    }

    /// A step: writes an empty round, so that the loss of what came last would be noticed.
    pub fn seal(&self) -> Result<(), Fault> {
        let mut journal = self.journal.lock();
        if !journal.is_sealed() {
            let bytes = self.write_round(&mut journal, &mut Round::default())?;
            self.admission.journaled(bytes);
        }
        Ok(())
    }

    fn gather(&self) -> Round {
        let mut round = Round::default();
        let logs = {
            let mut waiting = self.waiting.lock();
            round.barriers = std::mem::take(&mut waiting.barriers);
            let room = Vec::with_capacity(waiting.logs.len());
            std::mem::replace(&mut waiting.logs, room)
        };
        round.logs.reserve(logs.len());
        round.entries.reserve(logs.len());
        for log in logs {
            let mut state = log.state.lock();
            state.queued.commit = false;
            let mut pending = std::mem::take(&mut state.pending);
            for change in pending.drain(..) {
                self.add_change(&mut round, &log, &mut state, change);
            }
            state.pending = pending;
            let end = state.ledger.end;
            drop(state);
            round.logs.push((log, end));
        }
        round
    }

    fn add_change(
        &self,
        round: &mut Round,
        log: &Arc<Log>,
        state: &mut LogState,
        mut change: Change,
    ) {
        if let Change::Append(append) = &mut change {
            let trusted = state.stage == Stage::Checkpointed;
            let segment = state.segment(append.segment).expect("unsynced, so kept");
            let tail = segment.tail.as_ref().expect("unsynced, so in memory");
            let (mut from, to) = (append.position, append.position + append.bytes);
            if append.bytes >= self.options.run_bytes {
                if trusted {
                    let mut pieces = Vec::new();
                    tail.share(from..whole_blocks(to), &mut pieces);
                    round.spared.push((round.payload.len(), pieces));
                    from = whole_blocks(to);
                    append.bytes_in_segment = from - append.position;
                    round.runs.extend(Run::all_for(log, segment, from));
                } else {
                    self.signals.checkpoint_within(Duration::ZERO);
                }
            }
            tail.share(from..to, &mut round.payload);
        }
        // An era ends only while none of its changes wait.
        let (log, era) = (log.identity().id, state.ledger.era);
        round.entries.push(Entry { log, era, change });
    }

    /// Returns how much more recovery now has to read.
    fn write_round(&self, journal: &mut Journal, round: &mut Round) -> Result<u64, Fault> {
        if self.is_recovering() {
            return Err(Fault::Write(std::io::ErrorKind::StorageFull.into()));
        }
        let (disk, files) = (&*self.disk, &self.journal_files);
        self.runs.start(std::mem::take(&mut round.runs));
        let written = journal.write(
            disk,
            files,
            &self.memory.pool,
            &round.entries,
            &round.payload,
        );
        match self.runs.finish(disk) {
            Ok(()) => {}
            Err(Fault::Write(error)) if !matches!(written, Err(Fault::Sync(_))) => {
                tracing::debug!("a run goes through the journal instead: {error}");
                round.give_up_runs();
                return self.write_round(journal, round);
            }
            Err(fault @ Fault::Sync(_)) => return Err(fault),
            Err(Fault::Write(_)) => {}
        }
        let in_runs = round.spared.iter().flat_map(|(_, pieces)| pieces);
        let in_runs: usize = in_runs.map(Bytes::len).sum();
        Ok(journal.advance(files, written?) + in_runs as u64)
    }

    /// Tells everyone who waited, and returns the size of the round's records.
    fn finish(&self, round: Round, journaled_bytes: u64) -> u64 {
        self.signals.commit.mark();
        let bytes = round.entries.iter().map(|entry| entry.change.bytes()).sum();
        let mut wake = Vec::new();
        let mut wants_upkeep = false;
        for (log, end) in &round.logs {
            let mut state = log.state.lock();
            state.synced = *end;
            state.stage = state.stage.max(Stage::Journaled);
            wants_upkeep |= self.plan_write_back(log, &mut state, bytes);
            drop(state);
            if let Some(listener) = log.listener() {
                listener.synced(*end, &mut wake);
            }
        }
        wake.into_iter().for_each(|waker| waker.wake());
        for barrier in round.barriers {
            let _ = barrier.send(());
        }

        self.admission.synced(bytes);
        // Those who wait ask for a round each time they wake, and would never rest.
        if !round.logs.is_empty() {
            self.admission.made_room();
        }
        self.admission.journaled(journaled_bytes);
        if wants_upkeep || self.needs_upkeep() {
            self.signals.upkeep.raise();
        }
        bytes
    }

    fn needs_upkeep(&self) -> bool {
        self.is_short_of_memory()
            || self.is_journal_half_full()
            || self.wants_spare()
            || self.memory.pool.warm_slabs().are_wanted()
    }

    /// A full disk gets frequent checkpoints instead, which free the files that there are.
    pub(super) fn wants_spare(&self) -> bool {
        !self.is_disk_full() && self.journal_files.wants_spare()
    }

    pub(super) fn is_journal_half_full(&self) -> bool {
        self.admission.replay_bytes() >= self.options.journal_bytes / 2
    }
}
