//! A timer with a finer grain than tokio's, which counts milliseconds.

use std::io;
use std::time::Instant;

use super::monotonic;

/// Wakes one task on time, without spinning.
#[cfg(target_os = "linux")]
pub struct Alarm {
    timer: tokio::io::unix::AsyncFd<std::os::fd::OwnedFd>,
    set_for: Option<Instant>,
}

#[cfg(target_os = "linux")]
impl Alarm {
    pub fn new() -> io::Result<Self> {
        use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};
        use tokio::io::{Interest, unix::AsyncFd};
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        // SAFETY: an `OwnedFd` keeps its one descriptor open for as long as it lives.
        let timer = unsafe { AsyncFd::register_with_interest(timer, Interest::READABLE) }?;
        Ok(Self {
            timer,
            set_for: None,
        })
    }

    /// Returns the time once it is `due` or later. Safe to cancel.
    pub async fn until(&mut self, due: Instant) -> Instant {
        use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};
        loop {
            let now = monotonic();
            if now >= due {
                return now;
            }
            if self.set_for.replace(due) != Some(due) {
                let once = Itimerspec {
                    it_interval: Timespec::default(),
                    it_value: (due - now).try_into().expect("an instant fits a timespec"),
                };
                timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)
                    .expect("a timer takes any time ahead");
            }
            // Each expiry is a new edge for epoll, so the timer need not be read.
            if let Ok(mut ready) = self.timer.readable().await {
                ready.clear_ready();
            }
        }
    }
}

/// Wakes one task, up to two milliseconds late.
#[cfg(not(target_os = "linux"))]
pub struct Alarm;

#[cfg(not(target_os = "linux"))]
impl Alarm {
    pub fn new() -> io::Result<Self> {
        Ok(Self)
    }

    pub async fn until(&mut self, due: Instant) -> Instant {
        tokio::time::sleep_until(due.into()).await;
        monotonic()
    }
}
