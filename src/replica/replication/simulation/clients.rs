//! Producers that retry until they are acknowledged, and consumers. Each goes to any node that will
//! have it, as a client with stale metadata would.

use std::pin::Pin;
use std::sync::Arc;

use futures_util::FutureExt;

use super::World;
use super::history::Row;
use crate::env::wall_clock;
use crate::record::{Batch, BatchBuilder, Marker, Outcome};
use crate::replica::{Acks, Goal, Isolation, Lookup, Partition};
use crate::storage::Wanted;
use crate::types::{
    Codec, ErrorCode, LeaderEpoch, Offset, PartitionId, ProducerId, ProducerIdAndEpoch, Refusal,
};

#[derive(Default)]
pub struct Clients {
    producers: Vec<Producer>,
    deletion: Option<Deletion>,
    next_value: u64,
}

struct Producer {
    topic: &'static str,
    partition: PartitionId,
    id: ProducerId,
    is_transactional: bool,
    sequence: i32,
    /// How its open transaction will end. That is settled first, so that a value can say it.
    outcome: Option<Outcome>,
    unacknowledged: Option<Batch>,
    attempt: Option<Attempt>,
}

struct Attempt {
    machine: usize,
    partition: Arc<Partition>,
    epoch: LeaderEpoch,
    base: Offset,
    goal: Goal,
}

struct Deletion {
    machine: usize,
    /// Of the image that its leader had.
    version: usize,
    done: Pin<Box<dyn Future<Output = Result<Offset, Refusal>>>>,
}

impl Clients {
    pub fn add(&mut self, topic: &'static str, partition: PartitionId) {
        for is_transactional in [false, topic != "async"] {
            self.producers.push(Producer {
                topic,
                partition,
                id: ProducerId(self.producers.len() as i64),
                is_transactional,
                sequence: 0,
                outcome: None,
                unacknowledged: None,
                attempt: None,
            });
        }
    }

    pub fn handle_death(&mut self, at: usize) {
        self.deletion.take_if(|it| it.machine == at);
        for producer in &mut self.producers {
            producer.attempt.take_if(|it| it.machine == at);
        }
    }

    pub fn are_done(&self) -> bool {
        (self.producers.iter()).all(|it| it.unacknowledged.is_none() && it.outcome.is_none())
    }
}

impl World {
    pub fn run_clients(&mut self) {
        let mut producers = std::mem::take(&mut self.clients.producers);
        for producer in &mut producers {
            self.await_reply(producer);
            if producer.unacknowledged.is_none() && self.happens(60) {
                producer.unacknowledged = self.compose(producer);
            }
            if producer.attempt.is_none() {
                self.send(producer);
            }
        }
        let chosen = &producers[self.random.usize(..producers.len())];
        self.consume(chosen.partition);
        self.delete(producers[0].partition);
        self.clients.producers = producers;
    }

    /// Every node that is awake and says that it leads, in any order.
    pub fn leaders(&mut self, id: PartitionId) -> Vec<(usize, Arc<Partition>, LeaderEpoch)> {
        let mut leaders = Vec::new();
        for (at, machine) in self.machines.iter().enumerate() {
            if let Some(partition) = machine.awake(self.now).and(machine.partition(id))
                && let Ok(epoch) = partition.check_epoch(None)
            {
                self.history.handle_answer(id, machine.id, epoch, self.now);
                leaders.push((at, partition, epoch));
            }
        }
        self.history
            .count("two leaders", (leaders.len() > 1).into());
        self.random.shuffle(&mut leaders);
        leaders
    }

    fn compose(&mut self, producer: &mut Producer) -> Option<Batch> {
        let ends = self.happens(40);
        if let Some(outcome) = producer.outcome.take_if(|_| ends) {
            let marker = Marker {
                producer: ProducerIdAndEpoch {
                    id: producer.id,
                    epoch: 0,
                },
                outcome,
                coordinator_epoch: 0,
            };
            return Some(marker.to_batch(wall_clock()));
        }
        if !self.takes_writes {
            return None;
        }
        let mut batch = BatchBuilder::new(Codec::None).producer(producer.id, 0, producer.sequence);
        if producer.is_transactional {
            let outcome = [Outcome::Abort, Outcome::Commit][self.random.usize(..2)];
            producer.outcome.get_or_insert(outcome);
            batch = batch.transactional();
        }
        for _ in 0..self.random.u8(1..4) {
            self.clients.next_value += 1;
            let is_doomed = producer.outcome == Some(Outcome::Abort);
            let key = self.random.u8(..12) + if is_doomed { Row::DOOMED } else { 0 };
            let value = Some(self.clients.next_value.to_be_bytes());
            let value = value.filter(|_| producer.topic != "compacted" || self.random.u8(..3) > 0);
            batch.push(
                wall_clock(),
                Some(&[key]),
                value.as_ref().map(|it| &it[..]),
                &[],
            );
            producer.sequence += 1;
        }
        Some(batch.finish())
    }

    fn send(&mut self, producer: &mut Producer) {
        let Some(batch) = &producer.unacknowledged else {
            return;
        };
        let Some((machine, partition, epoch)) = self.leaders(producer.partition).pop() else {
            return;
        };
        match partition.append(batch, Acks::All, wall_clock()) {
            Ok(accepted) => {
                self.history.count(
                    "retry that was a duplicate",
                    accepted.appended.duplicate.into(),
                );
                producer.attempt = Some(Attempt {
                    machine,
                    partition,
                    epoch,
                    base: accepted.appended.base,
                    goal: accepted.goal,
                });
            }
            Err(refusal) if refusal.code == ErrorCode::OutOfOrderSequenceNumber => {
                // Its last batch is not in this log, which a replaced leader can be forgiven.
                let latest = self
                    .quorum
                    .image()
                    .partition(producer.partition)
                    .unwrap()
                    .leader_epoch;
                if epoch == latest {
                    assert!(self.history.has_lost(producer.partition), "{refusal}");
                    producer.id.0 += 100;
                    (producer.sequence, producer.unacknowledged) = (0, None);
                }
            }
            Err(_) => {}
        }
    }

    fn await_reply(&mut self, producer: &mut Producer) {
        let Some(attempt) = &producer.attempt else {
            return;
        };
        let is_awake = self.machines[attempt.machine].awake(self.now).is_some();
        let outcome = is_awake.then(|| attempt.partition.committed(attempt.goal).now_or_never());
        match outcome.flatten() {
            Some(Ok(())) => {
                let batch = producer.unacknowledged.take().unwrap();
                let batch = batch.placed(attempt.base, attempt.epoch);
                let node = self.machines[attempt.machine].id;
                (self.history).handle_acknowledged(producer.partition, node, &batch, self.now);
                self.check_electable();
            }
            Some(Err(_)) => {}
            None if self.random.u8(..20) > 0 => return,
            None => {}
        }
        producer.attempt = None;
    }

    fn consume(&mut self, id: PartitionId) {
        for (_, partition, epoch) in self.leaders(id) {
            let end = partition.look_up(Lookup::Latest, Isolation::ReadUncommitted);
            if let Ok(Some(end)) = end.now_or_never().unwrap() {
                (self.history).handle_bounds(id, epoch, partition.offsets().start..end.offset);
            }
        }
        let machine = &self.machines[self.random.usize(..self.machines.len())];
        let Some(partition) = machine.awake(self.now).and(machine.partition(id)) else {
            return;
        };
        let is_follower = partition.serves_as_follower(None) == Ok(true);
        if is_follower || partition.check_epoch(None).is_ok() {
            let epoch = partition
                .hub
                .image
                .read()
                .partition(id)
                .unwrap()
                .leader_epoch;
            let offsets = partition.offsets();
            let back = self.random.u64(..20);
            let from = Offset(offsets.last_stable.0.saturating_sub(back)).max(offsets.start);
            let rows = read_committed(&partition, from);
            self.history
                .count("read from a follower", is_follower.into());
            self.history.handle_read(id, epoch, &rows);
        }
    }

    fn delete(&mut self, id: PartitionId) {
        if let Some(deletion) = &mut self.clients.deletion {
            if let Some(process) = self.machines[deletion.machine].awake(self.now)
                && let Some(outcome) = deletion.done.as_mut().now_or_never()
            {
                process.replicas.storage.commit().unwrap();
                // It promises nothing of replicas that are out of sync.
                let images = self.quorum.images_from(deletion.version).iter();
                let mut since = images.map(|image| image.partition(id).unwrap());
                let holds = since.all(|it| it.eligible.is_empty() && it.leader.is_some());
                if let Some(start) = outcome.ok().filter(|_| holds) {
                    let epoch = self.quorum.image().partition(id).unwrap().leader_epoch;
                    self.history.handle_deleted(id, epoch, start);
                }
                self.clients.deletion = None;
            }
        } else if !self.happens(97)
            && let Some((machine, partition, _)) = self.leaders(id).pop()
        {
            let start = Offset(self.random.u64(..=partition.offsets().high_watermark.0));
            self.history.handle_deleting(id, start);
            self.clients.deletion =
                partition
                    .delete_before(Some(start))
                    .ok()
                    .map(|done| Deletion {
                        machine,
                        version: self.machines[machine].process.as_ref().unwrap().version,
                        done: Box::pin(done),
                    });
        }
    }
}

/// The records that a `read_committed` consumer gets from `from` on, as far as they can be read.
pub fn read_committed(partition: &Partition, from: Offset) -> Vec<Row> {
    let mut wanted = Wanted {
        from,
        until: partition.offsets().last_stable,
        bytes_max: u64::MAX,
        at_least_one: true,
    };
    let mut rows = Vec::new();
    while let Ok((records, aborted)) = partition.storage.read_committed(&partition.log, &wanted)
        && records.bytes > 0
    {
        wanted.from = records.next;
        for batch in records.into_batches().unwrap() {
            let (writer, base) = (batch.header().producer(), batch.header().base_offset());
            let mut aborts = aborted
                .iter()
                .filter(|it| Some(it.producer) == writer.map(|it| it.id));
            if !aborts.any(|it| (it.first..it.marker).contains(&base)) {
                rows.extend(
                    Row::all_of(&batch)
                        .into_iter()
                        .filter(|row| row.offset >= from),
                );
            }
        }
    }
    rows
}
