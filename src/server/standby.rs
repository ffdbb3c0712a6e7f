//! Futures that wait beside a connection's requests, and seldom end.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, Wake, Waker};

/// Polls one future only when that has asked for it. A task is polled twice for each small request,
/// and a cancellation token or a timer would take its locks each time.
#[derive(Default)]
pub struct Standby(Option<Arc<Bell>>);

struct Bell {
    has_rung: AtomicBool,
    task: Waker,
}

impl Standby {
    pub fn poll<F: Future>(&mut self, future: Pin<&mut F>, cx: &Context<'_>) -> Poll<F::Output> {
        self.0.take_if(|bell| !bell.task.will_wake(cx.waker()));
        let bell = self.0.get_or_insert_with(|| {
            let (has_rung, task) = (AtomicBool::new(true), cx.waker().clone());
            Arc::new(Bell { has_rung, task })
        });
        // The load spares the usual case a write.
        if bell.has_rung.load(Acquire) && bell.has_rung.swap(false, Acquire) {
            return future.poll(&mut Context::from_waker(&bell.clone().into()));
        }
        Poll::Pending
    }

    /// For a future that has been reset, and may have forgotten whom to wake.
    pub fn renew(&self) {
        if let Some(bell) = &self.0 {
            bell.has_rung.store(true, Release);
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Release);
        self.task.wake_by_ref();
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::pin::pin;

    use tokio_util::sync::CancellationToken;

    use super::*;

    #[tokio::test]
    async fn a_busy_task_polls_it_only_at_first_and_when_it_is_woken() {
        let task = tokio::spawn(async {
            let (token, mut polls) = (CancellationToken::new(), 0);
            let mut cancelled = pin!(token.cancelled());
            let mut counted = pin!(poll_fn(|cx| {
                polls += 1;
                cancelled.as_mut().poll(cx).map(|()| polls)
            }));
            let mut standby = Standby::default();
            for _ in 0..10 {
                let polled = poll_fn(|cx| Poll::Ready(standby.poll(counted.as_mut(), cx))).await;
                assert!(polled.is_pending());
                tokio::task::yield_now().await;
            }
            let cancelling = token.clone();
            tokio::spawn(async move { cancelling.cancel() });
            poll_fn(|cx| standby.poll(counted.as_mut(), cx)).await
        });
        assert_eq!(task.await.unwrap(), 2);
    }
}
