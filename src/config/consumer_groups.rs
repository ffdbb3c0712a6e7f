//! The broker's settings for groups of the consumer protocol, other than those a group can override.

use super::given::{Given, Notice};
use super::setting::items;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerGroups {
    /// Never empty. The first serves groups whose members name none.
    pub assignors: Vec<Assignor>,
    pub migration: MigrationPolicy,
    pub max_size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assignor {
    Uniform,
    Range,
    RoundRobin,
}

/// Which way a group that has members may change its protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MigrationPolicy {
    Bidirectional,
    Upgrade,
    Downgrade,
    Disabled,
}

impl ConsumerGroups {
    pub(super) fn read(given: &Given) -> Result<Self, Notice> {
        let key = "group.consumer.assignors";
        let assignors = Vec::from_iter(items(given.text(key)).filter_map(Assignor::named));
        if assignors.is_empty() {
            return Err(given.refuse(key, "at least one assignor is needed"));
        }
        Ok(Self {
            assignors,
            migration: MigrationPolicy::read(given)?,
            max_size: given.get("group.consumer.max.size"),
        })
    }
}

impl Assignor {
    pub const ALL: [Self; 3] = [Self::Uniform, Self::Range, Self::RoundRobin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
            Self::RoundRobin => "roundrobin",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }
}

impl MigrationPolicy {
    /// Kafka takes this one in either case.
    fn read(given: &Given) -> Result<Self, Notice> {
        let key = "group.consumer.migration.policy";
        match given.text(key).to_ascii_lowercase().as_str() {
            "bidirectional" => Ok(Self::Bidirectional),
            "upgrade" => Ok(Self::Upgrade),
            "downgrade" => Ok(Self::Downgrade),
            "disabled" => Ok(Self::Disabled),
            other => {
                let expected = "one of bidirectional, upgrade, downgrade, disabled";
                Err(given.refuse(
                    key,
                    format!("{other:?} is not allowed: expected {expected}"),
                ))
            }
        }
    }

    pub fn allows_upgrade(self) -> bool {
        matches!(self, Self::Bidirectional | Self::Upgrade)
    }

    pub fn allows_downgrade(self) -> bool {
        matches!(self, Self::Bidirectional | Self::Downgrade)
    }
}
