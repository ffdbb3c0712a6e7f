//! Staying in a group and dropping out of it: heartbeats, commits, leaves and deadlines.

use std::time::Instant;

use super::members::Member;
use super::{ClassicGroup, Identity, Phase};
use crate::coordinator::runtime::Step;
use crate::coordinator::timers::Timers;
use crate::types::ErrorCode;

impl ClassicGroup {
    pub fn heartbeat(
        &mut self,
        identity: Identity,
        generation: i32,
        now: Instant,
    ) -> Result<(), ErrorCode> {
        self.current_member(identity, generation)?;
        self.members.renew(identity.member_id, now);
        match self.phase {
            Phase::Preparing { .. } => Err(ErrorCode::RebalanceInProgress),
            // Between join and sync there is nothing to join again for.
            Phase::Empty | Phase::Completing | Phase::Stable => Ok(()),
        }
    }

    /// Decides whether offsets may be committed. A member's commit counts as a heartbeat.
    pub fn admit_commit(
        &mut self,
        identity: Identity,
        generation: i32,
        now: Instant,
    ) -> Result<(), ErrorCode> {
        if generation < 0 && matches!(self.phase, Phase::Empty) {
            return Ok(());
        }
        self.current_member(identity, generation)?;
        // While joins are collected commits go through: members commit as they give up partitions.
        if matches!(self.phase, Phase::Completing) {
            return Err(ErrorCode::RebalanceInProgress);
        }
        self.members.renew(identity.member_id, now);
        Ok(())
    }

    pub(super) fn current_member(
        &self,
        identity: Identity,
        generation: i32,
    ) -> Result<&Member, ErrorCode> {
        let member = self.members.identify(identity)?;
        if generation != self.generation {
            return Err(ErrorCode::IllegalGeneration);
        }
        Ok(member)
    }

    /// Removes these members in one rebalance.
    pub fn leave(&mut self, leavers: &[Identity], step: &mut Step) -> Vec<Result<(), ErrorCode>> {
        let before = self.members.len();
        let outcomes = leavers.iter().map(|&leaver| self.dismiss(leaver)).collect();
        match before - self.members.len() {
            0 => self.complete_if_all_joined(step),
            1 => self.rebalance(format_args!("a member left"), step),
            left => self.rebalance(format_args!("{left} members left"), step),
        }
        outcomes
    }

    fn dismiss(&mut self, leaver: Identity) -> Result<(), ErrorCode> {
        if self.pending.contains(leaver.member_id) {
            self.pending.cancel(leaver.member_id);
            return Ok(());
        }
        let id = self.members.identify_leaver(leaver)?;
        self.members.remove(&id, ErrorCode::UnknownMemberId);
        Ok(())
    }

    /// Enters its next deadline, under its id.
    pub fn arm(&self, timers: &mut Timers) {
        let phase = match self.phase {
            Phase::Preparing {
                deadline,
                gathering,
            } => Some(gathering.map_or(deadline, |gathering| deadline.min(gathering.until()))),
            Phase::Empty | Phase::Completing | Phase::Stable => self.sync_deadline,
        };
        let deadlines = [phase, self.pending.next(), self.members.sessions.next()];
        timers.set_earliest(&self.id, deadlines);
    }

    pub fn handle_timeout(&mut self, step: &mut Step) {
        while self.pending.pop_due(step.now).is_some() {}
        while let Some(id) = self.members.sessions.pop_due(step.now) {
            // A parked member cannot heartbeat. Its session starts again when it is answered.
            let members = &self.members;
            let parked = members.joins.contains_key(&id) || members.syncs.contains_key(&id);
            if !parked || members.get(&id).is_some_and(|member| member.is_new) {
                self.members.remove(&id, ErrorCode::UnknownMemberId);
                self.rebalance(format_args!("the session of {id:?} lapsed"), step);
            }
        }
        self.handle_join_timeout(step);
        self.handle_sync_timeout(step);
    }
}
