//! Changes to dynamic configs: validating a whole set, and editing one key at a time.

use std::collections::BTreeSet;

use super::setting::{Setting, ValueType, items};
use super::{Defaults, Overrides, table};
use crate::types::{ErrorCode, Refusal};

/// Whose overrides are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Topic,
    Group,
    /// One node.
    Broker,
    /// Every node: the broker resource named "".
    Cluster,
}

/// One edit of IncrementalAlterConfigs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    Set(String),
    Delete,
    Append(String),
    Subtract(String),
}

impl Defaults<'_> {
    /// Checks the whole set of overrides that a resource is to have. Returns them in the spelling
    /// to store, which also bounds their size.
    pub fn validate(self, scope: Scope, overrides: &Overrides) -> Result<Overrides, Refusal> {
        let check = |(key, value): (&String, &String)| {
            let value = scope
                .row(key)?
                .check(value)
                .map_err(|reason| scope.bad_value(format!("{key}: {reason}")))?;
            Ok((key.clone(), value))
        };
        let checked = overrides
            .iter()
            .map(check)
            .collect::<Result<Overrides, Refusal>>()?;

        let none = Overrides::new();
        let config = match scope {
            Scope::Group => {
                let fits = (self.settings.group_defaults.check(&checked))
                    .and(self.settings.share_group_defaults.check(&checked))
                    .and(self.settings.share_groups.check(&checked));
                return fits
                    .map(|()| checked)
                    .map_err(|reason| scope.bad_value(reason));
            }
            Scope::Topic => self.topic_config(&checked),
            Scope::Broker => Defaults {
                broker: &checked,
                ..self
            }
            .topic_config(&none),
            Scope::Cluster => Defaults {
                cluster: &checked,
                ..self
            }
            .topic_config(&none),
        };
        let (min, max) = (
            config.min_compaction_lag.as_millis(),
            config.max_compaction_lag.as_millis(),
        );
        if min > max {
            return Err(scope.bad_value(format!(
                "min.compaction.lag.ms would be {min}, above max.compaction.lag.ms at {max}"
            )));
        }
        Ok(checked)
    }
}

/// The overrides after `operations`, which have yet to pass [`Defaults::validate`].
pub fn apply<'a>(
    scope: Scope,
    current: &Overrides,
    operations: impl IntoIterator<Item = (&'a str, &'a Operation)>,
) -> Result<Overrides, Refusal> {
    let mut next = current.clone();
    let mut seen = BTreeSet::new();
    for (key, operation) in operations {
        if !seen.insert(key) {
            return Err(Refusal::new(
                ErrorCode::InvalidRequest,
                format!("{key:?} is named twice"),
            ));
        }
        let value = match operation {
            Operation::Delete => {
                next.remove(key);
                continue;
            }
            Operation::Set(value) => value.clone(),
            Operation::Append(added) if added.trim().is_empty() => {
                let message = format!("there is nothing to append to {key}");
                return Err(Refusal::new(ErrorCode::InvalidConfig, message));
            }
            // Validation drops the entries that this repeats.
            Operation::Append(added) => format!("{},{added}", scope.list(current, key)?),
            Operation::Subtract(removed) => items(scope.list(current, key)?)
                .filter(|item| !items(removed).any(|other| other == *item))
                .collect::<Vec<_>>()
                .join(","),
        };
        next.insert(key.to_owned(), value);
    }
    Ok(next)
}

impl Scope {
    fn row(self, key: &str) -> Result<Setting, Refusal> {
        let unknown = |what, (nearest, _)| {
            let message = format!("{key:?} is not a {what} setting; the nearest is {nearest}");
            Refusal::new(ErrorCode::InvalidConfig, message)
        };
        if self == Self::Topic {
            let rows = table::TOPIC.iter().copied();
            return table::topic(key).ok_or_else(|| unknown("topic", table::nearest(key, rows)));
        }
        if self == Self::Group {
            let mut not_built = table::GROUP_NOT_BUILT.iter();
            if let Some((_, reason)) = not_built.find(|(prefix, _)| key.starts_with(prefix)) {
                return Err(self.bad_value(format!("{key:?} is not supported. {reason}")));
            }
            let rows = table::GROUP.iter().copied();
            return table::group(key).ok_or_else(|| unknown("group", table::nearest(key, rows)));
        }
        let is_open = |row: &Setting| row.is_cluster_wide && self == Self::Cluster;
        let row = table::dynamic(key).or(table::broker(key).filter(is_open));
        row.ok_or_else(|| match table::broker(key) {
            Some(row) if row.is_cluster_wide => {
                self.bad_value(format!("{key} can change only for all nodes at once"))
            }
            Some(_) => self.bad_value(format!("{key} cannot change while the node runs")),
            None => unknown("dynamic broker", table::nearest(key, table::dynamic_rows())),
        })
    }

    /// The list that an edit starts from. As in Kafka, that is the built-in default and not the
    /// broker's.
    fn list<'a>(self, current: &'a Overrides, key: &str) -> Result<&'a str, Refusal> {
        let row = self.row(key)?;
        if row.kind.value_type() != ValueType::List {
            let message = format!("{key} is not a list, so it can only be set or deleted");
            return Err(Refusal::new(ErrorCode::InvalidConfig, message));
        }
        Ok(current
            .get(key)
            .map(String::as_str)
            .or(row.default)
            .unwrap_or_default())
    }

    /// Kafka has one code for a topic's or group's bad value and another for a broker's.
    fn bad_value(self, message: String) -> Refusal {
        match self {
            Self::Topic | Self::Group => Refusal::new(ErrorCode::InvalidConfig, message),
            Self::Broker | Self::Cluster => Refusal::new(ErrorCode::InvalidRequest, message),
        }
    }
}
