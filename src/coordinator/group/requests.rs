//! What members ask of their group, in either protocol, and the moves between the two that follow.
//!
//! The first join of the consumer protocol converts a classic group, and the members that are
//! left convert it back once they are all classic.

use std::mem;
use std::time::Instant;

use super::classic::{Identity, Join, JoinRefusal, Joined, Sync, Synced, short_client_id};
use super::consumer::{ConsumerGroup, Heartbeat, Kind, Standing};
use super::membership::Membership;
use super::rules::Context;
use super::{GroupShard, GroupState, require_id};
use crate::coordinator::runtime::{Parked, Step};
use crate::diagnosis::Process;
use crate::types::{ErrorCode, Refusal};

impl GroupShard {
    pub fn join(
        &mut self,
        id: &str,
        join: &Join,
        step: &mut Step,
    ) -> Result<Parked<Result<Joined, JoinRefusal>>, ErrorCode> {
        require_id(id)?;
        join.check(&self.rules)?;
        let founds = join.identity.member_id.is_empty() && !self.groups.contains_key(id);
        if founds {
            self.create(id, step.now)?;
        }
        if self.state(id) == Some(GroupState::Empty) {
            self.become_classic(id, step);
            self.review_subscriptions(id, step.now);
        }
        let before = self.holder(id, join.identity);
        let outcome = self.as_member(id, join.identity, step.now, |group, cx| {
            group.join(join, cx, step)
        });
        if let (Some(before), Some(after)) = (before, self.holder(id, join.identity))
            && before.member_id != after.member_id
        {
            self.note_takeover(id, before, after, step.now);
            self.review_subscriptions(id, step.now);
        }
        if founds && outcome.is_err() {
            self.groups.remove(id);
        }
        self.follow_up(id, step);
        outcome
    }

    pub fn sync(
        &mut self,
        id: &str,
        sync: &Sync,
        step: &mut Step,
    ) -> Result<Parked<Result<Synced, ErrorCode>>, ErrorCode> {
        require_id(id)?;
        let before = self.state(id);
        let parked = self.as_member(id, sync.identity, step.now, |group, cx| {
            group.sync(sync, cx, step)
        })?;
        if before == Some(GroupState::CompletingRebalance) && self.state(id) != before {
            self.metrics.record_rebalance();
            self.review_subscriptions(id, step.now);
        }
        self.follow_up(id, step);
        Ok(parked)
    }

    pub fn heartbeat(
        &mut self,
        id: &str,
        identity: Identity,
        generation: i32,
        step: &mut Step,
    ) -> Result<(), ErrorCode> {
        require_id(id)?;
        self.as_member(id, identity, step.now, |group, cx| {
            group.heartbeat(identity, generation, cx, step)
        })
    }

    /// Answers for each leaver in turn.
    pub fn leave(
        &mut self,
        id: &str,
        leavers: &[Identity],
        step: &mut Step,
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        require_id(id)?;
        let outcomes = self.with_membership(id, |group, _| group.leave(leavers, step));
        self.follow_up(id, step);
        Ok(outcomes.unwrap_or_else(|| vec![Err(ErrorCode::UnknownMemberId); leavers.len()]))
    }

    pub fn consumer_heartbeat(
        &mut self,
        id: &str,
        beat: &Heartbeat,
        step: &mut Step,
    ) -> Result<Standing, Refusal> {
        beat.check(id, &self.rules)?;
        if beat.epoch == Heartbeat::JOIN {
            self.become_consumer(id, beat, step)?;
        }
        self.take_heartbeat(id, Kind::Consumer, beat, step)
    }

    /// For a consumer group or a share group, which a join has founded by now.
    pub(super) fn take_heartbeat(
        &mut self,
        id: &str,
        kind: Kind,
        beat: &Heartbeat,
        step: &mut Step,
    ) -> Result<Standing, Refusal> {
        let outcome = self.with_membership(id, |membership, cx| {
            Some(membership.of_kind_mut(kind)?.heartbeat(beat, cx, step))
        });
        let outcome = outcome
            .flatten()
            .ok_or_else(|| self.no_such_group(id, kind))?;
        if (outcome.as_ref()).is_err_and(|it| it.code == ErrorCode::UnreleasedInstanceId) {
            self.note_rival(id, beat, step.now);
        }
        self.follow_up(id, step);
        outcome
    }

    /// As [`Self::with_membership`], for a request that a fenced process might have sent.
    pub(super) fn as_member<T>(
        &mut self,
        id: &str,
        identity: Identity,
        now: Instant,
        operation: impl FnOnce(&mut Membership, &Context) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        let outcome = self.with_membership(id, operation);
        let outcome = outcome.unwrap_or(Err(ErrorCode::UnknownMemberId));
        if let (Err(ErrorCode::FencedInstanceId), Some(instance_id)) =
            (&outcome, identity.instance_id)
        {
            self.note_fenced(id, instance_id, identity.member_id, now);
        }
        outcome
    }

    /// Acts on where a step has left a consumer group or a share group.
    pub(super) fn follow_up(&mut self, id: &str, step: &mut Step) {
        let cx = Context::new(&self.rules, &self.image);
        let membership = self.groups.get_mut(id).map(|group| &mut group.membership);
        let Some(Membership::Consumer(group) | Membership::Share(group)) = membership else {
            return;
        };
        if group.kind() == Kind::Consumer && group.can_become_classic(&cx) {
            self.become_classic(id, step);
        } else if let Some(state) = group.take_outcome() {
            if state == GroupState::Stable {
                self.metrics.record_rebalance();
            }
            self.review_subscriptions(id, step.now);
        }
    }

    /// Founds or converts the group, unless this join would be refused.
    fn become_consumer(
        &mut self,
        id: &str,
        beat: &Heartbeat,
        step: &mut Step,
    ) -> Result<(), Refusal> {
        let cx = self.context();
        let mut group = match self.groups.get(id).map(|group| &group.membership) {
            Some(Membership::Consumer(_)) => return Ok(()),
            Some(Membership::Classic(classic)) => ConsumerGroup::from_classic(classic, &cx)?,
            Some(Membership::Share(_)) => return Err(self.no_such_group(id, Kind::Consumer)),
            None => ConsumerGroup::new(id.into(), Kind::Consumer),
        };
        group.check_join(beat, &cx)?;
        let existed = self.groups.contains_key(id);
        if !existed {
            self.create(id, step.now)?;
        }
        self.with_membership(id, |membership, cx| {
            group.found(cx, step);
            let old = mem::replace(membership, Membership::Consumer(group));
            if existed && let Membership::Classic(classic) = old {
                classic.hand_over(step);
            }
        });
        Ok(())
    }

    fn become_classic(&mut self, id: &str, step: &mut Step) {
        self.with_membership(id, |membership, cx| {
            if let Membership::Consumer(group) = membership {
                tracing::info!(group = ?id, "group moves to the classic protocol");
                let mut classic = group.to_classic(cx.image);
                classic.store(step);
                group.erase(step);
                classic.resume(step);
                *membership = Membership::Classic(classic);
            }
        });
    }

    /// A process was refused an instance id that another has.
    fn note_rival(&mut self, id: &str, beat: &Heartbeat, now: Instant) {
        let Identity {
            member_id,
            instance_id,
        } = beat.identity;
        let host = beat.client_host.to_canonical().to_string();
        let rival = Process::new(
            member_id,
            instance_id,
            short_client_id(beat.client_id),
            &host,
        );
        if let Some(group) = self.find(id, Kind::Consumer)
            && let Some(holder) = self.holder(id, beat.identity)
            && let Some(silence) = group.silence(&holder.member_id, &self.context(), now)
        {
            self.note_refusal(id, rival, holder, silence, now);
        }
    }

    fn holder(&self, id: &str, identity: Identity) -> Option<Process> {
        let instance_id = identity.instance_id?;
        self.groups.get(id)?.membership.holder(instance_id)
    }

    fn state(&self, id: &str) -> Option<GroupState> {
        Some(self.groups.get(id)?.membership.state())
    }
}
