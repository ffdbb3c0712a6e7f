//! Klamm, a Kafka-compatible broker that syncs every record before it acknowledges it.
//!
//! Modules stand in dependency order: each uses only those before it. `docs/architecture.md`
//! follows a record through them.

pub mod types;

pub mod env;

pub mod metrics;

pub mod config;

pub mod record;

pub mod protocol;

pub mod diagnosis;

pub mod storage;

pub mod metadata;

pub mod quota;

pub mod security;

pub mod client;

pub mod server;

pub mod peer;

pub mod controller;

pub mod replica;

pub mod coordinator;

pub mod share;

pub mod view;

pub mod broker;

pub mod api;

pub mod operator;

pub mod console;

pub mod node;

pub mod bench;

pub mod cli;

pub use node::Node;
