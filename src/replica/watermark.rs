//! A partition's high watermark, and the produces and fetches that wait for it to move.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use crate::types::{ErrorCode, Offset, Refusal};

/// The offset waited for, and a number that tells its waiters apart.
type Ticket = (Offset, u64);

pub struct Watermark {
    offset: AtomicU64,
    closed: AtomicBool,
    waiters: Mutex<Waiters>,
}

#[derive(Default)]
struct Waiters {
    wakers: BTreeMap<Ticket, Waker>,
    next_number: u64,
}

impl Watermark {
    pub fn at(offset: Offset) -> Self {
        Self {
            offset: offset.0.into(),
            closed: false.into(),
            waiters: Mutex::default(),
        }
    }

    pub fn get(&self) -> Offset {
        Offset(self.offset.load(Acquire))
    }

    /// It never falls. Those who can now go on are given to `wake`.
    pub fn raise(&self, to: Offset, mut wake: impl FnMut(Waker)) {
        let mut waiters = self.waiters.lock();
        self.offset.store(self.get().max(to).0, Release);
        while let Some(first) = waiters.wakers.first_entry()
            && first.key().0 <= to
        {
            wake(first.remove());
        }
    }

    /// Fails every wait that is not yet over, now and from now on.
    pub fn close(&self) {
        let mut waiters = self.waiters.lock();
        self.closed.store(true, Release);
        let wakers = std::mem::take(&mut waiters.wakers);
        wakers.into_values().for_each(Waker::wake);
    }

    pub fn reached(&self, offset: Offset) -> Reached<'_> {
        Reached {
            watermark: self,
            offset,
            registered: None,
        }
    }

    fn outcome(&self, offset: Offset) -> Option<Result<(), Refusal>> {
        if self.get() >= offset {
            return Some(Ok(()));
        }
        let gone = || Err(ErrorCode::NotLeaderOrFollower.into());
        self.closed.load(Acquire).then(gone)
    }
}

/// Resolves once the watermark is at `offset`. Dropping it leaves nothing behind.
pub struct Reached<'a> {
    watermark: &'a Watermark,
    offset: Offset,
    registered: Option<(Ticket, Waker)>,
}

impl Future for Reached<'_> {
    type Output = Result<(), Refusal>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (watermark, offset) = (self.watermark, self.offset);
        if let Some(outcome) = watermark.outcome(offset) {
            // Whoever moved it removes our ticket.
            self.registered = None;
            return Poll::Ready(outcome);
        }
        if (self.registered.as_ref()).is_some_and(|(_, waker)| waker.will_wake(cx.waker())) {
            return Poll::Pending;
        }
        let mut waiters = watermark.waiters.lock();
        if let Some(outcome) = watermark.outcome(offset) {
            return Poll::Ready(outcome);
        }
        waiters.next_number += 1;
        let fresh = (offset, waiters.next_number);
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
    fn a_wait_ends_when_its_offset_is_reached_or_the_partition_closes() {
        let watermark = Watermark::at(Offset(3));
        let mut waits = [3, 5, 9].map(|offset| watermark.reached(Offset(offset)));
        let mut poll = |at: usize| (&mut waits[at]).now_or_never().map(|ended| ended.is_ok());
        assert_eq!([poll(0), poll(1), poll(2)], [Some(true), None, None]);

        let mut woken = 0;
        watermark.raise(Offset(5), |_| woken += 1);
        watermark.raise(Offset(4), |_| woken += 1);
        assert_eq!((woken, watermark.get()), (1, Offset(5)));
        assert_eq!([poll(1), poll(2)], [Some(true), None]);

        watermark.close();
        assert_eq!(poll(2), Some(false));
    }

    #[test]
    fn an_abandoned_wait_is_forgotten() {
        let watermark = Watermark::at(Offset(0));
        assert!(watermark.reached(Offset(1)).now_or_never().is_none());
        assert!(watermark.waiters.lock().wakers.is_empty());
    }
}
