//! What nodes send to the active controller.

use serde::{Deserialize, Serialize};

use super::request::{Batch, Outcome};
use crate::client::local::Call;
use crate::config::Address;
use crate::metadata::BrokerEpoch;
use crate::peer::{Lane, Service};
use crate::quota::{Demands, Grants};
use crate::types::NodeId;

/// The node that was asked does not lead a quorum, and did nothing. It may know who does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Elsewhere(pub Option<Address>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submit(pub Batch);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decided {
    pub outcomes: Vec<Outcome>,
    /// Of an image that has the outcomes in it.
    pub version: u64,
}

impl Call for Submit {
    type Reply = Result<Decided, Elsewhere>;
}

impl Service for Submit {
    const NAME: &'static str = "submit";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    pub node: NodeId,
    pub epoch: BrokerEpoch,
    /// Whether its image has reached the version in its last [`Pulse`]. A node that the log does
    /// not reach cannot follow elections, and counts as silent.
    pub keeps_up: bool,
    /// `None` while there is no throughput limit.
    pub demands: Option<Demands>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Pulse {
    Noted {
        is_active: bool,
        /// Of the controller's image.
        version: u64,
        grants: Option<Grants>,
    },
    /// The cluster will never take this run back.
    Expelled,
}

impl Call for Heartbeat {
    type Reply = Result<Pulse, Elsewhere>;
}

impl Service for Heartbeat {
    const NAME: &'static str = "heartbeat";
    const LANE: Lane = Lane::Heartbeats;
}
