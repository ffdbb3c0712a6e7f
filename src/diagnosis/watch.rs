//! How a group's offsets move over a short while, which is what tells a backlog from a burst.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::{Oldest, Partition, Snapshot, TopicPartition};
use crate::types::{Offset, Timestamp};

/// Readings in a whole window.
const READINGS: u32 = 24;

/// A partition's offsets, some time into a watch.
#[derive(Clone, Copy, Debug)]
struct Reading {
    elapsed: Duration,
    committed: Option<Offset>,
    end: Offset,
}

/// A partition's readings, the first of them from the snapshot that began the watch.
#[derive(Debug)]
pub(super) struct Trail {
    readings: Vec<Reading>,
    /// Its backlog was too old at the start to be put down to the pause between two commits.
    suspect: bool,
}

/// Whoever drives it takes a reading after each [`pause`](Self::pause), until there is none.
#[derive(Debug)]
pub struct Watch {
    pub(super) window: Duration,
    length: Duration,
    elapsed: Duration,
    /// The ids of the members at the start.
    pub(super) members: BTreeSet<Arc<str>>,
    pub(super) trails: BTreeMap<TopicPartition, Trail>,
}

impl Watch {
    /// `window` is the longest that it lasts, and should hold two of the group's commits.
    pub fn new(first: &Snapshot, window: Duration) -> Self {
        let (group, owners) = (&first.group, first.group.owners());
        let deserted = group.has_consumers() && group.members.is_empty();
        let commits = (first.partitions.values()).any(|partition| partition.committed.is_some());
        let trail = |(id, partition): (&TopicPartition, &Partition)| {
            let suspect = match partition.lag() {
                Some(0) => false,
                Some(_) => deserted || !is_fresh(partition, first.at, window),
                None => commits && partition.has_recent && owners.contains_key(id),
            };
            let readings = vec![Reading {
                elapsed: Duration::ZERO,
                committed: partition.committed,
                end: partition.end,
            }];
            (id.clone(), Trail { readings, suspect })
        };
        let members = group.members.iter().map(|member| &member.process);
        Self {
            window,
            // With its consumers gone there is no commit to wait for, only arrivals to see.
            length: if deserted { window / 12 } else { window },
            elapsed: Duration::ZERO,
            members: members.map(|member| member.member_id.clone()).collect(),
            trails: first.partitions.iter().map(trail).collect(),
        }
    }

    /// How long to wait for the next reading. `None` once time is up or no backlog is in doubt.
    pub fn pause(&self) -> Option<Duration> {
        let in_doubt = self.trails.values().any(Trail::is_behind);
        (in_doubt && self.elapsed < self.length).then(|| self.window / READINGS)
    }

    /// Adds a reading of each partition for which `offsets` gives the commit and the end.
    pub fn record(
        &mut self,
        elapsed: Duration,
        offsets: impl Fn(&TopicPartition) -> Option<(Option<Offset>, Offset)>,
    ) {
        self.elapsed = elapsed;
        for (id, trail) in &mut self.trails {
            let reading = |(committed, end)| Reading {
                elapsed,
                committed,
                end,
            };
            trail.readings.extend(offsets(id).map(reading));
        }
    }

    /// The longest that it may last.
    pub fn length(&self) -> Duration {
        self.length
    }

    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }
}

/// A producer's clock may run ahead, so a record from the far future is no more fresh than old.
fn is_fresh(partition: &Partition, now: Timestamp, window: Duration) -> bool {
    matches!(partition.oldest, Oldest::Found { timestamp, .. }
        if now.since(timestamp).max(timestamp.since(now)) <= window)
}

impl Trail {
    fn first(&self) -> Reading {
        self.readings[0]
    }

    fn last(&self) -> Reading {
        self.readings[self.readings.len() - 1]
    }

    /// Whether an old backlog outlasted the watch. What arrived meanwhile does not count.
    pub fn is_behind(&self) -> bool {
        self.suspect && self.last().committed < Some(self.first().end)
    }

    pub fn has_moved(&self) -> bool {
        self.last().committed != self.first().committed
    }

    pub fn has_grown(&self) -> bool {
        self.last().end > self.first().end
    }

    /// Whether records arrived in the first, second and last third of the watch.
    pub fn grew_by_thirds(&self) -> [bool; 3] {
        let end_at = |thirds: u32| {
            let time = self.last().elapsed * thirds / 3;
            let reading = self.readings.iter().rfind(|r| r.elapsed <= time);
            reading.unwrap_or(&self.readings[0]).end
        };
        [0, 1, 2].map(|third| end_at(third + 1) > end_at(third))
    }

    /// Records a second. Commits come in steps, so it is measured from one step to another where
    /// they lie far enough apart: the window's own edges could miss a whole step.
    pub fn consumption(&self) -> f64 {
        let pairs = self.readings.windows(2);
        let mut steps = pairs.filter(|pair| pair[0].committed != pair[1].committed);
        let (from, to) = match (steps.next(), steps.next_back()) {
            (Some(&[_, from]), Some(&[_, to]))
                if to.elapsed - from.elapsed >= self.last().elapsed / 3 =>
            {
                (from, to)
            }
            _ => (self.first(), self.last()),
        };
        let read = (to.committed.zip(from.committed)).map_or(0, |(to, from)| to.since(from));
        rate(read, to.elapsed - from.elapsed)
    }

    /// Records a second. A burst that falls into the watch says little about the long run, so it
    /// counts for no more than the rate at which the whole backlog came.
    pub fn production(&self, lag: u64, lag_time: Option<Duration>) -> f64 {
        let (first, last) = (self.first(), self.last());
        let watched = rate(last.end.since(first.end), last.elapsed);
        match lag_time {
            Some(age) if self.grew_by_thirds().contains(&false) => watched.min(rate(lag, age)),
            _ => watched,
        }
    }
}

fn rate(records: u64, span: Duration) -> f64 {
    records as f64 / span.as_secs_f64().max(0.001)
}
