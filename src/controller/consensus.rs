//! The seam between the controller and whatever agrees on its log.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Quorum;
use crate::metadata::{Image, Impossible, Record};
use crate::types::{ErrorCode, Refusal};

/// The most bytes that one entry of the log may take.
pub const ENTRY_BYTES_MAX: usize = 256 << 10;

/// An agreed log of proposals.
///
/// On every node, an implementation passes each committed proposal, in order, to
/// [`Applied::apply`], and then shows the result to the [`Observer`] that it was started with.
pub trait Consensus: Send + Sync + 'static {
    /// Confirms that this node leads, and waits until it has applied all that is committed.
    fn lead(&self) -> impl Future<Output = Result<Lead, Unagreed>> + Send;

    /// Resolves once the proposal is committed, applied here, and seen by the observer.
    fn propose(&self, proposal: Proposal) -> impl Future<Output = Result<(), Unagreed>> + Send;

    /// Confirms that this node leads, and tells how far each member has come.
    fn quorum(&self) -> impl Future<Output = Result<Quorum, Unagreed>> + Send;
}

/// Is shown each new image before the proposals in it are acknowledged, and whether those are
/// certain to be on this node's disk. Among several voters, the others can commit without it.
pub type Observer = Arc<dyn Fn(&Applied, bool) + Send + Sync>;

/// What a leader decides against.
pub struct Lead {
    pub applied: Applied,
    /// How many bytes the log can take even if the disk is full.
    pub room_bytes: u64,
}

/// Records that take effect together or not at all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    /// The version of the image that they were decided against.
    pub basis: u64,
    pub records: Arc<[Record]>,
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let records = self.records.len();
        write!(f, "{records} records on version {}", self.basis)
    }
}

/// The outcome of a prefix of the log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    /// How many proposals have taken effect.
    pub version: u64,
    pub image: Arc<Image>,
}

impl Applied {
    /// Returns whether the proposal took effect. It does not if another came between its decision
    /// and its commit, as when a node lost the lead and won it back in that time.
    pub fn apply(&mut self, proposal: &Proposal) -> Result<bool, Impossible> {
        if proposal.basis != self.version {
            return Ok(false);
        }
        let image = Arc::make_mut(&mut self.image);
        for record in proposal.records.iter() {
            image.replay_checked(record)?;
        }
        self.version = self.version.checked_add(1).ok_or(Impossible)?;
        Ok(true)
    }
}

/// Why a node could not lead, or see a proposal through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unagreed {
    /// Nothing has changed.
    #[error("This node is not the active controller.")]
    NotLeader,
    /// The proposal may yet take effect.
    #[error("The controller stopped, or lost its quorum, before it could confirm the change.")]
    Interrupted,
    /// Nothing has changed.
    #[error(
        "The cluster has no controller: most of its voters are down, or out of this node's reach."
    )]
    NoQuorum,
}

impl From<Unagreed> for Refusal {
    fn from(error: Unagreed) -> Self {
        let code = match error {
            Unagreed::NotLeader => ErrorCode::NotController,
            // Told NOT_CONTROLLER, clients would try again until their time ran out, and hide why.
            Unagreed::Interrupted | Unagreed::NoQuorum => ErrorCode::RequestTimedOut,
        };
        Self::new(code, error.to_string())
    }
}
