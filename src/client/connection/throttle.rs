//! Keeping quiet for as long as a broker asks (KIP-219).

use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Connection;

impl Connection {
    /// When the broker will read this connection again, if it has stopped.
    pub fn throttled_until(&self) -> Option<Instant> {
        let end = self.throttle.as_ref()?.deadline();
        (end > Instant::now()).then_some(end)
    }

    /// Ready once a request may be sent. Sending waits for this by itself.
    pub fn poll_unthrottled(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(timer) = &mut self.throttle {
            std::task::ready!(timer.as_mut().poll(cx));
            self.throttle = None;
        }
        Poll::Ready(())
    }

    /// Takes a reply's throttle time. Requests already sent wait it out in the broker's socket, so
    /// it does not count toward their time-outs.
    pub(super) fn throttle_for(&mut self, time: Duration) {
        if !time.is_zero() {
            let end = Instant::now() + time;
            let end = self.throttled_until().map_or(end, |other| other.max(end));
            self.throttle = Some(Box::pin(sleep_until(end)));
            self.awaited.iter_mut().for_each(|it| it.deadline += time);
        }
    }
}
