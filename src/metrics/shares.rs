//! What becomes of the records that share groups are given.

use std::ops::Range;

use metrics::{Counter, Label};

use super::registry::Registry;
use crate::types::Offset;

#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Accepted,
    Released,
    Rejected,
    /// Its lock did.
    Lapsed,
    /// It has had its last delivery, and is also counted as released or lapsed.
    Exhausted,
    DeadLettered,
    Redriven,
}

/// In the order of [`Fate`].
const LABELS: [&str; 7] = [
    "accepted",
    "released",
    "rejected",
    "lapsed",
    "exhausted",
    "dead_lettered",
    "redriven",
];

/// How many records met each.
#[derive(Debug, Default)]
pub struct Fates([u64; LABELS.len()]);

#[derive(Clone)]
pub struct ShareMetrics([Counter; LABELS.len()]);

impl Fates {
    pub fn add(&mut self, fate: Fate, offsets: &Range<Offset>) {
        self.0[fate as usize] += offsets.end.since(offsets.start);
    }
}

impl ShareMetrics {
    pub(super) fn new(registry: &Registry) -> Self {
        let help = "Records of share groups, by what became of them.";
        Self(LABELS.map(|label| {
            let labels = vec![Label::new("outcome", label)];
            registry.counter("klamm_share_records_total", help, labels)
        }))
    }

    pub fn record(&self, fates: Fates) {
        let counts = self.0.iter().zip(fates.0).filter(|&(_, count)| count > 0);
        counts.for_each(|(counter, count)| counter.increment(count));
    }
}
