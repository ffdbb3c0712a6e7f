//! What the user gave, from every source, with where each value came from.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::io;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use super::setting::{Effect, Kind, OURS, typed};
use super::table;
use super::{Address, Overrides};

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Default,
    File {
        path: PathBuf,
        line: usize,
    },
    Variable(String),
    Flag(&'static str),
    /// Passed to `Settings::from_pairs`.
    Program,
}

/// Something to tell the user about one key: why it is refused, or why it is ignored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} ({origin}): {reason}", key.escape_debug())]
pub struct Notice {
    pub key: String,
    pub origin: Origin,
    pub reason: String,
}

/// Why a node cannot start with these settings. Each prints as one complete line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Setting(#[from] Notice),
}

/// The strongest value of each key so far. Sources are added weakest first.
#[derive(Default)]
pub(super) struct Given(BTreeMap<String, (String, Origin)>);

impl Given {
    pub fn set(&mut self, key: &str, value: &str, origin: Origin) {
        self.0
            .insert(key.trim().to_owned(), (value.trim().to_owned(), origin));
    }

    /// Checks every value against the table, and takes out the keys that have no meaning here.
    pub fn check(&mut self) -> Result<Vec<Notice>, Notice> {
        let mut ignored = Vec::new();
        for (key, (value, origin)) in std::mem::take(&mut self.0) {
            let notice = |reason| Notice {
                key: key.clone(),
                origin: origin.clone(),
                reason,
            };
            let Some(row) = table::broker(&key) else {
                let notice = notice(why_unknown(&key));
                if key.starts_with(OURS) {
                    return Err(notice);
                }
                ignored.push(notice);
                continue;
            };
            if value.contains(char::REPLACEMENT_CHARACTER) {
                return Err(notice("the value is not UTF-8 text".into()));
            }
            // A topic default that is not built weakens nothing, so it need not stop the node.
            let optional = row.effect == Effect::DefaultOnly && row.broker_name.is_some();
            match row.check(&value) {
                Ok(value) if value.is_empty() && matches!(row.kind, Kind::Text | Kind::List) => {}
                Ok(value) => self.set(&key, &value, origin),
                Err(reason) if optional => ignored.push(notice(reason)),
                Err(reason) => return Err(notice(reason)),
            }
        }
        Ok(ignored)
    }

    /// The value of `key`, if one was given.
    pub fn explicit(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|(value, _)| value.as_str())
    }

    /// The value of `key` or else its default, which may be nothing.
    pub fn text(&self, key: &str) -> &str {
        let row = table::broker(key).expect("only keys of the table are read");
        self.explicit(key).or(row.default).unwrap_or_default()
    }

    pub fn get<T: FromStr<Err: Debug>>(&self, key: &str) -> T {
        typed(self.text(key))
    }

    pub fn optional<T: FromStr<Err: Debug>>(&self, key: &str) -> Option<T> {
        Some(self.text(key))
            .filter(|text| !text.is_empty())
            .map(typed)
    }

    pub fn millis(&self, key: &str) -> Duration {
        Duration::from_millis(self.get(key))
    }

    /// Reads `text`, which is the value of `key` or one item of it.
    pub fn address(&self, key: &str, text: &str) -> Result<Address, Notice> {
        let refuse = |expected| self.refuse(key, format!("{text:?} is not allowed: {expected}"));
        text.parse().map_err(refuse)
    }

    pub fn origin(&self, key: &str) -> &Origin {
        self.0
            .get(key)
            .map_or(&Origin::Default, |(_, origin)| origin)
    }

    /// Refuses the number under `min_key` if it is above the one under `max_key`.
    pub fn in_order(&self, min_key: &str, max_key: &str) -> Result<(), Notice> {
        let (min, max): (i64, i64) = (self.get(min_key), self.get(max_key));
        if min > max {
            let origin = self.origin(max_key);
            let reason = format!("{min} is above {max_key}, which is {max} ({origin})");
            return Err(self.refuse(min_key, reason));
        }
        Ok(())
    }

    pub fn refuse(&self, key: &str, reason: impl Into<String>) -> Notice {
        Notice {
            key: key.to_owned(),
            origin: self.origin(key).clone(),
            reason: reason.into(),
        }
    }

    pub fn values(&self) -> Overrides {
        self.0
            .iter()
            .map(|(key, (value, _))| (key.clone(), value.clone()))
            .collect()
    }
}

fn why_unknown(key: &str) -> String {
    if let Some(name) = table::topic(key).and_then(|row| row.broker_name) {
        return format!("this is a topic's setting; the default for all topics is {name}");
    }
    match table::nearest(key, table::broker_rows()) {
        (nearest, edits) if edits <= 2 || key.starts_with(OURS) => {
            format!("no such setting; the nearest is {nearest}")
        }
        _ => "it has no meaning in Klamm".into(),
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("by default"),
            Self::File { path, line } => write!(f, "from {}, line {line}", path.display()),
            Self::Variable(name) => write!(f, "from the variable {}", name.escape_debug()),
            Self::Flag(flag) => write!(f, "from {flag}"),
            Self::Program => f.write_str("set by the program"),
        }
    }
}
