//! What is stored of a share group's way through one partition.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::types::{Offset, Spans, Timestamp};

/// Every record before `end` is finished, unless it is listed. Locks are not stored, so a record
/// that is acquired stands here as it did before.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub end: Offset,
    pub unfinished: Spans<Unfinished>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    /// Those that have failed.
    pub deliveries: u16,
    pub wait: Wait,
}

/// What an unfinished record waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    #[default]
    Member,
    Time(Timestamp),
    /// It is not delivered again, and is finished once its dead letter is durable.
    DeadLetter(Cause),
}

/// Why a group gave up on a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Rejected,
    TooManyDeliveries,
}

/// What has become of some records. `None` if they are finished.
pub type Change = (Range<Offset>, Option<Unfinished>);

impl Progress {
    pub fn starting_at(end: Offset) -> Self {
        Self {
            end,
            ..Self::default()
        }
    }

    /// Kafka's share-partition start offset: all before it is finished.
    pub fn start(&self) -> Offset {
        let first = self.unfinished.iter().next();
        first.map_or(self.end, |(offsets, _)| offsets.start)
    }

    pub fn apply(&mut self, (offsets, state): &Change) {
        (self.unfinished).insert(self.end..offsets.start, Unfinished::default());
        self.end = self.end.max(offsets.end);
        match state {
            Some(state) => self.unfinished.insert(offsets.clone(), *state),
            None => drop(self.unfinished.remove(offsets.clone())),
        }
        // Records that were never delivered need no place at the end. So a leader can rewind.
        let last = self.unfinished.iter().next_back();
        if let Some((last, _)) =
            last.filter(|(it, state)| it.end == self.end && **state == Unfinished::default())
        {
            self.end = last.start;
            self.unfinished.remove(last);
        }
    }

    /// What makes it from one that starts at its end.
    pub fn changes(&self) -> Vec<Change> {
        let spans = self.unfinished.iter();
        (spans.map(|(offsets, state)| (offsets, Some(*state)))).collect()
    }
}
