//! How long, and how often, a call is tried again.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Cluster, Error, Result};

const PAUSE_MIN: Duration = Duration::from_millis(10);
const PAUSE_MAX: Duration = Duration::from_millis(500);

/// The attempts at one operation. They go on for the cluster's time-out from the first failure.
#[derive(Default)]
pub struct Retry {
    first_failure: Option<Instant>,
    pause: Duration,
}

impl Retry {
    /// Pauses before the next attempt, or gives `error` back if there is to be none.
    pub async fn after(&mut self, error: Error, cluster: &Cluster) -> Result<()> {
        let first_failure = *self.first_failure.get_or_insert_with(Instant::now);
        if !error.is_retriable() || first_failure.elapsed() >= cluster.timeout() {
            return Err(error);
        }
        // Most errors that pass mean that a leader or a coordinator has moved.
        cluster.forget();
        self.pause = (self.pause * 2).clamp(PAUSE_MIN, PAUSE_MAX);
        sleep(self.pause).await;
        Ok(())
    }
}

impl Cluster {
    /// Runs `attempt` until it succeeds, fails for good or runs out of time.
    pub async fn retrying<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut retry = Retry::default();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => retry.after(error, self).await?,
            }
        }
    }
}
