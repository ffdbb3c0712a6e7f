//! How long, and how often, a call is tried again.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Cluster, Error, Result};

const PAUSE_MIN: Duration = Duration::from_millis(10);
const PAUSE_MAX: Duration = Duration::from_millis(500);

/// What became of each of some topics or groups.
pub type Outcomes<'a> = BTreeMap<&'a str, Result<()>>;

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

    /// Has `attempt` change `items`, so many `at_once`. It answers by `name`, and is given again
    /// only those whose errors may pass.
    pub(super) async fn change_each<'a, T, F>(
        &self,
        items: &'a [T],
        name: fn(&T) -> &str,
        at_once: usize,
        attempt: impl Fn(Vec<&'a T>) -> F,
    ) -> Outcomes<'a>
    where
        F: Future<Output = Result<HashMap<String, Result<()>>>>,
    {
        let mut outcomes = Outcomes::new();
        for some in items.chunks(at_once) {
            let (mut left, mut retry) = (Vec::from_iter(some), Retry::default());
            loop {
                let mut failure = None;
                match attempt(left.clone()).await {
                    Err(error) => failure = Some(error),
                    Ok(mut answers) => left.retain(|&item| {
                        let omitted =
                            || Err(Error::malformed("the cluster", "it leaves out a name"));
                        match answers.remove(name(item)).unwrap_or_else(omitted) {
                            Err(error) if error.is_retriable() => {
                                failure.get_or_insert(error);
                                true
                            }
                            outcome => {
                                outcomes.insert(name(item), outcome);
                                // Under a quota, a long list gets through a little at a time.
                                retry = Retry::default();
                                false
                            }
                        }
                    }),
                }
                let Some(error) = failure else { break };
                if let Err(error) = retry.after(error, self).await {
                    outcomes.insert(name(left[0]), Err(error));
                    for item in items {
                        outcomes.entry(name(item)).or_insert(Err(Error::GivenUp));
                    }
                    return outcomes;
                }
            }
        }
        outcomes
    }
}
