//! What the journal and segment targets share: a scripted run of storage, and what it wrote.

pub mod journal;
pub mod segments;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use klamm::env::SimDisk;
use klamm::record::BatchBuilder;
use klamm::storage::{AppendTerms, Error, Log, OpenError, Options, Storage};
use klamm::types::{Codec, LeaderEpoch, Offset, PartitionId, ProducerId, Timestamp, TopicId};
use uuid::Uuid;

use crate::Input;
use crate::batches::{NOW, Row, rows};

/// Small enough that a short script takes every path.
const OPTIONS: Options = Options {
    journal_bytes: 512 << 10,
    memory_bytes: 256 << 10,
    run_bytes: 12 << 10,
    write_back_bytes: 40 << 10,
    keeps_reserve: false,
};

const NAMES: [&str; 3] = ["a", "b", "c"];

/// The last two make runs, and a segment long enough for an index.
const VALUE_BYTES: [usize; 8] = [0, 1, 20, 100, 900, 4000, 13_000, 34_000];

/// What a log was given.
#[derive(Clone, Default)]
struct Model {
    rows: Vec<Row>,
    start: Offset,
    deleted: bool,
}

struct Run {
    disk: SimDisk,
    storage: Storage,
    /// The log that has each of the names now.
    logs: [Arc<Log>; NAMES.len()],
    models: BTreeMap<PartitionId, Model>,
}

impl Run {
    fn new() -> Self {
        let disk = SimDisk::default();
        let storage = open(&disk, 1).unwrap();
        let mut models = BTreeMap::new();
        let logs = NAMES.map(|name| create(&storage, &mut models, name));
        Self {
            disk,
            storage,
            logs,
            models,
        }
    }

    /// Changes the log that `choice` picks. The change waits for a commit.
    fn change(&mut self, choice: u8, script: &mut Input<'_>) {
        let name = usize::from(choice >> 4) % NAMES.len();
        let log = &self.logs[name];
        let model = self.models.get_mut(&log.partition()).unwrap();
        match choice & 15 {
            0 => {
                self.storage.delete(log, Duration::ZERO);
                model.deleted = true;
                self.logs[name] = create(&self.storage, &mut self.models, NAMES[name]);
            }
            1 => {
                let start = Offset(script.below(model.rows.len() + 1) as u64);
                model.start = self.storage.trim(log, start, Duration::ZERO).unwrap();
            }
            _ => append(&self.storage, log, model, script.byte()),
        }
    }
}

/// Each run of a process needs its own `salt`.
fn open(disk: &SimDisk, salt: u64) -> Result<Storage, OpenError> {
    Storage::open(Arc::new(disk.clone()), OPTIONS, salt, NOW)
}

fn create(storage: &Storage, models: &mut BTreeMap<PartitionId, Model>, name: &str) -> Arc<Log> {
    let topic = TopicId(Uuid::from_u128(models.len() as u128 + 1));
    let partition = PartitionId { topic, index: 0 };
    models.insert(partition, Model::default());
    storage.log(partition, &name.into())
}

/// The bits of `shape` choose the size, the keys, the number of records and whether to roll.
fn append(storage: &Storage, log: &Arc<Log>, model: &mut Model, shape: u8) {
    let end = model.rows.len();
    let id = log.partition().topic.0.as_u128() as u8;
    let mut builder = BatchBuilder::new(Codec::None).producer(ProducerId(7), 0, end as i32);
    for offset in end..=end + usize::from(shape >> 5 & 1) {
        let timestamp = Timestamp(NOW.0 + (offset as i64 * 7) % 10);
        let key = [(shape >> 3 & 3) + (offset - end) as u8];
        let size = VALUE_BYTES[usize::from(shape & 7)];
        let value = (size > 0).then(|| [id, offset as u8].repeat(size.div_ceil(2)));
        builder.push(timestamp, Some(&key), value.as_deref(), &[]);
        model.rows.push(Row {
            offset: Offset(offset as u64),
            timestamp,
            key: Some(key.into()),
            value,
            headers: Vec::new(),
        });
    }
    let terms = AppendTerms {
        epoch: LeaderEpoch(end as i32 / 8),
        segment_bytes: if shape >> 6 == 3 { 1 } else { 160 << 10 },
        segment_age: Duration::MAX,
    };
    storage.append(log, &builder.finish(), &terms, NOW).unwrap();
}

/// Adds to `served` what a consumer gets, from the log's start to its end or the first error.
fn consume(storage: &Storage, log: &Log, served: &mut Vec<Row>) -> Result<(), Error> {
    let mut from = log.offsets().start;
    while let batches = storage.scan(log, from, Offset::MAX)?
        && let Some(last) = batches.last()
    {
        for batch in &batches {
            let header = batch.header();
            let epoch = log.epoch_at(header.base_offset() + (header.offset_count() - 1));
            assert!(epoch.is_none_or(|epoch| header.leader_epoch() == Some(epoch)));
            served.extend(rows(batch)?.into_iter().filter(|row| row.offset >= from));
        }
        let next = last.header().next_offset();
        assert!(next > from, "a consumer is stuck at {from}");
        from = next;
    }
    Ok(())
}
