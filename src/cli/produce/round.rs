//! Gathers records into rounds: a batch for each of some partitions, acknowledged together.

use std::collections::BTreeMap;
use std::mem;

use crate::client::partition_of;
use crate::record::{BatchBuilder, HEADER_BYTES, RecordHeader};
use crate::types::{Codec, Timestamp};

const BATCH_BYTES_MAX: usize = 1 << 20;
const ROUND_BYTES_MAX: usize = 8 << 20;
/// The most that lengths and deltas add to a record, and to each of its headers.
const RECORD_OVERHEAD_BYTES: usize = 36;
const HEADER_OVERHEAD_BYTES: usize = 10;
/// Room for a codec's own framing.
const FRAMING_BYTES: usize = 64;

pub struct Outgoing<'a> {
    /// `None` leaves the choice to the key.
    pub partition: Option<i32>,
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [RecordHeader<'a>],
}

impl Outgoing<'_> {
    fn size_max(&self) -> usize {
        let length = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
        let headers = (self.headers.iter())
            .map(|header| HEADER_OVERHEAD_BYTES + header.key.len() + length(header.value));
        RECORD_OVERHEAD_BYTES + length(self.key) + length(self.value) + headers.sum::<usize>()
    }
}

#[derive(Default)]
pub struct Round {
    pub batches: BTreeMap<i32, BatchBuilder>,
    pub records: u64,
    /// The input line of its last record.
    pub last_line: u64,
    bytes: usize,
}

pub struct Gatherer {
    round: Round,
    codec: Codec,
    partition_count: i32,
    batch_bytes_max: usize,
    /// Records without a key fill one partition's batch, and move on with each round.
    sticky: i32,
}

impl Gatherer {
    /// `message_bytes_max` is the largest batch that the topic takes, if that is known.
    pub fn new(codec: Codec, partition_count: i32, message_bytes_max: Option<usize>) -> Self {
        let limit = BATCH_BYTES_MAX.min(message_bytes_max.unwrap_or(usize::MAX));
        Self {
            round: Round::default(),
            codec,
            partition_count,
            // Data that does not compress grows a little.
            batch_bytes_max: (limit - limit / 32).saturating_sub(FRAMING_BYTES),
            sticky: fastrand::i32(0..partition_count),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.round.records == 0
    }

    /// Adds a record, and returns the round before it if that had no room.
    pub fn push(&mut self, record: &Outgoing<'_>, line: u64) -> Option<Round> {
        let fixed = (record.partition).or_else(|| {
            record
                .key
                .map(|key| partition_of(key, self.partition_count))
        });
        let size = record.size_max();
        let batch = self.round.batches.get(&fixed.unwrap_or(self.sticky));
        let overflows =
            batch.map_or(HEADER_BYTES, BatchBuilder::size) + size > self.batch_bytes_max;
        let full = overflows || self.round.bytes + size > ROUND_BYTES_MAX;
        let closed = (full && !self.is_empty()).then(|| self.take());

        let round = &mut self.round;
        (round.batches.entry(fixed.unwrap_or(self.sticky)))
            .or_insert_with(|| BatchBuilder::new(self.codec))
            .push(record.timestamp, record.key, record.value, record.headers);
        round.records += 1;
        round.last_line = line;
        // A record that the broker may refuse goes alone, so that the error names its line.
        let oversized = HEADER_BYTES + size > self.batch_bytes_max;
        round.bytes += if oversized { ROUND_BYTES_MAX } else { size };
        closed
    }

    pub fn take(&mut self) -> Round {
        self.sticky = (self.sticky + 1) % self.partition_count;
        mem::take(&mut self.round)
    }
}
