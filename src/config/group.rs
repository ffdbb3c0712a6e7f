//! A group's settings, resolved through its overrides and the broker's defaults and bounds.

use std::time::Duration;

use super::Overrides;
use super::given::{Given, Notice};
use super::setting::typed;

/// How one group keeps its members, in the consumer protocol or as a share group.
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

/// A group's setting that is a number, with the broker's default and bounds for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    key: &'static str,
    min: u64,
    default: u64,
    max: u64,
}

impl GroupDefaults {
    pub(super) fn for_consumers(given: &Given) -> Result<Self, Notice> {
        let session = "consumer.session.timeout.ms";
        let heartbeat = "consumer.heartbeat.interval.ms";
        Self::read(
            given,
            [session, heartbeat, "consumer.assignment.interval.ms"],
        )
    }

    pub(super) fn for_share_groups(given: &Given) -> Result<Self, Notice> {
        let (session, heartbeat) = ("share.session.timeout.ms", "share.heartbeat.interval.ms");
        Self::read(given, [session, heartbeat, "share.assignment.interval.ms"])
    }

    fn read(given: &Given, keys: [&'static str; 3]) -> Result<Self, Notice> {
        let [session, heartbeat, assignment] = keys;
        let defaults = Self {
            session_timeout: Span::read(given, session)?,
            heartbeat_interval: Span::read(given, heartbeat)?,
            assignment_interval: Span::read(given, assignment)?,
        };
        let checked = defaults.check(&Overrides::new());
        checked.map_err(|reason| given.refuse(&format!("group.{heartbeat}"), reason))?;
        Ok(defaults)
    }

    /// Resolves overrides that have been validated.
    pub fn resolve(&self, overrides: &Overrides) -> GroupConfig {
        let within = |span: Span| Duration::from_millis(span.within(overrides));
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
    pub fn read(given: &Given, key: &'static str) -> Result<Self, Notice> {
        let [min, default, max] =
            [".min.", ".", ".max."].map(|infix| format!("group.{}", key.replacen('.', infix, 1)));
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

    /// The bounds may have narrowed since the override was checked, and win.
    pub fn within(self, overrides: &Overrides) -> u64 {
        self.of(overrides).clamp(self.min, self.max)
    }

    fn of(self, overrides: &Overrides) -> u64 {
        overrides
            .get(self.key)
            .map_or(self.default, |value| typed(value))
    }

    pub fn checked(self, overrides: &Overrides) -> Result<u64, String> {
        let (Self { key, min, max, .. }, value) = (self, self.of(overrides));
        if !(min..=max).contains(&value) {
            return Err(format!(
                "{key}: {value} is not allowed: the broker's settings allow {min} to {max}"
            ));
        }
        Ok(value)
    }
}
