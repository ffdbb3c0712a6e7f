//! Numbers and lists as they stand in a sentence.

use std::fmt::Display;
use std::time::Duration;

/// Keeps a sentence about a huge group readable, and a log line short.
const LISTED_MAX: usize = 5;

/// The first few of `items`, and how many more there are.
pub fn listed(items: impl ExactSizeIterator<Item: Display>, separator: &str) -> String {
    let more = items.len().saturating_sub(LISTED_MAX);
    let shown = Vec::from_iter(items.take(LISTED_MAX).map(|item| item.to_string()));
    match more {
        0 => shown.join(separator),
        _ => format!("{} and {more} more", shown.join(separator)),
    }
}

pub(super) fn quoted(name: &str) -> String {
    format!("{name:?}")
}

/// `1 record`, `2 records`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A length of time in its two largest units, such as `3h 12m`.
pub fn span(span: Duration) -> String {
    let seconds = span.as_secs();
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    match (days, hours, minutes) {
        (0, 0, 0) => format!("{seconds}s"),
        (0, 0, _) => format!("{minutes}m {}s", seconds % 60),
        (0, _, _) => format!("{hours}h {}m", minutes % 60),
        _ => format!("{days}d {}h", hours % 24),
    }
}
