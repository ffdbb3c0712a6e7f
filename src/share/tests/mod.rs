//! One partition's deliveries on a clock that the test moves, with the ledger that they would post.

mod fetching;
mod model;

use std::ops::Range;
use std::time::{Duration, Instant};

use super::Verdict::{Accept, Gap, Reject, Release, Renew};
use super::deliveries::{FRUGAL_MAX, SPANS_MAX};
use super::*;
use crate::config::{Settings, ShareConfig};
use crate::coordinator::group::share::{Cause, Progress};
use crate::types::{ErrorCode, Offset, Timestamp};

const LOCK_MS: u64 = 30_000;
const DEAD_LETTERS: (&str, &str) = ("errors.deadletterqueue.topic.name", "dlq.t");
const BACKOFF: (&str, &str) = ("klamm.retry.backoff", "10s,1m");

fn offsets(range: Range<u64>) -> Range<Offset> {
    Offset(range.start)..Offset(range.end)
}

struct World {
    deliveries: Deliveries,
    stored: Progress,
    config: ShareConfig,
    pressure: Pressure,
    start: Instant,
    elapsed: Duration,
}

impl World {
    fn new(overrides: &[(&str, &str)]) -> Self {
        let overrides = overrides.iter().map(|&(k, v)| (k.into(), v.into()));
        Self {
            deliveries: Deliveries::default(),
            stored: Progress::default(),
            config: (Settings::default().share_groups).resolve(&overrides.collect()),
            pressure: Pressure::None,
            start: crate::env::monotonic(),
            elapsed: Duration::ZERO,
        }
    }

    fn step<T>(&mut self, step: impl FnOnce(&mut Deliveries, Moment) -> T) -> T {
        let at = Moment {
            config: &self.config,
            now: self.start + self.elapsed,
            timestamp: Timestamp(0) + self.elapsed,
            pressure: self.pressure,
        };
        let answer = step(&mut self.deliveries, at);
        for change in self.deliveries.take_changes() {
            self.stored.apply(&change);
        }
        answer
    }

    /// Up to `count` records of the next offer, with the number of this delivery.
    fn take(&mut self, member: &str, count: u64) -> Option<(Range<u64>, u16)> {
        self.step(|deliveries, at| {
            let offer = deliveries.offer(Offset::ZERO, at)?;
            let end = (offer.offsets.end).min(offer.offsets.start + count.min(offer.room));
            deliveries.acquire(&offer, end, &member.into(), at);
            Some((offer.offsets.start.0..end.0, offer.deliveries + 1))
        })
    }

    fn ack(&mut self, member: &str, runs: &[(Range<u64>, Verdict)]) -> Result<(), ErrorCode> {
        let runs = runs.iter().cloned().map(|(range, verdict)| Run {
            offsets: offsets(range),
            verdict,
        });
        let runs = Vec::from_iter(runs);
        self.step(|it, at| it.acknowledge(member, &runs, at).map_err(|it| it.code))
    }

    fn pass(&mut self, millis: u64) {
        let until = self.elapsed + Duration::from_millis(millis);
        while let Some(due) = self
            .deliveries
            .next_deadline()
            .filter(|&at| at <= self.start + until)
        {
            self.elapsed = self.elapsed.max(due - self.start);
            self.step(Deliveries::handle_timeout);
        }
        self.elapsed = until;
    }

    fn fail_over(&mut self) {
        let (end, unfinished) = (self.stored.end, self.stored.changes());
        self.step(|deliveries, at| *deliveries = Deliveries::restore(end, &unfinished, at));
    }

    fn dead(&self) -> Vec<(Range<u64>, u16, Cause)> {
        let dead = self.deliveries.dead().iter();
        (dead.map(|(it, dead)| (it.start.0..it.end.0, dead.deliveries, dead.cause))).collect()
    }
}

#[test]
fn only_what_is_released_or_lapses_comes_again() {
    let mut world = World::new(&[]);
    assert_eq!(world.take("a", 10), Some((0..10, 1)));
    let runs = [(0..2, Accept), (2..4, Release), (4..5, Reject), (5..6, Gap)];
    world.ack("a", &runs).unwrap();
    assert_eq!(world.take("b", 10), Some((2..4, 2)));
    world.pass(LOCK_MS - 1);
    world.ack("a", &[(6..8, Renew)]).unwrap();
    world.ack("b", &[(2..4, Accept)]).unwrap();
    world.pass(1);
    assert_eq!(world.take("b", 10), Some((8..10, 2)));
    assert_eq!(world.take("b", 10), Some((10..20, 1)));
    assert_eq!(world.stored.start(), Offset(6));

    world.step(|deliveries, at| deliveries.release("a", at));
    assert_eq!(world.take("b", 10), Some((6..8, 2)));
}

#[test]
fn an_acknowledgement_applies_whole_or_not_at_all() {
    use ErrorCode::{InvalidRecordState, InvalidRequest};
    let mut world = World::new(&[("share.renew.acknowledge.enable", "false")]);
    for member in ["a", "a", "b"] {
        world.take(member, 5);
    }
    world.ack("a", &[(0..2, Accept), (8..9, Accept)]).unwrap();
    let before = world.stored.clone();
    for (case, bad, want) in [
        ("another member's", (9..11, Accept), InvalidRecordState),
        ("finished already", (7..9, Accept), InvalidRecordState),
        ("never acquired", (9..16, Accept), InvalidRequest),
        ("renewal is off", (9..10, Renew), InvalidRecordState),
    ] {
        assert_eq!(world.ack("a", &[(2..3, Accept), bad]), Err(want), "{case}");
        assert_eq!(world.stored, before, "{case}");
    }
    assert_eq!(
        world.ack("a", &[(0..3, Accept)]),
        Ok(()),
        "before the start"
    );
}

#[test]
fn the_window_spans_offsets_unless_the_group_backs_off() {
    for (overrides, want) in [(&[][..], None), (&[BACKOFF], Some((2000..3999, 1)))] {
        let mut world = World::new(overrides);
        assert_eq!(world.take("a", 5000), Some((0..2000, 1)));
        assert_eq!(world.take("b", 1), None);
        world.ack("a", &[(1..2000, Accept)]).unwrap();
        assert_eq!(world.take("b", 5000), want);
    }
}

#[test]
fn a_record_returns_on_schedule_through_failovers_and_then_dies() {
    let mut world = World::new(&[BACKOFF, DEAD_LETTERS, ("share.delivery.count.limit", "4")]);
    let is_due =
        |world: &mut World| world.step(|it, at| it.offer(Offset::ZERO, at).unwrap().deliveries > 0);
    for (delivery, pause) in [(1, 10_000), (2, 60_000), (3, 60_000)] {
        assert_eq!(world.take("a", 1), Some((0..1, delivery)));
        match delivery {
            2 => world.pass(LOCK_MS),
            _ => world.ack("a", &[(0..1, Release)]).unwrap(),
        }
        world.pass(pause / 2);
        world.fail_over();
        world.pass(pause / 2 - 1);
        assert!(!is_due(&mut world), "early after delivery {delivery}");
        world.pass(1);
    }
    assert_eq!(world.take("a", 1), Some((0..1, 4)));
    world.ack("a", &[(0..1, Release)]).unwrap();
    world.fail_over();
    assert_eq!(world.dead(), [(0..1, 4, Cause::TooManyDeliveries)]);
    assert_eq!(world.stored.start(), Offset(0), "not before its letter");
    world.step(|deliveries, _| deliveries.bury(offsets(0..1)));
    assert_eq!(world.stored.start(), Offset(1));
}

#[test]
fn a_million_records_flow_past_ten_thousand_that_are_held() {
    let mut world = World::new(&[BACKOFF]);
    while let Some((taken, 1)) = world.take("a", 100).filter(|(it, _)| it.start < 1_000_000) {
        let runs = [
            (taken.start..taken.start + 1, Release),
            (taken.start + 1..taken.end, Accept),
        ];
        world.ack("a", &runs).unwrap();
    }
    assert_eq!(world.stored.end, Offset(1_000_000));
    assert_eq!(world.stored.unfinished.offsets(), 10_000);
    world.fail_over();
    world.pass(10_000);
    assert_eq!(world.take("a", 100), Some((0..1, 2)));
}

#[test]
fn what_is_held_has_a_bound_and_so_has_what_short_memory_allows() {
    let mut world = World::new(&[BACKOFF]);
    for _ in 0..SPANS_MAX / 1000 {
        let (taken, _) = world.take("a", 2000).unwrap();
        let runs = taken.map(|at| (at..at + 1, [Release, Accept][at as usize % 2]));
        world.ack("a", &Vec::from_iter(runs)).unwrap();
    }
    assert_eq!(world.take("a", 1), None);
    world.pass(10_000);
    assert_eq!(world.take("a", 1), Some((0..1, 2)), "retries go on");

    let mut world = World::new(&[]);
    world.take("a", 100);
    world.pressure = Pressure::Overdrawn;
    let refused = Err(ErrorCode::UnknownServerError);
    assert_eq!(world.ack("a", &[(50..51, Accept)]), refused);
    assert_eq!(world.ack("a", &[(0..1, Release)]), refused);
    assert_eq!(world.take("a", 1), None);
    world.ack("a", &[(0..100, Accept)]).unwrap();
    assert_eq!(world.take("a", 500), Some((100..100 + FRUGAL_MAX, 1)));
}

#[test]
fn a_redriven_record_starts_afresh_and_holds_nothing_back() {
    let mut world = World::new(&[]);
    for taken in [0..2000, 2000..4000] {
        world.take("a", 2000);
        world.ack("a", &[(taken, Reject)]).unwrap();
    }
    let revived = [7, 7, 4000].map(|at| world.step(|it, _| it.revive(Offset(at))));
    assert_eq!(revived, [true, false, false]);
    assert_eq!(world.take("a", 500), Some((7..8, 1)));
    assert_eq!(world.take("a", 500), Some((4000..4500, 1)));
    world.fail_over();
    assert_eq!(world.take("a", 500), Some((7..8, 1)));
}

#[test]
fn retention_and_a_lost_tail_stall_nothing() {
    let mut world = World::new(&[BACKOFF]);
    world.take("a", 10);
    world
        .ack("a", &[(0..2, Release), (5..8, Release), (8..10, Accept)])
        .unwrap();
    world.step(|deliveries, _| deliveries.skip(offsets(0..3)));
    assert_eq!(world.stored.start(), Offset(2), "it is still locked");
    world.ack("a", &[(2..5, Accept)]).unwrap();

    world.fail_over();
    world.step(|deliveries, _| deliveries.rewind(Offset(6)));
    assert_eq!(world.stored.end, Offset(6));
    assert_eq!(world.take("a", 3), Some((6..9, 1)));
    world.pass(10_000);
    assert_eq!(world.take("a", 3), Some((5..6, 2)));

    world.step(|deliveries, _| deliveries.skip(offsets(0..50)));
    assert_eq!(world.take("a", 3), Some((50..53, 1)));
}

#[test]
fn acknowledgements_are_read_in_runs_or_refused() {
    let read = |batches: &[(i64, i64, &[i8])], renews| {
        let runs = Run::from_wire(batches.iter().copied(), renews).ok()?;
        Some(Vec::from_iter(runs.iter().map(|it| {
            (it.offsets.start.0..it.offsets.end.0, it.verdict)
        })))
    };
    let runs = vec![(0..2, Accept), (2..3, Gap), (7..1 << 63, Renew)];
    assert_eq!(
        read(&[(0, 2, &[1, 1, 0]), (7, i64::MAX, &[4])], true),
        Some(runs)
    );
    for (case, batches) in [
        ("backward", &[(3, 2, &[1][..])][..]),
        ("negative", &[(-1, 2, &[1])]),
        ("overlapping", &[(0, 2, &[1]), (2, 3, &[1])]),
        ("no type", &[(0, 0, &[])]),
        ("too few types", &[(0, 2, &[1, 1])]),
        ("an unknown type", &[(0, 0, &[5])]),
        ("a renewal that is not announced", &[(0, 0, &[4])]),
    ] {
        assert_eq!(read(batches, false), None, "{case}");
    }
}
