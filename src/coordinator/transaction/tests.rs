//! One shard on a clock that the test moves, with a log that it can be restarted from.

use std::sync::atomic::{AtomicI64, Ordering};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::*;
use crate::coordinator::allowance::Allowance;
use crate::coordinator::runtime::Records;
use crate::record::Outcome::{Abort, Commit};
use crate::types::ErrorCode::*;
use crate::types::{ProducerIdAndEpoch, Timestamp};

const TIMEOUT: Duration = Duration::from_secs(60);
const ID_EXPIRATION: Duration = Duration::from_secs(3600);

/// With memory for this many ids of one letter, and for four partitions.
fn rules(ids: usize) -> Rules {
    let partition_bytes = enlisted_bytes(&[("p".into(), 0)]);
    Rules {
        timeout_max: TIMEOUT,
        id_expiration: ID_EXPIRATION,
        id_memory: Allowance::new("ids", ids * id_bytes("t")),
        partition_memory: Allowance::new("partitions", 4 * partition_bytes),
    }
}

struct World {
    shard: TransactionShard,
    decided: UnboundedReceiver<Arc<str>>,
    ids: Arc<AtomicI64>,
    start: Instant,
    now: Instant,
    log: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// As the epoch and outcome of each.
    markers: Vec<(i16, Outcome)>,
}

fn producer(id: i64, epoch: i16) -> ProducerIdAndEpoch {
    let id = ProducerId(id);
    ProducerIdAndEpoch { id, epoch }
}

fn new_shard(
    rules: Rules,
    ids: &Arc<AtomicI64>,
) -> (TransactionShard, UnboundedReceiver<Arc<str>>) {
    let (ids, (deciding, decided)) = (ids.clone(), unbounded_channel());
    let new_id = Box::new(move || Ok(ProducerId(ids.fetch_add(1, Ordering::Relaxed))));
    (TransactionShard::new(rules, new_id, deciding), decided)
}

impl World {
    /// The id `t` belongs to producer 1, at epoch 0.
    fn new() -> Self {
        let (ids, now) = (Arc::new(AtomicI64::new(1)), crate::env::monotonic());
        let (shard, decided) = new_shard(rules(3), &ids);
        let mut world = Self {
            shard,
            decided,
            ids,
            start: now,
            now,
            log: Vec::new(),
            markers: Vec::new(),
        };
        assert_eq!(world.initialize("t", None), Ok(producer(1, 0)));
        world
    }

    fn step<T>(&mut self, operation: impl FnOnce(&mut TransactionShard, &mut Step) -> T) -> T {
        let mut records = Records::default();
        let mut step = Step {
            now: self.now,
            timestamp: Timestamp(1000) + (self.now - self.start),
            records: &mut records,
        };
        let answer = operation(&mut self.shard, &mut step);
        let owned = |(key, value): (&[u8], Option<&[u8]>)| (key.to_vec(), value.map(Vec::from));
        self.log.extend(records.iter().map(owned));
        answer
    }

    /// Writes markers only when a request waits for them.
    fn call<T>(
        &mut self,
        operation: impl Fn(&mut TransactionShard, &mut Step) -> Result<T, Halt>,
    ) -> Result<T, ErrorCode> {
        loop {
            match self.step(&operation) {
                Ok(answer) => return Ok(answer),
                Err(Halt::Refused(code)) => return Err(code),
                Err(Halt::Ending(permit)) => {
                    self.write_markers();
                    assert!(!permit.is_valid());
                }
            }
        }
    }

    fn write_markers(&mut self) {
        while let Ok(id) = self.decided.try_recv() {
            let ending = self.shard.ending(&id, LeaderEpoch(0)).unwrap();
            (self.markers).push((ending.marker.producer.epoch, ending.marker.outcome));
            self.step(|shard, step| shard.complete(&id, &ending, step));
        }
    }

    fn pass(&mut self, time: Duration) {
        let until = self.now + time;
        while let Some(deadline) = self.shard.next_deadline().filter(|&at| at <= until) {
            self.now = self.now.max(deadline);
            self.step(|shard, step| shard.handle_timeout(step));
        }
        self.now = until;
    }

    fn restart(&mut self) {
        (self.shard, self.decided) = new_shard(self.shard.rules.clone(), &self.ids);
        for (key, value) in &self.log {
            self.shard.replay(key, value.as_deref()).unwrap();
        }
        self.step(|shard, step| shard.handle_loaded(&Image::default(), step));
    }

    fn initialize(
        &mut self,
        id: &str,
        held: Option<ProducerIdAndEpoch>,
    ) -> Result<ProducerIdAndEpoch, ErrorCode> {
        self.call(|shard, step| shard.initialize(id, TIMEOUT, held, step))
    }

    fn add(&mut self, by: ProducerIdAndEpoch, indexes: &[i32]) -> Result<Permit, ErrorCode> {
        let partitions = indexes.iter().map(|&index| ("p".into(), index)).collect();
        self.call(|shard, step| shard.enlist("t", by, &partitions, Enlisting::Add, step))
    }

    fn end(
        &mut self,
        by: ProducerIdAndEpoch,
        outcome: Outcome,
        bumps: bool,
    ) -> Result<ProducerIdAndEpoch, ErrorCode> {
        self.call(|shard, step| shard.end("t", by, outcome, bumps, step))
    }

    fn listed(&self) -> String {
        String::from_iter(self.shard.list().map(|listing| listing.id.to_string()))
    }

    fn state(&self) -> Result<State, ErrorCode> {
        Ok(self.shard.describe("t")?.state)
    }
}

#[test]
fn ending_again_is_answered_as_kafka_does_even_after_a_restart() {
    let (wrong, fenced) = (Err(InvalidTxnState), Err(ProducerFenced));
    for (first, bumps, epoch, outcome, want) in [
        (None, false, 0, Commit, wrong),
        (None, false, 0, Abort, wrong),
        (Some(Commit), false, 0, Commit, Ok(0)),
        (Some(Commit), false, 0, Abort, wrong),
        (Some(Abort), false, 0, Abort, Ok(0)),
        (Some(Abort), false, 0, Commit, wrong),
        (Some(Commit), false, 1, Commit, fenced),
        (None, true, 0, Commit, wrong),
        (None, true, 0, Abort, Ok(1)),
        (Some(Commit), true, 0, Commit, Ok(1)),
        (Some(Commit), true, 0, Abort, wrong),
        (Some(Commit), true, 1, Commit, wrong),
        (Some(Commit), true, 1, Abort, Ok(2)),
        (Some(Abort), true, 0, Abort, Ok(1)),
        (Some(Abort), true, 0, Commit, wrong),
        (Some(Abort), true, 1, Abort, Ok(2)),
        (Some(Abort), true, 2, Abort, fenced),
    ] {
        for restarts in [false, true] {
            let mut world = World::new();
            if let Some(first) = first {
                world.add(producer(1, 0), &[0]).unwrap();
                world.end(producer(1, 0), first, bumps).unwrap();
            }
            if restarts {
                world.restart();
            }
            let got = world.end(producer(1, epoch), outcome, bumps);
            let case = (first, bumps, epoch, outcome, restarts);
            assert_eq!(got.map(|next| next.epoch), want, "{case:?}");
        }
    }
}

#[test]
fn nothing_delayed_reaches_the_next_transaction() {
    let mut world = World::new();
    let permit = world.add(producer(1, 0), &[0]).unwrap();
    world.add(producer(1, 0), &[1]).unwrap();
    assert!(permit.is_valid());
    let next = world.end(producer(1, 0), Commit, true).unwrap();
    let ending = world.shard.ending("t", LeaderEpoch(0)).unwrap();
    assert_eq!((permit.is_valid(), ending.partitions.len()), (false, 2));

    let permit = world.add(next, &[0]).unwrap();
    world.step(|shard, step| shard.complete(&"t".into(), &ending, step));
    assert_eq!(world.end(producer(1, 0), Commit, true), Err(ProducerFenced));
    assert_eq!(world.add(producer(1, 0), &[2]).err(), Some(ProducerFenced));
    let stale = world.initialize("t", Some(producer(1, 0)));
    assert_eq!(stale, Err(ProducerFenced));
    assert!(permit.is_valid() && !ending.permit.is_valid());
    world.restart();
    assert_eq!(
        (permit.is_valid(), world.state()),
        (false, Ok(State::Ongoing))
    );
}

#[test]
fn a_new_producer_aborts_and_fences_the_old_one() {
    let mut world = World::new();
    world.add(producer(1, 0), &[0]).unwrap();
    assert_eq!(world.initialize("t", None), Ok(producer(1, 2)));
    assert_eq!(world.markers, [(1, Abort)]);
    assert_eq!(world.end(producer(1, 0), Abort, true), Err(ProducerFenced));
    for _retry in 0..2 {
        let bumped = world.initialize("t", Some(producer(1, 2)));
        assert_eq!(bumped, Ok(producer(1, 3)));
        world.restart();
    }
}

#[test]
fn a_time_out_outlasts_a_restart_and_lets_the_producer_go_on() {
    let mut world = World::new();
    world.add(producer(1, 0), &[0]).unwrap();
    world.pass(TIMEOUT / 2);
    world.add(producer(1, 0), &[1]).unwrap();
    world.restart();
    world.pass(TIMEOUT / 2 - Duration::from_millis(1));
    assert_eq!(world.state(), Ok(State::Ongoing));
    world.pass(Duration::from_millis(1));
    assert_eq!(
        world.end(producer(1, 0), Commit, false),
        Err(ProducerFenced)
    );
    assert_eq!(
        world.end(producer(1, 0), Commit, true),
        Err(InvalidTxnState)
    );
    assert_eq!(world.markers, [(1, Abort)]);
    let resumed = world.initialize("t", Some(producer(1, 0)));
    assert_eq!(resumed, Ok(producer(1, 1)));
}

#[test]
fn markers_are_owed_until_their_completion_is_logged_and_then_the_id_expires() {
    let mut world = World::new();
    world.add(producer(1, 0), &[0]).unwrap();
    world.end(producer(1, 0), Commit, false).unwrap();
    for pause in [Duration::ZERO, COMPLETION_DELAY, Duration::ZERO] {
        world.write_markers();
        world.pass(pause);
        world.restart();
    }
    assert_eq!(world.markers, [(0, Commit); 2]);
    world.pass(ID_EXPIRATION - Duration::from_millis(1));
    assert_eq!(world.state(), Ok(State::Complete(Commit)));
    world.pass(Duration::from_millis(1));
    world.restart();
    assert_eq!(world.state(), Err(TransactionalIdNotFound));
    let late = world.add(producer(1, 0), &[0]);
    assert_eq!(late.err(), Some(InvalidProducerIdMapping));
}

#[test]
fn a_producer_that_has_used_up_its_epochs_gets_a_new_id() {
    let last = producer(1, i16::MAX - 1);
    for by_ending in [true, false] {
        let mut world = World::new();
        world.step(|shard, step| shard.update("t", step, |it| it.producer = last));
        world.add(last, &[0]).unwrap();
        for _retry in 0..2 {
            let next = match by_ending {
                true => world.end(last, Abort, true),
                false => world.initialize("t", Some(last)),
            };
            assert_eq!(next, Ok(producer(2, 0)));
            world.restart();
        }
        world.add(producer(2, 0), &[0]).unwrap();
        assert!(world.markers.iter().all(|it| *it == (i16::MAX, Abort)));
    }
}

#[test]
fn ids_and_partitions_are_bounded() {
    let mut world = World::new();
    assert_eq!(
        world.initialize(&"x".repeat(1025), None),
        Err(InvalidRequest)
    );
    world.add(producer(1, 0), &[0, 1, 2]).unwrap();
    let too_many = world.add(producer(1, 0), &[2, 3, 4]);
    assert_eq!(too_many.err(), Some(PolicyViolation));
    world.end(producer(1, 0), Commit, false).unwrap();
    world.add(producer(1, 0), &[4, 5, 6, 7]).unwrap();
    world.end(producer(1, 0), Commit, false).unwrap();
    world.write_markers();

    for id in ["a", "b"] {
        world.pass(Duration::from_secs(1));
        world.initialize(id, None).unwrap();
    }
    assert_eq!(world.initialize("c", None), Err(PolicyViolation));
    world.pass(rules::SILENCE_MIN);
    world.add(producer(1, 0), &[0]).unwrap();
    world.initialize("c", None).unwrap();
    world.restart();
    assert_eq!(world.listed(), "bct");
}

#[test]
fn the_shards_of_a_node_share_its_memory_and_a_load_is_never_cut_short() {
    let mut world = World::new();
    world.initialize("a", None).unwrap();
    world.add(producer(1, 0), &[0, 1, 2]).unwrap();

    let node = rules(2);
    let mut other = World::new();
    other.shard.rules = node.clone();
    other.restart();
    other.add(producer(1, 0), &[0, 1]).unwrap();
    world.shard.rules = node.clone();
    world.restart();
    assert_eq!((world.listed(), other.listed()), ("at".into(), "t".into()));
    assert_eq!(other.initialize("b", None), Err(PolicyViolation));
    assert_eq!(world.initialize("a", None), Ok(producer(2, 1)));
    world.end(producer(1, 0), Commit, false).unwrap();

    drop(world);
    other.initialize("b", None).unwrap();
    other.add(producer(1, 0), &[2, 3]).unwrap();
}

#[test]
fn the_record_has_kafkas_layout() {
    let mut world = World::new();
    world.add(producer(1, 0), &[5]).unwrap();
    let (key, value) = world.log.pop().unwrap();
    assert_eq!(key, b"\0\0\0\x01t");
    let (id, time) = (1_i64.to_be_bytes(), 1000_i64.to_be_bytes());
    let middle = b"\0\0\0\0\xea\x60\x01\x02\x02p\x02\0\0\0\x05\0";
    let want = [&b"\0\x01"[..], &id, middle, &time, &time, b"\0"].concat();
    assert_eq!(value.unwrap(), want);
    for cut in 1..want.len() {
        assert_eq!(world.shard.replay(&key, Some(&want[..cut])), Err(Malformed));
    }
}
