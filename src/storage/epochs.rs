//! Where each leader epoch begins in a log (KIP-101).

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::record::{Batch, Header};
use crate::types::{LeaderEpoch, Offset};

/// The epochs that have records here, each with its first offset, ascending in both.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    pub fn observe(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if self.last() < Some(epoch) {
            self.0.reserve_exact(1);
            self.0.push((epoch, offset));
        }
    }

    pub fn first(&self) -> Option<LeaderEpoch> {
        self.0.first().map(|(epoch, _)| *epoch)
    }

    pub fn last(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|(epoch, _)| *epoch)
    }

    /// The epoch in which the record at `offset` was written.
    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let after = self.0.partition_point(|(_, start)| *start <= offset);
        Some(self.0[after.checked_sub(1)?].0)
    }

    /// The epoch that a batch should carry, if it carries another. No checksum covers that field.
    pub fn correction(&self, header: Header<'_>) -> Option<LeaderEpoch> {
        let recorded = self.at(header.base_offset() + (header.offset_count() - 1));
        recorded.filter(|epoch| header.leader_epoch() != Some(*epoch))
    }

    /// Empty batches that fill `gap`, divided where an epoch begins.
    pub fn blanks(&self, gap: Range<Offset>) -> Vec<Batch> {
        let (mut from, mut blanks) = (gap.start, Vec::new());
        while from < gap.end {
            let later = self.0.partition_point(|(_, start)| *start <= from);
            let to = (self.0.get(later)).map_or(gap.end, |(_, start)| gap.end.min(*start));
            let epoch = self.at(from).unwrap_or(LeaderEpoch(0));
            blanks.extend(Batch::blanks(from..to, epoch));
            from = to;
        }
        blanks
    }

    /// The greatest epoch here that is at most `epoch`, and the offset at which the next begins.
    /// One older than all of ours is taken to end where our first begins.
    pub fn end_of(&self, epoch: LeaderEpoch, log_end: Offset) -> (LeaderEpoch, Offset) {
        let after = self.0.partition_point(|(known, _)| *known <= epoch);
        let found = after.checked_sub(1).map_or(epoch, |last| self.0[last].0);
        (found, self.0.get(after).map_or(log_end, |next| next.1))
    }

    /// Forgets what lies from the log's new `end` on.
    pub fn truncate(&mut self, end: Offset) {
        self.0.retain(|(_, first)| *first < end);
    }

    /// Forgets what lies before the log's new `start`.
    pub fn trim(&mut self, start: Offset) {
        let after = self.0.partition_point(|(_, first)| *first <= start);
        if let Some(current) = after.checked_sub(1) {
            self.0.drain(..current);
            self.0[0].1 = start;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoch_ends_where_the_next_one_with_records_begins() {
        let mut epochs = Epochs::default();
        for (epoch, offset) in [(1, 0), (1, 4), (3, 10), (6, 20)] {
            epochs.observe(LeaderEpoch(epoch), Offset(offset));
        }
        epochs.trim(Offset(5));
        for (asked, epoch, end) in [(0, 0, 5), (1, 1, 10), (2, 1, 10), (3, 3, 20), (7, 6, 25)] {
            let found = epochs.end_of(LeaderEpoch(asked), Offset(25));
            assert_eq!(found, (LeaderEpoch(epoch), Offset(end)), "epoch {asked}");
        }
        for (offset, epoch) in [(4, None), (5, Some(1)), (10, Some(3)), (19, Some(3))] {
            assert_eq!(epochs.at(Offset(offset)), epoch.map(LeaderEpoch));
        }
    }
}
