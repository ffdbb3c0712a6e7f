//! What passes on the stream between a leader's node and a follower's, in postcard.
//!
//! The follower names each partition once, and gives it a slot. From then on the leader pushes
//! [`Shipment`]s that mention only the slots with news. Both count the shipments, so one number
//! acknowledges every partition in them.

use serde::{Deserialize, Serialize};

use crate::controller::LogEnd;
use crate::metadata::BrokerEpoch;
use crate::storage::Bookmark;
use crate::types::{LeaderEpoch, Offset, PartitionId};

/// Stands for one partition, from its `Follow` to its `Leave` or its verdict. Never used again.
pub type Slot = u64;

/// A frame from the follower. The leader acts on the requests first, so an acknowledgement never
/// covers records that the follower has turned down.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub broker_epoch: BrokerEpoch,
    pub requests: Vec<(Slot, Request)>,
    /// How many shipments are in its logs.
    pub appended: u64,
    /// How many are on its disk, with all that those logs held before.
    pub synced: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Request {
    Follow {
        partition: PartitionId,
        epoch: LeaderEpoch,
        position: Position,
    },
    Leave,
}

/// Where a follower's log stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Position {
    At(LogEnd),
    Damaged,
    /// Its disk is full. All that it can use is the log's start.
    Full,
}

/// A frame from the leader. The entries' batches follow it, end to end.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Shipment {
    /// The follower is to report on it at once, and not only when it is synced.
    pub urgent: bool,
    pub entries: Vec<(Slot, Entry)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Entry {
    /// The next batches, if there are any.
    Records { bounds: Bounds, bytes: u64 },
    /// The slot is closed.
    Verdict(Verdict),
    /// A view's. It comes before each entry that could move the log's start.
    Bookmark(Bookmark),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub start: Offset,
    pub high_watermark: Offset,
}

/// What a follower must do before it asks again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// Wait. Meanwhile it may drop what lies before `start`.
    Later { start: Offset },
    /// Cut its log back: the leader's records of `epoch` and before stop at `end`.
    Diverged { epoch: LeaderEpoch, end: Offset },
    /// Empty its log, and go on from `start`.
    Restart { start: Offset },
}

impl Verdict {
    pub const LATER: Self = Self::Later {
        start: Offset::ZERO,
    };
}

/// Why a stream ends. The follower opens another.
#[derive(Debug, thiserror::Error)]
pub enum Broken {
    #[error("the other node sent a frame that makes no sense")]
    Malformed,
    #[error("the other node has not answered for too long")]
    Silent,
    #[error("the other node has opened a new stream")]
    Replaced,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
