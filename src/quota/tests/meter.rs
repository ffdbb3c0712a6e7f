use super::*;
use crate::quota::meter::{Allowance, Meter};

const RATE: f64 = 1000.0;

/// When each request of `amount` was made in the first minute, by a client that would like to make
/// one every `gap` seconds, and how long it was then told to wait.
fn minute(amount: u64, gap: f64) -> Vec<(f64, f64)> {
    let start = monotonic();
    let (mut meter, mut at) = (Meter::new(Allowance::of(RATE), start), 0.0);
    let mut requests = Vec::new();
    while at < 60.0 {
        meter.advance(start + seconds(at));
        let ticket = meter.charge(amount);
        let wait = meter.wait(ticket).as_secs_f64();
        requests.push((at, wait));
        // Timers are late.
        at += gap.max(wait + 0.002);
    }
    requests
}

#[test]
fn a_minute_holds_a_minutes_worth_however_far_over_the_client_is() {
    for (amount, gap) in [(1, 0.0), (10, 0.0), (700, 0.0), (100, 0.087), (100, 0.05)] {
        let total = minute(amount, gap).len() as f64 * amount as f64;
        let offered = 60.0 / gap.max(0.002) * amount as f64;
        assert_near(total, offered.min(60.0 * RATE), 0.02);
    }
}

#[test]
fn a_client_within_the_limit_is_never_throttled() {
    for (amount, gap) in [(10, 0.0101), (950, 1.0), (4500, 5.0), (10_000, 10.5)] {
        let requests = minute(amount, gap);
        assert!(requests.iter().all(|(_, wait)| *wait == 0.0), "{amount}");
    }
}

#[test]
fn after_its_first_burst_a_busy_client_is_paced_evenly() {
    let requests = minute(100, 0.0);
    let long: Vec<_> = requests.iter().filter(|(_, wait)| *wait > 0.1).collect();
    assert_eq!(long.len(), 1, "{long:?}");
    assert_near(long[0].0 + long[0].1, 10.1, 0.001);
}

#[test]
fn each_waits_for_its_own_part_of_the_debt_at_the_present_rate() {
    let start = monotonic();
    let mut meter = Meter::new(Allowance::of(RATE), start);
    let (first, second) = (meter.charge(30_000), meter.charge(2000));
    let waits = |meter: &Meter| [first, second].map(|it| meter.wait(it).as_secs_f64());
    assert_eq!(waits(&meter), [30.0, 32.0]);
    meter.advance(start + seconds(20.0));
    assert_eq!(waits(&meter), [10.0, 12.0]);
    meter.allow(Allowance::of(2.0 * RATE));
    assert_eq!(waits(&meter), [5.0, 6.0]);

    meter.advance(start + seconds(26.9));
    assert!(meter.paces());
    meter.advance(start + seconds(27.1));
    assert!(meter.is_at_rest());
}

#[test]
fn extreme_rates_give_times_that_a_response_can_state() {
    for (rate, want) in [(1e-300, i32::MAX as u128), (i64::MAX as f64 * 1e7, 0)] {
        let mut meter = Meter::new(Allowance::of(rate), monotonic());
        meter.charge(1 << 40);
        assert!(meter.backlog().as_millis().abs_diff(want) <= 1);
        assert!(meter.portion() > 0);
    }
}
