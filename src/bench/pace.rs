//! When each request is due.

use std::time::{Duration, Instant};

/// A request that was due in time is still sent this long after the end.
const GRACE: Duration = Duration::from_millis(250);

/// How fast a run goes, and what ends it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// Records a second from all senders; `None` is flat out.
    pub rate: Option<f64>,
    pub duration: Option<Duration>,
    pub records: Option<u64>,
}

/// One sender's turns. Senders take turns, so that together they send evenly.
///
/// Times follow from the start alone. A late request does not move the next one, so a stall counts
/// against every record that it held up.
pub struct Schedule {
    pace: Pace,
    start: Instant,
    senders: u64,
    /// How many records, from all senders, come before this sender's next request.
    before: u64,
}

impl Schedule {
    /// For the sender whose first request comes after `before` records from the others.
    pub fn new(pace: Pace, start: Instant, senders: usize, before: u64) -> Self {
        Self {
            pace,
            start,
            senders: senders as u64,
            before,
        }
    }

    /// When the next request is due, which may be long past; `None` once the run is over.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        if self.pace.records.is_some_and(|limit| self.before >= limit) {
            return None;
        }
        let elapsed = now - self.start;
        let due = match self.pace.rate {
            Some(rate) => Duration::try_from_secs_f64(self.before as f64 / rate).ok()?,
            None => elapsed,
        };
        let over = |end| due >= end || elapsed >= end + GRACE;
        (!self.pace.duration.is_some_and(over)).then(|| self.start + due)
    }

    pub fn sent(&mut self, records: u64) {
        self.before += records * self.senders;
    }

    /// This sender's records that were due by `now` and have not been sent.
    pub fn overdue(&self, now: Instant) -> u64 {
        let Some(rate) = self.pace.rate else {
            return 0;
        };
        let span = (now - self.start).min(self.pace.duration.unwrap_or(Duration::MAX));
        let due = (span.as_secs_f64() * rate) as u64;
        let due = due.min(self.pace.records.unwrap_or(u64::MAX));
        due.saturating_sub(self.before) / self.senders
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::env;

    fn pace(rate: Option<f64>, millis: Option<u64>, records: Option<u64>) -> Pace {
        Pace {
            rate,
            duration: millis.map(Duration::from_millis),
            records,
        }
    }

    /// The due times in microseconds of three senders of eight records a request, who all look at
    /// the clock `late` after the start.
    fn due_times(pace: Pace, late: Duration) -> Vec<u128> {
        let start = env::monotonic();
        let mut times = Vec::new();
        for sender in 0..3 {
            let mut schedule = Schedule::new(pace, start, 3, sender * 8);
            while let Some(due) = schedule.due(start + late) {
                times.push(((due - start).as_nanos() + 500) / 1000);
                schedule.sent(8);
            }
        }
        times.sort_unstable();
        times
    }

    #[test]
    fn senders_take_even_turns_however_late_they_are() {
        for late in [Duration::ZERO, Duration::from_millis(100)] {
            let times = due_times(pace(Some(50_000.0), Some(1), None), late);
            assert_eq!(times, [0, 160, 320, 480, 640, 800, 960]);
        }
    }

    #[test]
    fn a_number_of_records_is_rounded_up_to_whole_requests() {
        for (records, requests) in [(1, 1), (8, 1), (9, 2), (80, 10)] {
            let times = due_times(pace(None, None, Some(records)), Duration::ZERO);
            assert_eq!(times.len(), requests, "{records} records");
        }
    }

    #[test]
    fn flat_out_a_request_is_due_at_once_until_the_end() {
        let start = env::monotonic();
        let at = |millis| start + Duration::from_millis(millis);
        let schedule = Schedule::new(pace(None, Some(1000), None), start, 1, 0);
        assert_eq!(schedule.due(at(999)), Some(at(999)));
        assert_eq!(schedule.due(at(1000)), None);
        assert_eq!(schedule.overdue(at(1000)), 0);
    }

    #[test]
    fn a_sender_that_falls_behind_stops_and_owns_up() {
        let start = env::monotonic();
        let mut schedule = Schedule::new(pace(Some(1000.0), Some(1000), None), start, 2, 0);
        schedule.sent(100);
        let later = start + Duration::from_secs(5);
        assert_eq!(schedule.due(later), None);
        assert_eq!(schedule.overdue(later), 400);
    }
}
