//! The classic group protocol, in which one member, the leader, assigns the work.
//!
//! ```text
//! Empty ──join──▶ Preparing ──all joined──▶ Completing ──leader's sync──▶ Stable
//!   ▲               │   ▲                       │                           │
//!   └──nobody left──┘   └───────a member comes, goes or changes─────────────┘
//! ```
//!
//! A group is stored when it becomes Stable or Empty. After a restart in between, it is back at
//! the last of those, and members that had moved on are told to join again.

mod describe;
mod gathering;
mod join;
mod members;
mod rebalance;
mod session;
mod stored;
mod sync;

use std::sync::Arc;
use std::time::Instant;

pub use describe::{Description, MemberDescription};
pub use join::{Join, JoinRefusal, Joined, JoinedMember};
pub(super) use join::{client_host, short_client_id};
pub(super) use members::{Member, Profile, Protocols};
pub use sync::{Sync, Synced};

use self::gathering::Gathering;
use self::members::Members;
use super::GroupState;
use super::rules::{MEMBER_BYTES, MEMBER_ID_BYTES_MAX};
use crate::coordinator::timers::Timers;
use crate::types::Timestamp;

/// Who a request says it is from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Identity<'a> {
    /// Empty until the coordinator has given it one.
    pub member_id: &'a str,
    /// A static member's `group.instance.id` (KIP-345).
    pub instance_id: Option<&'a str>,
}

/// What a member id that has not come back is taken to hold.
const PENDING_BYTES: usize = MEMBER_ID_BYTES_MAX + 128;

#[derive(Debug)]
pub(super) struct ClassicGroup {
    id: Arc<str>,
    phase: Phase,
    /// When the phase began. Offsets expire from the time a group became empty.
    changed_at: Timestamp,
    generation: i32,
    /// Empty for a group that nobody has joined, which only holds offsets.
    protocol_type: Arc<str>,
    protocol: Option<Arc<str>>,
    leader: Option<Arc<str>>,
    members: Members,
    /// Member ids that were handed out and have not come back, with the time each lapses.
    pending: Timers,
    /// When members that have not asked for this generation's assignment are removed.
    sync_deadline: Option<Instant>,
    /// Until when the group counts as starting up; see [`gathering`].
    young_until: Option<Instant>,
}

#[derive(Debug)]
enum Phase {
    Empty,
    /// Collecting joins.
    Preparing {
        /// When the rebalance goes on without those who have not joined.
        deadline: Instant,
        gathering: Option<Gathering>,
    },
    /// Waiting for the leader's assignment.
    Completing,
    Stable,
}

impl ClassicGroup {
    pub fn new(id: Arc<str>) -> Self {
        Self {
            id,
            phase: Phase::Empty,
            changed_at: Timestamp::NONE,
            generation: 0,
            protocol_type: Arc::default(),
            protocol: None,
            leader: None,
            members: Members::default(),
            pending: Timers::default(),
            sync_deadline: None,
            young_until: None,
        }
    }

    pub fn id(&self) -> &Arc<str> {
        &self.id
    }

    pub fn state(&self) -> GroupState {
        match self.phase {
            Phase::Empty => GroupState::Empty,
            Phase::Preparing { .. } => GroupState::PreparingRebalance,
            Phase::Completing => GroupState::CompletingRebalance,
            Phase::Stable => GroupState::Stable,
        }
    }

    pub fn changed_at(&self) -> Timestamp {
        self.changed_at
    }

    pub fn protocol_type(&self) -> &Arc<str> {
        &self.protocol_type
    }

    pub fn member_count(&self) -> usize {
        self.members.len()
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter()
    }

    /// About what its members take in memory.
    pub fn held_bytes(&self) -> usize {
        let members = &self.members;
        let fixed = members.len() * MEMBER_BYTES + self.pending.len() * PENDING_BYTES;
        fixed + members.bytes() + members.assignment_bytes()
    }

    /// Whether it has no member and expects none.
    pub fn is_deserted(&self) -> bool {
        self.members.is_empty() && self.pending.is_empty()
    }

    fn enter(&mut self, phase: Phase, timestamp: Timestamp) {
        self.phase = phase;
        self.changed_at = timestamp;
    }

    fn is_leader(&self, member_id: &str) -> bool {
        self.leader.as_deref() == Some(member_id)
    }
}
