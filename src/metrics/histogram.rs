//! Times, counted straight into their buckets.
//!
//! The recorder's own histogram reads the clock and queues each sample for a task to fold in,
//! which shows in the cost of a small request.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Family;
use super::exposition::Labels;

/// From a sync on a fast disk to a long poll.
const BOUNDS_MICROS: [u64; 17] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000, 30_000_000,
];

#[derive(Default)]
pub(super) struct Histogram {
    /// Each time is in one. The last has those beyond all bounds.
    counts: [AtomicU64; BOUNDS_MICROS.len() + 1],
    /// In nanoseconds, the long polls of many consumers would overflow it in days.
    sum_micros: AtomicU64,
}

impl Histogram {
    pub fn record(&self, time: Duration) {
        let micros = time.as_micros() as u64;
        let passed = BOUNDS_MICROS.iter().take_while(|&&bound| bound < micros);
        self.counts[passed.count()].fetch_add(1, Relaxed);
        self.sum_micros.fetch_add(micros, Relaxed);
    }

    /// Seconds, and how many times were no longer. The last bound is infinite.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        let bounds = BOUNDS_MICROS
            .map(seconds)
            .into_iter()
            .chain([f64::INFINITY]);
        bounds.zip(self.counts.iter().scan(0, |total, count| {
            *total += count.load(Relaxed);
            Some(*total)
        }))
    }

    pub fn write(&self, family: &mut Family, labels: &Labels) {
        let mut total = 0;
        for (bound, count) in self.buckets() {
            let bound = match bound.is_finite() {
                true => bound.to_string(),
                false => "+Inf".into(),
            };
            let mut labels = labels.to_vec();
            labels.push(("le", &bound));
            family.part("_bucket", &labels, &count);
            total = count;
        }
        family.part("_sum", labels, &seconds(self.sum_micros.load(Relaxed)));
        family.part("_count", labels, &total);
    }
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}
