//! What the cluster has agreed on: an immutable [`Image`], and the [`Record`]s that change it.

pub mod acl;
mod broker;
mod image;
mod partition;
mod policy;
mod quotas;
mod record;
mod replay;
mod replicas;
mod steering;
#[cfg(test)]
mod tests;
mod topic;
mod user;
mod view;

pub use broker::{Broker, BrokerEpoch, Endpoint, MIN_ISR, MemberId, Registration, Role, Standing};
pub use broker::{RELAY_LISTENER, relay_address, relayed_node};
pub use image::{Image, TopicChange};
pub use partition::{Change, Nodes, Partition};
pub use policy::{Pattern, Policy, Replicas, Syncing};
pub use quotas::{ENTITY_NAME_BYTES_MAX, EntityType, QuotaEntity, QuotaKey};
pub use quotas::{QuotaValue, QuotaValues, Quotas};
pub use record::{Loss, Placement, Record, Resource};
pub use replay::Impossible;
pub use steering::{Load, Steering};
pub use topic::{NAME_BYTES_MAX, Topic, check_topic_name};
pub use user::{Credential, UserChange, Users};
pub use view::View;

/// The most partitions that one topic may have.
pub const TOPIC_PARTITIONS_MAX: usize = 100_000;

/// The most partitions that all topics together may have.
pub const CLUSTER_PARTITIONS_MAX: usize = 200_000;
