//! Staying in a group and dropping out of it: commits, removals and deadlines.

use std::time::Duration;

use super::ConsumerGroup;
use super::members::Member;
use crate::coordinator::group::Commit;
use crate::coordinator::group::classic::Identity;
use crate::coordinator::group::rules::Context;
use crate::coordinator::runtime::Step;
use crate::coordinator::timers::Timers;
use crate::metadata::Image;
use crate::types::ErrorCode;

impl Member {
    /// What it is told when it uses an epoch that is not its own.
    fn wrong_epoch(&self) -> ErrorCode {
        match self.profile.is_classic() {
            true => ErrorCode::IllegalGeneration,
            false => ErrorCode::StaleMemberEpoch,
        }
    }
}

impl ConsumerGroup {
    /// Decides whether offsets may be committed.
    pub fn admit_commit(&self, commit: &Commit, image: &Image) -> Result<(), ErrorCode> {
        if commit.generation < 0 && self.members.is_empty() {
            return Ok(());
        }
        let member = self.members.get(commit.identity.member_id);
        let member = member.ok_or(ErrorCode::UnknownMemberId)?;
        if !commit.knows_member_epochs && !member.profile.is_classic() {
            return Err(ErrorCode::UnsupportedVersion);
        }
        // A commit may cross the answer that raises its member's epoch. That does no harm in a
        // partition that has been the member's all along (KIP-1251).
        let holding = &member.holding;
        let held_since_then = |id| {
            let since = holding.assigned.get(&id).or(holding.revoking.get(&id));
            since.is_some_and(|&since| since <= commit.generation)
        };
        let admitted = commit.generation == holding.epoch
            || (commit.generation < holding.epoch && commit.ids(image).all(held_since_then));
        admitted.then_some(()).ok_or(member.wrong_epoch())
    }

    /// Decides whether a client that says it is a member may read offsets.
    pub fn admit_fetch(&self, member_id: &str, epoch: i32) -> Result<(), ErrorCode> {
        let member = self.members.get(member_id);
        let member = member.ok_or(ErrorCode::UnknownMemberId)?;
        let current = epoch == member.holding.epoch;
        current.then_some(()).ok_or(member.wrong_epoch())
    }

    /// LeaveGroup, which an operator may send for a member of either protocol.
    pub fn leave(&mut self, leavers: &[Identity], step: &mut Step) -> Vec<Result<(), ErrorCode>> {
        let dismiss = |&leaver: &Identity| {
            let id = self.members.identify_leaver(leaver)?;
            self.expel(&id, "left", step);
            Ok(())
        };
        leavers.iter().map(dismiss).collect()
    }

    pub(super) fn session_timeout(&self, member: &Member, cx: &Context) -> Duration {
        match &member.profile.classic {
            Some(classic) => classic.session_timeout,
            None => cx.config(&self.id, self.kind).session_timeout,
        }
    }

    /// Enters its next deadline, under its id.
    pub fn arm(&self, timers: &mut Timers) {
        let deadlines = [self.members.sessions.next(), self.members.deadlines.next()];
        timers.set_earliest(&self.id, deadlines);
    }

    pub fn handle_timeout(&mut self, step: &mut Step) {
        while let Some(id) = self.members.sessions.pop_due(step.now) {
            self.expel(&id, "was removed, as its session lapsed", step);
        }
        while let Some(id) = self.members.deadlines.pop_due(step.now) {
            self.expel(&id, "was removed, as it did not rebalance in time", step);
        }
    }
}
