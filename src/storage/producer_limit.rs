//! The bound on producers' state over all logs. A producer counts once for each log that it wrote to.
//!
//! Near the bound those that have been silent longest expire early, but none that may still retry.
//! At the bound, a log takes no producer that it does not know.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::log::LogState;
use super::{Error, Storage};
use crate::record::Header;
use crate::types::Timestamp;

/// Twice the longest time for which a common client retries by default: librdkafka's five minutes.
const SILENCE_MIN: Duration = Duration::from_secs(10 * 60);

impl Storage {
    /// Brings the count up to date with a log that may have changed.
    pub(super) fn count_producers(&self, state: &mut LogState) {
        let count = state.ledger.producers.count();
        if count != state.counted_producers {
            let before = std::mem::replace(&mut state.counted_producers, count);
            self.producers
                .fetch_add(count.wrapping_sub(before), Relaxed);
        }
    }

    pub(super) fn admit_producer(&self, state: &LogState, header: Header<'_>) -> Result<(), Error> {
        let limit = self.options.producers_max;
        if self.producers.load(Relaxed) >= limit && state.ledger.producers.would_add(header) {
            return Err(Error::TooManyProducers { limit });
        }
        Ok(())
    }

    /// A step, every second: past seven eighths of the bound, forgets producers down to three quarters.
    pub fn shed_producers(&self, now: Timestamp) {
        let (count, limit) = (self.producers.load(Relaxed), self.options.producers_max);
        if count <= limit / 8 * 7 {
            return;
        }
        let (logs, mut silences) = (self.logs(), Vec::new());
        for log in &logs {
            let producers = &log.state.lock().ledger.producers;
            silences.extend(producers.silences(now).filter(|it| *it >= SILENCE_MIN));
        }
        if silences.is_empty() {
            return;
        }
        let spared = silences.len().saturating_sub(count - limit / 4 * 3);
        let age = *silences.select_nth_unstable(spared).1;
        tracing::warn!(
            limit,
            "too many producers: forgetting those silent for {age:?}"
        );
        for log in &logs {
            self.expire_producers(log, &mut log.state.lock(), age, now);
        }
    }
}
