//! The last batches of each idempotent producer in one log, so that a retry is not written twice.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Error;
use super::transactions::Open;
use crate::record::{Header, Marker, Producer};
use crate::types::{Offset, ProducerId, Timestamp};

/// Clients keep at most this many requests in flight.
pub const BATCHES_KEPT: usize = 5;

/// Past this many producers in one log, the eighth that has been silent longest expires early.
const PRODUCERS_MAX: usize = 100_000;

/// All that an append has to read of its producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Cursor {
    id: ProducerId,
    next_sequence: i32,
    epoch: i16,
    /// It has a transaction open here, and is not forgotten before that ends.
    in_transaction: bool,
    /// The last batch's place in the history.
    newest: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Written {
    first_sequence: i32,
    last_sequence: i32,
    base: Offset,
    max_timestamp: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct History {
    /// That of its last marker, or -1.
    coordinator_epoch: i32,
    seen: Timestamp,
    /// Its batches before this offset have no bearing on its state.
    since: Offset,
    /// A ring. Until there are enough batches, the oldest is repeated.
    batches: [Written; BATCHES_KEPT],
}

/// A producer as an operator sees it. What is not known is -1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerState {
    pub id: ProducerId,
    pub epoch: i16,
    pub last_sequence: i32,
    pub last_timestamp: Timestamp,
    pub coordinator_epoch: i32,
    /// Where its open transaction begins.
    pub transaction_start: Option<Offset>,
}

/// A producer from which a truncation takes batches.
#[derive(Clone, Copy)]
pub struct Loser {
    /// As the first of those names it.
    pub first_cut: Producer,
    /// Its batches before this offset have no bearing on its state.
    pub since: Offset,
}

/// Two arrays sorted by id. With many producers and partitions the histories do not fit the
/// processor's cache, so an append only writes to them, which it need not wait for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Producers {
    cursors: Vec<Cursor>,
    histories: Vec<History>,
}

impl Producers {
    /// Whether a batch may come next. A retry of a recent one gives the original's offset and
    /// greatest timestamp.
    pub fn check(&self, header: Header<'_>) -> Result<Option<(Offset, Timestamp)>, Error> {
        let Some(batch) = sequenced(header) else {
            return Ok(None);
        };
        let expected = match self.find(batch.id).map(|at| (at, self.cursors[at])) {
            // Its state has expired, or its topic was made again, which is no fault of its own.
            Err(_) => return Ok(None),
            Ok((_, cursor)) if batch.epoch < cursor.epoch => {
                let (got, current) = (batch.epoch, cursor.epoch);
                return Err(Error::OldProducerEpoch { got, current });
            }
            Ok((_, cursor)) if cursor.in_transaction && !header.is_transactional() => {
                return Err(Error::OutsideTransaction);
            }
            Ok((_, cursor)) if batch.epoch > cursor.epoch => 0,
            Ok((at, cursor)) => {
                if batch.first_sequence != cursor.next_sequence
                    && let Some(original) =
                        self.histories[at].batches.iter().find(|old| old.is(&batch))
                {
                    return Ok(Some((original.base, original.max_timestamp)));
                }
                cursor.next_sequence
            }
        };
        match batch.first_sequence {
            got if got == expected => Ok(None),
            got => Err(Error::OutOfSequence { got, expected }),
        }
    }

    /// Notes a batch that has its place in the log.
    pub fn record(&mut self, header: Header<'_>, now: Timestamp) {
        let Some(batch) = sequenced(header) else {
            return;
        };
        let written = Written {
            first_sequence: batch.first_sequence,
            last_sequence: batch.last_sequence,
            base: header.base_offset(),
            max_timestamp: header.max_timestamp(),
        };
        let fresh = |since| History {
            coordinator_epoch: -1,
            seen: now,
            since,
            batches: [written; _],
        };
        let mut cursor = Cursor {
            id: batch.id,
            next_sequence: batch.next_sequence(),
            epoch: batch.epoch,
            in_transaction: header.is_transactional(),
            newest: 0,
        };
        match self.find(batch.id) {
            Ok(at) if self.cursors[at].epoch == batch.epoch => {
                cursor.newest = (self.cursors[at].newest + 1) % BATCHES_KEPT as u8;
                self.cursors[at] = cursor;
                self.histories[at].batches[usize::from(cursor.newest)] = written;
                self.histories[at].seen = now;
            }
            Ok(at) => {
                let old = self.histories[at];
                (self.cursors[at], self.histories[at]) = (cursor, fresh(old.since));
                self.histories[at].coordinator_epoch = old.coordinator_epoch;
            }
            Err(at) => {
                if self.histories.is_empty() {
                    self.histories.reserve_exact(1);
                }
                self.cursors.insert(at, cursor);
                self.histories.insert(at, fresh(written.base));
                if self.cursors.len() > PRODUCERS_MAX {
                    self.forget_quietest();
                }
            }
        }
    }

    /// Notes a marker. One with a later epoch fences the producer, whose sequence starts again.
    pub fn end_transaction(&mut self, marker: &Marker, header: Header<'_>, now: Timestamp) {
        let Ok(at) = self.find(marker.producer.id) else {
            return;
        };
        let (cursor, history) = (&mut self.cursors[at], &mut self.histories[at]);
        cursor.in_transaction = false;
        history.coordinator_epoch = marker.coordinator_epoch;
        history.seen = now;
        if marker.producer.epoch > cursor.epoch {
            (cursor.epoch, cursor.next_sequence) = (marker.producer.epoch, 0);
            history.batches = [Written {
                first_sequence: -1,
                last_sequence: -1,
                base: header.base_offset(),
                max_timestamp: header.max_timestamp(),
            }; _];
        }
    }

    pub fn count(&self) -> usize {
        self.cursors.len()
    }

    /// Whether this batch would be the first that is noted of its producer.
    pub fn would_add(&self, header: Header<'_>) -> bool {
        sequenced(header).is_some_and(|batch| !self.contains(batch.id))
    }

    /// How long each producer that could expire has been silent.
    pub fn silences(&self, now: Timestamp) -> impl Iterator<Item = Duration> {
        let all = self.cursors.iter().zip(&self.histories);
        let idle = all.filter(|(cursor, _)| !cursor.in_transaction);
        idle.map(move |(_, history)| now.since(history.seen))
    }

    pub fn contains(&self, id: ProducerId) -> bool {
        self.find(id).is_ok()
    }

    /// Takes a transaction to be open for these producers alone.
    pub fn set_open(&mut self, open: &BTreeMap<ProducerId, Open>) {
        for cursor in &mut self.cursors {
            cursor.in_transaction = open.contains_key(&cursor.id);
        }
    }

    /// Where the batches that bear on a producer's state begin.
    pub fn since(&self, id: ProducerId) -> Option<Offset> {
        self.find(id).ok().map(|at| self.histories[at].since)
    }

    /// Gives each producer that has lost batches the state that it has in `earlier`, or none.
    pub fn rewind(&mut self, losers: &BTreeMap<ProducerId, Loser>, earlier: Self) {
        let entries = |all: Self| all.cursors.into_iter().zip(all.histories);
        let others = entries(std::mem::take(self)).filter(|(c, _)| !losers.contains_key(&c.id));
        let rewound = entries(earlier).map(|(mut cursor, mut history)| {
            let Loser { first_cut, since } = losers[&cursor.id];
            history.since = history.since.min(since);
            // Compaction may have taken the batches just before it.
            if first_cut.epoch == cursor.epoch && first_cut.first_sequence >= 0 {
                cursor.next_sequence = first_cut.first_sequence;
            }
            (cursor, history)
        });
        let mut all: Vec<_> = others.chain(rewound).collect();
        all.sort_by_key(|(cursor, _)| cursor.id);
        (self.cursors, self.histories) = all.into_iter().unzip();
    }

    /// These producers, and those for which the broker has written in an `open` transaction.
    pub fn describe<'a>(
        &self,
        open: impl Iterator<Item = (&'a ProducerId, &'a Open)>,
    ) -> Vec<ProducerState> {
        let describe = |id, epoch, at: Option<usize>| ProducerState {
            id,
            epoch,
            last_sequence: at.map_or(-1, |at| self.last_batch(at).last_sequence),
            last_timestamp: at.map_or(Timestamp::NONE, |at| self.last_batch(at).max_timestamp),
            coordinator_epoch: at.map_or(-1, |at| self.histories[at].coordinator_epoch),
            transaction_start: None,
        };
        let mut all: BTreeMap<_, _> = (self.cursors.iter().enumerate())
            .map(|(at, cursor)| (cursor.id, describe(cursor.id, cursor.epoch, Some(at))))
            .collect();
        for (&id, open) in open {
            let producer = all.entry(id).or_insert(describe(id, open.epoch, None));
            producer.transaction_start = Some(open.first);
        }
        all.into_values().collect()
    }

    /// Whether this batch is its producer's last.
    pub fn is_last(&self, header: Header<'_>) -> bool {
        let at = header.producer().and_then(|batch| self.find(batch.id).ok());
        at.is_some_and(|at| self.last_batch(at).base == header.base_offset())
    }

    /// Forgets the producers silent for `age`, and says whether there were any.
    pub fn expire(&mut self, age: Duration, now: Timestamp) -> bool {
        let before = self.cursors.len();
        self.retain(|seen, _| now.since(seen) < age);
        self.cursors.len() < before
    }

    fn forget_quietest(&mut self) {
        let last_batches = (0..self.cursors.len()).map(|at| self.last_batch(at).base);
        let cut = *Vec::from_iter(last_batches)
            .select_nth_unstable(PRODUCERS_MAX / 8)
            .1;
        self.retain(|_, last| last.base >= cut);
    }

    /// Keeps the producers that `keep` accepts, by when they were seen and their last batch.
    fn retain(&mut self, keep: impl Fn(Timestamp, &Written) -> bool) {
        let mut kept = 0;
        for at in 0..self.cursors.len() {
            if self.cursors[at].in_transaction || keep(self.histories[at].seen, self.last_batch(at))
            {
                (self.cursors[kept], self.histories[kept]) = (self.cursors[at], self.histories[at]);
                kept += 1;
            }
        }
        self.cursors.truncate(kept);
        self.histories.truncate(kept);
        self.cursors.shrink_to(kept * 2);
        self.histories.shrink_to(kept * 2);
    }

    fn last_batch(&self, at: usize) -> &Written {
        &self.histories[at].batches[usize::from(self.cursors[at].newest)]
    }

    fn find(&self, id: ProducerId) -> Result<usize, usize> {
        self.cursors.binary_search_by_key(&id, |cursor| cursor.id)
    }
}

/// A batch's producer, unless the broker wrote the batch on its behalf.
fn sequenced(header: Header<'_>) -> Option<Producer> {
    header.producer().filter(|batch| batch.first_sequence >= 0)
}

impl Written {
    fn is(&self, batch: &Producer) -> bool {
        (self.first_sequence, self.last_sequence) == (batch.first_sequence, batch.last_sequence)
    }
}
