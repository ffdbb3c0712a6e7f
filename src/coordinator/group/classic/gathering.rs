//! How long a rebalance stays open for members that the group does not know of yet.
//!
//! Kafka makes every empty group wait 3 s. By default we wait only briefly, so that a lone consumer
//! starts at once, and take a newcomer soon afterwards as the sign that a fleet is starting: that
//! second rebalance is the one that waits.

use std::time::{Duration, Instant};

/// An empty group's first rebalance ends after this long without a newcomer.
const FIRST_QUIET: Duration = Duration::from_millis(100);

/// For this long after its first rebalance, a group is young.
const YOUTH: Duration = Duration::from_secs(10);

/// A rebalance that a newcomer starts in a young group ends after this long without another.
const YOUNG_QUIET: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub struct Gathering {
    until: Instant,
    rule: Rule,
}

#[derive(Clone, Copy, Debug)]
enum Rule {
    First,
    Young,
    /// Kafka's: wait for `delay`, and again for as long as each wait brings a newcomer.
    Fixed {
        delay: Duration,
        newcomer: bool,
    },
}

impl Gathering {
    /// For a group that was empty, with `group.initial.rebalance.delay.ms` if that was set.
    pub fn first(delay: Option<Duration>, now: Instant) -> Self {
        let newcomer = false;
        Self {
            until: now + delay.unwrap_or(FIRST_QUIET),
            rule: delay.map_or(Rule::First, |delay| Rule::Fixed { delay, newcomer }),
        }
    }

    pub fn young(now: Instant) -> Self {
        Self {
            until: now + YOUNG_QUIET,
            rule: Rule::Young,
        }
    }

    pub fn until(self) -> Instant {
        self.until
    }

    /// The least time that the rebalance takes, whatever the members' rebalance timeouts.
    pub fn shortest(self) -> Duration {
        match self.rule {
            Rule::First => FIRST_QUIET,
            Rule::Young => Duration::ZERO,
            Rule::Fixed { delay, .. } => delay,
        }
    }

    /// Whether the group was empty, so that there is nobody else to wait for afterwards.
    pub fn is_first(self) -> bool {
        !matches!(self.rule, Rule::Young)
    }

    /// Until when the group is young, if this gathering, ending now, makes it so.
    pub fn young_until(self, now: Instant) -> Option<Instant> {
        matches!(self.rule, Rule::First).then(|| now + YOUTH)
    }

    pub fn note_newcomer(&mut self, now: Instant) {
        match &mut self.rule {
            Rule::First => self.until = now + FIRST_QUIET,
            Rule::Young => self.until = now + YOUNG_QUIET,
            Rule::Fixed { newcomer, .. } => *newcomer = true,
        }
    }

    /// Whether it is over, after any extension that it has earned.
    pub fn lapse(&mut self, now: Instant) -> bool {
        if let Rule::Fixed { delay, newcomer } = &mut self.rule
            && self.until <= now
            && std::mem::take(newcomer)
        {
            self.until = now + *delay;
        }
        self.until <= now
    }
}
