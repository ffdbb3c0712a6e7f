//! The transactional ids in one partition of `__transaction_state`, as a pure state machine.
//!
//! ```text
//! Empty or Complete ──add──▶ Ongoing ──end, time-out or fence──▶ Prepare ──markers──▶ Complete
//! ```
//!
//! Its driver keeps three rules, which leave no transaction hanging or torn after any crash:
//!
//! 1. A partition takes a transaction's records only once it is durably part of it.
//! 2. A marker is written only once the decision is durable.
//! 3. The id moves on only once all the markers are durable.
//!
//! A [`Permit`] keeps a delayed write from landing in a later phase than the one that allowed it.

mod inventory;
mod permit;
mod producer;
mod record;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

pub use inventory::{Filter, Listing};
pub use permit::Permit;
pub use producer::{Enlisting, Halt};
pub use record::{Partitions, State, Transaction};
pub use rules::Rules;

use self::permit::Phase;
use self::rules::{enlisted_bytes, id_bytes};
use super::allowance::Charge;
use super::fields::Malformed;
use super::runtime::{StateMachine, Step, partition_for};
use super::timers::Timers;
use crate::metadata::{self, Image};
use crate::record::{Marker, Outcome};
use crate::types::{ErrorCode, LeaderEpoch, ProducerId, TRANSACTIONS_TOPIC};

/// A completion is logged this late, since the record of a next transaction would say as much. If
/// a crash comes first, the markers are written again, which changes nothing.
const COMPLETION_DELAY: Duration = Duration::from_millis(100);

/// Gives a producer id that nobody has had.
pub type NewProducerId = Box<dyn Fn() -> Result<ProducerId, ErrorCode> + Send>;

/// The partition that holds `id`, once its topic exists.
pub fn home_of<'a>(image: &'a Image, id: &str) -> Option<&'a metadata::Partition> {
    partition_for(id, &image.topic(TRANSACTIONS_TOPIC)?.partitions)
}

/// The markers that a decided transaction is owed.
#[derive(Debug)]
pub struct Ending {
    pub marker: Marker,
    pub partitions: Partitions,
    pub permit: Permit,
}

struct Entry {
    transaction: Transaction,
    /// Made when the first permit for this state is asked for.
    phase: Option<Phase>,
    /// Whether the log has it as it stands.
    logged: bool,
}

impl Entry {
    fn permit(&mut self) -> Permit {
        self.phase.get_or_insert_default().permit()
    }
}

pub struct TransactionShard {
    rules: Rules,
    new_producer_id: NewProducerId,
    /// Hears of each id that is owed an [`Ending`].
    decided: UnboundedSender<Arc<str>>,
    entries: BTreeMap<Arc<str>, Entry>,
    id_charge: Charge,
    /// For the partitions in all of them.
    partition_charge: Charge,
    /// When each id times out, has its completion logged, or expires.
    timers: Timers,
}

impl TransactionShard {
    pub fn new(
        rules: Rules,
        new_producer_id: NewProducerId,
        decided: UnboundedSender<Arc<str>>,
    ) -> Self {
        Self {
            id_charge: Charge::new(rules.id_memory.clone()),
            partition_charge: Charge::new(rules.partition_memory.clone()),
            rules,
            new_producer_id,
            decided,
            entries: BTreeMap::new(),
            timers: Timers::default(),
        }
    }

    /// The markers to write for `id`, by the coordinator of this `epoch`, if any are owed.
    pub fn ending(&mut self, id: &str, epoch: LeaderEpoch) -> Option<Ending> {
        let entry = self.entries.get_mut(id)?;
        let State::Prepare(outcome) = entry.transaction.state else {
            return None;
        };
        Some(Ending {
            marker: Marker {
                producer: entry.transaction.producer,
                outcome,
                coordinator_epoch: epoch.0,
            },
            partitions: entry.transaction.partitions.clone(),
            permit: entry.permit(),
        })
    }

    /// Notes that all of `ending`'s markers are durable.
    pub fn complete(&mut self, id: &Arc<str>, ending: &Ending, step: &Step) {
        let Some(entry) = (self.entries.get_mut(id)).filter(|_| ending.permit.is_valid()) else {
            return;
        };
        let transaction = &mut entry.transaction;
        let freed = enlisted_bytes(&std::mem::take(&mut transaction.partitions));
        self.partition_charge.exchange(freed, 0);
        transaction.state = State::Complete(ending.marker.outcome);
        transaction.producer = transaction.holder();
        transaction.next_id = None;
        transaction.updated = step.timestamp;
        (entry.phase, entry.logged) = (None, false);
        self.timers.set(id, step.now + COMPLETION_DELAY);
    }

    /// Makes sure that the step writes something, if another node could have taken over. No later
    /// coordinator has acted before a record that commits.
    pub fn reaffirm(&self, id: &str, image: &Image, step: &mut Step) {
        let is_replicated = home_of(image, id).is_some_and(|home| home.replicas.len() > 1);
        let is_needed = is_replicated && step.records.iter().next().is_none();
        if let Some(entry) = self.entries.get(id).filter(|_| is_needed) {
            record::write(id, Some(&entry.transaction), step.records);
        }
    }

    /// Changes a transaction that exists, and logs it.
    fn update(&mut self, id: &str, step: &mut Step, change: impl FnOnce(&mut Transaction)) {
        let entry = self.entries.get_mut(id).expect("the caller has found it");
        let transaction = &mut entry.transaction;
        let (state, before) = (transaction.state, enlisted_bytes(&transaction.partitions));
        change(transaction);
        transaction.updated = step.timestamp;
        (self.partition_charge).exchange(before, enlisted_bytes(&transaction.partitions));
        record::write(id, Some(transaction), step.records);
        entry.logged = true;
        if transaction.state != state {
            entry.phase = None;
        }
        self.attend_to(id, step);
    }

    /// Sets an id's timer, or asks for its markers.
    fn attend_to(&mut self, id: &str, step: &Step) {
        let (id, Entry { transaction, .. }) = self.entries.get_key_value(id).expect("it exists");
        let (since, span) = match transaction.state {
            State::Ongoing => (transaction.started, transaction.timeout),
            State::Empty | State::Complete(_) => (transaction.updated, self.rules.id_expiration),
            State::Prepare(_) => {
                // Nobody listens once the node is stopping, and the next load asks again.
                let _ = self.decided.send(id.clone());
                return;
            }
        };
        let left = span.saturating_sub(step.timestamp.since(since));
        self.timers.set(id, step.now + left);
    }

    fn put(&mut self, id: &str, transaction: Option<Transaction>) {
        let new = transaction.map(|transaction| Entry {
            transaction,
            phase: None,
            logged: true,
        });
        let sizes = |entry: Option<&Entry>| {
            entry.map_or((0, 0), |it| {
                (id_bytes(id), enlisted_bytes(&it.transaction.partitions))
            })
        };
        let after = sizes(new.as_ref());
        let old = match new {
            Some(new) => self.entries.insert(id.into(), new),
            None => self.entries.remove(id),
        };
        let before = sizes(old.as_ref());
        self.id_charge.exchange(before.0, after.0);
        self.partition_charge.exchange(before.1, after.1);
    }

    fn expire(&mut self, id: &str, step: &mut Step) {
        record::write(id, None, step.records);
        self.put(id, None);
        self.timers.cancel(id);
    }
}

impl StateMachine for TransactionShard {
    fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Malformed> {
        if let Some((id, transaction)) = record::decode(key, value)? {
            self.put(id, transaction);
        }
        Ok(())
    }

    fn handle_loaded(&mut self, _: &Image, step: &mut Step) {
        for id in Vec::from_iter(self.entries.keys().cloned()) {
            self.attend_to(&id, step);
        }
    }

    /// A deleted topic stays in its transactions, and is passed over when they end.
    fn handle_image(&mut self, _: &Image, _: &Image, _: &mut Step) {}

    fn handle_timeout(&mut self, step: &mut Step) {
        while let Some(id) = self.timers.pop_due(step.now) {
            let entry = &self.entries[&id];
            match entry.transaction.state {
                State::Ongoing => {
                    tracing::info!(transactional_id = ?id, "aborting a transaction that timed out");
                    // With a new epoch, so that its owner cannot commit what it writes next.
                    self.decide(&id, Outcome::Abort, true, step);
                }
                State::Prepare(_) => {}
                State::Complete(_) if !entry.logged => self.update(&id, step, |_| {}),
                State::Empty | State::Complete(_) => self.expire(&id, step),
            }
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.timers.next()
    }
}
