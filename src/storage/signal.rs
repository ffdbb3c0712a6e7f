//! How steps ask for one another, whoever drives them.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// Wakes one thread. Raising it twice before that thread looks is raising it once.
#[derive(Default)]
pub struct Signal {
    raised: Mutex<bool>,
    wake: Condvar,
}

impl Signal {
    pub fn raise(&self) {
        *self.raised.lock() = true;
        self.wake.notify_one();
    }

    /// Waits until it is raised, which it says, or until `deadline`.
    pub fn wait(&self, deadline: Option<Instant>) -> bool {
        let mut raised = self.raised.lock();
        let lowered = |raised: &mut bool| !*raised;
        match deadline {
            Some(deadline) => drop(self.wake.wait_while_until(&mut raised, lowered, deadline)),
            None => self.wake.wait_while(&mut raised, lowered),
        }
        std::mem::take(&mut *raised)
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
