//! A seeded, mixed workload, and what it was promised at each step of the disk.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{COMPACTION, NOW, Row, TERMS, partition, rows, rows_of};
use crate::env::SimDisk;
use crate::record::{Batch, BatchBuilder};
use crate::storage::{AppendTerms, Log, Storage};
use crate::types::{Codec, Offset, PartitionId, ProducerId, Timestamp};

/// The last is compacted.
const TOPICS: [&str; 3] = ["bulk", "mixed", "keyed"];
const KEYED: usize = 2;

#[derive(Clone, Copy, Debug, Default)]
struct Extent {
    start: Offset,
    end: Offset,
    deleted: bool,
}

type Extents = BTreeMap<PartitionId, Extent>;

#[derive(Default)]
struct Content {
    compacted: bool,
    /// By offset.
    rows: Vec<Row>,
    /// As they were sent, each with the offset after it.
    batches: Vec<(Offset, Batch)>,
}

/// What a workload did. Each `Extents` comes with the number of disk steps before it held.
#[derive(Default)]
pub struct History {
    contents: BTreeMap<PartitionId, Content>,
    asked: Vec<(usize, Extents)>,
    acknowledged: Vec<(usize, Extents)>,
}

pub struct Workload<'a> {
    disk: &'a SimDisk,
    storage: &'a Storage,
    random: fastrand::Rng,
    logs: Vec<Arc<Log>>,
    extents: Extents,
    now: Timestamp,
    pub history: History,
}

impl<'a> Workload<'a> {
    pub fn new(disk: &'a SimDisk, storage: &'a Storage, seed: u64) -> Self {
        let logs = (0..).zip(TOPICS);
        let logs = logs.map(|(topic, name)| storage.log(partition(topic), &name.into()));
        Self {
            disk,
            storage,
            random: fastrand::Rng::with_seed(seed),
            logs: logs.collect(),
            extents: Extents::new(),
            now: NOW,
            history: History::default(),
        }
    }

    /// Something that a client does.
    pub fn act(&mut self) {
        let topic = self.random.usize(..TOPICS.len());
        match self.random.u8(..24) {
            0 => {
                self.recreate(topic);
                self.append(topic);
            }
            1..=3 if topic != KEYED => self.trim(topic),
            _ => self.append(topic),
        }
    }

    /// Something that storage's threads do.
    pub fn step(&mut self) {
        let storage = self.storage;
        match self.random.u8(..12) {
            0 => storage.checkpoint(false).unwrap(),
            1 => storage.seal().unwrap(),
            2 => storage.empty_trash(&mut || true).unwrap(),
            3 | 4 => storage.write_back().unwrap(),
            5 => self.compact(),
            _ => {
                storage.commit().unwrap();
                self.acknowledge();
            }
        }
    }

    /// Notes that all so far has been reported durable.
    pub fn acknowledge(&mut self) {
        let promise = (self.disk.steps(), self.extents.clone());
        self.history.acknowledged.push(promise);
    }

    pub fn compact(&mut self) {
        self.now = self.now + Duration::from_secs(1);
        let log = &self.logs[KEYED];
        let until = log.offsets_at(log.offsets().synced).1.last_stable;
        (self
            .storage
            .compact(log, &COMPACTION, until, self.now, &|| false))
        .unwrap();
    }

    pub fn append(&mut self, topic: usize) {
        let id = self.logs[topic].partition();
        let base = self.extents.entry(id).or_default().end;
        let random = &mut self.random;
        let mut builder = BatchBuilder::new(Codec::None).producer(ProducerId(7), 0, base.0 as i32);
        for _ in 0..random.u8(1..4) {
            let bytes = match (topic, random.u8(..4)) {
                (KEYED, _) | (1, 1..) => random.usize(..300),
                (_, 0) => random.usize(..6_000),
                _ => random.usize(4_000..12_000),
            };
            let value = vec![random.u8(..); bytes];
            let value = (topic != KEYED || random.u8(..4) > 0).then_some(&value[..]);
            builder.push(self.now, Some(&[random.u8(..6)]), value, &[]);
        }
        self.write(topic, builder.finish());
    }

    fn write(&mut self, topic: usize, batch: Batch) {
        let id = self.logs[topic].partition();
        let base = self.extents.entry(id).or_default().end;
        let end = base + batch.header().offset_count();
        let content = self.history.contents.entry(id).or_default();
        content.compacted = topic == KEYED;
        content
            .rows
            .extend(rows_of(&batch).into_iter().map(|row| Row {
                offset: base + row.offset.0,
                ..row
            }));
        content.batches.push((end, batch.clone()));
        self.ask(id, |extent| extent.end = end);

        let segment_bytes = if topic == KEYED {
            1 << 10
        } else {
            TERMS.segment_bytes
        };
        let terms = AppendTerms {
            segment_bytes,
            ..TERMS
        };
        let appended = self
            .storage
            .append(&self.logs[topic], &batch, &terms, self.now);
        assert_eq!(appended.unwrap().base, base);
    }

    /// Deletes a topic, and makes another of the same name.
    pub fn recreate(&mut self, topic: usize) {
        self.ask(self.logs[topic].partition(), |extent| extent.deleted = true);
        self.storage.delete(&self.logs[topic], Duration::ZERO);
        let id = partition(self.random.u128(..));
        self.logs[topic] = self.storage.log(id, &TOPICS[topic].into());
    }

    fn trim(&mut self, topic: usize) {
        let log = self.logs[topic].clone();
        let offsets = log.offsets();
        let start = Offset(self.random.u64(offsets.start.0..=offsets.end.0));
        self.ask(log.partition(), |extent| extent.start = start);
        self.storage.trim(&log, start, Duration::ZERO).unwrap();
    }

    fn ask(&mut self, id: PartitionId, change: impl FnOnce(&mut Extent)) {
        change(self.extents.entry(id).or_default());
        self.history
            .asked
            .push((self.disk.steps(), self.extents.clone()));
    }
}

/// What must hold after a crash: at least `acknowledged`, and at most `asked`.
#[derive(Clone)]
pub struct Promise<'a> {
    history: &'a History,
    acknowledged: Extents,
    asked: Extents,
}

impl History {
    pub fn promise_after(&self, steps: usize) -> Promise<'_> {
        let at = |timeline: &[(usize, Extents)]| {
            let last = timeline.iter().rfind(|(step, _)| *step <= steps);
            last.map(|(_, extents)| extents.clone()).unwrap_or_default()
        };
        Promise {
            history: self,
            acknowledged: at(&self.acknowledged),
            asked: at(&self.asked),
        }
    }
}

macro_rules! require {
    ($holds:expr, $($why:tt)+) => {
        if !$holds {
            return Err(format!($($why)+));
        }
    };
}

// After the macro, which it uses.
pub mod transactions;

impl Promise<'_> {
    /// Checks a recovered node. What that serves is promised from then on, and is returned.
    pub fn check(&self, storage: &Storage) -> Result<Self, String> {
        let mut logs: BTreeMap<_, _> = (storage.logs().into_iter())
            .map(|log| (log.partition(), log))
            .collect();
        let mut served = Extents::new();
        for (id, asked) in &self.asked {
            let owed = self.acknowledged.get(id).copied().unwrap_or_default();
            let Some(log) = logs.remove(id) else {
                require!(asked.deleted || owed.end == Offset::ZERO, "{id:?} is lost");
                continue;
            };
            require!(!owed.deleted, "{id:?} was deleted and is back");
            let (start, end) = (log.offsets().start, log.offsets().end);
            require!(
                (owed.start..=asked.start).contains(&start)
                    && (owed.end..=asked.end).contains(&end),
                "{id:?} spans {start}..{end}, after {owed:?} and before {asked:?}"
            );
            self.history.contents[id].check(storage, &log)?;
            let deleted = false;
            served.insert(
                *id,
                Extent {
                    start,
                    end,
                    deleted,
                },
            );
        }
        require!(logs.is_empty(), "{:?} came from nowhere", logs.keys());
        Ok(Self {
            history: self.history,
            acknowledged: served.clone(),
            asked: served,
        })
    }
}

impl Content {
    fn check(&self, storage: &Storage, log: &Arc<Log>) -> Result<(), String> {
        if (self.batches.first()).is_some_and(|(_, batch)| batch.header().is_transactional()) {
            return self.check_transactions(storage, log);
        }
        let offsets = log.offsets();
        let written = &self.rows[offsets.start.0 as usize..offsets.end.0 as usize];
        let found = rows(storage, log).map_err(|error| error.to_string())?;
        if self.compacted {
            let as_written = |row: &Row| self.rows[row.offset.0 as usize] == *row;
            require!(found.iter().all(as_written), "a record changed: {found:?}");
            require!(found.is_sorted_by(|a, b| a.offset < b.offset), "{found:?}");
            require!(
                table(&found) == table(written),
                "{found:?} is not {written:?}"
            );
        } else {
            require!(found == written, "{found:?} is not {written:?}");
        }
        if let Some((_, last)) = self.batches.iter().find(|(end, _)| *end == offsets.end) {
            let retry = storage.append(log, last, &TERMS, NOW);
            let known = matches!(retry, Ok(retry) if retry.duplicate && retry.end == offsets.end);
            require!(known, "a retry of the last batch gave {retry:?}");
        }
        Ok(())
    }
}

/// What a reader of a compacted topic ends up with.
fn table(rows: &[Row]) -> BTreeMap<&Option<Vec<u8>>, &Row> {
    let mut table: BTreeMap<_, _> = rows.iter().map(|row| (&row.key, row)).collect();
    table.retain(|_, row| row.value.is_some());
    table
}
