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
    producers_max: 16,
    keeps_reserve: false,
};

const NAMES: [&str; 3] = ["a", "b", "c"];

/// The last two make runs, and a segment long enough for an index.
const VALUE_BYTES: [usize; 8] = [0, 1, 20, 100, 900, 4000, 13_000, 34_000];

/// What a log was given.
#[derive(Clone)]
struct Model {
    /// A truncation or a reset begins a new one.
    eras: Vec<Era>,
    deleted: bool,
    batches: i32,
}

#[derive(Clone, Default)]
struct Era {
    rows: Vec<Row>,
    start: Offset,
    end: Offset,
    /// Where the log ended when the era began.
    first_end: Offset,
    next_sequence: i32,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            eras: vec![Era::default()],
            deleted: false,
            batches: 0,
        }
    }
}

impl Model {
    fn now(&mut self) -> &mut Era {
        self.eras.last_mut().unwrap()
    }

    /// Keeps the rows from `start` to `end`.
    fn begin_era(&mut self, start: Offset, end: Offset) {
        let mut rows = self.now().rows.clone();
        rows.retain(|row| (start..end).contains(&row.offset));
        self.eras.push(Era {
            rows,
            start,
            end,
            first_end: end,
            next_sequence: 0,
        });
    }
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
                let start = Offset(script.below(model.now().end.0 as usize + 1) as u64);
                model.now().start = self.storage.trim(log, start, Duration::ZERO).unwrap();
            }
            6 if model.now().end > Offset::ZERO => {
                let to = Offset(script.below(model.now().end.0 as usize) as u64);
                let end = self.storage.truncate(log, to).unwrap();
                assert!(end <= to);
                let start = model.now().start.min(to);
                model.begin_era(start, end);
            }
            7 => {
                let start = Offset(script.below(64) as u64);
                self.storage.reset(log, start).unwrap();
                model.begin_era(start, start);
            }
            8 => {
                let gap = script.below(4) as u64;
                append(&self.storage, log, model, script.byte(), Some(gap));
            }
            _ => append(&self.storage, log, model, script.byte(), None),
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
/// With a `gap` before it, the batch is a follower's copy.
fn append(storage: &Storage, log: &Arc<Log>, model: &mut Model, shape: u8, gap: Option<u64>) {
    let (id, eras) = (log.partition().topic.0.as_u128() as u8, model.eras.len());
    let terms = AppendTerms {
        epoch: LeaderEpoch(model.batches / 4),
        segment_bytes: if shape >> 6 == 3 { 1 } else { 160 << 10 },
        segment_age: Duration::MAX,
        high_watermark: Offset::ZERO,
    };
    model.batches += 1;
    let era = model.now();
    let base = era.end + gap.unwrap_or(0);
    let builder = BatchBuilder::new(Codec::None);
    let mut builder = builder.producer(ProducerId(7), eras as i16, era.next_sequence);
    for index in 0..=shape >> 5 & 1 {
        let offset = base + index.into();
        let timestamp = Timestamp(NOW.0 + (offset.to_wire() * 7) % 10);
        let key = [(shape >> 3 & 3) + index];
        let size = VALUE_BYTES[usize::from(shape & 7)];
        let pattern = [id, eras as u8, offset.0 as u8];
        let value = (size > 0).then(|| pattern.repeat(size.div_ceil(pattern.len())));
        builder.push(timestamp, Some(&key), value.as_deref(), &[]);
        era.rows.push(Row {
            offset,
            timestamp,
            key: Some(key.into()),
            value,
            headers: Vec::new(),
        });
        (era.end, era.next_sequence) = (offset + 1, era.next_sequence + 1);
    }
    let batch = builder.finish().placed(base, terms.epoch);
    let end = match gap {
        Some(_) => storage.append_copies(log, &[batch], &terms, NOW),
        None => (storage.append(log, &batch, &terms, NOW)).map(|appended| appended.end),
    };
    assert_eq!(end.unwrap(), era.end);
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
