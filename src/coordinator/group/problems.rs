//! Faults that last: members that subscribe to different topics, and processes that fight over an
//! instance id. Each is logged once and shown in the metrics when it has outlived a deployment.
//!
//! Nothing here is stored, so after a restart the time counts from zero.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::rules::MEMBERS_MAX;
use super::{GroupShard, GroupState};
use crate::coordinator::timers::Timers;
use crate::diagnosis::words::span;
use crate::diagnosis::{Duel, Finding, Notes, Problem, Process, Split};

/// A deployment that starts the new process before it stops the old fences once, and its rollback
/// once more.
const FENCINGS_MIN: u64 = 3;

/// A fenced consumer exits, and Kubernetes waits up to five minutes to start it again.
const FENCING_GAP_MAX: Duration = Duration::from_mins(6);

/// The least time without a fencing after which a duel is over.
const TRUCE_MIN: Duration = Duration::from_secs(30);

/// The groups of one shard that have, or may be about to have, a problem.
#[derive(Debug, Default)]
pub(super) struct Problems {
    by_group: BTreeMap<Arc<str>, Faults>,
    timers: Timers,
}

#[derive(Debug, Default)]
struct Faults {
    split: Option<LastingSplit>,
    /// By instance id.
    contests: BTreeMap<Arc<str>, Contest>,
    /// When each of those is forgotten. A rolling restart begins one for every member.
    lapses: Timers,
}

impl Faults {
    /// For a contest that has begun or changed.
    fn plan_lapse(&mut self, instance_id: &str) {
        if let Some((key, contest)) = self.contests.get_key_value(instance_id) {
            self.lapses.set(key, contest.lapses);
        }
    }

    /// When its split is to be reported, unless that has been done.
    fn report_at(&self, delay: Duration) -> Option<Instant> {
        let unreported = self.split.as_ref().filter(|split| !split.reported);
        unreported.map(|split| split.since + delay)
    }
}

#[derive(Debug)]
struct LastingSplit {
    split: Split,
    since: Instant,
    reported: bool,
}

/// An instance id that has changed hands. A restart does that too, so a takeover counts as a
/// fencing only once the process that lost turns out to be alive.
#[derive(Debug)]
struct Contest {
    duel: Duel,
    /// Whether the latest takeover has been counted.
    counted: bool,
    /// The first fencing and the last.
    fenced_at: Option<(Instant, Instant)>,
    /// When a process was last refused the instance id, as the consumer protocol does it.
    refused_at: Option<Instant>,
    longest_gap: Duration,
    lapses: Instant,
    reported: bool,
}

impl Contest {
    fn new(holder: Process, fenced: Process, now: Instant) -> Self {
        Self {
            duel: Duel {
                holder,
                fenced,
                fencings: 0,
            },
            counted: false,
            fenced_at: None,
            refused_at: None,
            longest_gap: Duration::ZERO,
            lapses: now + FENCING_GAP_MAX,
            reported: false,
        }
    }

    fn count_fencing(&mut self, group: &str, delay: Duration, now: Instant) {
        let (first, previous) = self.fenced_at.unwrap_or((now, now));
        self.fenced_at = Some((first, now));
        self.longest_gap = self.longest_gap.max(now - previous);
        self.counted = true;
        self.duel.fencings += 1;
        if !self.is_duel() {
            self.lapses = now + FENCING_GAP_MAX;
            return;
        }
        // Supervisors double their pause with each restart.
        let truce = (self.longest_gap * 4).max(TRUCE_MIN.min(delay));
        self.lapses = now + truce.min(FENCING_GAP_MAX);
        if !self.reported && now - first >= delay {
            self.reported = true;
            report(
                group,
                Finding::InstanceFenced(self.duel.clone()),
                now - first,
            );
        }
    }

    fn is_duel(&self) -> bool {
        self.duel.fencings >= FENCINGS_MIN
    }
}

fn report(group: &str, finding: Finding, lasted: Duration) {
    let (lasted, advice) = (span(lasted), finding.advice());
    tracing::warn!(?group, lasted, "{finding} {advice}");
}

impl Problems {
    pub fn forget(&mut self, group: &str) {
        self.by_group.remove(group);
        self.timers.cancel(group);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.next()
    }
}

impl GroupShard {
    /// The problems that have lasted for `klamm.group.problem.delay.ms`.
    pub fn problems(&self, id: &str) -> Vec<Problem> {
        let (Some(faults), Ok(group)) = (self.problems.by_group.get(id), self.group(id)) else {
            return Vec::new();
        };
        let split = faults.split.as_ref().is_some_and(|split| split.reported)
            && group.membership.state() != GroupState::Empty;
        let fenced = faults.contests.values().any(|contest| contest.reported);
        let split = split.then_some(Problem::SubscriptionsDiffer);
        Vec::from_iter(
            split
                .into_iter()
                .chain(fenced.then_some(Problem::InstanceFenced)),
        )
    }

    pub fn notes(&self, id: &str, now: Instant) -> Notes {
        let contests = self.problems.by_group.get(id).into_iter();
        let contests = contests.flat_map(|faults| faults.contests.values());
        let silences = self.group(id).into_iter();
        let silences = silences.flat_map(|group| group.membership.silences(&self.context(), now));
        Notes {
            duels: (contests.filter(|contest| contest.is_duel()))
                .map(|contest| contest.duel.clone())
                .collect(),
            silence_ms: (silences.map(|(id, silence)| (id, silence.as_millis() as u64))).collect(),
        }
    }

    /// Compares the members' subscriptions. A rebalance neither starts a split nor ends one.
    pub(super) fn review_subscriptions(&mut self, id: &str, now: Instant) {
        let Ok(group) = self.group(id) else { return };
        let split = match group.membership.state() {
            GroupState::Stable => group.membership.split(),
            GroupState::Empty => None,
            _ => return,
        };
        self.change_faults(id, |faults| {
            let known = faults.split.take();
            faults.split = split.map(|split| LastingSplit {
                split,
                since: known.as_ref().map_or(now, |known| known.since),
                reported: known.is_some_and(|known| known.reported),
            });
        });
    }

    /// `holder` has taken the instance id of `fenced`.
    pub(super) fn note_takeover(
        &mut self,
        id: &str,
        fenced: Process,
        holder: Process,
        now: Instant,
    ) {
        let delay = self.rules.problem_delay;
        let instance_id = holder.instance_id.clone().unwrap_or_default();
        let same = |a: &Process, b: &Process| a.client_id == b.client_id && a.host == b.host;
        self.change_faults(id, |faults| {
            if let Some(contest) = faults.contests.get_mut(&instance_id) {
                let returned = same(&holder, &contest.duel.fenced) && !same(&holder, &fenced);
                (contest.duel.holder, contest.duel.fenced) = (holder, fenced);
                contest.counted = false;
                if returned {
                    contest.count_fencing(id, delay, now);
                }
            } else if faults.contests.len() < MEMBERS_MAX {
                (faults.contests).insert(instance_id.clone(), Contest::new(holder, fenced, now));
            }
            faults.plan_lapse(&instance_id);
        });
    }

    /// `rival` was refused the instance id of `holder`. So is the successor of a process that was
    /// killed, so it counts only if the holder has been heard from since the last refusal.
    pub(super) fn note_refusal(
        &mut self,
        id: &str,
        rival: Process,
        holder: Process,
        silence: Duration,
        now: Instant,
    ) {
        let delay = self.rules.problem_delay;
        let instance_id = holder.instance_id.clone().unwrap_or_default();
        self.change_faults(id, |faults| {
            if let Some(contest) = faults.contests.get_mut(&instance_id) {
                (contest.duel.holder, contest.duel.fenced) = (holder, rival);
                if (contest.refused_at.replace(now)).is_some_and(|last| silence < now - last) {
                    contest.count_fencing(id, delay, now);
                }
            } else if faults.contests.len() < MEMBERS_MAX {
                let mut contest = Contest::new(holder, rival, now);
                contest.refused_at = Some(now);
                faults.contests.insert(instance_id.clone(), contest);
            }
            faults.plan_lapse(&instance_id);
        });
    }

    /// A request of this member was refused because its instance id has another holder.
    pub(super) fn note_fenced(
        &mut self,
        id: &str,
        instance_id: &str,
        member_id: &str,
        now: Instant,
    ) {
        if let Some(faults) = self.problems.by_group.get_mut(id)
            && let Some(contest) = faults.contests.get_mut(instance_id)
            && !contest.counted
            && &*contest.duel.fenced.member_id == member_id
        {
            contest.count_fencing(id, self.rules.problem_delay, now);
            faults.plan_lapse(instance_id);
            self.plan_review(id);
        }
    }

    pub(super) fn handle_problem_timeouts(&mut self, now: Instant) {
        let delay = self.rules.problem_delay;
        while let Some(id) = self.problems.timers.pop_due(now) {
            let is_due = |faults: &Faults| faults.report_at(delay).is_some_and(|at| at <= now);
            if self.problems.by_group.get(&id).is_some_and(is_due) {
                self.review_subscriptions(&id, now);
            }
            self.change_faults(&id, |faults| {
                while let Some(instance_id) = faults.lapses.pop_due(now) {
                    faults.contests.remove(&instance_id);
                }
                if is_due(faults)
                    && let Some(lasting) = &mut faults.split
                {
                    lasting.reported = true;
                    let finding = Finding::SubscriptionsDiffer(lasting.split.clone());
                    report(&id, finding, now - lasting.since);
                }
            });
        }
    }

    fn change_faults(&mut self, id: &str, change: impl FnOnce(&mut Faults)) {
        change(self.problems.by_group.entry(id.into()).or_default());
        self.plan_review(id);
    }

    /// Sets the group's next deadline, or drops its entry if nothing is left in it.
    fn plan_review(&mut self, id: &str) {
        let Some((key, faults)) = self.problems.by_group.get_key_value(id) else {
            return;
        };
        let report_at = faults.report_at(self.rules.problem_delay);
        match report_at.into_iter().chain(faults.lapses.next()).min() {
            Some(deadline) => self.problems.timers.set(key, deadline),
            None if faults.split.is_some() => self.problems.timers.cancel(id),
            None => self.problems.forget(id),
        }
    }
}
