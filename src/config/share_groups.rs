//! How a share group delivers records, resolved through its overrides and the broker's settings.

use std::time::Duration;

use super::Overrides;
use super::given::{Given, Notice};
use super::group::Span;
use super::setting::items;
use crate::types::parse_duration;

const RESET: &str = "share.auto.offset.reset";
const BACKOFF: &str = "klamm.retry.backoff";
pub const DEAD_LETTER_TOPIC: &str = "errors.deadletterqueue.topic.name";

/// The longest value of a setting that is free text, which is also that of a topic's name.
const TEXT_BYTES_MAX: usize = 249;

const BACKOFF_MAX: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShareConfig {
    pub lock_duration: Duration,
    pub deliveries_max: u16,
    /// `share.partition.max.record.locks`.
    pub window: u64,
    pub start: Start,
    pub read_committed: bool,
    pub may_renew: bool,
    /// The pause after each failed delivery in turn, of which the last repeats.
    pub backoff: Vec<Duration>,
    pub dead_letter_topic: Option<String>,
    /// Whether a dead letter carries its record's key and value.
    pub copies_records: bool,
}

/// Where a group begins in a partition that is new to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
    /// At the first record that is no older than this.
    Ago(Duration),
}

/// The broker's settings for share groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShareGroups {
    pub max_size: usize,
    pub sessions_max: usize,
    pub creates_dead_letter_topics: bool,
    pub dead_letter_prefix: String,
    lock_duration: Span,
    deliveries_max: Span,
    window: Span,
}

impl ShareConfig {
    /// How long a record is held after it has failed this many times.
    pub fn pause(&self, deliveries: u16) -> Duration {
        let reached = self.backoff.iter().take(deliveries.into()).next_back();
        reached.copied().unwrap_or_default()
    }
}

impl ShareGroups {
    pub(super) fn read(given: &Given) -> Result<Self, Notice> {
        Ok(Self {
            max_size: given.get("group.share.max.size"),
            sessions_max: given.get("group.share.max.share.sessions"),
            creates_dead_letter_topics: given
                .get("errors.deadletterqueue.auto.create.topics.enable"),
            dead_letter_prefix: given.get("errors.deadletterqueue.topic.name.prefix"),
            lock_duration: Span::read(given, "share.record.lock.duration.ms")?,
            deliveries_max: Span::read(given, "share.delivery.count.limit")?,
            window: Span::read(given, "share.partition.max.record.locks")?,
        })
    }

    /// Resolves overrides that have been validated.
    pub fn resolve(&self, overrides: &Overrides) -> ShareConfig {
        let text = |key| overrides.get(key).map(String::as_str);
        ShareConfig {
            lock_duration: Duration::from_millis(self.lock_duration.within(overrides)),
            deliveries_max: self.deliveries_max.within(overrides) as u16,
            window: self.window.within(overrides),
            start: text(RESET).and_then(start).unwrap_or(Start::Latest),
            read_committed: text("share.isolation.level") == Some("read_committed"),
            may_renew: text("share.renew.acknowledge.enable") != Some("false"),
            backoff: text(BACKOFF).and_then(backoff).unwrap_or_default(),
            dead_letter_topic: (text(DEAD_LETTER_TOPIC).filter(|name| !name.is_empty()))
                .map(String::from),
            copies_records: text("errors.deadletterqueue.copy.record.enable") == Some("true"),
        }
    }

    /// What is wrong with a set of overrides, each of which its row allows.
    pub(super) fn check(&self, overrides: &Overrides) -> Result<(), String> {
        for span in [self.lock_duration, self.deliveries_max, self.window] {
            span.checked(overrides)?;
        }
        let check = |key, is_allowed: fn(&str) -> bool, expected| match overrides.get(key) {
            Some(value) if value.len() > TEXT_BYTES_MAX => Err(format!(
                "{key}: the value is longer than {TEXT_BYTES_MAX} bytes"
            )),
            Some(value) if !is_allowed(value) => Err(format!(
                "{key}: {value:?} is not allowed: expected {expected}"
            )),
            _ => Ok(()),
        };
        check(
            RESET,
            |value| start(value).is_some(),
            "earliest, latest, or by_duration: and an ISO 8601 duration such as PT1H",
        )?;
        check(
            BACKOFF,
            |value| backoff(value).is_some(),
            "times of up to 7 days, such as 10s,30s,1m",
        )?;
        check(
            DEAD_LETTER_TOPIC,
            |value| !value.starts_with("__"),
            "a name that does not begin with __",
        )?;
        // Kafka takes it and drops the letters. Here their records would wait for ever.
        let prefix = &self.dead_letter_prefix;
        match overrides.get(DEAD_LETTER_TOPIC) {
            Some(name) if !name.is_empty() && !name.starts_with(&**prefix) => Err(format!(
                "{DEAD_LETTER_TOPIC}: {name:?} is not allowed: expected a name that begins with {prefix:?}"
            )),
            _ => Ok(()),
        }
    }
}

fn start(text: &str) -> Option<Start> {
    match text {
        "earliest" => Some(Start::Earliest),
        "latest" => Some(Start::Latest),
        _ => iso_duration(text.strip_prefix("by_duration:")?).map(Start::Ago),
    }
}

/// `PnDTnHnMn.nS`, as Java reads it.
fn iso_duration(text: &str) -> Option<Duration> {
    let text = text.to_ascii_uppercase();
    let text = text.strip_prefix('P')?;
    let (days, time) = text.split_once('T').unwrap_or((text, ""));
    let (mut seconds, mut parts) = (0.0, 0);
    for (mut rest, units) in [
        (days, &[('D', 86_400.0)][..]),
        (time, &[('H', 3600.0), ('M', 60.0), ('S', 1.0)]),
    ] {
        for &(unit, length) in units {
            let Some((number, later)) = rest.split_once(unit) else {
                continue;
            };
            let is_digit = |c: char| c.is_ascii_digit() || (c == '.' && unit == 'S');
            let number = Some(number).filter(|number| number.chars().all(is_digit))?;
            seconds += number.parse::<f64>().ok()? * length;
            (rest, parts) = (later, parts + 1);
        }
        rest.is_empty().then_some(())?;
    }
    (Duration::try_from_secs_f64(seconds).ok()).filter(|_| parts > 0 && !text.ends_with('T'))
}

fn backoff(list: &str) -> Option<Vec<Duration>> {
    (items(list).map(|item| parse_duration(item).filter(|pause| *pause <= BACKOFF_MAX))).collect()
}
