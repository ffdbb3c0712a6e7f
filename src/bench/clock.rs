//! Time at a finer grain than a record's timestamp, which counts milliseconds.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;
use rustix::time::{ClockId, clock_gettime};

use crate::types::{ProducerId, Timestamp};

/// The user and system time that this process has used.
pub fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default()
}

/// Tells a consumer, to the microsecond, when a batch was due to be sent.
///
/// The batch's timestamp has the millisecond. The rest waits in a table of fixed size, so that the
/// records need not change. A batch that is not found there counts from its timestamp.
pub struct DueTimes {
    origin: Instant,
    origin_micros: u64,
    micros: Box<[AtomicU64]>,
}

/// A batch's producer, partition and first sequence.
pub type BatchKey = (ProducerId, i32, i32);

impl DueTimes {
    const SLOTS: usize = 1 << 18;

    pub fn new(now: Instant, time_of_day: Timestamp) -> Self {
        Self {
            origin: now,
            origin_micros: time_of_day.0 as u64 * 1000,
            micros: (0..Self::SLOTS).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    pub fn timestamp(&self, due: Instant) -> Timestamp {
        Timestamp((self.micros_at(due) / 1000) as i64)
    }

    pub fn note(&self, batch: BatchKey, due: Instant) {
        self.slot(batch)
            .store(self.micros_at(due), Ordering::Relaxed);
    }

    /// The time from when the batch was due until `now`.
    pub fn age(&self, batch: Option<BatchKey>, timestamp: Timestamp, now: Instant) -> Duration {
        let millis = timestamp.0.max(0) as u64;
        let due = batch
            .map(|batch| self.slot(batch).load(Ordering::Relaxed))
            .filter(|micros| micros / 1000 == millis)
            .unwrap_or(millis.saturating_mul(1000));
        Duration::from_micros(self.micros_at(now).saturating_sub(due))
    }

    fn micros_at(&self, instant: Instant) -> u64 {
        self.origin_micros + (instant - self.origin).as_micros() as u64
    }

    fn slot(&self, batch: BatchKey) -> &AtomicU64 {
        &self.micros[FixedState::default().hash_one(batch) as usize % Self::SLOTS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::env;

    #[test]
    fn a_noted_batch_is_timed_to_the_microsecond_and_others_from_their_timestamp() {
        let origin = env::monotonic();
        let at = |micros| origin + Duration::from_micros(micros);
        let times = DueTimes::new(origin, Timestamp(5000));
        let batch = (ProducerId(1), 2, 3);
        times.note(batch, at(7400));
        assert_eq!(times.timestamp(at(7400)), Timestamp(5007));
        for (case, batch, timestamp, want) in [
            ("noted", Some(batch), 5007, 250),
            ("its slot was taken since", Some(batch), 5001, 6650),
            ("from another producer", None, 5007, 650),
            ("from the future", None, i64::MAX, 0),
        ] {
            let age = times.age(batch, Timestamp(timestamp), at(7650));
            assert_eq!(age, Duration::from_micros(want), "{case}");
        }
    }
}
