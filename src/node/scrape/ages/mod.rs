//! The age of each group's oldest unconsumed record, kept from one scrape to the next.
//!
//! A record is read only when a group's position has moved. If a scrape has no time for all that
//! have, they take turns, and each keeps the age that it last had until its turn comes.

#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use crate::types::{Offset, PartitionId, Refusal, Timestamp};

/// What a group has yet to consume of one partition.
pub struct Backlog {
    pub group: Arc<str>,
    pub partition: PartitionId,
    pub unread: Range<Offset>,
}

/// The timestamp of a backlog's first record, if it has a record.
type Oldest = Result<Option<Timestamp>, Refusal>;

#[derive(Default)]
pub struct Ages(HashMap<(Arc<str>, PartitionId), Reading>);

struct Reading {
    unread: Range<Offset>,
    oldest: Oldest,
    /// When it was last known to be true.
    as_of: Timestamp,
}

impl Ages {
    /// The age of each backlog, where it is known. `read` looks into the backlog at an index, or
    /// answers `None` once time is up.
    pub fn measure(
        &mut self,
        backlogs: &[&Backlog],
        now: Timestamp,
        mut read: impl FnMut(usize) -> Option<Oldest>,
    ) -> Vec<Option<Duration>> {
        let key = |backlog: &Backlog| (backlog.group.clone(), backlog.partition);
        let taken = |backlog: &Backlog, oldest| Reading {
            unread: backlog.unread.clone(),
            oldest,
            as_of: now,
        };

        let mut readings = Vec::with_capacity(backlogs.len());
        let mut due = Vec::new();
        for (index, backlog) in backlogs.iter().enumerate() {
            readings.push(match self.0.remove(&key(backlog)) {
                _ if backlog.unread.is_empty() => Some(taken(backlog, Ok(None))),
                Some(known) if known.holds_for(backlog) => Some(taken(backlog, known.oldest)),
                stale => {
                    due.push((stale.as_ref().map(|stale| stale.as_of), index));
                    stale
                }
            });
        }
        due.sort_unstable();
        for (_, index) in due {
            let Some(oldest) = read(index) else { break };
            readings[index] = Some(taken(backlogs[index], oldest));
        }

        let ages = readings
            .iter()
            .map(|reading| reading.as_ref()?.age())
            .collect();
        let kept = backlogs.iter().zip(readings);
        self.0 = (kept.filter_map(|(backlog, reading)| Some((key(backlog), reading?)))).collect();
        ages
    }
}

impl Reading {
    fn holds_for(&self, backlog: &Backlog) -> bool {
        match self.oldest {
            Ok(Some(_)) => self.unread.start == backlog.unread.start,
            Ok(None) => self.unread == backlog.unread,
            Err(_) => false,
        }
    }

    fn age(&self) -> Option<Duration> {
        match self.oldest {
            Ok(None) => Some(Duration::ZERO),
            Ok(Some(time)) if time > Timestamp::NONE => Some(self.as_of.since(time)),
            Ok(Some(_)) | Err(_) => None,
        }
    }
}
