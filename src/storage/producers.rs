//! The last batches of each idempotent producer in one log, so that a retry is not written twice.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Error;
use super::transactions::Open;
use crate::record::{Header, Marker, Producer};
use crate::types::{Offset, ProducerId, Timestamp};

/// Clients keep at most this many requests in flight.
const BATCHES_KEPT: usize = 5;

/// Past this many producers in one log, the eighth that has been silent longest expires early.
const PRODUCERS_MAX: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Written {
    first_sequence: i32,
    last_sequence: i32,
    base: Offset,
    max_timestamp: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct State {
    epoch: i16,
    /// It has a transaction open here, and is not forgotten before that ends.
    in_transaction: bool,
    /// That of its last marker, or -1.
    coordinator_epoch: i32,
    seen: Timestamp,
    /// Newest first. Until there are enough, the oldest is repeated.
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

/// Two arrays sorted by id, so that a search stays within a few cache lines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Producers {
    ids: Vec<ProducerId>,
    states: Vec<State>,
}

impl Producers {
    /// Whether a batch may come next. A retry of a recent one gives the original's offset and
    /// greatest timestamp.
    pub fn check(&self, header: Header<'_>) -> Result<Option<(Offset, Timestamp)>, Error> {
        let Some(batch) = sequenced(header) else {
            return Ok(None);
        };
        let expected = match self.get(batch.id) {
            // Its state has expired, or its topic was made again, which is no fault of its own.
            None => return Ok(None),
            Some(state) if batch.epoch < state.epoch => {
                let (got, current) = (batch.epoch, state.epoch);
                return Err(Error::OldProducerEpoch { got, current });
            }
            Some(state) if state.in_transaction && !header.is_transactional() => {
                return Err(Error::OutsideTransaction);
            }
            Some(state) if batch.epoch > state.epoch => 0,
            Some(state) => {
                let next = state.batches[0].last_sequence.checked_add(1).unwrap_or(0);
                if batch.first_sequence != next
                    && let Some(original) = state.batches.iter().find(|old| old.matches(&batch))
                {
                    return Ok(Some((original.base, original.max_timestamp)));
                }
                next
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
        let fresh = || State {
            epoch: batch.epoch,
            in_transaction: header.is_transactional(),
            coordinator_epoch: -1,
            seen: now,
            batches: [written; BATCHES_KEPT],
        };
        match self.ids.binary_search(&batch.id) {
            Ok(at) if self.states[at].epoch == batch.epoch => {
                let state = &mut self.states[at];
                state.batches.copy_within(..BATCHES_KEPT - 1, 1);
                state.batches[0] = written;
                state.in_transaction = header.is_transactional();
                state.seen = now;
            }
            Ok(at) => self.states[at] = fresh(),
            Err(at) => {
                if self.states.is_empty() {
                    self.states.reserve_exact(1);
                }
                self.ids.insert(at, batch.id);
                self.states.insert(at, fresh());
                if self.ids.len() > PRODUCERS_MAX {
                    self.forget_quietest();
                }
            }
        }
    }

    /// Notes a marker. One with a later epoch fences the producer, whose sequence starts again.
    pub fn end_transaction(&mut self, marker: &Marker, header: Header<'_>, now: Timestamp) {
        let Ok(at) = self.ids.binary_search(&marker.producer.id) else {
            return;
        };
        let state = &mut self.states[at];
        state.in_transaction = false;
        state.coordinator_epoch = marker.coordinator_epoch;
        state.seen = now;
        if marker.producer.epoch > state.epoch {
            state.epoch = marker.producer.epoch;
            state.batches = [Written {
                first_sequence: -1,
                last_sequence: -1,
                base: header.base_offset(),
                max_timestamp: header.max_timestamp(),
            }; BATCHES_KEPT];
        }
    }

    pub fn contains(&self, id: ProducerId) -> bool {
        self.get(id).is_some()
    }

    /// These producers, and those for which the broker has written in an `open` transaction.
    pub fn describe<'a>(
        &self,
        open: impl Iterator<Item = (&'a ProducerId, &'a Open)>,
    ) -> Vec<ProducerState> {
        let describe = |id, epoch, state: Option<&State>| ProducerState {
            id,
            epoch,
            last_sequence: state.map_or(-1, |state| state.batches[0].last_sequence),
            last_timestamp: state.map_or(Timestamp::NONE, |state| state.batches[0].max_timestamp),
            coordinator_epoch: state.map_or(-1, |state| state.coordinator_epoch),
            transaction_start: None,
        };
        let mut all: BTreeMap<_, _> = (self.ids.iter().zip(&self.states))
            .map(|(&id, state)| (id, describe(id, state.epoch, Some(state))))
            .collect();
        for (&id, open) in open {
            let producer = all.entry(id).or_insert(describe(id, open.epoch, None));
            producer.transaction_start = Some(open.first);
        }
        all.into_values().collect()
    }

    /// Whether this batch is its producer's last.
    pub fn is_last(&self, header: Header<'_>) -> bool {
        let state = header.producer().and_then(|batch| self.get(batch.id));
        state.is_some_and(|state| state.batches[0].base == header.base_offset())
    }

    /// Forgets the producers silent for `age`, and says whether there were any.
    pub fn expire(&mut self, age: Duration, now: Timestamp) -> bool {
        let before = self.ids.len();
        self.retain(|state| now.since(state.seen) < age);
        self.ids.len() < before
    }

    fn forget_quietest(&mut self) {
        let last_batch = |state: &State| state.batches[0].base;
        let mut offsets: Vec<Offset> = self.states.iter().map(last_batch).collect();
        let cut = *offsets.select_nth_unstable(PRODUCERS_MAX / 8).1;
        self.retain(|state| last_batch(state) >= cut);
    }

    fn retain(&mut self, keep: impl Fn(&State) -> bool) {
        let keep = |state: &State| state.in_transaction || keep(state);
        let mut states = self.states.iter();
        self.ids.retain(|_| states.next().is_some_and(keep));
        self.states.retain(keep);
        self.ids.shrink_to(self.ids.len() * 2);
        self.states.shrink_to(self.states.len() * 2);
    }

    fn get(&self, id: ProducerId) -> Option<&State> {
        Some(&self.states[self.ids.binary_search(&id).ok()?])
    }
}

/// A batch's producer, unless the broker wrote the batch on its behalf.
fn sequenced(header: Header<'_>) -> Option<Producer> {
    header.producer().filter(|batch| batch.first_sequence >= 0)
}

impl Written {
    fn matches(&self, batch: &Producer) -> bool {
        (self.first_sequence, self.last_sequence) == (batch.first_sequence, batch.last_sequence)
    }
}
