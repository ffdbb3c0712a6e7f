//! Random workers, failovers and redrives, against a state for each record.

use super::*;

const MEMBERS: [&str; 3] = ["a", "b", "c"];
const DELIVERIES_MAX: u16 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    /// From this time on, after this many failures.
    Waiting(Duration, u16),
    /// By this member, until this time, after this many failures.
    Locked(&'static str, Duration, u16),
    Dead,
    Finished,
}

struct Model {
    world: World,
    records: Vec<State>,
    random: fastrand::Rng,
}

impl Model {
    fn failed(&self, at: Duration, failures: u16) -> State {
        match failures + 1 {
            DELIVERIES_MAX => State::Dead,
            failures => State::Waiting(at + self.world.config.pause(failures), failures),
        }
    }

    fn acquire(&mut self, member: &'static str) {
        let now = self.world.elapsed;
        let is_ready = |it: &State| matches!(it, State::Waiting(due, _) if *due <= now);
        let first = self
            .records
            .iter()
            .position(is_ready)
            .unwrap_or(self.records.len());
        let Some((taken, delivery)) = self.world.take(member, self.random.u64(1..20)) else {
            return;
        };
        assert_eq!(taken.start, first as u64, "the oldest goes first");
        let length = self.records.len().max(taken.end as usize);
        self.records
            .resize(length, State::Waiting(Duration::ZERO, 0));
        for record in &mut self.records[taken.start as usize..taken.end as usize] {
            assert!(
                is_ready(record) && matches!(record, State::Waiting(_, it) if *it + 1 == delivery)
            );
            *record = State::Locked(member, now + self.world.config.lock_duration, delivery - 1);
        }
    }

    fn acknowledge(&mut self, member: &'static str) {
        let (now, mut runs) = (self.world.elapsed, Vec::new());
        for at in 0..self.records.len() {
            if let State::Locked(holder, _, failures) = self.records[at]
                && holder == member
                && self.random.u8(..4) > 0
            {
                let verdict = [Accept, Accept, Release, Reject, Renew][self.random.usize(..5)];
                self.records[at] = match verdict {
                    Release => self.failed(now, failures),
                    Reject => State::Dead,
                    Renew => State::Locked(member, now + self.world.config.lock_duration, failures),
                    Accept | Gap => State::Finished,
                };
                runs.push((at as u64..at as u64 + 1, verdict));
            }
        }
        self.world.ack(member, &runs).unwrap();
    }

    /// Replaces the state of each record that is locked.
    fn unlock(&mut self, new: impl Fn(&Self, &str, Duration, u16) -> Option<State>) {
        for at in 0..self.records.len() {
            if let State::Locked(member, until, failures) = self.records[at] {
                self.records[at] = new(self, member, until, failures).unwrap_or(self.records[at]);
            }
        }
    }

    fn step(&mut self) {
        let member = MEMBERS[self.random.usize(..MEMBERS.len())];
        let (now, any) = (self.world.elapsed, self.random.usize(..=self.records.len()));
        match self.random.u8(..20) {
            0..7 => self.acquire(member),
            7..14 => self.acknowledge(member),
            14 => {
                self.world
                    .step(|deliveries, at| deliveries.release(member, at));
                self.unlock(|it, holder, _, failures| {
                    (holder == member).then(|| it.failed(now, failures))
                });
            }
            15 => {
                self.world.fail_over();
                self.unlock(|_, _, _, failures| Some(State::Waiting(Duration::ZERO, failures)));
            }
            16 => {
                self.world
                    .step(|deliveries, _| deliveries.bury(offsets(0..any as u64)));
                let dead = self.records[..any]
                    .iter_mut()
                    .filter(|it| **it == State::Dead);
                dead.for_each(|record| *record = State::Finished);
            }
            17 => {
                let is_revived = self.world.step(|it, _| it.revive(Offset(any as u64)));
                assert_eq!(is_revived, self.records.get(any) == Some(&State::Finished));
                if is_revived {
                    self.records[any] = State::Waiting(Duration::ZERO, 0);
                }
            }
            _ => {
                self.world.pass(self.random.u64(..LOCK_MS));
                let now = self.world.elapsed;
                self.unlock(|it, _, until, failures| {
                    (until <= now).then(|| it.failed(until, failures))
                });
            }
        }
    }

    fn check_ledger(&self) {
        let stored = &self.world.stored;
        for (at, record) in (0..).zip(&self.records) {
            let is_listed = stored
                .unfinished
                .within(offsets(at..at + 1))
                .next()
                .is_some();
            let is_finished = Offset(at) < stored.end && !is_listed;
            assert_eq!(is_finished, *record == State::Finished, "offset {at}");
        }
    }
}

#[test]
fn every_record_is_where_its_own_history_puts_it() {
    for seed in 0..40 {
        println!("seed {seed}");
        let limit = ("share.delivery.count.limit", "3");
        let window = ("share.partition.max.record.locks", "100");
        let overrides = [DEAD_LETTERS, limit, window, BACKOFF];
        let mut model = Model {
            world: World::new(&overrides[..3 + seed as usize % 2]),
            records: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
        };
        for _ in 0..30 {
            (0..10).for_each(|_| model.step());
            model.check_ledger();
        }
        assert!(model.records.contains(&State::Finished));
    }
}
