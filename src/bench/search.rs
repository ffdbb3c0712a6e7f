//! The search for the highest rate that holds a p99, and the reading of what stopped it.

use serde::Serialize;

use super::text::GENERATOR_BUSY;

/// The search ends when the lowest rate that failed is this close to the highest that held.
const PRECISION: f64 = 1.05;
/// A trial has kept up if it reached this share of the rate offered.
const KEPT_UP: f64 = 0.95;
/// Throttling for this share of the connections' time is no accident.
const THROTTLED: f64 = 0.02;
/// With this share of the allowed requests in flight on average, some had to wait their turn.
const WINDOW_FULL: f64 = 0.5;

/// What one trial showed.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Outcome {
    /// Null for flat out.
    pub offered_rate: Option<f64>,
    /// The lower of what was written and what each consumer read.
    pub rate: f64,
    pub write_rate: f64,
    /// End to end, or to the reply if there are no consumers.
    pub p99_ms: f64,
    pub reply_p99_ms: f64,
    /// Records were refused, or went unread.
    pub failed: bool,
    pub throttled_share: f64,
    pub generator_busy: f64,
    pub lateness_p99_ms: f64,
    /// Requests in flight on average, as a share of those allowed.
    pub window_share: f64,
    /// The share of their time that members would need to process the rate written.
    pub processing_share: f64,
    pub round_trip_ms: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Throttling,
    Generator,
    Consumers,
    /// Requests in flight, divided by the round-trip time.
    Concurrency,
    Broker,
}

impl Outcome {
    fn kept_up(&self) -> bool {
        !self.failed && self.rate >= self.offered_rate.unwrap_or(0.0) * KEPT_UP
    }

    pub fn holds(&self, p99_ms: f64) -> bool {
        self.kept_up() && self.p99_ms <= p99_ms
    }

    /// What kept this trial from going faster.
    ///
    /// A saturated broker also fills the window, so [`Limit::Concurrency`] is only a suspicion. It
    /// stands if more connections then hold a higher rate.
    pub fn limit(&self, p99_ms: f64) -> Limit {
        if self.throttled_share >= THROTTLED {
            Limit::Throttling
        } else if self.generator_busy >= GENERATOR_BUSY || self.lateness_p99_ms > p99_ms / 2.0 {
            Limit::Generator
        } else if self.processing_share >= 0.5 && self.p99_ms > 2.0 * self.reply_p99_ms {
            Limit::Consumers
        } else if self.window_share >= WINDOW_FULL {
            Limit::Concurrency
        } else {
            Limit::Broker
        }
    }
}

/// Bisects between a rate that held and one that did not.
pub struct Search {
    p99_ms: f64,
    /// Below this a trial has too few requests for a p99.
    rate_min: f64,
    pub best: Option<Outcome>,
    /// The slowest trial that failed, which at first is the one run flat out.
    pub bound: Outcome,
    /// A rate that missed only the p99, and has one more chance: a single pause can do that.
    in_doubt: Option<f64>,
}

impl Search {
    pub fn new(p99_ms: f64, rate_min: f64, flat_out: Outcome) -> Self {
        Self {
            p99_ms,
            rate_min,
            best: None,
            bound: flat_out,
            in_doubt: None,
        }
    }

    pub fn bound_rate(&self) -> f64 {
        self.bound.offered_rate.unwrap_or(self.bound.rate)
    }

    /// The rate to offer next, or `None` when the search is over.
    pub fn next_rate(&self) -> Option<f64> {
        let high = self.bound_rate();
        match (self.in_doubt, self.best.and_then(|best| best.offered_rate)) {
            (Some(rate), _) => Some(rate),
            (None, Some(low)) => (high > low * PRECISION).then(|| (low * high).sqrt()),
            (None, None) if self.bound.offered_rate.is_none() => (high > 0.0).then_some(high / 2.0),
            (None, None) => (high > self.rate_min).then(|| (high / 4.0).max(self.rate_min)),
        }
    }

    pub fn record(&mut self, outcome: Outcome) {
        let second_chance = self.in_doubt.take().is_some();
        if outcome.holds(self.p99_ms) {
            self.best = Some(outcome);
        } else if outcome.kept_up() && !second_chance {
            self.in_doubt = outcome.offered_rate;
        } else {
            self.bound = outcome;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Searches a broker that takes 100,000 records a second, for a p99 of 10 ms.
    fn search(mut p99_at: impl FnMut(f64) -> f64) -> (Option<f64>, usize) {
        let ceiling = 100_000.0;
        let flat_out = Outcome {
            rate: ceiling,
            ..Outcome::default()
        };
        let (mut search, mut trials) = (Search::new(10.0, 100.0, flat_out), 0);
        while let Some(rate) = search.next_rate() {
            trials += 1;
            search.record(Outcome {
                offered_rate: Some(rate),
                rate: rate.min(ceiling),
                p99_ms: p99_at(rate),
                ..Outcome::default()
            });
        }
        (search.best.and_then(|best| best.offered_rate), trials)
    }

    #[test]
    fn it_ends_just_below_the_knee_wherever_that_is() {
        for knee in [150.0, 3_000.0, 49_000.0, 70_000.0, 100_000.0] {
            let (found, trials) = search(|rate| if rate <= knee { 2.0 } else { 40.0 });
            let found = found.unwrap();
            assert!(
                found <= knee && found * PRECISION >= knee,
                "{knee}: {found}"
            );
            assert!(trials <= 20, "{knee}: {trials} trials");
        }
    }

    #[test]
    fn it_gives_up_when_no_rate_holds() {
        assert_eq!(search(|_| 11.0), (None, 12));
    }

    #[test]
    fn one_pause_does_not_mislead_it() {
        let mut pauses = [500.0].into_iter();
        let (found, _) = search(|_| pauses.next().unwrap_or(2.0));
        assert!(found.unwrap() > 95_000.0);
    }

    #[test]
    fn a_low_p99_does_not_excuse_falling_behind_or_failing() {
        let fine = Outcome {
            offered_rate: Some(1000.0),
            rate: 990.0,
            p99_ms: 1.0,
            ..Outcome::default()
        };
        assert!(fine.holds(10.0));
        assert!(
            !Outcome {
                rate: 900.0,
                ..fine
            }
            .holds(10.0)
        );
        assert!(
            !Outcome {
                failed: true,
                ..fine
            }
            .holds(10.0)
        );
    }

    #[test]
    fn each_limit_has_its_sign() {
        type Change = fn(&mut Outcome);
        let cases: [(Change, Limit); 8] = [
            (|_| {}, Limit::Broker),
            (|o| o.window_share = 0.9, Limit::Concurrency),
            (|o| o.generator_busy = 0.95, Limit::Generator),
            (|o| o.lateness_p99_ms = 8.0, Limit::Generator),
            (
                |o| (o.throttled_share, o.window_share) = (0.3, 1.0),
                Limit::Throttling,
            ),
            (
                |o| (o.generator_busy, o.window_share) = (0.9, 1.0),
                Limit::Generator,
            ),
            (
                |o| (o.processing_share, o.reply_p99_ms) = (0.9, 1.0),
                Limit::Consumers,
            ),
            (|o| o.processing_share = 0.9, Limit::Broker),
        ];
        for (index, (change, want)) in cases.into_iter().enumerate() {
            let mut outcome = Outcome {
                p99_ms: 40.0,
                reply_p99_ms: 39.0,
                generator_busy: 0.3,
                window_share: 0.1,
                ..Outcome::default()
            };
            change(&mut outcome);
            assert_eq!(outcome.limit(10.0), want, "case {index}");
        }
    }
}
