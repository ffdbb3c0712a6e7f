//! The rate at which copies gain on their logs, as a pure core.
//!
//! What producers add to a log while it is being copied is not counted. The new replica would be
//! sent that anyway, and a partition that is written faster than the limit could never move.

use std::time::{Duration, Instant};

use super::wire::Slot;

/// How late a turn may come with none of the rate lost.
const SLACK: Duration = Duration::from_millis(250);

/// Turns are short, so that followers in sync never wait long behind one.
const TURNS_PER_SECOND: u64 = 50;

pub struct Pace {
    bytes_per_second: u64,
    /// What could be sent `at` that time. Batches go whole, so it may be negative.
    balance_bytes: f64,
    at: Instant,
    growth: Option<Growth>,
}

/// Of the log that had the last turn.
struct Growth {
    slot: Slot,
    log_bytes: u64,
    /// What it has gained, and has not yet been sent for nothing.
    free_bytes: u64,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self {
            bytes_per_second: 1,
            balance_bytes: 0.0,
            at: now,
            growth: None,
        }
    }

    pub fn set_rate(&mut self, bytes_per_second: u64, now: Instant) {
        self.settle(now);
        self.bytes_per_second = bytes_per_second.max(1);
    }

    /// The bytes of the slot's next turn. One that comes late makes up for it.
    pub fn portion(&self, slot: Slot) -> u64 {
        let growth = self.growth.as_ref().filter(|it| it.slot == slot);
        let least = self.bytes_per_second.div_ceil(TURNS_PER_SECOND);
        least.max(self.balance_bytes as u64) + growth.map_or(0, |it| it.free_bytes)
    }

    /// When the next turn may begin.
    pub fn opens_at(&self) -> Instant {
        let owed_bytes = (-self.balance_bytes).max(0.0);
        self.at + Duration::from_secs_f64(owed_bytes / self.bytes_per_second as f64)
    }

    /// `bytes` have been sent from a log that now has `log_bytes`.
    pub fn charge(&mut self, slot: Slot, bytes: u64, log_bytes: u64, now: Instant) {
        self.settle(now);
        let last = self.growth.take().filter(|it| it.slot == slot);
        let free_bytes = last.map_or(0, |it| {
            it.free_bytes + log_bytes.saturating_sub(it.log_bytes)
        });
        self.balance_bytes -= bytes.saturating_sub(free_bytes) as f64;
        self.growth = Some(Growth {
            slot,
            log_bytes,
            free_bytes: free_bytes.saturating_sub(bytes),
        });
    }

    /// Earns what is due up to `now`.
    pub fn settle(&mut self, now: Instant) {
        let worth = |span: Duration| span.as_secs_f64() * self.bytes_per_second as f64;
        self.balance_bytes = (self.balance_bytes + worth(now - self.at)).min(worth(SLACK));
        self.at = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::env::monotonic;

    const MB: u64 = 1_000_000;

    #[test]
    fn a_copy_gains_on_its_log_at_the_rate() {
        for (case, batch_bytes, late_millis, written_each_second) in [
            ("small batches", 100, 0, 0),
            ("batches larger than a turn", MB, 0, 0),
            ("a busy machine", 100, 200, 0),
            ("written in bursts, faster than the limit", 100, 2, 5 * MB),
        ] {
            let (start, mut random) = (monotonic(), fastrand::Rng::with_seed(1));
            let (mut pace, mut now, mut sent) = (Pace::new(start), start, 0);
            pace.set_rate(MB, start);
            let log_bytes = |now: Instant| 60 * MB + (now - start).as_secs() * written_each_second;
            while sent < log_bytes(now) {
                if now < pace.opens_at() {
                    now = pace.opens_at() + Duration::from_millis(random.u64(..=late_millis));
                }
                pace.settle(now);
                let bytes = pace.portion(0).max(batch_bytes);
                sent += bytes;
                pace.charge(0, bytes, log_bytes(now), now);
            }
            let seconds = (now - start).as_secs_f64();
            assert!((58.5..61.0).contains(&seconds), "{case}: {seconds} s");
        }
    }

    #[test]
    fn a_higher_rate_pays_off_what_is_owed_sooner() {
        let now = monotonic();
        let mut pace = Pace::new(now);
        pace.charge(0, MB, MB, now);
        pace.set_rate(MB, now);
        assert_eq!(pace.opens_at(), now + Duration::from_secs(1));
    }
}
