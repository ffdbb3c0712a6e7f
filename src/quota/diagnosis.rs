//! Why the throughput limit struck, from what the whole cluster did each second. This is a pure core.

use serde::{Deserialize, Serialize};

use super::Flow;
use super::meter::WINDOW;
use super::throughput::rate_of;
use crate::config::{Split, ThroughputLimit};

pub const HISTORY_SECONDS: usize = 300;
pub const MINUTE: usize = 60;
pub const WINDOW_SECONDS: usize = WINDOW.as_secs() as usize;

/// Records are large if each counts as this many messages, on average.
const WEIGHT_LARGE: f64 = 1.5;

/// Throttling is no burst once the minute's average is this near the limit, or once it has gone on
/// in this many of the minute's seconds.
const AVERAGE_HIGH: f64 = 0.8;
const SECONDS_LONG: usize = 20;

/// A peak of this part of the whole limit is beyond every split.
const PEAK_STEEP: f64 = 0.9;

/// A better split leaves the other flow this many times what it has used.
const HEADROOM: f64 = 1.1;

/// One second of one flow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Second {
    pub records: u64,
    pub messages: u64,
    pub throttled: bool,
}

/// The last time that one flow was throttled.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub seconds_ago: u64,
    pub cause: Cause,
}

/// Rates are in messages a second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    LargeRecords {
        messages_per_record: f64,
    },
    Burst {
        peak: f64,
        minute_average: f64,
    },
    Split {
        other_flow: f64,
        better: Split,
    },
    /// There is simply more traffic than the limit.
    Overload,
}

impl Cause {
    pub const NAMES: [&str; 4] = ["large_records", "burst", "split", "overload"];

    pub fn name(self) -> &'static str {
        Self::NAMES[match self {
            Self::LargeRecords { .. } => 0,
            Self::Burst { .. } => 1,
            Self::Split { .. } => 2,
            Self::Overload => 3,
        }]
    }
}

/// `history` has `HISTORY_SECONDS` for each flow, the newest first. A strike is judged by the minute
/// that led up to it, so its diagnosis stays the same as it ages.
pub fn diagnose(limit: ThroughputLimit, flow: Flow, history: &[Vec<Second>; 2]) -> Option<Finding> {
    let (own, other) = (&history[flow as usize], &history[1 - flow as usize]);
    let age = (own.windows(MINUTE)).position(|minute| minute[0].throttled)?;
    Some(Finding {
        seconds_ago: age as u64,
        cause: cause(limit, flow, &own[age..][..MINUTE], &other[age..][..MINUTE]),
    })
}

fn cause(limit: ThroughputLimit, flow: Flow, own: &[Second], other: &[Second]) -> Cause {
    let window = &own[..WINDOW_SECONDS];
    let records: u64 = window.iter().map(|it| it.records).sum();
    let messages: u64 = window.iter().map(|it| it.messages).sum();
    let messages_per_record = messages as f64 / records.max(1) as f64;
    if messages_per_record >= WEIGHT_LARGE {
        return Cause::LargeRecords {
            messages_per_record,
        };
    }

    // Two seconds, since a burst may straddle them.
    let (peak, minute_average) = (busiest(own, 2), average(own));
    let is_short = minute_average < AVERAGE_HIGH * rate_of(limit, flow)
        && own.iter().filter(|it| it.throttled).count() < SECONDS_LONG;
    let is_steep = peak >= PEAK_STEEP * limit.messages_per_second as f64;
    match better_split(limit, flow, other) {
        Some(cause) if !(is_short && is_steep) => cause,
        _ if is_short => Cause::Burst {
            peak,
            minute_average,
        },
        _ => Cause::Overload,
    }
}

/// The split that gives `flow` all that the other can spare, if that is more than it has.
fn better_split(limit: ThroughputLimit, flow: Flow, other: &[Second]) -> Option<Cause> {
    let other_flow = busiest(other, WINDOW_SECONDS);
    let needed = (other_flow * HEADROOM * 10.0 / limit.messages_per_second as f64).ceil() as u8;
    let kept = needed.max(Split::TENTHS_MIN);
    let mut tenths = [kept; 2];
    tenths[flow as usize] = 10u8.saturating_sub(kept);
    let gains = tenths[flow as usize] > limit.split.0[flow as usize];
    (gains && !other.iter().any(|it| it.throttled)).then_some(Cause::Split {
        other_flow,
        better: Split(tenths),
    })
}

/// In messages a second.
pub fn average(seconds: &[Second]) -> f64 {
    seconds.iter().map(|it| it.messages).sum::<u64>() as f64 / seconds.len() as f64
}

/// The highest average of any `span` seconds in a row.
fn busiest(seconds: &[Second], span: usize) -> f64 {
    seconds.windows(span).map(average).fold(0.0, f64::max)
}
