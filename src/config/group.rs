//! A group's settings, resolved through its overrides and the broker's defaults and bounds.

use std::time::Duration;

use super::Overrides;
use super::given::{Given, Notice};
use super::setting::typed;

/// How one group of the consumer protocol behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupConfig {
    pub session_timeout: Duration,
    pub heartbeat_interval: Duration,
    pub assignment_interval: Duration,
}

/// What the broker's settings give to groups, and allow them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupDefaults {
    session_timeout: Span,
    heartbeat_interval: Span,
    assignment_interval: Span,
}

/// A group's setting, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Span {
    key: &'static str,
    min: u64,
    default: u64,
    max: u64,
}

impl GroupDefaults {
    pub(super) fn read(given: &Given) -> Result<Self, Notice> {
        let defaults = Self {
            session_timeout: Span::read(given, "consumer.session.timeout.ms")?,
            heartbeat_interval: Span::read(given, "consumer.heartbeat.interval.ms")?,
            assignment_interval: Span::read(given, "consumer.assignment.interval.ms")?,
        };
        let checked = defaults.check(&Overrides::new());
        checked.map_err(|reason| given.refuse("group.consumer.heartbeat.interval.ms", reason))?;
        Ok(defaults)
    }

    /// Resolves overrides that have been validated. The bounds may have narrowed since, and win.
    pub fn resolve(&self, overrides: &Overrides) -> GroupConfig {
        let within =
            |span: Span| Duration::from_millis(span.of(overrides).clamp(span.min, span.max));
        GroupConfig {
            session_timeout: within(self.session_timeout),
            heartbeat_interval: within(self.heartbeat_interval),
            assignment_interval: within(self.assignment_interval),
        }
    }

    /// What is wrong with a set of overrides, each of which its row allows.
    pub(super) fn check(&self, overrides: &Overrides) -> Result<(), String> {
        self.assignment_interval.checked(overrides)?;
        let session = self.session_timeout.checked(overrides)?;
        let heartbeat = self.heartbeat_interval.checked(overrides)?;
        if heartbeat >= session {
            return Err(format!(
                "a heartbeat interval of {heartbeat} ms is not below the session time-out of {session} ms"
            ));
        }
        Ok(())
    }
}

impl Span {
    fn read(given: &Given, key: &'static str) -> Result<Self, Notice> {
        let [min, default, max] = ["consumer.min.", "consumer.", "consumer.max."]
            .map(|prefix| format!("group.{}", key.replacen("consumer.", prefix, 1)));
        given.in_order(&min, &default)?;
        given.in_order(&default, &max)?;
        let [min, default, max] = [min, default, max].map(|name| given.get(&name));
        Ok(Self {
            key,
            min,
            default,
            max,
        })
    }

    fn of(self, overrides: &Overrides) -> u64 {
        overrides
            .get(self.key)
            .map_or(self.default, |value| typed(value))
    }

    fn checked(self, overrides: &Overrides) -> Result<u64, String> {
        let (Self { key, min, max, .. }, value) = (self, self.of(overrides));
        if !(min..=max).contains(&value) {
            return Err(format!(
                "{key}: {value} is not allowed: the broker's settings allow {min} to {max}"
            ));
        }
        Ok(value)
    }
}
