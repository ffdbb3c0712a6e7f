//! A fixed amount of something scarce, such as memory or connections, that clients lease.
//!
//! Nobody waits for a lease while holding one of the same share, so there is no deadlock. A holder
//! that has stopped making progress says so, and is told to give up when another needs the room.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::monotonic;

/// For this long after an eviction, those who wait are taken to be mostly stalled too.
const SUSPICION_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Share(Arc<Ledger>);

struct Ledger {
    limit: usize,
    /// Changed only under the lock, and read without it.
    used: AtomicUsize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<(usize, oneshot::Sender<Lease>)>,
    /// The oldest and the newest take turns: nobody starves, and a crowd that will stall does not
    /// have to be evicted to the last before a later client is served.
    newest_is_next: bool,
    /// In the order in which they stalled.
    stalled: BTreeMap<u64, (usize, CancellationToken)>,
    stalls: u64,
    last_eviction: Option<Instant>,
}

/// Part of a [`Share`], until it is dropped.
pub struct Lease {
    share: Share,
    amount: usize,
    stall: Option<u64>,
}

/// A place in the queue for a [`Lease`].
pub struct Claim(oneshot::Receiver<Lease>);

impl Share {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Ledger {
            limit,
            used: AtomicUsize::new(0),
            state: Mutex::default(),
        }))
    }

    pub fn limit(&self) -> usize {
        self.0.limit
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    pub fn has_room_for(&self, amount: usize) -> bool {
        self.used() + amount <= self.limit()
    }

    pub fn has_stalled(&self) -> bool {
        !self.0.state.lock().stalled.is_empty()
    }

    /// `None` if there is no room, or others are waiting for it.
    pub fn try_lease(&self, amount: usize) -> Option<Lease> {
        if !self.has_room_for(amount) {
            return None;
        }
        let state = self.0.state.lock();
        (state.waiting.is_empty() && self.has_room_for(amount)).then(|| self.grant(amount))
    }

    /// Queues for `amount`, or for the whole share if that is less.
    pub fn claim(&self, amount: usize) -> Claim {
        let (sender, receiver) = oneshot::channel();
        let mut state = self.0.state.lock();
        state.waiting.push_back((amount.min(self.limit()), sender));
        self.settle(state);
        Claim(receiver)
    }

    /// Counts what is in use already, room or not. `None` once others are half as much again over
    /// the limit.
    pub fn overdraw(&self, amount: usize) -> Option<Lease> {
        let state = self.0.state.lock();
        let lease = (self.used() < self.limit() / 2 * 3).then(|| self.grant(amount));
        self.settle(state);
        lease
    }

    /// The caller holds the lock.
    fn grant(&self, amount: usize) -> Lease {
        self.0.used.store(self.used() + amount, Relaxed);
        Lease {
            share: self.clone(),
            amount,
            stall: None,
        }
    }

    /// Serves the queue, and evicts as many of the stalled as its next claim needs.
    fn settle(&self, mut state: MutexGuard<'_, State>) {
        let mut granted = Vec::new();
        let wanted = loop {
            let last = state.waiting.len().saturating_sub(1);
            let at = if state.newest_is_next { last } else { 0 };
            match state.waiting.get(at) {
                None => break 0,
                Some((_, claim)) if claim.is_closed() => drop(state.waiting.remove(at)),
                Some((amount, _)) if !self.has_room_for(*amount) => break *amount,
                Some(_) => {
                    let (amount, claim) = state.waiting.remove(at).expect("just seen");
                    granted.push((claim, self.grant(amount)));
                    state.newest_is_next ^= true;
                }
            }
        };
        state.evict((self.used() + wanted).saturating_sub(self.limit()));
        // A lease that nobody receives is dropped, which takes the lock.
        drop(state);
        for (claim, lease) in granted {
            let _ = claim.send(lease);
        }
    }
}

impl State {
    /// Those told earlier stay listed until they have gone, and count toward the shortage.
    fn evict(&mut self, mut shortage: usize) {
        for (amount, holder) in self.stalled.values() {
            if shortage == 0 {
                break;
            }
            shortage = shortage.saturating_sub(*amount);
            holder.cancel();
            self.last_eviction = Some(monotonic());
        }
    }
}

impl Lease {
    pub fn amount(&self) -> usize {
        self.amount
    }

    /// Whether more than half of its share is leased.
    pub fn is_crowded(&self) -> bool {
        self.share.used() > self.share.limit() / 2
    }

    /// Whether a busy holder should give it back between two uses. It need not make way for clients
    /// that will only stall.
    pub fn is_wanted_back(&self) -> bool {
        self.is_crowded() && {
            let last_eviction = self.share.0.state.lock().last_eviction;
            last_eviction.is_none_or(|at| monotonic() - at > SUSPICION_TIME)
        }
    }

    /// Offers it to others: `holder` is cancelled if they need it, and must then drop it.
    pub fn stall(&mut self, holder: &CancellationToken) {
        if self.stall.is_none() {
            let mut state = self.share.0.state.lock();
            state.stalls += 1;
            let stall = *self.stall.insert(state.stalls);
            state.stalled.insert(stall, (self.amount, holder.clone()));
            self.share.settle(state);
        }
    }

    /// Takes back the offer that [`Lease::stall`] made.
    pub fn resume(&mut self) {
        if let Some(stall) = self.stall.take() {
            self.share.0.state.lock().stalled.remove(&stall);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.share.0.state.lock();
        if let Some(stall) = self.stall {
            state.stalled.remove(&stall);
        }
        (self.share.0.used).store(self.share.used() - self.amount, Relaxed);
        self.share.settle(state);
    }
}

impl Future for Claim {
    type Output = Lease;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Lease> {
        let granted = Pin::new(&mut self.0).poll(cx);
        granted.map(|lease| lease.expect("a share outlives the leases that a claim waits for"))
    }
}
