//! Kafka's client quotas: whom they are for, and what they limit.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

/// The longest user name or client id that a quota may name.
pub const ENTITY_NAME_BYTES_MAX: usize = 512;

/// No entity has an empty set.
pub type Quotas = OrdMap<QuotaEntity, QuotaValues>;
pub type QuotaValues = BTreeMap<QuotaKey, QuotaValue>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EntityType {
    User,
    ClientId,
    Ip,
}

impl EntityType {
    pub const ALL: [Self; 3] = [Self::User, Self::ClientId, Self::Ip];

    pub fn name(self) -> &'static str {
        ["user", "client-id", "ip"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    /// The one spelling of an entity's name. `None` for an address that is none.
    pub fn spell(self, name: &str) -> Option<Arc<str>> {
        match self {
            Self::User | Self::ClientId => Some(name.into()),
            Self::Ip => Some(
                name.parse::<IpAddr>()
                    .ok()?
                    .to_canonical()
                    .to_string()
                    .into(),
            ),
        }
    }
}

/// A user, a client id, both, or an address. A name of `None` is the default, which stands for each
/// one that has no quota of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QuotaEntity(pub BTreeMap<EntityType, Option<Arc<str>>>);

impl QuotaEntity {
    pub fn with(mut self, kind: EntityType, name: Option<Arc<str>>) -> Self {
        self.0.insert(kind, name);
        self
    }

    /// Its name of this kind, as Kafka's tools show it.
    pub fn shown(&self, kind: EntityType) -> Option<&str> {
        Some(self.0.get(&kind)?.as_deref().unwrap_or("<default>"))
    }
}

impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter().map(|(kind, name)| match name {
            Some(name) => format!("{} {name:?}", kind.name()),
            None => format!("the default {}", kind.name()),
        });
        f.write_str(&Vec::from_iter(parts).join(" with "))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuotaKey {
    ProducerByteRate,
    ConsumerByteRate,
    RequestPercentage,
    ControllerMutationRate,
    ConnectionCreationRate,
}

impl QuotaKey {
    pub const ALL: [Self; 5] = [
        Self::ProducerByteRate,
        Self::ConsumerByteRate,
        Self::RequestPercentage,
        Self::ControllerMutationRate,
        Self::ConnectionCreationRate,
    ];

    /// All but the last, which is for addresses.
    pub const OF_CLIENTS: [Self; 4] = *Self::ALL.first_chunk().unwrap();

    pub fn name(self) -> &'static str {
        match self {
            Self::ProducerByteRate => "producer_byte_rate",
            Self::ConsumerByteRate => "consumer_byte_rate",
            Self::RequestPercentage => "request_percentage",
            Self::ControllerMutationRate => "controller_mutation_rate",
            Self::ConnectionCreationRate => "connection_creation_rate",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }
}

/// A floating-point number that equals itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuotaValue(u64);

impl QuotaValue {
    pub fn new(value: f64) -> Self {
        Self(value.to_bits())
    }

    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}
