//! A partition's high watermark, and the produces and fetches that wait for it to move.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use crate::types::{ErrorCode, Offset, Refusal};

/// The offset waited for, and a number that tells its waiters apart.
type Ticket = (Offset, u32);

/// An offset for the high watermark to reach before it is next interrupted. After a change of
/// leader, the same offset may hold another record.
#[derive(Clone, Copy, Debug)]
pub struct Goal {
    offset: Offset,
    spell: u32,
}

pub struct Watermark {
    offset: AtomicU64,
    /// Counts the interruptions.
    spell: AtomicU32,
    waiters: Mutex<Waiters>,
}

struct Waiters {
    wakers: BTreeMap<Ticket, Waker>,
    next_number: u32,
    /// Why the last spell ended, and where.
    reason: ErrorCode,
    ended_at: Offset,
}

impl Watermark {
    pub fn at(offset: Offset) -> Self {
        Self {
            offset: offset.0.into(),
            spell: 0.into(),
            waiters: Mutex::new(Waiters {
                wakers: BTreeMap::new(),
                next_number: 0,
                reason: ErrorCode::NotLeaderOrFollower,
                ended_at: Offset::ZERO,
            }),
        }
    }

    pub fn get(&self) -> Offset {
        Offset(self.offset.load(Acquire))
    }

    /// Those who can now go on are given to `wake`. A lower offset changes nothing.
    pub fn raise(&self, to: Offset, mut wake: impl FnMut(Waker)) {
        let mut waiters = self.waiters.lock();
        self.offset.store(self.get().max(to).0, Release);
        while let Some(first) = waiters.wakers.first_entry()
            && first.key().0 <= to
        {
            wake(first.remove());
        }
    }

    /// Fails every goal that has been set and not reached.
    pub fn interrupt(&self, reason: ErrorCode) {
        let mut waiters = self.waiters.lock();
        (waiters.reason, waiters.ended_at) = (reason, self.get());
        self.spell.fetch_add(1, Release);
        let wakers = std::mem::take(&mut waiters.wakers);
        wakers.into_values().for_each(Waker::wake);
    }

    /// Brings it within a log that has been cut back or emptied, and so may lower it.
    pub fn confine(&self, log: RangeInclusive<Offset>) {
        let offset = self.get().clamp(*log.start(), *log.end());
        self.interrupt(ErrorCode::NotLeaderOrFollower);
        self.offset.store(offset.0, Release);
    }

    pub fn goal(&self, offset: Offset) -> Goal {
        let spell = self.spell.load(Acquire);
        Goal { offset, spell }
    }

    pub fn reached(&self, goal: Goal) -> Reached<'_> {
        Reached {
            watermark: self,
            goal,
            registered: None,
        }
    }
}

/// Resolves once the watermark is at its goal. Dropping it leaves nothing behind.
pub struct Reached<'a> {
    watermark: &'a Watermark,
    goal: Goal,
    registered: Option<(Ticket, Waker)>,
}

impl Future for Reached<'_> {
    type Output = Result<(), Refusal>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (watermark, goal) = (self.watermark, self.goal);
        // In this order, the offset is from the goal's spell if that still lasts.
        let is_reached = watermark.get() >= goal.offset;
        if watermark.spell.load(Acquire) == goal.spell {
            if is_reached {
                // Whoever moved it removes our ticket.
                self.registered = None;
                return Poll::Ready(Ok(()));
            }
            if (self.registered.as_ref()).is_some_and(|(_, waker)| waker.will_wake(cx.waker())) {
                return Poll::Pending;
            }
        }
        let mut waiters = watermark.waiters.lock();
        match watermark.spell.load(Acquire).wrapping_sub(goal.spell) {
            0 if watermark.get() >= goal.offset => return Poll::Ready(Ok(())),
            0 => {}
            1 if waiters.ended_at >= goal.offset => return Poll::Ready(Ok(())),
            _ => return Poll::Ready(Err(waiters.reason.into())),
        }
        waiters.next_number = waiters.next_number.wrapping_add(1);
        let fresh = (goal.offset, waiters.next_number);
        let ticket = self.registered.take().map_or(fresh, |(ticket, _)| ticket);
        waiters.wakers.insert(ticket, cx.waker().clone());
        self.registered = Some((ticket, cx.waker().clone()));
        Poll::Pending
    }
}

impl Drop for Reached<'_> {
    fn drop(&mut self) {
        if let Some((ticket, _)) = &self.registered {
            self.watermark.waiters.lock().wakers.remove(ticket);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_wait_ends_when_its_offset_is_reached_or_it_is_interrupted() {
        let watermark = Watermark::at(Offset(3));
        let mut waits = [3, 5, 9].map(|offset| watermark.reached(watermark.goal(Offset(offset))));
        let mut poll = |at: usize| (&mut waits[at]).now_or_never().map(|ended| ended.is_ok());
        assert_eq!([poll(0), poll(1), poll(2)], [Some(true), None, None]);

        let mut woken = 0;
        watermark.raise(Offset(5), |_| woken += 1);
        watermark.raise(Offset(4), |_| woken += 1);
        assert_eq!((woken, watermark.get()), (1, Offset(5)));
        assert_eq!([poll(1), poll(2)], [Some(true), None]);

        watermark.interrupt(ErrorCode::NotLeaderOrFollower);
        assert_eq!(poll(2), Some(false));
    }

    #[test]
    fn a_goal_counts_only_what_was_reached_before_the_interruption() {
        let watermark = Watermark::at(Offset(5));
        let goals = [5, 6].map(|offset| watermark.goal(Offset(offset)));
        watermark.interrupt(ErrorCode::NotEnoughReplicasAfterAppend);
        watermark.raise(Offset(9), drop);
        let outcomes = goals.map(|goal| watermark.reached(goal).now_or_never().unwrap());
        let failed = Err(ErrorCode::NotEnoughReplicasAfterAppend.into());
        assert_eq!(outcomes, [Ok(()), failed]);
    }

    #[test]
    fn an_abandoned_wait_is_forgotten() {
        let watermark = Watermark::at(Offset(0));
        let goal = watermark.goal(Offset(1));
        assert!(watermark.reached(goal).now_or_never().is_none());
        assert!(watermark.waiters.lock().wakers.is_empty());
    }
}
