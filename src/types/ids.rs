//! Names of things: nodes, topics, partitions, producers and users.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Defines a number that the wire carries signed, with -1 for "none".
macro_rules! wire_id {
    ($(#[$doc:meta])* $name:ident($raw:ty)) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        pub struct $name(pub $raw);

        impl $name {
            pub fn from_wire(raw: $raw) -> Option<Self> {
                (raw >= 0).then_some(Self(raw))
            }

            pub fn to_wire(id: Option<Self>) -> $raw {
                id.map_or(-1, |id| id.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

wire_id! {
    /// A node's `node.id`.
    NodeId(i32)
}

wire_id! {
    /// Rises each time a partition is given a leader.
    LeaderEpoch(i32)
}

wire_id! {
    /// Names an idempotent producer. Never handed out twice.
    ProducerId(i64)
}

/// One life of a producer. A later epoch fences all before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProducerIdAndEpoch {
    pub id: ProducerId,
    pub epoch: i16,
}

/// Tells a topic from an earlier one of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TopicId(pub Uuid);

impl TopicId {
    /// No topic has it.
    pub const NONE: Self = Self(Uuid::nil());

    /// The nil id means "none" on the wire.
    pub fn from_wire(raw: Uuid) -> Option<Self> {
        (!raw.is_nil()).then_some(Self(raw))
    }
}

/// As Kafka's tools print it.
impl fmt::Display for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&URL_SAFE_NO_PAD.encode(self.0))
    }
}

/// One partition of one topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartitionId {
    pub topic: TopicId,
    pub index: i32,
}

/// Who a connection acts for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Principal {
    /// As Kafka spells it: `User:alice`.
    pub name: Arc<str>,
    /// Where it connects from, which an ACL may depend on.
    pub host: IpAddr,
}

impl Principal {
    /// The user of a client that has not said who it is.
    pub const ANONYMOUS: &str = "ANONYMOUS";
    const PREFIX: &str = "User:";

    pub fn new(user: &str, host: IpAddr) -> Self {
        Self {
            name: [Self::PREFIX, user].concat().into(),
            host: host.to_canonical(),
        }
    }

    #[cfg(test)]
    pub fn anonymous() -> Self {
        Self::new(Self::ANONYMOUS, [127, 0, 0, 1].into())
    }

    pub fn user(&self) -> &str {
        self.name.strip_prefix(Self::PREFIX).unwrap_or(&self.name)
    }
}
