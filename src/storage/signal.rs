//! How steps ask for one another, whoever drives them.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// Wakes one thread, which takes all the raises so far at once.
#[derive(Default)]
pub struct Signal {
    counts: Mutex<Counts>,
    wake: Condvar,
}

#[derive(Default)]
struct Counts {
    raised: usize,
    awaited: usize,
    marked: usize,
}

impl Signal {
    pub fn raise(&self) {
        let mut counts = self.counts.lock();
        counts.raised += 1;
        if counts.raised == counts.awaited {
            drop(counts);
            self.wake.notify_one();
        }
    }

    /// Waits until it is raised, which it says, or until `deadline`.
    pub fn wait(&self, deadline: Option<Instant>) -> bool {
        self.gather(1, deadline);
        self.take() > 0
    }

    pub fn take(&self) -> usize {
        std::mem::take(&mut self.counts.lock().raised)
    }

    /// Waits until it has been raised so many times or until `deadline`, and takes nothing.
    pub fn gather(&self, raises: usize, deadline: Option<Instant>) {
        let mut counts = self.counts.lock();
        counts.awaited = raises;
        let too_few = |counts: &mut Counts| counts.raised < raises;
        match deadline {
            Some(deadline) => drop(self.wake.wait_while_until(&mut counts, too_few, deadline)),
            None => self.wake.wait_while(&mut counts, too_few),
        }
    }

    /// Notes the count of raises for [`Self::marked`], before the caller provokes more.
    pub fn mark(&self) {
        let mut counts = self.counts.lock();
        counts.marked = counts.raised;
    }

    pub fn marked(&self) -> usize {
        self.counts.lock().marked
    }
}

#[derive(Default)]
pub struct Signals {
    pub commit: Signal,
    /// Write-back, checkpoints and spare journal files.
    pub upkeep: Signal,
    pub trash: Signal,
    pub read_ahead: Signal,
    checkpoint_delay: Mutex<Option<Duration>>,
}

impl Signals {
    pub fn checkpoint_within(&self, delay: Duration) {
        let mut asked = self.checkpoint_delay.lock();
        *asked = Some(asked.map_or(delay, |asked| asked.min(delay)));
        self.upkeep.raise();
    }

    /// The shortest delay asked for since the last call.
    pub fn take_checkpoint_delay(&self) -> Option<Duration> {
        self.checkpoint_delay.lock().take()
    }
}
