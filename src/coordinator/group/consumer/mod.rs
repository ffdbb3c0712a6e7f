//! The consumer group protocol of KIP-848, in which the coordinator assigns the work.
//!
//! Three epochs follow each other. The *group's* rises when members, subscriptions or topics change.
//! The *assignment's* catches up when a heartbeat has the [`target`] computed. Each *member's*
//! catches up once it has given up what is no longer its own, in [`reconcile`]. Nobody waits for
//! the rest of the group, only for the partitions that they are due.
//!
//! Every change is stored as it is made, so a restart disturbs no rebalance.
//!
//! A share group keeps its members in the same way. They own nothing, and so wait for nothing.

mod admission;
mod classic_members;
mod conversion;
mod describe;
mod heartbeat;
mod members;
mod pattern;
mod reconcile;
mod record;
mod session;
mod stored;
mod subscription;
mod target;

use std::sync::Arc;
use std::time::Instant;

pub use describe::{Description, MemberDescription};
pub use heartbeat::{Heartbeat, Standing};
pub use members::Profile;
pub(super) use stored::Replayed;
pub use subscription::Subscription;

use self::members::Members;
use super::GroupState;
use crate::types::Timestamp;

/// For each partition of the target: its place there, with its owner, and in the index of owners.
const PARTITION_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Consumer,
    /// A partition may be assigned to several members.
    Share,
}

impl Kind {
    /// As Kafka spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Consumer => "consumer",
            Self::Share => "share",
        }
    }
}

#[derive(Debug)]
pub(super) struct ConsumerGroup {
    id: Arc<str>,
    kind: Kind,
    epoch: i32,
    assignment_epoch: i32,
    /// Emptying counts as an assignment, so offsets expire from this time.
    assigned_at: Timestamp,
    /// No assignment is computed before this, so that members who arrive together share one.
    assign_after: Option<Instant>,
    /// How many partitions the last assignment gave out.
    partitions: usize,
    /// The last epoch at which it was seen stable or empty.
    settled_epoch: i32,
    /// Whether the log has been told that the next assignment does not fit in memory.
    starved: bool,
    /// The target is a classic leader's, which the join that converts the group replaces.
    inherited_target: bool,
    members: Members,
}

impl ConsumerGroup {
    /// A member's epoch of 0 asks to join, so a group starts at 1.
    pub fn new(id: Arc<str>, kind: Kind) -> Self {
        Self::at_epoch(id, kind, 1)
    }

    fn at_epoch(id: Arc<str>, kind: Kind, epoch: i32) -> Self {
        Self {
            id,
            kind,
            epoch,
            assignment_epoch: epoch,
            assigned_at: Timestamp(0),
            assign_after: None,
            partitions: 0,
            settled_epoch: epoch,
            starved: false,
            inherited_target: false,
            members: Members::default(),
        }
    }

    pub fn id(&self) -> &Arc<str> {
        &self.id
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn state(&self) -> GroupState {
        if self.members.is_empty() {
            GroupState::Empty
        } else if self.kind == Kind::Share {
            GroupState::Stable
        } else if self.epoch != self.assignment_epoch {
            GroupState::Assigning
        } else if self.is_reconciled() {
            GroupState::Stable
        } else {
            GroupState::Reconciling
        }
    }

    pub fn assigned_at(&self) -> Timestamp {
        self.assigned_at
    }

    pub fn member_count(&self) -> usize {
        self.members.len()
    }

    /// About what its members take in memory.
    pub fn held_bytes(&self) -> usize {
        self.members.bytes() + self.partitions * PARTITION_BYTES
    }

    /// Stable or Empty, the first time that it is either in this epoch.
    pub fn take_outcome(&mut self) -> Option<GroupState> {
        let state = (self.settled_epoch != self.epoch).then(|| self.state())?;
        let (group, epoch, members) = (&self.id, self.epoch, self.members.len());
        match state {
            GroupState::Stable => tracing::info!(?group, epoch, members, "group is stable"),
            GroupState::Empty => tracing::info!(?group, epoch, "group is empty"),
            _ => return None,
        }
        self.settled_epoch = self.epoch;
        Some(state)
    }

    /// Whether every member holds just what the last assignment gave it.
    fn is_reconciled(&self) -> bool {
        self.members.stable_at(self.assignment_epoch) == self.members.len()
    }
}
