//! The state that producers had before the batches that a truncation takes from them.
//!
//! Keeping a way back would cost every append, so it is read from the log: over a stretch before
//! the cut that grows until it settles the state of each of them. That takes a producer's last
//! five batches and its last marker, or else all since it was first seen.

use std::collections::BTreeMap;

use crate::record::Header;
use crate::storage::log::{Ledger, Log};
use crate::storage::producers::{BATCHES_KEPT, Loser};
use crate::storage::{Error, Storage};
use crate::types::{Offset, ProducerId, Timestamp};

/// The first stretch. Tests take a short one, so that a short workload makes it grow.
const FIRST_OFFSETS: u64 = if cfg!(test) { 2 } else { 4096 };

#[derive(Default)]
pub struct Rewind {
    pub losers: BTreeMap<ProducerId, Loser>,
    /// Of those producers alone.
    pub earlier: Ledger,
}

/// What a stretch holds of one producer.
#[derive(Default)]
struct Trail {
    sequenced: usize,
    unsequenced: bool,
    transactional: bool,
    /// A marker follows one of its batches.
    ended: bool,
}

impl Trail {
    fn note(&mut self, header: Header<'_>, first_sequence: i32) {
        self.transactional |= header.is_transactional();
        if header.is_control() {
            self.ended |= self.sequenced > 0 || self.unsequenced;
        } else if first_sequence < 0 {
            self.unsequenced = true;
        } else {
            self.sequenced += 1;
        }
    }

    fn settles(&self) -> bool {
        (self.sequenced >= BATCHES_KEPT || self.unsequenced) && (self.ended || !self.transactional)
    }
}

impl Storage {
    pub(super) fn rewind(&self, log: &Log, end: Offset) -> Result<Rewind, Error> {
        let losers = self.losers(log, end)?;
        let (start, seen) = {
            let state = log.state.lock();
            let modified = state.segments.last().map(|last| last.summary.modified);
            (state.ledger.start, modified.unwrap_or(Timestamp::NONE))
        };
        let floor = losers.values().map(|loser| loser.since);
        let floor = floor.fold(end, Offset::min).max(start);
        let mut offsets = FIRST_OFFSETS;
        loop {
            let from = Offset(end.0.saturating_sub(offsets)).max(floor);
            let mut earlier = Ledger::default();
            let mut trails: BTreeMap<ProducerId, Trail> = BTreeMap::new();
            self.visit(log, from, end, |batch| {
                let (header, body) = (batch.header(), batch.payload());
                if let Some(producer) = header.producer().filter(|p| losers.contains_key(&p.id)) {
                    earlier.observe(header, body, Offset::MAX, seen);
                    let trail = trails.entry(producer.id).or_default();
                    trail.note(header, producer.first_sequence);
                }
            })?;
            let is_settled = |(id, loser): (_, &Loser)| {
                from <= loser.since || trails.get(id).is_some_and(Trail::settles)
            };
            if from == floor || losers.iter().all(is_settled) {
                return Ok(Rewind { losers, earlier });
            }
            offsets = offsets.saturating_mul(4);
        }
    }

    /// The producers with batches from `end` on.
    fn losers(&self, log: &Log, end: Offset) -> Result<BTreeMap<ProducerId, Loser>, Error> {
        let mut losers = BTreeMap::new();
        self.visit(log, end, Offset::MAX, |batch| {
            let header = batch.header();
            let Some(first_cut) = header.producer() else {
                return;
            };
            losers.entry(first_cut.id).or_insert_with(|| {
                let since = log.state.lock().ledger.producers.since(first_cut.id);
                // Or else it has expired since this batch, or the broker writes on its behalf.
                let since = since.filter(|since| *since <= header.base_offset());
                let since = since.unwrap_or_default();
                Loser { first_cut, since }
            });
        })?;
        Ok(losers)
    }
}
