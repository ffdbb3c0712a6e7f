//! Settings: one table under Kafka's names, with ours under `klamm.`.
//!
//! [`Settings`] is what a node is started with. [`Defaults`] lays the dynamic broker configs over
//! it, and from there resolves, describes and validates a topic's overrides. All of them read the
//! rows in `table`, as does the reference in `docs/configuration.md`.

mod alter;
mod args;
mod budget;
mod client;
mod consumer_groups;
mod describe;
mod environment;
mod forwarders;
mod given;
mod group;
mod hidden;
pub mod jaas;
mod listeners;
mod moves;
mod peering;
mod properties;
mod quotas;
mod security;
mod setting;
mod settings;
mod share_groups;
mod startup_topics;
mod table;
#[cfg(test)]
mod tests;
pub mod text_file;
mod tls;
mod topic;
mod view;

use std::collections::BTreeMap;

pub use alter::{Operation, Scope, apply};
pub use args::ServeArgs;
pub use budget::Budget;
pub use client::{ClientArgs, ClientLogin, ClientSettings, ClientTls};
pub use consumer_groups::{Assignor, ConsumerGroups, MigrationPolicy};
pub use describe::{Entry, Source, Synonym};
pub use forwarders::Forwarders;
pub use given::{Error, Notice, Origin};
pub use group::{GroupConfig, GroupDefaults};
pub use hidden::{Hidden, Supplied};
pub use listeners::{Address, Listener};
pub use moves::MoveConfig;
pub use peering::Peering;
pub use quotas::{ConnectionLimits, Split, ThroughputLimit};
pub use security::{HTTP_LISTENER, Sasl, Security};
pub use setting::ValueType;
pub use settings::{LogFormat, Settings};
pub use share_groups::{DEAD_LETTER_TOPIC, ShareConfig, ShareGroups, Start};
pub use startup_topics::StartupTopic;
pub use tls::{ClientAuth, Tls};
pub use topic::{Defaults, Durability, TimestampType, TopicConfig};
pub use view::{TAG_HEADER, VIEW_SOURCE, VIEW_SOURCE_DELETED, VIEW_TAGS};
pub use view::{Tags, Writer, inherited_by_views, view_source};

/// The settings given for one topic or group, for one broker or for the whole cluster.
pub type Overrides = BTreeMap<String, String>;
