//! The recent past, in steps of equal length.

use std::time::{Duration, Instant};

#[derive(Clone, Debug)]
pub struct Ring<T, const N: usize> {
    slots: [T; N],
    newest: usize,
    /// When the newest slot began.
    began: Instant,
    step: Duration,
}

impl<T: Copy + Default, const N: usize> Ring<T, N> {
    pub fn new(step: Duration, now: Instant) -> Self {
        Self {
            slots: [T::default(); N],
            newest: 0,
            began: now,
            step,
        }
    }

    /// Forgets what has grown too old, and returns the slot for `now`.
    pub fn advance(&mut self, now: Instant) -> &mut T {
        for _ in 0..N {
            if now - self.began < self.step {
                return &mut self.slots[self.newest];
            }
            self.began += self.step;
            self.newest = (self.newest + N - 1) % N;
            self.slots[self.newest] = T::default();
        }
        self.began = now;
        &mut self.slots[self.newest]
    }

    pub fn newest_first(&self) -> impl Iterator<Item = T> {
        let (older, newer) = self.slots.split_at(self.newest);
        newer.iter().chain(older).copied()
    }

    pub fn each_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut()
    }
}
