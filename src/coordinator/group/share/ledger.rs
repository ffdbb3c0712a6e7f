//! A share group's [`Progress`] in each partition, and its records in `__consumer_offsets`.
//!
//! ```text
//! key    type=20000:i16 group:string topic:uuid partition:i32 slot:i16
//! value  version=0:i16, then an Entry in postcard
//! ```
//!
//! Slot 0 holds a snapshot, and the slots after it the changes since, each used once before the next
//! snapshot. So compaction keeps all that is needed, in order, and a bounded number of keys. A
//! snapshot is written once the changes have cost as much as it will.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::BufMut;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Change, Progress};
use crate::coordinator::allowance::{Allowance, Charge};
use crate::coordinator::fields::{Malformed, Reader, Writer};
use crate::coordinator::runtime::Records;
use crate::types::{LeaderEpoch, Offset, PartitionId, Timestamp, TopicId};

/// Far from Kafka's types, whose tools pass over what they do not know.
const KEY: i16 = 20_000;
const VERSION: i16 = 0;
const SLOTS_MAX: i16 = 1024;

/// What a record costs beside its changes, counted in changes.
const RECORD_COST: usize = 8;

/// About what a ledger takes in memory, and each span in it.
const LEDGER_BYTES: usize = 256;
const SPAN_BYTES: usize = 64;

/// For each partition of a dead-letter topic, the offset up to which letters have been redriven.
pub type Bookmarks = BTreeMap<PartitionId, Offset>;

/// What every record of a ledger says anew.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Head {
    /// Who may write, with the number of its last posting. Nobody may after a reset.
    pub holder: Option<(u64, u64)>,
    /// The latest in which it was opened.
    pub leader_epoch: Option<LeaderEpoch>,
    /// The one whose log its offsets are of. Opening does not move it on, since a leader that finds
    /// the log shorter may fail before it has written that.
    pub written_in: Option<LeaderEpoch>,
    /// An older dead letter is about another topic or group of the same name.
    pub created_at: Timestamp,
    pub redriven: Bookmarks,
}

#[derive(Serialize, Deserialize)]
struct Entry<H, C> {
    head: H,
    /// Only in a snapshot.
    end: Option<Offset>,
    changes: C,
}

/// A ledger as a partition's leader gets it.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    pub end: Offset,
    pub unfinished: Vec<Change>,
    /// The one whose log these offsets are of.
    pub leader_epoch: Option<LeaderEpoch>,
    pub redriven: Bookmarks,
}

#[derive(Debug)]
pub(super) struct Ledger {
    /// `None` only in a replay, which may meet changes whose snapshot is gone.
    pub head: Option<Head>,
    pub progress: Progress,
    /// The last slot that was written, and the highest that has a record.
    slot: i16,
    slots_used: i16,
    /// Of the records since the snapshot.
    cost: usize,
    charge: Charge,
}

/// Those of one shard.
#[derive(Debug)]
pub struct Ledgers {
    by_group: BTreeMap<Arc<str>, BTreeMap<PartitionId, Ledger>>,
    memory: Arc<Allowance>,
}

impl Ledger {
    fn apply(&mut self, slot: i16, head: Head, end: Option<Offset>, changes: &[Change]) {
        (self.slot, self.slots_used) = (slot, self.slots_used.max(slot));
        self.cost += RECORD_COST + changes.len();
        match end {
            Some(end) => (self.progress, self.cost) = (Progress::starting_at(end), 0),
            None if self.head.is_none() => return,
            None => {}
        }
        self.head = Some(head);
        (changes.iter()).for_each(|change| self.progress.apply(change));
        (self.charge).set(LEDGER_BYTES + self.progress.unfinished.len() * SPAN_BYTES);
    }
}

impl Ledgers {
    pub fn new(memory: Arc<Allowance>) -> Self {
        let by_group = BTreeMap::new();
        Self { by_group, memory }
    }

    pub fn has_any(&self, group: &str) -> bool {
        self.by_group.contains_key(group)
    }

    /// Whether leaders should stop taking on new records.
    pub fn is_crowded(&self) -> bool {
        self.memory.is_nearly_full()
    }

    pub(super) fn has_room_for_another(&self) -> bool {
        self.memory.has_room(LEDGER_BYTES)
    }

    pub(super) fn get(&self, group: &str, id: PartitionId) -> Option<(&Head, &Progress)> {
        let ledger = self.by_group.get(group)?.get(&id)?;
        Some((ledger.head.as_ref()?, &ledger.progress))
    }

    pub(super) fn of(&self, group: &str) -> impl Iterator<Item = (PartitionId, &Head, &Progress)> {
        let ledgers = self.by_group.get(group).into_iter().flatten();
        ledgers.filter_map(|(&id, it)| Some((id, it.head.as_ref()?, &it.progress)))
    }

    /// Begins a ledger, or begins it again, with all before `start` finished.
    pub(super) fn reset(
        &mut self,
        (group, id): (&str, PartitionId),
        head: Head,
        start: Offset,
        records: &mut Records,
    ) {
        write(group, id, 0, Some((&head, Some(start), &[])), records);
        self.entry(group, id).apply(0, head, Some(start), &[]);
    }

    /// For a ledger that exists.
    pub(super) fn change(
        &mut self,
        (group, id): (&str, PartitionId),
        head: Head,
        changes: &[Change],
        records: &mut Records,
    ) {
        let ledger = self.entry(group, id);
        let (slot, slots_used) = (ledger.slot + 1, ledger.slots_used);
        ledger.apply(slot, head, None, changes);
        let (head, progress) = (ledger.head.as_ref().expect("it exists"), &ledger.progress);
        if slot <= SLOTS_MAX && ledger.cost < RECORD_COST + progress.unfinished.len() {
            return write(group, id, slot, Some((head, None, changes)), records);
        }
        let snapshot = (head, Some(progress.end), &*progress.changes());
        write(group, id, 0, Some(snapshot), records);
        (ledger.slot, ledger.slots_used, ledger.cost) = (0, slots_used, 0);
    }

    /// Erases the ledgers that are `doomed`, of one group or of all, and what a crash left of others.
    pub fn erase(
        &mut self,
        only: Option<&str>,
        doomed: impl Fn(&str, PartitionId) -> bool,
        records: &mut Records,
    ) {
        let sweep =
            |group: &str, ledgers: &mut BTreeMap<PartitionId, Ledger>, records: &mut Records| {
                let gone = ledgers.extract_if(.., |&id, it| it.head.is_none() || doomed(group, id));
                for (id, ledger) in gone {
                    // The snapshot goes first, since without some of its changes it would be out of date.
                    for slot in [0].into_iter().chain((1..=ledger.slots_used).rev()) {
                        write(group, id, slot, None, records);
                    }
                }
                !ledgers.is_empty()
            };
        match only {
            None => (self.by_group).retain(|group, ledgers| sweep(group, ledgers, records)),
            Some(group) => {
                if (self.by_group.get_mut(group)).is_some_and(|it| !sweep(group, it, records)) {
                    self.by_group.remove(group);
                }
            }
        }
    }

    /// Passes over a type of record that is not a ledger's.
    pub fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Malformed> {
        let mut key = Reader(key);
        if key.i16()? != KEY {
            return Ok(());
        }
        let group = key.string()?;
        let (topic, index) = (TopicId(Uuid::from_bytes(key.array()?)), key.i32()?);
        let (id, slot) = (PartitionId { topic, index }, key.i16()?);
        if !(0..=SLOTS_MAX).contains(&slot) {
            return Err(Malformed);
        }
        let ledger = self.entry(group, id);
        match value.map(Reader) {
            Some(mut value) => {
                (value.i16()? == VERSION).then_some(()).ok_or(Malformed)?;
                let entry: Entry<Head, Vec<Change>> =
                    postcard::from_bytes(value.0).or(Err(Malformed))?;
                ledger.apply(slot, entry.head, entry.end, &entry.changes);
            }
            None if slot == 0 => ledger.head = None,
            None => ledger.slots_used = ledger.slots_used.min(slot - 1),
        }
        if ledger.head.is_none() && ledger.slots_used == 0 {
            let ledgers = self.by_group.get_mut(group).expect("entered above");
            ledgers.remove(&id);
            if ledgers.is_empty() {
                self.by_group.remove(group);
            }
        }
        Ok(())
    }

    fn entry(&mut self, group: &str, id: PartitionId) -> &mut Ledger {
        if !self.has_any(group) {
            self.by_group.insert(group.into(), BTreeMap::new());
        }
        let ledgers = self.by_group.get_mut(group).expect("inserted above");
        ledgers.entry(id).or_insert_with(|| Ledger {
            head: None,
            progress: Progress::default(),
            slot: 0,
            slots_used: 0,
            cost: 0,
            charge: Charge::new(self.memory.clone()),
        })
    }
}

fn write(
    group: &str,
    id: PartitionId,
    slot: i16,
    value: Option<(&Head, Option<Offset>, &[Change])>,
    records: &mut Records,
) {
    let key = |out: &mut Vec<u8>| {
        out.put_i16(KEY);
        out.put_string(group);
        out.put_slice(id.topic.0.as_bytes());
        out.put_i32(id.index);
        out.put_i16(slot);
    };
    records.push(key, |out| {
        if let Some((head, end, changes)) = value {
            out.put_i16(VERSION);
            let entry = Entry { head, end, changes };
            postcard::to_io(&entry, out).expect("a vector takes any value");
        }
    });
}
