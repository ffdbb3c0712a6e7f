//! What an operator asks of a coordinator.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;

use super::{Halt, State, Transaction, TransactionShard};
use crate::coordinator::runtime::Step;
use crate::types::{ErrorCode, ProducerId, Timestamp};

/// Which transactional ids to list. `None` lets all through.
#[derive(Debug, Default)]
pub struct Filter {
    pub states: Option<HashSet<State>>,
    pub producers: Option<HashSet<ProducerId>>,
    /// How long ago its latest transaction must have begun.
    pub older_than: Option<Duration>,
    pub pattern: Option<Regex>,
}

#[derive(Debug, PartialEq)]
pub struct Listing {
    pub id: Arc<str>,
    pub producer: ProducerId,
    pub state: State,
    started: Timestamp,
}

impl Filter {
    pub fn accepts(&self, listing: &Listing, now: Timestamp) -> bool {
        (self.states.as_ref()).is_none_or(|states| states.contains(&listing.state))
            && (self.producers.as_ref()).is_none_or(|ids| ids.contains(&listing.producer))
            && (self.older_than).is_none_or(|age| now.since(listing.started) > age)
            && (self.pattern.as_ref()).is_none_or(|pattern| pattern.is_match(&listing.id))
    }
}

impl TransactionShard {
    pub fn describe(&self, id: &str) -> Result<Transaction, ErrorCode> {
        match self.entries.get(id) {
            Some(entry) => Ok(entry.transaction.clone()),
            None if id.is_empty() => Err(ErrorCode::InvalidRequest),
            None => Err(ErrorCode::TransactionalIdNotFound),
        }
    }

    pub fn list(&self) -> impl Iterator<Item = Listing> {
        self.entries.iter().map(|(id, entry)| Listing {
            id: id.clone(),
            producer: entry.transaction.producer.id,
            state: entry.transaction.state,
            started: entry.transaction.started,
        })
    }

    /// Aborts all of the transaction that `id` has open, if `partition` is in it. To abort it in
    /// that partition alone would let its producer commit the rest.
    pub fn abort(
        &mut self,
        id: &str,
        partition: &(Arc<str>, i32),
        step: &mut Step,
    ) -> Result<(), Halt> {
        let transaction = &self.settled(id)?.transaction;
        if !transaction.partitions.contains(partition) {
            return Ok(());
        }
        tracing::info!(transactional_id = ?id, "aborting a transaction for an operator");
        let spared = Some(transaction.producer);
        Err(Halt::Ending(self.fence(id, spared, step)))
    }
}
