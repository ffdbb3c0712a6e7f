//! Cutting a log's end off, or emptying it, so that a follower can go on from its leader's log.
//!
//! Either begins a new era. No byte of the old one is written over: its last segment is closed,
//! and its files are shortened or removed only once a checkpoint has made the cut durable. The
//! journal's entry holds only the offset, and replay works out the rest by the same code.

mod rewind;

use std::sync::Arc;

use super::error::Fault;
use super::index::Target;
use super::journal::Change;
use super::layout::Era;
use super::log::{Ledger, Log, LogState};
use super::read::judge;
use super::segment::Summary;
use super::transactions::{Aborted, Chunk};
use super::{Error, Storage};
use crate::env::is_out_of_space;
use crate::types::Offset;
use rewind::Rewind;

/// What a truncation has to read from a log before it can cut.
#[derive(Default)]
pub struct Truncation {
    basis: Basis,
    end: Offset,
    /// What is left of the segment that `end` divides.
    shortened: Option<Summary>,
    rewind: Rewind,
    /// The content of the file of aborts that `end` divides.
    aborts: Vec<Aborted>,
}

/// While this stays the same, what was read from a log holds.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Basis {
    start: Offset,
    end: Offset,
    shape: u64,
    chunk: Option<Chunk>,
}

impl Basis {
    fn of(state: &LogState, cut: Offset) -> Self {
        let ledger = &state.ledger;
        Self {
            start: ledger.start,
            end: ledger.end,
            shape: state.shape,
            chunk: (ledger.transactions.as_ref()).and_then(|all| all.chunk_from(cut)),
        }
    }
}

impl Storage {
    /// Removes every batch that reaches past `to`, and returns the log's end. Before the log's
    /// start, that is a reset. It becomes durable as an append does, and in order with those.
    ///
    /// It may wait for the disk and may run a round, so the caller must hold no lock that the
    /// log's listener takes. Once it returns, the listener hears of no offset that is gone.
    pub fn truncate(&self, log: &Arc<Log>, to: Offset) -> Result<Offset, Error> {
        loop {
            log.usable()?;
            let end = log.offsets().end;
            if to >= end {
                return Ok(end);
            }
            let truncation = self.plan_truncation(log, to)?;
            let end = truncation.end;
            let cut = |state: &mut LogState, era| {
                (truncation.basis == Basis::of(state, end)).then(|| {
                    state.truncate(truncation, era);
                    Change::Truncate { end }
                })
            };
            if self.begin_era(log, cut)? {
                return Ok(end);
            }
        }
    }

    /// Empties a log, even a damaged one, and has it go on at `start`. Otherwise as
    /// [`Storage::truncate`].
    pub fn reset(&self, log: &Arc<Log>, start: Offset) -> Result<(), Error> {
        let reset = |state: &mut LogState, era| {
            state.reset(start, era);
            Some(Change::Reset { start })
        };
        self.begin_era(log, reset).map(drop)
    }

    /// Runs `cut` while no round and no write-back has any of the log in hand, and says whether it
    /// made a change.
    fn begin_era(
        &self,
        log: &Arc<Log>,
        cut: impl FnOnce(&mut LogState, Era) -> Option<Change>,
    ) -> Result<bool, Error> {
        loop {
            let (journal, writing) = (self.journal.lock(), log.writing.lock());
            let mut state = log.state.lock();
            if state.deleted {
                return Err(Error::Deleted);
            }
            if self.awaits_round(log, &state) {
                drop((state, writing, journal));
                self.commit_here()?;
                continue;
            }
            let era = state.ledger.era.next();
            let Some(change) = cut(&mut state, era) else {
                return Ok(false);
            };
            if log.identity.get().is_none() {
                self.register(log, &mut state);
            }
            self.journal_change(log, &mut state, change);
            self.start_round();
            return Ok(true);
        }
    }

    fn commit_here(&self) -> Result<(), Error> {
        let Err(error) = self.with_reserve(|| self.commit()).map_err(Fault::or_halt) else {
            return Ok(());
        };
        self.start_round();
        Err(if is_out_of_space(&error) {
            Error::DiskFull
        } else {
            error.into()
        })
    }

    pub(super) fn plan_truncation(&self, log: &Log, to: Offset) -> Result<Truncation, Error> {
        loop {
            let before = Basis::of(&log.state.lock(), to);
            let planned = self.read_truncation(log, to).transpose();
            // Or else retention or compaction has come between two reads.
            if let Some(planned) = planned
                && Basis::of(&log.state.lock(), to) == before
            {
                return planned;
            }
        }
    }

    fn read_truncation(&self, log: &Log, to: Offset) -> Result<Option<Truncation>, Error> {
        let end = self.boundary(log, to)?;
        let (basis, divided) = {
            let state = log.state.lock();
            let divided = state.segments_from(end).first().map(|s| s.summary);
            (Basis::of(&state, end), divided.filter(|s| s.base < end))
        };
        let mut truncation = Truncation {
            basis,
            end,
            ..Truncation::default()
        };
        if end < basis.start {
            return Ok(Some(truncation));
        }
        if let Some(segment) = divided.filter(|_| end > basis.start) {
            truncation.shortened = self.shortened(log, segment, end, basis)?;
            if truncation.shortened.is_none() {
                return Ok(None);
            }
        }
        if let Some(chunk) = basis.chunk {
            let Some(aborts) = judge(log, basis.shape, self.load_aborts(log, chunk))? else {
                return Ok(None);
            };
            truncation.aborts = aborts;
        }
        truncation.rewind = self.rewind(log, end)?;
        Ok(Some(truncation))
    }

    /// The last offset up to `to` at which a batch ends, or the log's start.
    fn boundary(&self, log: &Log, to: Offset) -> Result<Offset, Error> {
        let offsets = log.offsets();
        if to <= offsets.start || to >= offsets.end {
            return Ok(to.min(offsets.end));
        }
        let batches = self.scan(log, to, Offset::MAX)?;
        let base = batches.first().map(|first| first.header().base_offset());
        let boundary = base.filter(|base| *base <= to).or_else(|| {
            let state = log.state.lock();
            let mut ends = state.segments.iter().map(|segment| segment.summary.end);
            ends.rfind(|end| *end <= to)
        });
        Ok(boundary.unwrap_or_default().max(offsets.start))
    }

    /// What is left of `segment` up to `end`. `None` if the log has changed.
    fn shortened(
        &self,
        log: &Log,
        segment: Summary,
        end: Offset,
        basis: Basis,
    ) -> Result<Option<Summary>, Error> {
        let reader = {
            let state = log.state.lock();
            let Some(segment) = state.segments_from(end).first() else {
                return Ok(None);
            };
            self.reader(log, &state, segment, Target::Offset(Offset(end.0 - 1)))
        };
        let Some(entry) = judge(log, basis.shape, reader.entry())? else {
            return Ok(None);
        };
        let mut left = segment.shortened(end, segment.bytes, entry);
        self.visit(log, entry.offset.max(basis.start), segment.end, |batch| {
            let header = batch.header();
            if header.next_offset() <= end {
                left.max_timestamp = left.max_timestamp.max(header.max_timestamp());
            } else {
                left.bytes = left.bytes.saturating_sub(header.size() as u64);
            }
        })?;
        Ok(Some(left))
    }
}

impl LogState {
    pub fn truncate(&mut self, truncation: Truncation, era: Era) {
        let Truncation { end, rewind, .. } = truncation;
        if end < self.ledger.start {
            return self.reset(end, era);
        }
        let is_kept = |base| base < end && self.ledger.start < end;
        (self.segments).retain(|segment| is_kept(segment.summary.base));
        if let (Some(last), Some(summary)) = (self.segments.last_mut(), truncation.shortened) {
            last.shorten(summary);
        }
        let ledger = &mut self.ledger;
        ledger.end = end;
        ledger.compacted_to = ledger.compacted_to.min(end);
        ledger.thinned_to = ledger.thinned_to.min(end);
        ledger.epochs.truncate(end);
        if let Some(transactions) = &mut ledger.transactions {
            let earlier = rewind.earlier.transactions.unwrap_or_default();
            transactions.truncate(end, earlier.open(), truncation.aborts);
        }
        (ledger.producers).rewind(&rewind.losers, rewind.earlier.producers);
        self.enter(era);
    }

    /// Ends a log at `to` without reading it, and takes it offline. A salvage finds the batches
    /// that this leaves at the end of a file, and counts the transactions afresh.
    pub fn truncate_unread(&mut self, to: Offset, era: Era, cause: &str) {
        let (end, loss) = (to.min(self.ledger.end), self.ledger.loss.take());
        let divided = self.segments_from(end).first().map(|s| s.summary);
        let shortened = divided.filter(|s| s.base < end).map(|mut summary| {
            (summary.end, summary.shortened) = (end, true);
            summary
        });
        let truncation = Truncation {
            end,
            shortened,
            ..Truncation::default()
        };
        self.truncate(truncation, era);
        self.ledger.loss = loss;
        if let Some(loss) = &mut self.ledger.loss {
            loss.gaps.retain_mut(|gap| {
                gap.end = gap.end.min(end);
                !gap.is_empty()
            });
        }
        self.lose(cause, Some(to));
    }

    pub fn reset(&mut self, start: Offset, era: Era) {
        self.ledger = Ledger {
            start,
            end: start,
            bookmark: self.ledger.bookmark.take(),
            ..Ledger::default()
        };
        (self.segments, self.damage) = (Vec::new(), None);
        self.enter(era);
    }

    pub fn enter(&mut self, era: Era) {
        self.ledger.era = era;
        self.synced = self.synced.min(self.ledger.end);
        self.shape += 1;
        self.untidy = true;
    }
}
