//! Collecting joins, and forming the next generation from them.

use std::fmt::Arguments;
use std::mem;
use std::time::Duration;

use super::gathering::Gathering;
use super::members::Members;
use super::{ClassicGroup, Phase};
use crate::coordinator::group::rules::Rules;
use crate::coordinator::runtime::Step;
use crate::coordinator::timers::Timers;
use crate::types::ErrorCode;

/// Keeps a group whose members asked for no rebalance timeout from spinning while it waits.
const LEADERLESS_WAIT_MIN: Duration = Duration::from_secs(1);

impl ClassicGroup {
    /// Rebalances for a newcomer, and waits a little if more may follow.
    pub(super) fn welcome(&mut self, rules: &Rules, step: &mut Step) {
        let gathering = match &mut self.phase {
            Phase::Preparing { gathering, .. } => {
                if let Some(gathering) = gathering {
                    gathering.note_newcomer(step.now);
                }
                return self.complete_if_all_joined(step);
            }
            Phase::Empty => Some(Gathering::first(rules.initial_rebalance_delay, step.now)),
            Phase::Completing | Phase::Stable => {
                let young = self.young_until.is_some_and(|until| step.now < until);
                young.then(|| Gathering::young(step.now))
            }
        };
        self.prepare(gathering, format_args!("a new member joined"), step);
        self.complete_if_all_joined(step);
    }

    /// Starts a rebalance after a change of members, or moves the one under way along.
    pub(super) fn rebalance(&mut self, reason: Arguments, step: &mut Step) {
        if matches!(self.phase, Phase::Completing | Phase::Stable) {
            self.prepare(None, reason, step);
        }
        self.complete_if_all_joined(step);
    }

    fn prepare(&mut self, gathering: Option<Gathering>, reason: Arguments, step: &Step) {
        let (group, generation) = (&*self.id, self.generation);
        tracing::info!(?group, generation, "rebalancing: {reason}");
        for (id, reply) in mem::take(&mut self.members.syncs) {
            reply.send(Err(ErrorCode::RebalanceInProgress));
            self.members.renew(&id, step.now);
        }
        self.sync_deadline = None;
        let shortest = gathering.map(Gathering::shortest).unwrap_or_default();
        let deadline = step.now + self.members.rebalance_timeout().max(shortest);
        let phase = Phase::Preparing {
            deadline,
            gathering,
        };
        self.enter(phase, step.timestamp);
    }

    pub(super) fn complete_if_all_joined(&mut self, step: &mut Step) {
        let Phase::Preparing { gathering, .. } = self.phase else {
            return;
        };
        let all_joined = self.members.joins.len() == self.members.len() && self.pending.is_empty();
        if self.members.is_empty() || (all_joined && gathering.is_none()) {
            self.complete(step);
        }
    }

    pub(super) fn handle_join_timeout(&mut self, step: &mut Step) {
        let Phase::Preparing {
            deadline,
            gathering,
        } = &mut self.phase
        else {
            return;
        };
        let overdue = *deadline <= step.now;
        let ended = gathering.take_if(|gathering| overdue || gathering.lapse(step.now));
        let first = ended.filter(|gathering| gathering.is_first());
        if let Some(first) = first {
            self.young_until = first.young_until(step.now);
        }
        if overdue || first.is_some() {
            self.complete(step);
        } else {
            self.complete_if_all_joined(step);
        }
    }

    fn complete(&mut self, step: &mut Step) {
        // A static member keeps its place, and its partitions, until its session lapses.
        let dropped = self.members.remove_where(|members, member| {
            member.profile.instance_id.is_none() && !members.joins.contains_key(&member.id)
        });
        if dropped > 0 {
            tracing::info!(group = ?self.id, dropped, "members did not join again in time");
        }
        if self.members.is_empty() {
            return self.become_empty(step);
        }
        let joins = &self.members.joins;
        // As in Kafka, one that was there before: assignors such as Connect's build on the last round.
        let is_new = |id: &str| self.members.get(id).is_some_and(|member| member.is_new);
        let Some(substitute) = joins.keys().min_by_key(|id| is_new(id)) else {
            // Only absent static members are left, and none of them can lead.
            let wait = self.members.rebalance_timeout().max(LEADERLESS_WAIT_MIN);
            self.phase = Phase::Preparing {
                deadline: step.now + wait,
                gathering: None,
            };
            return;
        };
        let leader = self.leader.take().filter(|id| joins.contains_key(id));
        self.leader = Some(leader.unwrap_or_else(|| substitute.clone()));
        self.next_generation(Phase::Completing, step);
        self.sync_deadline = Some(step.now + self.members.rebalance_timeout());
        for member in self.members.iter_mut() {
            member.is_new = false;
            member.synced = false;
        }
        for (id, reply) in mem::take(&mut self.members.joins) {
            reply.send(Ok(self.joined(&id)));
            self.members.renew(&id, step.now);
        }
    }

    fn become_empty(&mut self, step: &mut Step) {
        self.leader = None;
        // Emptied maps keep a node each, and the group may stay for days for its offsets.
        self.members = Members::default();
        if self.pending.is_empty() {
            self.pending = Timers::default();
        }
        self.next_generation(Phase::Empty, step);
        self.store(step);
        tracing::info!(group = ?self.id, generation = self.generation, "group is empty");
    }

    fn next_generation(&mut self, phase: Phase, step: &Step) {
        // Negative generations mean "not a member" on the wire.
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.members.elect_protocol();
        self.enter(phase, step.timestamp);
    }
}
