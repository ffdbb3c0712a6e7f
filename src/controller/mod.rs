//! Decisions about the cluster, agreed through Raft.
//!
//! A call goes from a [`Client`], along its `route`, to the `office` of the node that leads. There
//! the `driver` has the pure core in `decide` turn it into records, and proposes those through the
//! `consensus` trait. `raft` implements that trait on openraft, over our own `store`. Committed
//! records become a new image on every node, which the `publisher` shows to the rest of that node.
//!
//! The office also acts unasked, on the advice of three pure cores: the `steward`, the `planner`
//! and `voters`. Each works from the image alone, so a new leader goes on where the last fell.

mod client;
mod consensus;
mod contact;
mod decide;
mod driver;
mod heartbeats;
mod joining;
mod messages;
mod news;
mod office;
mod planner;
mod planning;
mod publisher;
mod quorum;
mod raft;
mod request;
mod route;
mod running;
mod steward;
#[doc(hidden)]
pub mod store;
mod survey;
#[cfg(test)]
mod tests;
mod voters;

pub use client::Client;
#[doc(hidden)]
pub use consensus::{Applied, Proposal};
pub use contact::Contact;
pub use planner::{Copying, Draining, Outlook, PolicyOutlook, TopicRule};
#[doc(hidden)]
pub use planner::{Goal, place, plan};
pub use publisher::OnImage;
pub use quorum::{Quorum, QuorumMember};
pub use request::QuotaChange;
pub use request::{Arrangement, Order};
pub use request::{ConfigChange, ConfigEdit, ConfigResource, CreatedTopic, DeletedTopic};
pub use request::{IsrChange, LogEnd, Losses, NewPartitions, NewTopic, Reassignment, TopicRef};
pub use running::{Arrival, Controller, StartError};
pub use steward::{HEARTBEAT_INTERVAL, SESSION_TIMEOUT};
pub use store::{OpenError as StoreError, PATH as LOG_PATH};
pub use store::{Survivor, lost_metadata, stored_metadata};
pub use survey::AskLogEnds;

/// The pure parts, for a simulation to drive.
#[cfg(test)]
pub(crate) mod core {
    pub use super::decide::decide;
    pub use super::planner::Dispatcher;
    pub use super::request::*;
    pub use super::steward::Steward;
    pub use super::survey::surveys_due;
}
