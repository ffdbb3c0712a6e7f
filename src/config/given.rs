//! What the user gave, from every source, with where each value came from.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::io;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use super::setting::{Effect, Kind, OURS, typed};
use super::table::{self, OF_LISTENER};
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
            let Some(row) = table::given(&key) else {
                let mut notice = notice(why_unknown(&key));
                if key.starts_with(OURS) {
                    return Err(notice);
                }
                // It does not look like a setting's name, and may be a password that has strayed.
                match origin {
                    _ if key.contains('.') => {}
                    Origin::File { .. } => notice.key = "a line".into(),
                    Origin::Flag(_) => notice.key = "a value".into(),
                    _ => {}
                }
                ignored.push(notice);
                continue;
            };
            if value.contains(char::REPLACEMENT_CHARACTER) {
                return Err(notice("the value is not UTF-8 text".into()));
            }
            // A topic default without effect weakens nothing, so it need not stop the node.
            let optional = row.effect != Effect::Honoured && row.broker_name.is_some();
            let is_text = matches!(row.kind, Kind::Text | Kind::List | Kind::Secret);
            match row.check(&value) {
                Ok(value) if value.is_empty() && is_text => {}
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
        let row = table::given(key).expect("only keys of the table are read");
        self.explicit(key).or(row.default).unwrap_or_default()
    }

    /// The key under which `name` was given for one listener, or else `name` itself.
    pub fn key_for<'a>(&'a self, listener: &str, name: &'a str) -> &'a str {
        let wanted = dotted(&format!("{OF_LISTENER}{listener}.{name}"));
        let found = self.0.keys().find(|key| dotted(key) == wanted);
        found.map_or(name, String::as_str)
    }

    /// The keys that are for one listener, but for none of these.
    pub fn for_no_listener<'a>(&self, listeners: impl Iterator<Item = &'a str>) -> Vec<Notice> {
        let known = Vec::from_iter(listeners.map(|it| dotted(&format!("{OF_LISTENER}{it}."))));
        let keys = self.0.keys().filter(|key| key.starts_with(OF_LISTENER));
        keys.filter(|key| !known.iter().any(|prefix| dotted(key).starts_with(prefix)))
            .map(|key| self.refuse(key, "no listener for clients has this name"))
            .collect()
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
        let is_secret = |key| table::given(key).is_some_and(|row| matches!(row.kind, Kind::Secret));
        self.0
            .iter()
            .filter(|(key, _)| !is_secret(key))
            .map(|(key, (value, _))| (key.clone(), value.clone()))
            .collect()
    }
}

/// A variable's name cannot be relied on to tell the `_` in `SASL_SSL` from a dot.
fn dotted(key: &str) -> String {
    key.to_ascii_lowercase().replace(['_', '-'], ".")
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
