//! Lengths of time as users write them.

use std::time::Duration;

/// humantime panics on a sum of exactly 2^64 seconds, which this many digits cannot reach.
const DIGITS_MAX: usize = 11;

/// Reads such as `500ms` or `1h 30m`.
#[allow(clippy::disallowed_methods)]
pub fn parse_duration(text: &str) -> Option<Duration> {
    if text.bytes().filter(u8::is_ascii_digit).count() > DIGITS_MAX {
        return None;
    }
    humantime::parse_duration(text).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_that_would_overflow_is_refused() {
        for (text, seconds) in [
            ("1h 30m", Some(5400)),
            ("31536000000ms", Some(31_536_000)),
            ("99999999999years", Some(3_155_759_999_968_442_400)),
            ("18446744073709551615s 1000ms", None),
            ("1844674407 3709551615.5s 0.5s", None),
        ] {
            let got = parse_duration(text).map(|it| it.as_secs());
            assert_eq!(got, seconds, "{text}");
        }
    }
}
