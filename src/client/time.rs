//! Times as users write and read them.

use std::time::{Duration, UNIX_EPOCH};

use crate::env;
use crate::types::{Timestamp, parse_duration};

const FORMS: &str = "give a time such as 2027-01-02T15:04:05Z or 2027-01-02T16:04:05+01:00, a date \
    (from midnight UTC), an age such as -1h or \"1h ago\", or epoch milliseconds such as \
    @1798902245000";
const NO_ZONE: &str = "the time has no zone; add Z for UTC, or an offset such as +01:00";
const SECONDS: &str = "this looks like epoch seconds; add 000 for milliseconds";
/// The end of the year 9999, after which RFC 3339 cannot spell a time.
const SPELLABLE_MAX: i64 = 253_402_300_799_999;

/// Reads RFC 3339, a date, epoch milliseconds (`@` before them is optional), an age or `now`.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    parse(text.trim(), env::wall_clock())
}

/// RFC 3339 in UTC, which [`parse_time`] reads back.
pub fn format_time(time: Timestamp) -> String {
    if !(0..=SPELLABLE_MAX).contains(&time.0) {
        return format!("@{}", time.0);
    }
    humantime::format_rfc3339_millis(UNIX_EPOCH + time.since(Timestamp(0))).to_string()
}

fn parse(text: &str, now: Timestamp) -> Result<Timestamp, &'static str> {
    let number = text.strip_prefix('@').unwrap_or(text);
    if number.bytes().all(|byte| byte.is_ascii_digit()) {
        return match number.parse() {
            Ok(1_000_000_000..=9_999_999_999) => Err(SECONDS),
            Ok(millis) => Ok(Timestamp(millis)),
            Err(_) => Err(FORMS),
        };
    }
    if text == "now" {
        return Ok(now);
    }
    let age = (text.strip_prefix('-').or(text.strip_suffix(" ago"))).unwrap_or(text);
    if let Some(age) = parse_duration(age) {
        return Ok(before(now, age));
    }
    let text = text.to_ascii_uppercase();
    if let Some(midnight) = in_utc(&format!("{text}T00:00:00")) {
        return Ok(midnight);
    }
    if let Some(local) = text.strip_suffix('Z') {
        return in_utc(local).ok_or(FORMS);
    }
    if in_utc(&text).is_some() {
        return Err(NO_ZONE);
    }
    with_offset(&text).ok_or(FORMS)
}

fn with_offset(text: &str) -> Option<Timestamp> {
    let (local, zone) = text.split_at(text.rfind(['+', '-'])?);
    let (hours, minutes) = zone[1..].split_once(':')?;
    let (hours, minutes): (u64, u64) = (hours.parse().ok()?, minutes.parse().ok()?);
    let offset = (hours < 24 && minutes < 60).then(|| Duration::from_mins(hours * 60 + minutes))?;
    let local = in_utc(local)?;
    Some(match zone.starts_with('+') {
        true => before(local, offset),
        false => local + offset,
    })
}

/// Reads a date and a time of day that have no zone after them.
fn in_utc(text: &str) -> Option<Timestamp> {
    if !text.is_ascii() || text.contains(['+', 'Z']) {
        return None;
    }
    let time = humantime::parse_rfc3339_weak(text).ok()?;
    Some(Timestamp(0) + time.duration_since(UNIX_EPOCH).ok()?)
}

fn before(time: Timestamp, age: Duration) -> Timestamp {
    let millis = i64::try_from(age.as_millis()).unwrap_or(i64::MAX);
    Timestamp(time.0.saturating_sub(millis).max(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;

    #[test]
    fn times_are_read_and_a_zone_is_never_guessed() {
        for (text, want) in [
            ("1970-01-02T00:00:00.25Z", Ok(24 * HOUR + 250)),
            ("1970-01-02 00:00:00z", Ok(24 * HOUR)),
            ("1970-01-02T00:00:00+01:30", Ok(22 * HOUR + HOUR / 2)),
            ("1970-01-02T00:00:00.5-02:00", Ok(26 * HOUR + 500)),
            ("1970-01-02T00:00:00+00:00", Ok(24 * HOUR)),
            ("1970-01-02", Ok(24 * HOUR)),
            ("1798902245000", Ok(1_798_902_245_000)),
            ("@7", Ok(7)),
            ("now", Ok(100 * HOUR)),
            ("-1h", Ok(99 * HOUR)),
            ("1h", Ok(99 * HOUR)),
            ("2 days ago", Ok(52 * HOUR)),
            ("1000years", Ok(0)),
            ("1970-01-02T00:00:00", Err(NO_ZONE)),
            ("1798902245", Err(SECONDS)),
            ("1970-01-02T00:00:00+24:00", Err(FORMS)),
            ("1970-02-30", Err(FORMS)),
            ("99999999999999999999", Err(FORMS)),
            ("18446744073709551615s 1000ms", Err(FORMS)),
            ("-1", Err(FORMS)),
            ("é", Err(FORMS)),
            ("", Err(FORMS)),
        ] {
            assert_eq!(
                parse(text, Timestamp(100 * HOUR)),
                want.map(Timestamp),
                "{text}"
            );
        }
    }

    #[test]
    fn a_formatted_time_reads_back() {
        for time in [0, 1_798_902_245_123, SPELLABLE_MAX, i64::MAX].map(Timestamp) {
            assert_eq!(parse_time(&format_time(time)), Ok(time));
        }
    }
}
