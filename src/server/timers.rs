//! Noticing a connection that is idle or stalled, with timers that are rarely touched.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::standby::Standby;
use crate::env::monotonic;

/// A connection that is quiet this long gives back its buffer.
const QUIET_TIME: Duration = Duration::from_secs(10);

/// Bounds one sleep of a connection that has nothing left to give back.
const DOZE_TIME_MAX: Duration = Duration::from_hours(1);

/// A connection makes progress if it moves this much in a tick. Less is a way to hold memory for
/// ever, and a tick is longer than TCP takes to resend.
pub const PROGRESS_BYTES: usize = 16 << 10;
const TICK: Duration = Duration::from_millis(250);

pub struct Idle {
    timer: Pin<Box<Sleep>>,
    standby: Standby,
    /// What the timer was last set to.
    span: Duration,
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
            standby: Standby::default(),
            span: Self::period(limit),
            limit,
            active: false,
            quiet_for: Duration::ZERO,
        }
    }

    fn period(limit: Option<Duration>) -> Duration {
        limit.map_or(QUIET_TIME, |limit| QUIET_TIME.min(limit / 4))
    }

    /// Ready after a quiet period, and with an error once the quiet has lasted to the limit. It
    /// sleeps through the time between, so that a crowd of idle connections costs no wake-ups.
    pub fn poll_quiet(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.active && !self.quiet_for.is_zero() {
            self.start_over();
        }
        loop {
            ready!(self.standby.poll(self.timer.as_mut(), cx));
            if !self.active {
                break;
            }
            self.start_over();
        }
        self.quiet_for += self.span;
        let left = (self.limit.unwrap_or(Duration::MAX)).saturating_sub(self.quiet_for);
        self.set(left.min(DOZE_TIME_MAX));
        Poll::Ready(match left.is_zero() {
            true => Err(ErrorKind::TimedOut.into()),
            false => Ok(()),
        })
    }

    fn start_over(&mut self) {
        (self.active, self.quiet_for) = (false, Duration::ZERO);
        self.set(Self::period(self.limit));
    }

    fn set(&mut self, span: Duration) {
        self.span = span;
        (self.timer.as_mut()).reset(Instant::from_std(monotonic()) + span);
        self.standby.renew();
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
            ready!(timer.as_mut().poll(cx));
            timer.as_mut().reset(Instant::from_std(monotonic()) + TICK);
            if std::mem::take(&mut self.moved_bytes) < PROGRESS_BYTES {
                self.barren_ticks += 1;
                return Poll::Ready(self.barren_ticks);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use tokio::time::timeout;

    use super::*;

    /// The seconds until it is next ready, and whether the connection may stay open then.
    async fn next(idle: &mut Idle) -> (u64, bool) {
        let start = monotonic();
        let quiet = poll_fn(|cx| idle.poll_quiet(cx)).await;
        ((monotonic() - start).as_secs(), quiet.is_ok())
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_connection_wakes_to_give_back_its_buffer_and_then_only_to_close() {
        let mut idle = Idle::new(Some(Duration::from_secs(600)));
        assert_eq!(next(&mut idle).await, (10, true));
        assert!(
            timeout(Duration::from_secs(500), next(&mut idle))
                .await
                .is_err()
        );
        idle.active = true;
        assert_eq!(next(&mut idle).await, (10, true));
        assert_eq!(next(&mut idle).await, (590, false));
    }

    #[tokio::test(start_paused = true)]
    async fn without_a_limit_it_stays_open() {
        let mut idle = Idle::new(None);
        idle.active = true;
        for seconds in [20, 3600, 3600] {
            assert_eq!(next(&mut idle).await, (seconds, true));
        }
    }
}
