//! One limit on one rate. This is a pure core.
//!
//! Use is never refused: it becomes debt, which the rate pays off. Debt has no effect while the
//! last ten seconds are within ten seconds' worth, so bursts pass. Beyond that the meter *paces*:
//! each user waits until its own part of the debt is paid, until a second's worth has gone unused.
//!
//! A plain token bucket of that depth would let 70 seconds' worth into a minute. A plain sliding
//! window would make a busy client alternate between bursts and ten-second stalls.

use std::time::{Duration, Instant};

use super::ring::Ring;

pub const WINDOW: Duration = Duration::from_secs(10);

const STEP: Duration = Duration::from_millis(250);
const STEPS: usize = 40;

/// What a paced meter saves up, so that a late timer or a slow client loses nothing.
const CREDIT_SECONDS: f64 = 1.0;

/// Demand is the use of this many steps, and the debt.
const DEMAND_STEPS: usize = 8;

/// The longest time that a response can state.
const WAIT_MAX: Duration = Duration::from_millis(i32::MAX as u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowance {
    /// For each second. Above zero.
    pub rate: f64,
    /// A window that holds more starts the pacing.
    pub ceiling: f64,
    /// Between this and `ceiling`, other nodes may have taken the room, so users wait for news.
    pub assured: f64,
}

impl Allowance {
    pub fn of(rate: f64) -> Self {
        let ceiling = rate * WINDOW.as_secs_f64();
        Self {
            rate,
            ceiling,
            assured: ceiling,
        }
    }
}

/// A place in the queue of debts: all that had been charged, up to and including one's own.
#[derive(Clone, Copy, Debug)]
pub struct Ticket(u64);

#[derive(Clone, Debug)]
pub struct Meter {
    allowance: Allowance,
    at: Instant,
    charged: u64,
    /// Negative only while it paces.
    debt: f64,
    paces: bool,
    window: Ring<u64, STEPS>,
}

impl Meter {
    pub fn new(allowance: Allowance, now: Instant) -> Self {
        Self {
            allowance,
            at: now,
            charged: 0,
            debt: 0.0,
            paces: false,
            window: Ring::new(STEP, now),
        }
    }

    /// Comes before any other call. An earlier time than the last changes nothing.
    pub fn advance(&mut self, now: Instant) {
        self.window.advance(now);
        self.debt -= self.allowance.rate * (now - self.at).as_secs_f64();
        self.at = self.at.max(now);
        self.paces &= self.debt > -self.allowance.rate * CREDIT_SECONDS;
        if !self.paces {
            self.debt = self.debt.max(0.0);
        }
    }

    pub fn allow(&mut self, allowance: Allowance) {
        self.allowance = allowance;
    }

    pub fn rate(&self) -> f64 {
        self.allowance.rate
    }

    pub fn charge(&mut self, amount: u64) -> Ticket {
        *self.window.advance(self.at) += amount;
        self.charged += amount;
        self.debt += amount as f64;
        self.paces |= self.used() as f64 > self.allowance.ceiling;
        self.last_ticket()
    }

    /// For a limit whose waits are cut short, and so might never pay off the rest.
    pub fn forgive_beyond_window(&mut self) {
        self.debt = self.debt.min(self.allowance.ceiling);
    }

    /// Where a newcomer stands.
    pub fn last_ticket(&self) -> Ticket {
        Ticket(self.charged)
    }

    /// How long the ticket's holder must wait, if the allowance stays as it is.
    pub fn wait(&self, ticket: Ticket) -> Duration {
        let Allowance {
            rate,
            ceiling,
            assured,
        } = self.allowance;
        if self.paces {
            let owed = self.debt - self.charged.saturating_sub(ticket.0) as f64;
            return Duration::from_secs_f64((owed / rate).clamp(0.0, WAIT_MAX.as_secs_f64()));
        }
        match assured < ceiling && self.used() as f64 > assured {
            true => STEP,
            false => Duration::ZERO,
        }
    }

    /// How long a newcomer must wait.
    pub fn backlog(&self) -> Duration {
        self.wait(self.last_ticket())
    }

    /// How much a user that has the choice should take at once, so that waits stay short.
    pub fn portion(&self) -> u64 {
        let free = match self.paces {
            true => -self.debt,
            false => self.allowance.assured.min(self.allowance.ceiling) - self.used() as f64,
        };
        (free.max(0.0) + self.allowance.rate * STEP.as_secs_f64()).ceil() as u64
    }

    /// In the window.
    pub fn used(&self) -> u64 {
        self.window.newest_first().sum()
    }

    /// The rate that would carry the recent use and pay off the debt in a second.
    pub fn demand(&self) -> f64 {
        let whole_steps = self.window.newest_first().skip(1);
        let recent: u64 = whole_steps.take(DEMAND_STEPS).sum();
        recent as f64 / (STEP.as_secs_f64() * DEMAND_STEPS as f64) + self.debt.max(0.0)
    }

    pub fn paces(&self) -> bool {
        self.paces
    }

    /// Whether a new meter would do the same.
    pub fn is_at_rest(&self) -> bool {
        !self.paces && self.used() == 0
    }
}
