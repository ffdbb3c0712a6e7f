//! What a producer asks of its coordinator: an epoch, partitions for its transaction, and an end.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::rules::{ID_BYTES_MAX, SILENCE_MIN, enlisted_bytes, id_bytes};
use super::{Entry, Partitions, Permit, State, Transaction, TransactionShard};
use crate::coordinator::runtime::Step;
use crate::record::Outcome;
use crate::types::{ErrorCode, ProducerIdAndEpoch, Timestamp};

/// The last epoch that a producer is given. The one above it is kept for the marker that fences it.
const EPOCH_MAX: i16 = i16::MAX - 1;

/// Why a request did not go through.
#[derive(Debug)]
pub enum Halt {
    Refused(ErrorCode),
    /// The last transaction's markers are on their way. Ask again once this has lapsed.
    Ending(Permit),
}

impl From<ErrorCode> for Halt {
    fn from(code: ErrorCode) -> Self {
        Self::Refused(code)
    }
}

/// What to do about a partition that is not in the transaction yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Enlisting {
    Add,
    /// Refuse it: under the older protocol, the producer must have added it first.
    Verify,
}

impl Transaction {
    fn check(&self, producer: ProducerIdAndEpoch) -> Result<(), ErrorCode> {
        if producer == self.producer && producer.epoch <= EPOCH_MAX {
            Ok(())
        } else if producer.id == self.producer.id || Some(producer) == self.previous {
            Err(ErrorCode::ProducerFenced)
        } else {
            Err(ErrorCode::InvalidProducerIdMapping)
        }
    }
}

impl TransactionShard {
    /// Gives `id` to a new producer, or a new epoch to the one that says it has `held` it.
    pub fn initialize(
        &mut self,
        id: &str,
        timeout: Duration,
        held: Option<ProducerIdAndEpoch>,
        step: &mut Step,
    ) -> Result<ProducerIdAndEpoch, Halt> {
        if timeout.is_zero() || timeout > self.rules.timeout_max {
            return Err(ErrorCode::InvalidTransactionTimeout.into());
        }
        let producer = if self.entries.contains_key(id) {
            self.next_epoch(id, held, step)?
        } else {
            self.create(id, step)?
        };
        self.update(id, step, |transaction| {
            *transaction = Transaction {
                timeout,
                previous: held,
                ..Transaction::new(producer)
            }
        });
        Ok(producer)
    }

    fn next_epoch(
        &mut self,
        id: &str,
        held: Option<ProducerIdAndEpoch>,
        step: &mut Step,
    ) -> Result<ProducerIdAndEpoch, Halt> {
        let transaction = &self.settled(id)?.transaction;
        let current = transaction.producer;
        match held {
            // It missed the answer that gave it the current epoch, or its transaction timed out.
            Some(_) if held == transaction.previous && current.epoch <= EPOCH_MAX => Ok(current),
            Some(held) if held != current && Some(held) != transaction.previous => {
                Err(ErrorCode::ProducerFenced.into())
            }
            _ if transaction.state == State::Ongoing => {
                Err(Halt::Ending(self.fence(id, held, step)))
            }
            _ if current.epoch >= EPOCH_MAX => Ok(self.new_producer()?),
            _ => Ok(ProducerIdAndEpoch {
                epoch: current.epoch + 1,
                ..current
            }),
        }
    }

    fn create(&mut self, id: &str, step: &mut Step) -> Result<ProducerIdAndEpoch, ErrorCode> {
        if id.is_empty() || id.len() > ID_BYTES_MAX {
            return Err(ErrorCode::InvalidRequest);
        }
        if !self.rules.id_memory.has_room(id_bytes(id)) {
            self.expire_quietest(id_bytes(id), step)?;
        }
        let producer = self.new_producer()?;
        self.put(id, Some(Transaction::new(producer)));
        Ok(producer)
    }

    /// Expires early the eighth of the long idle ids that has been silent longest, and as many more
    /// as it takes to free `bytes`.
    fn expire_quietest(&mut self, bytes: usize, step: &mut Step) -> Result<(), ErrorCode> {
        let mut idle: Vec<(Timestamp, Arc<str>)> = (self.entries.iter())
            .map(|(id, entry)| (id, &entry.transaction))
            .filter(|(_, it)| it.state.is_idle() && step.timestamp.since(it.updated) >= SILENCE_MIN)
            .map(|(id, transaction)| (transaction.updated, id.clone()))
            .collect();
        idle.sort_unstable();
        let mut freed = 0;
        let enough = idle.iter().position(|(_, id)| {
            freed += id_bytes(id);
            freed >= bytes
        });
        let last = enough
            .ok_or(ErrorCode::PolicyViolation)?
            .max(idle.len() / 8);
        tracing::warn!(
            ids = last + 1,
            "too many transactional ids: expiring some early"
        );
        idle[..=last]
            .iter()
            .for_each(|(_, id)| self.expire(id, step));
        Ok(())
    }

    fn new_producer(&self) -> Result<ProducerIdAndEpoch, ErrorCode> {
        (self.new_producer_id)().map(|id| ProducerIdAndEpoch { id, epoch: 0 })
    }

    /// Makes sure that `partitions` are in the producer's transaction, which begins with its first.
    /// Once that is committed, the permit lets records into them.
    pub fn enlist(
        &mut self,
        id: &str,
        producer: ProducerIdAndEpoch,
        partitions: &Partitions,
        enlisting: Enlisting,
        step: &mut Step,
    ) -> Result<Permit, Halt> {
        let transaction = &self.settled(id)?.transaction;
        transaction.check(producer)?;
        let begins = transaction.state != State::Ongoing;
        let missing = enlisted_bytes(partitions.difference(&transaction.partitions));
        if begins || missing > 0 {
            if enlisting == Enlisting::Verify {
                return Err(ErrorCode::TransactionAbortable.into());
            }
            if !self.rules.partition_memory.has_room(missing) {
                return Err(ErrorCode::PolicyViolation.into());
            }
            let now = step.timestamp;
            self.update(id, step, |transaction| {
                transaction.partitions.extend(partitions.iter().cloned());
                if begins {
                    transaction.state = State::Ongoing;
                    transaction.started = now;
                    transaction.previous = None;
                }
            });
        }
        Ok(self.settled(id)?.permit())
    }

    /// Decides the producer's transaction, and returns the id and epoch for its next. Under the
    /// newer protocol, which `bumps` the epoch, a delayed request cannot end that next one.
    pub fn end(
        &mut self,
        id: &str,
        producer: ProducerIdAndEpoch,
        outcome: Outcome,
        bumps: bool,
        step: &mut Step,
    ) -> Result<ProducerIdAndEpoch, Halt> {
        let transaction = &self.settled(id)?.transaction;
        let is_retry = matches!(transaction.state, State::Complete(_))
            && match bumps {
                true => transaction.previous == Some(producer),
                false => transaction.check(producer).is_ok(),
            };
        if is_retry {
            let same = transaction.state == State::Complete(outcome);
            return (same.then_some(transaction.producer)).ok_or(ErrorCode::InvalidTxnState.into());
        }
        transaction.check(producer)?;
        // A producer that cannot tell whether its first batch arrived aborts to get a new epoch.
        let aborts_nothing = bumps && outcome == Outcome::Abort;
        if transaction.state != State::Ongoing && !aborts_nothing {
            return Err(ErrorCode::InvalidTxnState.into());
        }
        self.decide(id, outcome, bumps, step);
        Ok(self.entries[id].transaction.holder())
    }

    /// Aborts an open transaction. Only `spared` may come back for the new epoch.
    pub(super) fn fence(
        &mut self,
        id: &str,
        spared: Option<ProducerIdAndEpoch>,
        step: &mut Step,
    ) -> Permit {
        self.decide_sparing(id, Outcome::Abort, true, spared, step);
        self.entries.get_mut(id).expect("just decided").permit()
    }

    pub(super) fn decide(&mut self, id: &str, outcome: Outcome, bumps: bool, step: &mut Step) {
        let spared = bumps.then(|| self.entries[id].transaction.producer);
        self.decide_sparing(id, outcome, bumps, spared, step);
    }

    fn decide_sparing(
        &mut self,
        id: &str,
        outcome: Outcome,
        bumps: bool,
        spared: Option<ProducerIdAndEpoch>,
        step: &mut Step,
    ) {
        let exhausted = bumps && self.entries[id].transaction.producer.epoch >= EPOCH_MAX;
        // With no id to be had, the epoch stays at one that every request is refused for.
        let next_id = exhausted.then(|| (self.new_producer_id)().ok()).flatten();
        let now = step.timestamp;
        self.update(id, step, |transaction| {
            if transaction.state != State::Ongoing {
                transaction.started = now;
            }
            transaction.state = State::Prepare(outcome);
            transaction.producer.epoch += i16::from(bumps);
            transaction.previous = spared;
            transaction.next_id = next_id;
        });
    }

    /// An id's entry, unless its markers are still being written.
    pub(super) fn settled(&mut self, id: &str) -> Result<&mut Entry, Halt> {
        if id.is_empty() {
            return Err(ErrorCode::InvalidRequest.into());
        }
        let entry = (self.entries.get_mut(id)).ok_or(ErrorCode::InvalidProducerIdMapping)?;
        match entry.transaction.state {
            State::Prepare(_) => Err(Halt::Ending(entry.permit())),
            _ => Ok(entry),
        }
    }
}
