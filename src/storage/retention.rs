//! Raising a log's start: on request, or because its oldest segments have expired.

use std::sync::Arc;
use std::time::Duration;

use super::journal::Change;
use super::log::{Log, LogState};
use super::{Error, Storage};
use crate::types::{Offset, Timestamp};

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub age: Option<Duration>,
    pub bytes: Option<u64>,
    /// The files of dropped segments go within this time.
    pub file_delay: Duration,
    /// A producer that is silent this long is forgotten.
    pub producer_age: Duration,
}

impl Storage {
    /// Deletes the records before `start`, and returns the log's start. That is durable once
    /// [`Storage::synced`] returns, and the files go within `file_delay`.
    pub fn trim(
        &self,
        log: &Arc<Log>,
        start: Offset,
        file_delay: Duration,
    ) -> Result<Offset, Error> {
        let state = &mut *log.state.lock();
        state.usable()?;
        if start > state.ledger.end {
            return Err(Error::OutOfRange);
        }
        self.raise_start(log, state, start, file_delay);
        Ok(state.ledger.start)
    }

    /// Drops the segments and producers that `retention` no longer keeps, but no record from
    /// `until` on.
    pub fn expire(&self, log: &Arc<Log>, retention: &Retention, until: Offset, now: Timestamp) {
        let state = &mut *log.state.lock();
        if state.usable().is_err() {
            return;
        }
        self.expire_producers(log, state, retention.producer_age, now);
        let segments = state.segments_from(state.ledger.start);
        let mut bytes: u64 = segments.iter().map(|s| s.summary.bytes).sum();
        let expired = segments.iter().map(|s| s.summary).take_while(|segment| {
            bytes -= segment.bytes;
            let too_old = |age| now.since(segment.latest()) > age;
            segment.end <= until
                && (retention.age.is_some_and(too_old)
                    || retention.bytes.is_some_and(|kept| bytes >= kept))
        });
        if let Some(last) = expired.last() {
            self.raise_start(log, state, last.end, retention.file_delay);
        }
    }

    pub(super) fn expire_producers(
        &self,
        log: &Arc<Log>,
        state: &mut LogState,
        age: Duration,
        now: Timestamp,
    ) {
        if state.ledger.producers.expire(age, now) {
            self.changed(log, state);
        }
    }

    fn raise_start(&self, log: &Arc<Log>, state: &mut LogState, start: Offset, delay: Duration) {
        if start > state.ledger.start {
            state.trim(start);
            self.journal_change(log, state, Change::Trim { start });
            self.start_round();
            self.signals.checkpoint_within(delay);
        }
    }
}
