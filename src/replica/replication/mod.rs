//! Copying records from a partition's leader to its followers.
//!
//! The rules are those of Kafka's replication protocol; the `wire` format is ours. A node opens one
//! stream to each other node, for all that it follows there. Its end is an [`Intake`] and the
//! leader's a [`Feed`]. Both are synchronous: frames, images and time go in, and frames come out.
//! The `driver` gives them sockets, and the simulation gives them a faulty network.
//!
//! A partition's lock is taken before its log's, and before those of the [`Hub`] and an outbox.

mod copies;
mod driver;
mod feed;
mod following;
mod hub;
mod intake;
mod leader;
mod leading;
mod outbox;
mod pace;
mod reconcile;
#[cfg(test)]
mod simulation;
mod upkeep;
mod wire;

use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;

pub use driver::replicate;
pub use hub::Counts;
pub(super) use hub::Hub;
pub(super) use leader::Leader;
pub(super) use leading::Leading;

use crate::metadata;
use crate::types::Offset;
use feed::Feed;
use intake::Intake;
use wire::Broken;

/// What a partition has only while this node is one of its several replicas.
pub(super) struct Replicated {
    pub placement: metadata::Partition,
    pub duty: Duty,
    /// The log's start, as a follower last left it.
    pub start: Offset,
}

pub(super) enum Duty {
    Leading(Box<Leading>),
    /// The leader, if there is one.
    Following,
    /// Its log is being cut back, and `placement` has to wait for that.
    Cutting,
}

/// Work that may wait for the disk. The end that asked for it finds out by itself when it is done.
type Chore = Box<dyn FnOnce() + Send>;

/// One end of a stream.
trait End: Send {
    fn receive(&mut self, frame: Bytes, now: Instant) -> Result<(), Broken>;

    /// Ready once there may be something to send, or a chore. It must be asked again after anything
    /// is received, and at the next deadline; for all else it wakes its caller.
    fn poll_ready(&mut self, cx: &mut Context<'_>, now: Instant) -> Poll<()>;

    /// The parts of the next frame.
    fn send(&mut self, now: Instant) -> Result<Option<Vec<Bytes>>, Broken>;

    /// Follows each [`End::send`].
    fn take_chore(&mut self) -> Option<Chore>;

    fn next_deadline(&self) -> Instant;
}
