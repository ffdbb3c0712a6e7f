//! A group's members under whichever protocol it has, and what can be asked of either.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::classic::{ClassicGroup, Identity, Join, JoinRefusal, Joined, Sync, Synced};
use super::consumer::{ConsumerGroup, Kind};
use super::embedded::CONSUMER;
use super::rules::Context;
use super::{Commit, GroupState, Listing};
use crate::coordinator::runtime::{Parked, Reply, Step};
use crate::coordinator::timers::Timers;
use crate::diagnosis::{Process, Split};
use crate::types::{ErrorCode, Timestamp};

#[derive(Debug)]
pub(super) enum Membership {
    /// Also a group that only holds offsets.
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
    /// It answers no request of the other protocols, and never moves to one.
    Share(ConsumerGroup),
}

impl From<ConsumerGroup> for Membership {
    fn from(group: ConsumerGroup) -> Self {
        match group.kind() {
            Kind::Consumer => Self::Consumer(group),
            Kind::Share => Self::Share(group),
        }
    }
}

/// Runs the same code on a group of any protocol.
macro_rules! either {
    ($membership:expr, $group:ident => $body:expr) => {
        match $membership {
            Membership::Classic($group) => $body,
            Membership::Consumer($group) | Membership::Share($group) => $body,
        }
    };
}

impl Membership {
    pub fn of_kind(&self, kind: Kind) -> Option<&ConsumerGroup> {
        match self {
            Self::Consumer(group) | Self::Share(group) if group.kind() == kind => Some(group),
            _ => None,
        }
    }

    pub fn of_kind_mut(&mut self, kind: Kind) -> Option<&mut ConsumerGroup> {
        match self {
            Self::Consumer(group) | Self::Share(group) if group.kind() == kind => Some(group),
            _ => None,
        }
    }

    pub fn state(&self) -> GroupState {
        either!(self, group => group.state())
    }

    pub fn listing(&self) -> Listing {
        let (group_type, protocol_type) = match self {
            Self::Classic(group) => ("classic", group.protocol_type().clone()),
            Self::Consumer(_) => ("consumer", CONSUMER.into()),
            Self::Share(_) => ("share", "share".into()),
        };
        Listing {
            id: either!(self, group => group.id().clone()),
            group_type,
            protocol_type,
            state: self.state(),
            members: either!(self, group => group.member_count()),
        }
    }

    /// About what the members take in memory.
    pub fn held_bytes(&self) -> usize {
        either!(self, group => group.held_bytes())
    }

    /// Whether it has no member and expects none.
    pub fn is_deserted(&self) -> bool {
        match self {
            Self::Classic(group) => group.is_deserted(),
            Self::Consumer(group) | Self::Share(group) => group.member_count() == 0,
        }
    }

    /// For a group that is empty, since when.
    pub fn emptied_at(&self) -> Timestamp {
        match self {
            Self::Classic(group) => group.changed_at(),
            Self::Consumer(group) | Self::Share(group) => group.assigned_at(),
        }
    }

    /// Whether it has members, and they are something other than consumers.
    pub fn has_foreign_members(&self) -> bool {
        matches!(self, Self::Classic(group) if group.has_foreign_members())
    }

    /// The topics that its members read, or `None` if there is no telling.
    pub fn subscribed_topics(&self) -> Option<BTreeSet<&str>> {
        match self {
            Self::Classic(group) => group.subscribed_topics(),
            Self::Consumer(group) | Self::Share(group) => Some(group.subscribed_topics()),
        }
    }

    pub fn split(&self) -> Option<Split> {
        match self {
            Self::Classic(group) => group.split(),
            Self::Consumer(group) => group.split(),
            Self::Share(_) => None,
        }
    }

    pub fn holder(&self, instance_id: &str) -> Option<Process> {
        either!(self, group => group.holder(instance_id))
    }

    /// Member ids, with the time since each one's session was last renewed.
    pub fn silences(&self, cx: &Context, now: Instant) -> Vec<(Arc<str>, Duration)> {
        match self {
            Self::Classic(group) => group.silences(now).collect(),
            Self::Consumer(group) | Self::Share(group) => group.silences(cx, now),
        }
    }

    pub fn join(
        &mut self,
        join: &Join,
        cx: &Context,
        step: &mut Step,
    ) -> Result<Parked<Result<Joined, JoinRefusal>>, ErrorCode> {
        match self {
            Self::Classic(group) => group.join(join, cx, step),
            Self::Consumer(group) => group.classic_join(join, cx, step).map(at_once),
            Self::Share(_) => Err(ErrorCode::InconsistentGroupProtocol),
        }
    }

    pub fn sync(
        &mut self,
        sync: &Sync,
        cx: &Context,
        step: &mut Step,
    ) -> Result<Parked<Result<Synced, ErrorCode>>, ErrorCode> {
        match self {
            Self::Classic(group) => group.sync(sync, cx, step),
            Self::Consumer(group) => group.classic_sync(sync, cx, step).map(Ok).map(at_once),
            Self::Share(_) => Err(ErrorCode::UnknownMemberId),
        }
    }

    pub fn heartbeat(
        &mut self,
        identity: Identity,
        generation: i32,
        cx: &Context,
        step: &mut Step,
    ) -> Result<(), ErrorCode> {
        match self {
            Self::Classic(group) => group.heartbeat(identity, generation, step.now),
            Self::Consumer(group) => group.classic_heartbeat(identity, generation, cx, step),
            Self::Share(_) => Err(ErrorCode::UnknownMemberId),
        }
    }

    pub fn leave(&mut self, leavers: &[Identity], step: &mut Step) -> Vec<Result<(), ErrorCode>> {
        match self {
            Self::Classic(group) => group.leave(leavers, step),
            Self::Consumer(group) => group.leave(leavers, step),
            Self::Share(_) => vec![Err(ErrorCode::UnknownMemberId); leavers.len()],
        }
    }

    pub fn admit_commit(
        &mut self,
        commit: &Commit,
        cx: &Context,
        now: Instant,
    ) -> Result<(), ErrorCode> {
        match self {
            Self::Classic(group) => group.admit_commit(commit.identity, commit.generation, now),
            Self::Consumer(group) => group.admit_commit(commit, cx.image),
            Self::Share(_) => Err(ErrorCode::GroupIdNotFound),
        }
    }

    /// Enters its next deadline, under its id.
    pub fn arm(&self, timers: &mut Timers) {
        either!(self, group => group.arm(timers));
    }

    pub fn handle_timeout(&mut self, step: &mut Step) {
        either!(self, group => group.handle_timeout(step));
    }
}

fn at_once<T>(answer: T) -> Parked<T> {
    let (reply, parked) = Reply::new();
    reply.send(answer);
    parked
}
