//! A seeded, mixed workload, and what it was promised at each step of the disk.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{COMPACTION, NOW, Row, TERMS, partition, rows, rows_of};
use crate::env::SimDisk;
use crate::record::{Batch, BatchBuilder, Header};
use crate::storage::layout::Era;
use crate::storage::{AppendTerms, Log, Storage};
use crate::types::{Codec, LeaderEpoch, Offset, PartitionId, ProducerId, Timestamp};

/// The last is compacted.
const TOPICS: [&str; 3] = ["bulk", "mixed", "keyed"];
const KEYED: usize = 2;

#[derive(Clone, Copy, Debug, Default)]
struct Extent {
    era: Era,
    start: Offset,
    end: Offset,
    deleted: bool,
}

type Extents = BTreeMap<PartitionId, Extent>;

/// What a log held in one era.
#[derive(Clone, Default)]
struct Content {
    compacted: bool,
    /// The log's when the era began, and when it was last changed.
    first: Extent,
    last: Extent,
    /// With their offsets and epochs, and without gaps.
    batches: Vec<Batch>,
}

/// What a workload did. Each `Extents` comes with the number of disk steps before it held.
#[derive(Default)]
pub struct History {
    contents: BTreeMap<(PartitionId, Era), Content>,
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
    epoch: LeaderEpoch,
    /// Compaction has stayed below this, and truncations stay at or above it.
    high_watermark: Offset,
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
            epoch: TERMS.epoch,
            high_watermark: Offset::ZERO,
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
        self.high_watermark = log.offsets().synced;
        let until = log.offsets_at(self.high_watermark).1.last_stable;
        (self
            .storage
            .compact(log, &COMPACTION, until, self.now, &|| false))
        .unwrap();
    }

    pub fn append(&mut self, topic: usize) {
        let batch = self.next_batch(topic, ProducerId(7));
        self.write(topic, batch);
    }

    fn next_batch(&mut self, topic: usize, producer: ProducerId) -> Batch {
        let last = self.content(topic).batches_of(producer).next_back();
        let sequence = last.map_or(0, |last| last.producer().unwrap().next_sequence());
        let random = &mut self.random;
        let mut builder = BatchBuilder::new(Codec::None).producer(producer, 0, sequence);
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
        builder.finish()
    }

    fn write(&mut self, topic: usize, batch: Batch) {
        let base = self.content(topic).last.end;
        self.expect(topic, batch.placed(base, self.epoch));
        let appended =
            (self.storage).append(&self.logs[topic], &batch, &self.terms(topic), self.now);
        assert_eq!(appended.unwrap().base, base);
    }

    /// Notes a batch that is about to be appended.
    fn expect(&mut self, topic: usize, batch: Batch) {
        self.ask(topic, |extent| extent.end = batch.header().next_offset());
        self.content(topic).batches.push(batch);
    }

    fn terms(&self, topic: usize) -> AppendTerms {
        AppendTerms {
            epoch: self.epoch,
            segment_bytes: [TERMS.segment_bytes, 1 << 10][usize::from(topic == KEYED)],
            ..TERMS
        }
    }

    fn content(&mut self, topic: usize) -> &mut Content {
        let id = self.logs[topic].partition();
        let era = self.extents.get(&id).map(|extent| extent.era);
        let content = self.history.contents.entry((id, era.unwrap_or_default()));
        content.or_insert_with(|| Content {
            compacted: topic == KEYED,
            ..Content::default()
        })
    }

    /// Deletes a topic, and makes another of the same name.
    pub fn recreate(&mut self, topic: usize) {
        self.ask(topic, |extent| extent.deleted = true);
        if topic == KEYED {
            self.high_watermark = Offset::ZERO;
        }
        self.storage.delete(&self.logs[topic], Duration::ZERO);
        let id = partition(self.random.u128(..));
        self.logs[topic] = self.storage.log(id, &TOPICS[topic].into());
    }

    fn trim(&mut self, topic: usize) {
        let log = self.logs[topic].clone();
        let offsets = log.offsets();
        let start = Offset(self.random.u64(offsets.start.0..=offsets.end.0));
        self.ask(topic, |extent| extent.start = start);
        self.storage.trim(&log, start, Duration::ZERO).unwrap();
    }

    fn ask(&mut self, topic: usize, change: impl FnOnce(&mut Extent)) {
        let extent = self
            .extents
            .entry(self.logs[topic].partition())
            .or_default();
        change(extent);
        self.content(topic).last = *extent;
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

// After the macro, which they use.
mod follower;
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
                require!(
                    asked.deleted || (owed.era, owed.end) == Default::default(),
                    "{id:?} is lost"
                );
                continue;
            };
            require!(!owed.deleted, "{id:?} was deleted and is back");
            let (offsets, era) = (log.offsets(), log.state.lock().ledger.era);
            let found = Extent {
                era,
                start: offsets.start,
                end: offsets.end,
                deleted: false,
            };
            let bounds = format!("after {owed:?} and before {asked:?}");
            require!(
                (owed.era..=asked.era).contains(&era),
                "{id:?} is {found:?}, {bounds}"
            );
            let content = &self.history.contents[&(*id, era)];
            let least = if era == owed.era { owed } else { content.first };
            let most = if era == asked.era {
                *asked
            } else {
                content.last
            };
            require!(
                (least.start..=most.start).contains(&found.start)
                    && (least.end..=most.end).contains(&found.end),
                "{id:?} is {found:?}, {bounds}"
            );
            content.check(storage, &log)?;
            served.insert(*id, found);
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
    fn batches_of(&self, id: ProducerId) -> impl DoubleEndedIterator<Item = Header<'_>> {
        let headers = self.batches.iter().map(Batch::header);
        headers.filter(move |header| header.producer().is_some_and(|own| own.id == id))
    }

    fn before(&self, end: Offset) -> Self {
        let mut content = self.clone();
        (content.batches).retain(|batch| batch.header().next_offset() <= end);
        content
    }

    fn check(&self, storage: &Storage, log: &Log) -> Result<(), String> {
        let content = self.before(log.offsets().end);
        content.check_epochs(log)?;
        content.check_producers(log)?;
        if (self.batches.iter()).any(|batch| batch.header().is_transactional()) {
            return content.check_transactions(storage, log);
        }
        let mut written: Vec<Row> = content.batches.iter().flat_map(rows_of).collect();
        written.retain(|row| row.offset >= log.offsets().start);
        let found = rows(storage, log).map_err(|error| error.to_string())?;
        if self.compacted {
            let as_written = |row: &Row| written.contains(row);
            require!(found.iter().all(as_written), "a record changed: {found:?}");
            require!(found.is_sorted_by(|a, b| a.offset < b.offset), "{found:?}");
            require!(
                table(&found) == table(&written),
                "{found:?} is not {written:?}"
            );
        } else {
            require!(found == written, "{found:?} is not {written:?}");
        }
        Ok(())
    }

    fn check_epochs(&self, log: &Log) -> Result<(), String> {
        let start = log.offsets().start;
        let headers = self.batches.iter().map(Batch::header);
        for header in headers.filter(|header| header.next_offset() > start) {
            let found = log.epoch_at(header.base_offset().max(start));
            require!(found == header.leader_epoch(), "{found:?} for {header:?}");
        }
        let last = self
            .batches
            .last()
            .and_then(|last| last.header().leader_epoch());
        let found = log.last_epoch();
        require!(found <= last, "the last epoch is {found:?}, not {last:?}");
        Ok(())
    }

    /// Of each producer's batches, the last five of its epoch are known as retries, and no others.
    fn check_producers(&self, log: &Log) -> Result<(), String> {
        let state = log.state.lock();
        let (ledger, truncated) = (&state.ledger, state.ledger.era > Era(0));
        for id in [1, 2, 3, 7, 8].map(ProducerId) {
            let Some(last) = self.batches_of(id).next_back() else {
                require!(!ledger.producers.contains(id), "{id} has no batch");
                continue;
            };
            let epoch = |header: &Header<'_>| header.producer().unwrap().epoch;
            let own = self.batches_of(id).rev().filter(|own| !own.is_control());
            for (age, header) in own.take_while(|own| epoch(own) == epoch(&last)).enumerate() {
                // A truncation learns only what the log still holds.
                let may_be_gone = header.next_offset() <= ledger.start.max(ledger.compacted_to);
                let retry = ledger.producers.check(header).ok().flatten();
                let owed = (age < 5).then(|| (header.base_offset(), header.max_timestamp()));
                require!(
                    retry == owed || truncated && may_be_gone,
                    "a retry of {id}'s batch at {} gave {retry:?}",
                    header.base_offset()
                );
            }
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
