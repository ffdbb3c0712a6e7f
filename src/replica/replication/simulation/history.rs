//! What clients have been told, and the checks against it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Instant;

use super::World;
use super::clients::read_committed;
use super::views::STRIDE;
use crate::controller::SESSION_TIMEOUT;
use crate::controller::core::Request;
use crate::metadata::Image;
use crate::record::Batch;
use crate::types::{LeaderEpoch, NodeId, Offset, PartitionId};

/// How often each kind of event came about.
pub type Tally = BTreeMap<&'static str, u64>;

/// Those that a set of runs must reach, for its checks to mean anything.
pub const EVENTS: [&str; 20] = [
    "acknowledged",
    "compaction",
    "damaged log",
    "deletion",
    "election",
    "election by survey",
    "expansion",
    "lasting outage",
    "log started afresh",
    "lost node",
    "manual sync",
    "move",
    "planned move",
    "read from a follower",
    "repeated proposal",
    "restored disk",
    "retry that was a duplicate",
    "truncation",
    "two leaders",
    "wiped disk",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub offset: Offset,
    key: u8,
    /// No two are alike. `None` is a tombstone.
    value: Option<u64>,
}

impl Row {
    /// Is added to the keys of a transaction that will be aborted.
    pub const DOOMED: u8 = 128;

    pub fn all_of(batch: &Batch) -> Vec<Self> {
        if batch.header().is_control() {
            return Vec::new();
        }
        let records = batch.records().unwrap();
        let rows = records.iter().map(Result::unwrap).map(|record| Self {
            offset: record.offset,
            key: record.key.unwrap()[0],
            value: (record.value).map(|it| u64::from_be_bytes(it.try_into().unwrap())),
        });
        rows.collect()
    }
}

#[derive(Default)]
pub struct History {
    ledgers: BTreeMap<PartitionId, Ledger>,
    pub tally: Tally,
}

#[derive(Default)]
struct Ledger {
    /// Every record that was acknowledged or read.
    rows: BTreeMap<Offset, Row>,
    /// The offset after the last batch that was acknowledged.
    acknowledged: Offset,
    /// For each epoch with an acknowledgement, its leader and when that first gave one.
    reigns: BTreeMap<LeaderEpoch, (NodeId, Instant)>,
    /// For each epoch, the greatest end offset that clients heard of.
    ends: BTreeMap<LeaderEpoch, Offset>,
    /// The greatest start that was asked for, and the last that was confirmed, with the epoch then.
    deleting: Offset,
    deleted: Option<(LeaderEpoch, Offset)>,
    /// An async topic has lost all its complete replicas, and nothing before this epoch counts.
    lost_before: Option<LeaderEpoch>,
}

impl Ledger {
    fn note(&mut self, row: Row) {
        let known = *self.rows.entry(row.offset).or_insert(row);
        assert_eq!(known, row, "an offset has held two records");
    }
}

impl History {
    pub fn count(&mut self, event: &'static str, times: u64) {
        if times > 0 {
            *self.tally.entry(event).or_default() += times;
        }
    }

    pub fn has_lost(&self, id: PartitionId) -> bool {
        self.ledgers[&id].lost_before.is_some()
    }

    pub fn acknowledged(&self, id: PartitionId) -> Offset {
        self.ledgers[&id].acknowledged
    }

    /// `None` if what happened in that epoch does not count.
    fn ledger(&mut self, id: PartitionId, epoch: LeaderEpoch) -> Option<&mut Ledger> {
        let ledger = self.ledgers.entry(id).or_default();
        (Some(epoch) >= ledger.lost_before).then_some(ledger)
    }

    pub fn handle_commit(&mut self, request: &Request, old: &Image, new: &Image) {
        for (id, partition) in new.partitions() {
            let was = old.partition(id).map(|it| it.leader);
            self.count(
                "election",
                was.is_some_and(|was| was != partition.leader).into(),
            );
            self.ledgers.entry(id).or_default();
        }
        if let Request::ElectSurveyed(survey) = request {
            self.count("election by survey", 1);
            let (id, ledger) = (
                survey.partition,
                self.ledgers.get_mut(&survey.partition).unwrap(),
            );
            ledger.deleted = None;
            if &*new.topic_by_id(id.topic).unwrap().name == "async" {
                *ledger = Ledger {
                    lost_before: new.partition(id).map(|it| it.leader_epoch),
                    ..Ledger::default()
                };
            }
        }
    }

    pub fn handle_acknowledged(
        &mut self,
        id: PartitionId,
        by: NodeId,
        batch: &Batch,
        now: Instant,
    ) {
        self.count("acknowledged", 1);
        let (epoch, end) = (
            batch.header().leader_epoch().unwrap(),
            batch.header().next_offset(),
        );
        if let Some(ledger) = self.ledger(id, epoch) {
            Row::all_of(batch)
                .into_iter()
                .for_each(|row| ledger.note(row));
            ledger.acknowledged = ledger.acknowledged.max(end);
            ledger.reigns.entry(epoch).or_insert((by, now));
        }
    }

    pub fn handle_read(&mut self, id: PartitionId, epoch: LeaderEpoch, rows: &[Row]) {
        let doomed = rows.iter().find(|row| row.key >= Row::DOOMED);
        assert_eq!(doomed, None, "read_committed shows an aborted record");
        if let Some(ledger) = self.ledger(id, epoch) {
            rows.iter().for_each(|row| ledger.note(*row));
        }
    }

    /// A node answers as the leader of `epoch`.
    pub fn handle_answer(
        &mut self,
        id: PartitionId,
        node: NodeId,
        epoch: LeaderEpoch,
        now: Instant,
    ) {
        let Some(ledger) = self.ledger(id, epoch) else {
            return;
        };
        for (later, (successor, since)) in ledger.reigns.range(epoch..) {
            assert!(
                *successor == node || *later > epoch && now <= *since + SESSION_TIMEOUT,
                "node {node} answers in epoch {epoch}, long after node {successor} took over"
            );
        }
    }

    /// A leader says where the log starts and ends.
    pub fn handle_bounds(&mut self, id: PartitionId, epoch: LeaderEpoch, bounds: Range<Offset>) {
        let Some(ledger) = self.ledger(id, epoch) else {
            return;
        };
        let shown = ledger.ends.range(..=epoch).map(|(_, end)| *end).max();
        assert!(
            Some(bounds.end) >= shown,
            "the end offset fell from {shown:?} to {bounds:?}"
        );
        ledger.ends.insert(epoch, bounds.end);
        let deleted = ledger.deleted.filter(|(since, _)| epoch >= *since);
        assert!(
            deleted.is_none_or(|it| it.1 <= bounds.start),
            "deleted records are back"
        );
    }

    pub fn handle_deleting(&mut self, id: PartitionId, start: Offset) {
        let ledger = self.ledgers.get_mut(&id).unwrap();
        ledger.deleting = ledger.deleting.max(start);
    }

    pub fn handle_deleted(&mut self, id: PartitionId, epoch: LeaderEpoch, start: Offset) {
        self.count("deletion", 1);
        self.ledgers.get_mut(&id).unwrap().deleted = Some((epoch, start));
    }
}

impl World {
    /// Whichever replica the controller might elect has all that was acknowledged: on disk, unless
    /// the topic is async. It has nothing whose deletion was acknowledged.
    pub fn check_electable(&self) {
        let image = self.quorum.image();
        for (id, placement) in image.partitions() {
            let is_async = &*image.topic_by_id(id.topic).unwrap().name == "async";
            let ledger = &self.history.ledgers[&id];
            let acknowledged = ledger.acknowledged;
            for machine in self.machines.iter().filter(|it| !it.has_hidden_loss) {
                if let Some(partition) = machine.partition(id)
                    && placement.is_complete_on(machine.id)
                {
                    let log = partition.log.offsets();
                    let (node, held) = (machine.id, if is_async { log.end } else { log.synced });
                    assert!(
                        held.max(log.start) >= acknowledged,
                        "node {node} has {log:?}, yet {acknowledged} is acknowledged: {placement:?}"
                    );
                    assert!(
                        ledger.deleted.is_none_or(|(_, start)| log.start >= start),
                        "node {node} keeps deleted records: {log:?}, {placement:?}"
                    );
                }
            }
        }
    }

    /// Once all is at rest, every replica holds just what clients were told.
    pub fn check_replicas(&mut self) {
        (0..self.machines.len()).for_each(|at| self.count_work_of(at));
        let image = self.quorum.image();
        for (id, placement) in image.partitions() {
            let (topic, ledger) = (
                &image.topic_by_id(id.topic).unwrap().name,
                &self.history.ledgers[&id],
            );
            let mut copies = Vec::new();
            for machine in &self.machines {
                let (node, partition) = (machine.id, machine.partition(id).unwrap());
                let offsets = partition.offsets();
                if !placement.replicas.contains(&node) {
                    assert_eq!(
                        offsets.end,
                        Offset::ZERO,
                        "node {node} keeps a log that has moved"
                    );
                    continue;
                }
                assert_eq!(
                    offsets.last_stable, offsets.end,
                    "a transaction hangs on node {node}"
                );
                assert!(
                    offsets.start <= ledger.deleting,
                    "node {node} has dropped too much"
                );
                let rows = read_committed(&partition, offsets.start);
                let values = Vec::from_iter(rows.iter().filter_map(|row| row.value));
                let distinct = BTreeSet::from_iter(&values).len();
                assert_eq!(
                    distinct,
                    values.len(),
                    "{topic} on node {node} has a duplicate"
                );

                let told = ledger.rows.range(offsets.start..).map(|(_, row)| *row);
                let told = Vec::from_iter(told.filter(|row| row.key < Row::DOOMED));
                match &**topic {
                    "compacted" => assert_eq!(latest(&rows), latest(&told), "on node {node}"),
                    "plain" => assert_eq!(rows, told, "on node {node}"),
                    "view" => {
                        let due = (offsets.start.0..offsets.end.0).map(|it| it * STRIDE);
                        assert_eq!(values, Vec::from_iter(due), "on node {node}");
                    }
                    // Its producers give up what they had in hand when records are lost.
                    _ => {
                        let lost = told.iter().find(|row| !rows.contains(row));
                        assert_eq!(lost, None, "node {node} lacks a record");
                        copies.push(rows);
                    }
                }
            }
            assert!(
                copies.windows(2).all(|pair| pair[0] == pair[1]),
                "replicas disagree"
            );
        }
    }
}

/// What a consumer makes of a compacted log.
fn latest(rows: &[Row]) -> BTreeMap<u8, Row> {
    let mut latest = BTreeMap::from_iter(rows.iter().map(|row| (row.key, *row)));
    latest.retain(|_, row| row.value.is_some());
    latest
}
