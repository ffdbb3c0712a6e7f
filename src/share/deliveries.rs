//! Where each record of a partition stands with one share group.
//!
//! | A record that is | becomes | when |
//! | --- | --- | --- |
//! | new, or ready | locked | a member acquires it |
//! | locked | finished | it is accepted |
//! | locked | ready, or with a back-off held | it is released, or its lock lapses |
//! | held | ready | its time has come |
//! | locked | dead, or with no dead-letter topic finished | it is rejected, or fails too often |
//! | dead | finished | its dead letter is durable |
//! | finished | ready | it is redriven |
//!
//! Only unfinished records are kept, in spans, so a batch that is acquired and accepted whole costs
//! the same however many records it has.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::{Run, Verdict};
use crate::config::ShareConfig;
use crate::coordinator::group::share::{Cause, Change, Unfinished, Wait};
use crate::metrics::{Fate, Fates};
use crate::types::{ErrorCode, Offset, Refusal, Spans, Timestamp};

/// With this many spans unfinished, no new record is delivered.
pub(super) const SPANS_MAX: usize = 100_000;

/// What a partition may keep, in spans and locked records, however short memory is.
pub(super) const FRUGAL_MAX: u64 = 64;

/// How far past the window a fetch may go, to finish the batch that it is in.
const OVERSHOOT_MAX: u64 = 10_000;

/// About what a span takes in memory.
const SPAN_BYTES: usize = 128;

/// The group's settings, and the time.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub config: &'a ShareConfig,
    pub now: Instant,
    pub timestamp: Timestamp,
    pub pressure: Pressure,
}

/// On the memory for unfinished records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pressure {
    None,
    /// Few new records are delivered.
    Crowded,
    /// Nor may those that are out be split further.
    Overdrawn,
}

/// Records that could be acquired next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub offsets: Range<Offset>,
    /// How many of them the window has room for. The rest may only complete a batch.
    pub room: u64,
    /// Those so far.
    pub deliveries: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dead {
    pub deliveries: u16,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq)]
struct Lock {
    member: Arc<str>,
    until: Instant,
    deliveries: u16,
}

#[derive(Debug, Default)]
pub struct Deliveries {
    /// No record from here on has been delivered.
    end: Offset,
    /// Unfinished records before this were redriven, and do not hold the window back.
    floor: Offset,
    /// These two have each record's deliveries so far.
    ready: Spans<u16>,
    held: Spans<u16>,
    locked: Spans<Lock>,
    dead: Spans<Dead>,
    /// When which of the held records are ready.
    dues: BinaryHeap<Reverse<(Instant, Offset, Offset)>>,
    /// No lock lapses before this.
    next_lapse: Option<Instant>,
    /// Not stored yet.
    changes: Vec<Change>,
    fates: Fates,
}

impl Deliveries {
    pub fn restore(end: Offset, unfinished: &[Change], at: Moment) -> Self {
        let mut restored = Self {
            end,
            ..Self::default()
        };
        for (offsets, state) in unfinished.iter().cloned() {
            let Some(Unfinished { deliveries, wait }) = state else {
                continue;
            };
            match wait {
                Wait::Member => restored.ready.insert(offsets, deliveries),
                Wait::DeadLetter(cause) => {
                    restored.dead.insert(offsets, Dead { deliveries, cause })
                }
                Wait::Time(due) => {
                    // The last leader's clock may have been far ahead.
                    let pause = due.since(at.timestamp).min(at.config.pause(deliveries));
                    restored.hold(offsets, deliveries, at.now + pause);
                }
            }
        }
        restored.handle_timeout(at);
        restored
    }

    pub fn end(&self) -> Offset {
        self.end
    }

    /// The next records from `from` on that a member could have, if the log has them.
    pub fn offer(&self, from: Offset, at: Moment) -> Option<Offer> {
        let backs_off = !at.config.backoff.is_empty();
        let unlocked = at.config.window.saturating_sub(self.locked.offsets());
        if let Some((offsets, &deliveries)) = self.ready.first_from(from) {
            let is_counted = backs_off || offsets.start < self.floor;
            let room = if is_counted { unlocked } else { u64::MAX };
            return (room > 0).then_some(Offer {
                offsets,
                room,
                deliveries,
            });
        }
        // Kafka's window spans offsets, so one record that is held would stall it.
        let mut room = match backs_off {
            true => unlocked,
            false => (at.config.window).saturating_sub(self.end.since(self.first_from(self.floor))),
        };
        let mut reach = room + OVERSHOOT_MAX;
        if self.is_full(at) {
            room = room.min(FRUGAL_MAX.saturating_sub(self.spans() as u64 + self.locked.offsets()));
            reach = room;
        }
        (room > 0).then(|| Offer {
            offsets: self.end..self.end + reach,
            room,
            deliveries: 0,
        })
    }

    /// Locks the first part of an offer, which ends at `end`.
    pub fn acquire(&mut self, offer: &Offer, end: Offset, member: &Arc<str>, at: Moment) {
        let offsets = offer.offsets.start..end;
        self.ready.remove(offsets.clone());
        self.end = self.end.max(end);
        self.lock(offsets, member.clone(), offer.deliveries + 1, at);
    }

    /// Finishes offsets that have nothing to deliver, such as markers and what retention took.
    /// They must not begin after [`Self::end`].
    pub fn skip(&mut self, offsets: Range<Offset>) {
        let new = self.end..offsets.end;
        self.end = self.end.max(offsets.end);
        let waiting = [&mut self.ready, &mut self.held].map(|it| it.remove(offsets.clone()));
        let waiting = waiting.into_iter().flatten().map(|(offsets, _)| offsets);
        let skipped = waiting.chain([new]).filter(|offsets| !offsets.is_empty());
        self.changes.extend(skipped.map(|offsets| (offsets, None)));
    }

    /// Forgets all from `end` on, since the log has lost those records and will have others there.
    /// For one that was just restored.
    pub fn rewind(&mut self, end: Offset) {
        if end < self.end {
            let lost = end..mem::replace(&mut self.end, end);
            self.ready.remove(lost.clone());
            self.held.remove(lost.clone());
            self.dead.remove(lost.clone());
            let dues = self
                .dues
                .drain()
                .filter(|Reverse((_, from, _))| *from < end);
            let clip = |Reverse((due, from, to)): Reverse<(_, _, Offset)>| {
                Reverse((due, from, to.min(end)))
            };
            self.dues = dues.map(clip).collect();
            self.changes.push((lost, Some(Unfinished::default())));
        }
    }

    /// Applies all of `runs` or none. As in Kafka, what lies before the first unfinished record is
    /// passed over.
    pub fn acknowledge(&mut self, member: &str, runs: &[Run], at: Moment) -> Result<(), Refusal> {
        let start = self.first_from(Offset::ZERO);
        for run in runs {
            self.check(member, run, start, at)?;
        }
        for run in runs {
            for (offsets, lock) in self.locked.remove(run.offsets.clone()) {
                match run.verdict {
                    Verdict::Gap => self.changes.push((offsets, None)),
                    Verdict::Accept => {
                        self.fates.add(Fate::Accepted, &offsets);
                        self.changes.push((offsets, None));
                    }
                    Verdict::Release => self.fail(offsets, lock.deliveries, Fate::Released, at),
                    Verdict::Reject => {
                        self.fates.add(Fate::Rejected, &offsets);
                        self.give_up(offsets, lock.deliveries, Cause::Rejected, at);
                    }
                    Verdict::Renew => self.lock(offsets, lock.member, lock.deliveries, at),
                }
            }
        }
        Ok(())
    }

    fn check(&self, member: &str, run: &Run, start: Offset, at: Moment) -> Result<(), Refusal> {
        let refuse = |code, reason: &'static str| Err(Refusal::new(code, reason));
        let offsets = run.offsets.start.max(start)..run.offsets.end;
        if offsets.is_empty() {
            return Ok(());
        }
        if offsets.end > self.end && start < self.end {
            let reason = "The offsets reach past the records that were acquired.";
            return refuse(ErrorCode::InvalidRequest, reason);
        }
        let locks = self.locked.within(offsets.clone());
        let own = locks.filter(|(_, lock)| &*lock.member == member);
        if own.map(|(it, _)| it.end.since(it.start)).sum::<u64>() < offsets.end.since(offsets.start)
        {
            let reason = "The member does not hold these records. Their locks may have lapsed.";
            return refuse(ErrorCode::InvalidRecordState, reason);
        }
        if run.verdict == Verdict::Renew && !at.config.may_renew {
            let reason = "Renewing acquisition locks is not enabled for the group.";
            return refuse(ErrorCode::InvalidRecordState, reason);
        }
        let cuts = |offset| self.locked.around(offset).is_some();
        let finishes = matches!(run.verdict, Verdict::Accept | Verdict::Gap);
        if at.pressure == Pressure::Overdrawn
            && self.spans() as u64 + self.locked.offsets() > FRUGAL_MAX
            && (cuts(offsets.start) || (cuts(offsets.end) && !finishes))
        {
            let reason = "The broker has no memory for more unfinished records: raise \
                          klamm.memory.bytes.";
            return refuse(ErrorCode::UnknownServerError, reason);
        }
        Ok(())
    }

    /// Releases all that a member holds.
    pub fn release(&mut self, member: &str, at: Moment) {
        for (offsets, lock) in self.locked.remove_if(|lock| &*lock.member == member) {
            self.fail(offsets, lock.deliveries, Fate::Released, at);
        }
    }

    /// When to call [`Self::handle_timeout`]. It may be early, but is never late.
    pub fn next_deadline(&self) -> Option<Instant> {
        let due = self.dues.peek().map(|&Reverse((due, ..))| due);
        due.into_iter().chain(self.next_lapse).min()
    }

    pub fn handle_timeout(&mut self, at: Moment) {
        if self.next_lapse.is_some_and(|lapse| lapse <= at.now) {
            for (offsets, lock) in self.locked.remove_if(|lock| lock.until <= at.now) {
                self.fail(offsets, lock.deliveries, Fate::Lapsed, at);
            }
            self.next_lapse = self.locked.iter().map(|(_, lock)| lock.until).min();
        }
        while let Some(&Reverse((due, start, end))) = self.dues.peek()
            && due <= at.now
        {
            self.dues.pop();
            for (offsets, deliveries) in self.held.remove(start..end) {
                self.ready.insert(offsets, deliveries);
            }
        }
    }

    /// The records that are owed dead letters.
    pub fn dead(&self) -> &Spans<Dead> {
        &self.dead
    }

    /// Finishes records whose dead letters are durable, or no longer wanted.
    pub fn bury(&mut self, offsets: Range<Offset>) {
        let buried = self.dead.remove(offsets).into_iter();
        (self.changes).extend(buried.map(|(offsets, _)| (offsets, None)));
    }

    /// Has a finished record delivered as if it were new. `false` if it is not finished.
    pub fn revive(&mut self, offset: Offset) -> bool {
        let is_finished = self.first_from(offset) > offset;
        if is_finished {
            self.floor = self.first_from(self.floor);
            let offsets = offset..offset + 1;
            self.fates.add(Fate::Redriven, &offsets);
            self.ready.insert(offsets.clone(), 0);
            self.changes.push((offsets, Some(Unfinished::default())));
        }
        is_finished
    }

    /// Whether it should take on no more than it must.
    pub fn is_full(&self, at: Moment) -> bool {
        at.pressure >= Pressure::Crowded || self.spans() >= SPANS_MAX
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        self.spans() * SPAN_BYTES
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// What must be stored, in order.
    pub fn take_changes(&mut self) -> Vec<Change> {
        mem::take(&mut self.changes)
    }

    pub fn take_fates(&mut self) -> Fates {
        mem::take(&mut self.fates)
    }

    /// Neighbours that are held until different times have a span together, but a due each.
    fn spans(&self) -> usize {
        self.ready.len()
            + self.held.len().max(self.dues.len())
            + self.locked.len()
            + self.dead.len()
    }

    /// The first unfinished offset from `from` on, or the end.
    fn first_from(&self, from: Offset) -> Offset {
        let firsts = [
            self.ready.first_from(from).map(|(it, _)| it.start),
            self.held.first_from(from).map(|(it, _)| it.start),
            self.locked.first_from(from).map(|(it, _)| it.start),
            self.dead.first_from(from).map(|(it, _)| it.start),
        ];
        firsts.into_iter().flatten().fold(self.end, Offset::min)
    }

    fn lock(&mut self, offsets: Range<Offset>, member: Arc<str>, deliveries: u16, at: Moment) {
        let until = at.now + at.config.lock_duration;
        self.next_lapse = Some(self.next_lapse.map_or(until, |lapse| lapse.min(until)));
        let lock = Lock {
            member,
            until,
            deliveries,
        };
        self.locked.insert(offsets, lock);
    }

    fn hold(&mut self, offsets: Range<Offset>, deliveries: u16, due: Instant) {
        self.dues.push(Reverse((due, offsets.start, offsets.end)));
        self.held.insert(offsets, deliveries);
    }

    fn fail(&mut self, offsets: Range<Offset>, deliveries: u16, fate: Fate, at: Moment) {
        self.fates.add(fate, &offsets);
        if deliveries >= at.config.deliveries_max {
            self.fates.add(Fate::Exhausted, &offsets);
            return self.give_up(offsets, deliveries, Cause::TooManyDeliveries, at);
        }
        let pause = at.config.pause(deliveries);
        let wait = if pause.is_zero() {
            self.ready.insert(offsets.clone(), deliveries);
            Wait::Member
        } else {
            self.hold(offsets.clone(), deliveries, at.now + pause);
            Wait::Time(at.timestamp + pause)
        };
        (self.changes).push((offsets, Some(Unfinished { deliveries, wait })));
    }

    fn give_up(&mut self, offsets: Range<Offset>, deliveries: u16, cause: Cause, at: Moment) {
        let state = at.config.dead_letter_topic.as_ref().map(|_| {
            self.dead
                .insert(offsets.clone(), Dead { deliveries, cause });
            let wait = Wait::DeadLetter(cause);
            Unfinished { deliveries, wait }
        });
        self.changes.push((offsets, state));
    }
}
