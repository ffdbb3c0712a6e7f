//! When the next round starts.
//!
//! A round costs two trips to the disk however little it carries. Started the moment that the last
//! one ends, it carries only what came meanwhile, and the clients just answered wait for two. So a
//! small round waits briefly for as many requests as were lately under way, and now and then for
//! one more. Waits that gain nothing become ever rarer, so a lone client hardly meets one.

use std::time::Duration;

/// Past this many requests, a round's own cost is small beside theirs.
const REQUESTS_MAX: usize = 32;

/// A larger round is bound by the disk's bandwidth, which a wait would waste.
const SMALL_ROUND_BYTES: u64 = 128 << 10;

/// A wait lasts no longer than this, nor than so many rounds take.
const WAIT_MAX: Duration = Duration::from_micros(800);
const WAIT_ROUNDS_MAX: u32 = 4;

const REST_ROUNDS_MAX: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gathering {
    pub requests: usize,
    /// From the end of the last round.
    pub wait_max: Duration,
}

/// A round that has ended.
pub struct Ended {
    /// The requests that it carried, and those that came while it was written.
    pub carried: usize,
    pub waiting: usize,
    pub bytes: u64,
    pub took: Duration,
}

#[derive(Default)]
pub struct Pace {
    /// Waiting at all.
    wait: Attempts,
    /// Waiting for one more than there were.
    probe: Attempts,
}

/// Something that is tried every round while it works, and half as often after each failure.
#[derive(Default)]
struct Attempts {
    /// The one under way works if its round carries this many requests.
    goal: Option<usize>,
    rest_rounds: u32,
    rounds_left: u32,
}

impl Attempts {
    /// Judges the last, and says whether another may follow.
    fn are_due(&mut self, carried: usize) -> bool {
        self.rounds_left = self.rounds_left.saturating_sub(1);
        match self.goal.take() {
            Some(goal) if carried >= goal => self.rest_rounds /= 2,
            Some(_) => {
                self.rest_rounds = (2 * self.rest_rounds).clamp(1, REST_ROUNDS_MAX);
                self.rounds_left = self.rest_rounds;
            }
            None => {}
        }
        self.rounds_left == 0
    }
}

impl Pace {
    /// What the next round waits for, if anything.
    pub fn after(&mut self, round: &Ended) -> Option<Gathering> {
        let may_wait = self.wait.are_due(round.carried);
        let may_probe = self.probe.are_due(round.carried);
        let seen = round.carried + round.waiting;
        let requests = (seen + usize::from(may_probe)).min(REQUESTS_MAX);
        let anyway = round.waiting.max(1);
        if !may_wait || requests <= anyway || round.bytes > SMALL_ROUND_BYTES {
            return None;
        }
        self.wait.goal = (seen > anyway).then_some(anyway + 1);
        self.probe.goal = (requests > seen).then_some(requests);
        Some(Gathering {
            requests,
            wait_max: WAIT_MAX.min(round.took * WAIT_ROUNDS_MAX),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ended(carried: usize, waiting: usize, bytes: u64) -> Ended {
        Ended {
            carried,
            waiting,
            bytes,
            took: Duration::from_micros(50),
        }
    }

    #[test]
    fn a_small_round_waits_briefly_for_those_just_answered() {
        for (case, round, want) in [
            ("two that take turns", ended(1, 1, 100), Some(3)),
            ("many, most just answered", ended(40, 2, 4000), Some(32)),
            ("many, and enough waiting", ended(40, 40, 4000), None),
            ("bulk", ended(3, 1, 1 << 20), None),
        ] {
            let want = want.map(|requests| Gathering {
                requests,
                wait_max: Duration::from_micros(200),
            });
            assert_eq!(Pace::default().after(&round), want, "{case}");
        }
    }

    #[test]
    fn clients_that_await_each_reply_seldom_sit_out_a_wait() {
        for clients in [1, 2, 5] {
            let mut pace = Pace::default();
            let waits = (0..10_000).filter_map(|_| pace.after(&ended(clients, 0, 100)));
            let in_vain = waits.filter(|wait| wait.requests > clients).count();
            assert_eq!(in_vain, 14, "{clients} clients");
        }
    }

    #[test]
    fn a_stream_of_requests_is_gathered_as_far_as_a_wait_allows() {
        let (mut pace, mut carried, arrive_in_a_wait) = (Pace::default(), 1, 4);
        for _ in 0..10 {
            let wait = pace.after(&ended(carried, 0, 100));
            carried = wait.map_or(1, |wait| wait.requests.min(arrive_in_a_wait));
        }
        assert_eq!(carried, arrive_in_a_wait);
    }
}
