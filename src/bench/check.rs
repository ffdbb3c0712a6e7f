//! Checks that what was acknowledged came back once and in order.
//!
//! Every batch carries its producer and a sequence that counts that producer's records in the
//! partition. So the check needs a counter for each pair, and no memory for each record.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

use super::stencil::wire_sequence;
use crate::client::Identity;

/// Sequences wrap here.
const SEQUENCES: u64 = 1 << 31;

/// What one producer sent.
pub struct Written {
    pub identity: Identity,
    /// How many records, by partition.
    pub records: Vec<u64>,
    /// The partitions and sequences of those that were never acknowledged.
    pub failed: Vec<(i32, Range<u64>)>,
}

impl Written {
    pub fn new(identity: Identity, partitions: usize) -> Self {
        Self {
            identity,
            records: vec![0; partitions],
            failed: Vec::new(),
        }
    }
}

/// Numbers of records, summed over all consumers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Findings {
    /// Acknowledged, and not in the log.
    pub lost: u64,
    /// In the log more than once.
    pub duplicated: u64,
    /// In the log after a later record of the same producer.
    pub reordered: u64,
    /// Acknowledged, and beyond where the consumer had got when the run ended.
    pub unread: u64,
    /// Deleted by retention before the consumer reached them.
    pub expired: u64,
}

impl Findings {
    pub fn passed(&self) -> bool {
        self.lost + self.duplicated + self.reordered == 0
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            lost: self.lost + other.lost,
            duplicated: self.duplicated + other.duplicated,
            reordered: self.reordered + other.reordered,
            unread: self.unread + other.unread,
            expired: self.expired + other.expired,
        }
    }
}

/// What one consumer has seen of one producer in one partition.
struct Lane {
    /// Sequences before this were not looked for, unless the producer is one of ours.
    first: u64,
    next: u64,
    /// From the first missing sequence of each gap to the one after it.
    gaps: BTreeMap<u64, u64>,
}

/// One consumer's view of the topic.
#[derive(Default)]
pub struct Check {
    lanes: foldhash::HashMap<(Identity, i32), Lane>,
    found: Findings,
}

impl Check {
    /// Takes the next batch of a partition.
    pub fn saw(&mut self, producer: Identity, partition: i32, sequence: i32, records: u64) {
        let lane = self.lanes.entry((producer, partition)).or_insert(Lane {
            first: sequence as u64,
            next: sequence as u64,
            gaps: BTreeMap::new(),
        });
        // Of all counts that end in these bits, the nearest to the one expected.
        let ahead = wire_sequence((sequence as u64).wrapping_sub(lane.next)) as u64;
        let start = match (lane.next + ahead).checked_sub(SEQUENCES) {
            Some(behind) if ahead >= SEQUENCES / 2 => behind,
            _ => lane.next + ahead,
        };
        let end = start + records;
        if start > lane.next {
            lane.gaps.insert(lane.next, start);
        } else if start < lane.next {
            if start < lane.first {
                lane.gaps.insert(start, lane.first);
                lane.first = start;
            }
            let late = lane.fill(start..end);
            self.found.reordered += late;
            self.found.duplicated += end.min(lane.next) - start - late;
        }
        lane.next = lane.next.max(end);
    }

    pub fn expired(&mut self, records: u64) {
        self.found.expired += records;
    }

    /// Compares what was seen with what was `written`. `read_to_end` says so of a partition.
    pub fn finish(&self, written: &[Written], read_to_end: impl Fn(usize) -> bool) -> Findings {
        let mut found = self.found;
        for written in written {
            let mut failed = BTreeMap::<_, Vec<_>>::new();
            for (partition, range) in &written.failed {
                failed.entry(*partition).or_default().push(range);
            }
            for (partition, &sent) in (0..).zip(&written.records) {
                let failed = failed.get(&partition).map_or(&[][..], Vec::as_slice);
                let acknowledged = |start: u64, end: u64| {
                    let range = start.min(sent)..end.min(sent);
                    let failed: u64 = failed.iter().map(|other| overlap(&range, other)).sum();
                    range.end - range.start - failed
                };
                let lane = self.lanes.get(&(written.identity, partition));
                if let Some(lane) = lane {
                    let gaps = lane
                        .gaps
                        .iter()
                        .map(|(&start, &end)| acknowledged(start, end));
                    found.lost += acknowledged(0, lane.first) + gaps.sum::<u64>();
                }
                let tail = acknowledged(lane.map_or(0, |lane| lane.next), u64::MAX);
                match read_to_end(partition as usize) {
                    true => found.lost += tail,
                    false => found.unread += tail,
                }
            }
        }
        found.lost = found.lost.saturating_sub(found.expired);
        found
    }
}

impl Lane {
    /// Takes `seen` out of the gaps, and returns how much of it was missing.
    fn fill(&mut self, seen: Range<u64>) -> u64 {
        let touched: Vec<_> = (self.gaps.range(..seen.end).rev())
            .map(|(&start, &end)| start..end)
            .take_while(|gap| gap.end > seen.start)
            .collect();
        for gap in &touched {
            self.gaps.remove(&gap.start);
            let rest = [(gap.start, seen.start), (seen.end, gap.end)];
            (self.gaps).extend(rest.into_iter().filter(|(start, end)| start < end));
        }
        touched.iter().map(|gap| overlap(gap, &seen)).sum()
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> u64 {
    a.end.min(b.end).saturating_sub(a.start.max(b.start))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::ProducerId;

    const OURS: Identity = Identity {
        id: ProducerId(1),
        epoch: 0,
    };

    /// Forty records were sent in batches of ten, and the batches that start at `seen` came back.
    fn findings(seen: &[i32], failed: &[u64], read_to_end: bool) -> [u64; 4] {
        let mut check = Check::default();
        for &sequence in seen {
            check.saw(OURS, 0, sequence, 10);
        }
        let written = Written {
            identity: OURS,
            records: vec![40],
            failed: failed.iter().map(|&at| (0, at..at + 10)).collect(),
        };
        let found = check.finish(&[written], |_| read_to_end);
        [found.lost, found.duplicated, found.reordered, found.unread]
    }

    #[test]
    fn each_fault_is_told_from_the_others() {
        for (case, seen, want) in [
            ("all is well", &[0, 10, 20, 30][..], [0, 0, 0, 0]),
            ("head lost", &[10, 20, 30], [10, 0, 0, 0]),
            ("middle lost", &[0, 30], [20, 0, 0, 0]),
            ("tail lost", &[0, 10, 20], [10, 0, 0, 0]),
            ("all lost", &[], [40, 0, 0, 0]),
            ("written twice", &[0, 10, 10, 20, 30, 0], [0, 20, 0, 0]),
            ("swapped", &[0, 20, 10, 30], [0, 0, 10, 0]),
            ("first comes last", &[20, 30, 0], [10, 0, 10, 0]),
            ("late, then again", &[0, 30, 10, 10], [10, 10, 10, 0]),
        ] {
            assert_eq!(findings(seen, &[], true), want, "{case}");
        }
    }

    #[test]
    fn a_failed_batch_may_or_may_not_come_back() {
        assert_eq!(findings(&[0, 10, 20, 30], &[10, 30], true), [0; 4]);
        assert_eq!(findings(&[0, 20], &[10, 30], true), [0; 4]);
        assert_eq!(findings(&[0], &[10, 30], true), [10, 0, 0, 0]);
    }

    #[test]
    fn what_a_slow_consumer_has_not_reached_is_not_lost() {
        assert_eq!(findings(&[0, 20], &[], false), [10, 0, 0, 10]);
    }

    #[test]
    fn sequences_wrap() {
        let mut check = Check::default();
        let batch = 500_000_000;
        for index in (0..10).chain([9]) {
            check.saw(OURS, 0, wire_sequence(index * batch), batch);
        }
        let mut written = Written::new(OURS, 1);
        written.records[0] = 10 * batch;
        let want = Findings {
            duplicated: batch,
            ..Findings::default()
        };
        assert_eq!(check.finish(&[written], |_| true), want);
    }

    #[test]
    fn history_may_start_anywhere_and_retention_is_no_loss() {
        let mut check = Check::default();
        check.saw(OURS, 0, 30, 10);
        assert!(check.finish(&[], |_| true).passed());
        let mut written = Written::new(OURS, 1);
        written.records[0] = 40;
        check.expired(30);
        assert!(check.finish(&[written], |_| true).passed());
    }
}
