//! Noticing a connection that is idle or stalled, with timers that are rarely touched.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use crate::env::monotonic;

/// A connection that is quiet this long gives back its buffer.
const QUIET_TIME: Duration = Duration::from_secs(10);

/// A connection makes progress if it moves this much in a tick. Less is a way to hold memory for
/// ever, and a tick is longer than TCP takes to resend.
pub const PROGRESS_BYTES: usize = 16 << 10;
const TICK: Duration = Duration::from_millis(250);

pub struct Idle {
    timer: Pin<Box<Sleep>>,
    limit: Option<Duration>,
    pub active: bool,
    quiet_for: Duration,
}

/// Counts the ticks without progress. It runs only while it is polled.
#[derive(Default)]
pub struct Progress {
    timer: Option<Pin<Box<Sleep>>>,
    moved_bytes: usize,
    barren_ticks: u32,
}

impl Idle {
    pub fn new(limit: Option<Duration>) -> Self {
        Self {
            timer: Box::pin(tokio::time::sleep(Self::period(limit))),
            limit,
            active: false,
            quiet_for: Duration::ZERO,
        }
    }

    fn period(limit: Option<Duration>) -> Duration {
        limit.map_or(QUIET_TIME, |limit| QUIET_TIME.min(limit / 4))
    }

    /// Ready after each quiet period, and with an error once they add up to the limit.
    pub fn poll_quiet(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            let period = Self::period(self.limit);
            ready!(poll_period(self.timer.as_mut(), period, cx));
            if std::mem::take(&mut self.active) {
                self.quiet_for = Duration::ZERO;
                continue;
            }
            self.quiet_for += period;
            return Poll::Ready(match self.limit {
                Some(limit) if self.quiet_for >= limit => Err(ErrorKind::TimedOut.into()),
                _ => Ok(()),
            });
        }
    }
}

impl Progress {
    /// Says whether these bytes end a stall.
    pub fn add(&mut self, bytes: usize) -> bool {
        self.moved_bytes = self.moved_bytes.saturating_add(bytes);
        self.moved_bytes >= PROGRESS_BYTES && std::mem::take(&mut self.barren_ticks) > 0
    }

    pub fn is_stalled(&self) -> bool {
        self.barren_ticks > 0
    }

    /// Ready after each tick without progress, with the number of them in a row.
    pub fn poll_stalled(&mut self, cx: &mut Context<'_>) -> Poll<u32> {
        let timer = (self.timer).get_or_insert_with(|| Box::pin(tokio::time::sleep(TICK)));
        loop {
            ready!(poll_period(timer.as_mut(), TICK, cx));
            if std::mem::take(&mut self.moved_bytes) < PROGRESS_BYTES {
                self.barren_ticks += 1;
                return Poll::Ready(self.barren_ticks);
            }
        }
    }
}

fn poll_period(mut timer: Pin<&mut Sleep>, period: Duration, cx: &mut Context<'_>) -> Poll<()> {
    ready!(timer.as_mut().poll(cx));
    timer.reset(Instant::from_std(monotonic()) + period);
    Poll::Ready(())
}
