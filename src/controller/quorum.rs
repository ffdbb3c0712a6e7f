//! The group that agrees on the metadata, as its leader sees it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::types::NodeId;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quorum {
    pub leader: NodeId,
    pub term: u64,
    /// How many entries of the log are committed.
    pub high_watermark: u64,
    /// Those that have registered, in order of id.
    pub members: Vec<QuorumMember>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuorumMember {
    pub node: NodeId,
    pub directory: Uuid,
    pub votes: bool,
    /// How many entries it has, if the leader knows.
    pub log_end: Option<u64>,
    /// How long ago it last answered the leader, if it has.
    pub silent_for: Option<Duration>,
}
