//! Storage on a simulated disk, with a loop in the place of its threads.

mod check;
mod cuts;
mod damage;
mod follower;
mod full_disk;
mod journal_end;
mod logs;
mod memory;
mod model;
mod producer_limit;
mod salvaged_transactions;
mod transactions;

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::{AppendTerms, Compaction, Log, OpenError, Options, Storage};
use crate::env::SimDisk;
use crate::record::{Batch, BatchBuilder};
use crate::types::{Codec, LeaderEpoch, Offset, PartitionId, Timestamp, TopicId};

const NOW: Timestamp = Timestamp(1_000_000);

/// Small enough that a few hundred kilobytes take every path.
const OPTIONS: Options = Options {
    journal_bytes: 256 << 10,
    memory_bytes: 256 << 10,
    run_bytes: 12 << 10,
    write_back_bytes: 40 << 10,
    producers_max: 16,
    keeps_reserve: false,
};

const TERMS: AppendTerms = AppendTerms {
    epoch: LeaderEpoch(0),
    segment_bytes: 96 << 10,
    segment_age: Duration::MAX,
    high_watermark: Offset::ZERO,
};

const COMPACTION: Compaction = Compaction {
    segment_bytes: 8 << 10,
    dirty_ratio: 0.0,
    lag_min: Duration::ZERO,
    lag_max: Duration::MAX,
    tombstone_age: Duration::from_secs(1),
    keys_bytes: 1 << 20,
    file_delay: Duration::ZERO,
};

/// A record as a test sees it.
#[derive(Clone, PartialEq, Eq)]
struct Row {
    offset: Offset,
    timestamp: Timestamp,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
}

impl std::fmt::Debug for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let size = self.value.as_ref().map(Vec::len);
        write!(f, "{}: {:?} = {size:?} bytes", self.offset, self.key)
    }
}

fn open(disk: &SimDisk) -> Result<Storage, OpenError> {
    Storage::open(Arc::new(disk.clone()), OPTIONS, fastrand::u64(..), NOW)
}

/// Partition 0 of topic number `topic`.
fn partition(topic: u128) -> PartitionId {
    PartitionId {
        topic: TopicId(Uuid::from_u128(topic)),
        index: 0,
    }
}

/// One record of `bytes` bytes.
fn batch(bytes: usize) -> Batch {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(NOW, None, Some(&vec![b'v'; bytes]), &[]);
    builder.finish()
}

fn rows_of(batch: &Batch) -> Vec<Row> {
    let records = batch.records().unwrap();
    let rows = records.iter().map(Result::unwrap).map(|record| Row {
        offset: record.offset,
        timestamp: record.timestamp,
        key: record.key.map(<[u8]>::to_vec),
        value: record.value.map(<[u8]>::to_vec),
    });
    rows.collect()
}

/// Every record from the log's start on.
fn rows(storage: &Storage, log: &Log) -> Result<Vec<Row>, super::Error> {
    let start = log.offsets().start;
    let (mut from, mut rows) = (start, Vec::new());
    loop {
        let batches = storage.scan(log, from, Offset::MAX)?;
        let Some(last) = batches.last() else {
            return Ok(rows);
        };
        from = last.header().next_offset();
        rows.extend(
            batches
                .iter()
                .flat_map(rows_of)
                .filter(|row| row.offset >= start),
        );
    }
}
