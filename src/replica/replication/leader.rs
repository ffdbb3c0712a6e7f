//! What a leader knows of its followers in one leader epoch, as a pure state machine: the high
//! watermark, and the changes that it wants made to the in-sync set.
//!
//! The set changes only through the controller, and the leader learns of that only from an image.
//! Meanwhile it waits for every replica that the controller might count as in sync, so whichever
//! of them is elected has all that was committed.

use std::time::{Duration, Instant};

use crate::metadata::{self, BrokerEpoch};
use crate::storage::LogOffsets;
use crate::types::{NodeId, Offset};

/// A replica outside the set is waited for while it answers this fast. Were it not, one that is
/// always a moment behind the others could never reach the high watermark of a busy partition.
pub const KEEP_UP_TIME: Duration = Duration::from_millis(500);

/// A proposal that has had no effect for this long is made again.
const REPEAT_DELAY: Duration = Duration::from_millis(500);

/// How far one replica has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub start: Offset,
    pub synced: Offset,
    pub appended: Offset,
}

#[derive(Debug)]
struct Follower {
    node: NodeId,
    /// The run of it that `progress` is from, while it is attached.
    broker_epoch: Option<BrokerEpoch>,
    progress: Progress,
    in_sync: bool,
    eligible: bool,
    /// It has been proposed against the present partition epoch, and the proposal may yet succeed.
    proposed: bool,
    /// It has caught up, and is to be proposed.
    joining: bool,
}

impl Follower {
    fn is_awaited(&self) -> bool {
        self.in_sync || self.proposed || self.joining
    }
}

#[derive(Debug)]
pub struct Leader {
    node: NodeId,
    partition_epoch: i32,
    has_enough_in_sync: bool,
    own: Progress,
    followers: Vec<Follower>,
    high_watermark: Offset,
    /// What was committed in earlier epochs lies before this, and perhaps right up to it.
    epoch_start: Offset,
    /// The end of the last batch that counts only once it is synced.
    sync_until: Offset,
    /// A replica that joins must have dropped what lies before this.
    deleted_before: Offset,
    /// An offset that the log had reached at some time, while a replica lacks it.
    probe: Option<(Offset, Instant)>,
    proposed_at: Option<Instant>,
}

impl Leader {
    pub fn new(placement: &metadata::Partition, log: LogOffsets, high_watermark: Offset) -> Self {
        let mut leader = Self {
            node: placement.leader.expect("it has a leader"),
            partition_epoch: placement.partition_epoch,
            has_enough_in_sync: false,
            own: Progress {
                start: log.start,
                synced: log.synced,
                appended: log.end,
            },
            followers: Vec::with_capacity(placement.replicas.len() - 1),
            high_watermark,
            epoch_start: log.end,
            sync_until: log.end,
            deleted_before: log.start,
            probe: None,
            proposed_at: None,
        };
        leader.handle_placement(placement);
        leader
    }

    /// The partition as a later image of the same leader epoch has it.
    pub fn handle_placement(&mut self, placement: &metadata::Partition) {
        // The controller takes a proposal only against the partition epoch that it names.
        let voided = placement.partition_epoch != self.partition_epoch;
        self.partition_epoch = placement.partition_epoch;
        self.proposed_at.take_if(|_| voided);
        self.has_enough_in_sync = placement.isr.len() >= placement.min_isr.into();
        (self.followers).retain(|follower| placement.replicas.contains(&follower.node));
        for &node in placement.replicas.iter() {
            if node != self.node && self.follower(node).is_none() {
                self.followers.push(Follower {
                    node,
                    broker_epoch: None,
                    progress: Progress::default(),
                    in_sync: false,
                    eligible: false,
                    proposed: false,
                    joining: false,
                });
            }
        }
        for follower in &mut self.followers {
            follower.in_sync = placement.isr.contains(&follower.node);
            follower.eligible = placement.eligible.contains(&follower.node);
            follower.proposed &= !voided;
            follower.joining &= !follower.in_sync;
        }
        self.advance();
    }

    /// The log has grown to `end`. Unless the batch `must_sync`, it counts once it is in memory.
    pub fn handle_appended(&mut self, end: Offset, must_sync: bool) {
        self.own.appended = end;
        match must_sync {
            true => self.sync_until = end,
            false => self.advance(),
        }
    }

    pub fn handle_synced(&mut self, end: Offset) {
        self.own.synced = end;
        self.advance();
    }

    /// The log's start has risen, because someone `asked` or by retention.
    pub fn handle_trimmed(&mut self, start: Offset, asked: bool) {
        self.own.start = self.own.start.max(start);
        if asked {
            self.deleted_before = self.own.start;
        }
    }

    /// A run of `node` has begun to follow, or with `None` has stopped. Either way, what it
    /// reported before says nothing of its log now.
    pub fn handle_attachment(&mut self, node: NodeId, broker_epoch: Option<BrokerEpoch>) {
        if let Some(follower) = self.follower_mut(node) {
            follower.broker_epoch = broker_epoch;
            follower.progress = Progress::default();
            follower.joining = false;
            self.advance();
        }
    }

    /// A follower's report. It `keeps_up` if that answers, within [`KEEP_UP_TIME`], a shipment
    /// that reached the log's end.
    pub fn handle_progress(&mut self, node: NodeId, reported: Progress, keeps_up: bool) {
        let (complete_at, sync_until) = (self.complete_at(), self.sync_until);
        let Some(follower) = self.follower_mut(node) else {
            return;
        };
        let known = &mut follower.progress;
        known.start = known.start.max(reported.start);
        known.synced = known.synced.max(reported.synced);
        known.appended = known.appended.max(reported.appended);
        follower.joining |=
            !follower.in_sync && (keeps_up || known.reach(sync_until) >= complete_at);
        self.advance();
    }

    /// Returns the replicas to propose as in sync, if a proposal is due. One that has held up a
    /// write for `lag_max` is left out, be it the leader. A new one is named with its broker epoch,
    /// and only if the controller `admits` that.
    pub fn handle_timeout(
        &mut self,
        now: Instant,
        lag_max: Duration,
        admits: impl Fn(NodeId, BrokerEpoch) -> bool,
    ) -> Option<Vec<(NodeId, Option<BrokerEpoch>)>> {
        let (probe, waited) = self.probe(now);
        let lags =
            |follower: &Follower, patience| waited >= patience && follower.progress.synced < probe;
        for at in 0..self.followers.len() {
            let it = &self.followers[at];
            let is_admitted = it.broker_epoch.is_some_and(|epoch| admits(it.node, epoch));
            self.followers[at].joining =
                is_admitted && (it.joining && !lags(it, KEEP_UP_TIME) || self.is_left_out(it));
        }
        self.advance();
        if self.proposed_at.is_some_and(|at| now < at + REPEAT_DELAY) {
            return None;
        }

        let (complete_at, sync_until) = (self.complete_at(), self.sync_until);
        let belongs = |follower: &Follower| match follower.in_sync {
            true => !lags(follower, lag_max),
            false => {
                follower.joining
                    && follower.progress.reach(sync_until) >= complete_at
                    && follower.progress.start >= self.deleted_before
            }
        };
        let resigns = waited >= lag_max
            && self.own.synced < probe
            && (self.followers.iter()).any(|it| it.in_sync && belongs(it));
        // A proposal whose fate is unknown is voided by another, even one that changes nothing.
        let is_due = |it: &Follower| it.proposed || belongs(it) != it.in_sync;
        if !resigns && !self.followers.iter().any(is_due) {
            return None;
        }
        self.proposed_at = Some(now);
        let mut members = Vec::from_iter((!resigns).then_some((self.node, None)));
        for follower in self.followers.iter_mut().filter(|it| belongs(it)) {
            follower.proposed |= !follower.in_sync;
            members.push((follower.node, follower.broker_epoch));
        }
        Some(members)
    }

    /// An offset that is waited for, and for how long at least. Appends thus need no clock.
    fn probe(&mut self, now: Instant) -> (Offset, Duration) {
        let probes = self.probe.into_iter().chain([(self.own.appended, now)]);
        self.probe = { probes }.find(|(offset, _)| self.is_held_up(*offset));
        let (offset, since) = self.probe.unwrap_or((Offset::ZERO, now));
        (offset, now - since)
    }

    /// Whether it is out of the set though it has everything, and so has nothing more to report.
    fn is_left_out(&self, follower: &Follower) -> bool {
        !follower.in_sync
            && follower.broker_epoch.is_some()
            && follower.progress.reach(self.sync_until) >= self.own.appended
    }

    fn is_held_up(&self, offset: Offset) -> bool {
        offset > self.high_watermark && self.awaited().any(|it| it.synced < offset)
    }

    fn advance(&mut self) {
        // Below the minimum it stands still, so that replicas which left since stay complete.
        if self.has_enough_in_sync {
            let reaches = self.awaited().map(|it| it.reach(self.sync_until));
            self.high_watermark = self.high_watermark.max(reaches.min().unwrap_or_default());
        }
    }

    /// The leader's own, too.
    fn awaited(&self) -> impl Iterator<Item = &Progress> {
        let awaited = self.followers.iter().filter(|it| it.is_awaited());
        awaited.map(|it| &it.progress).chain([&self.own])
    }

    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// A replica that has come this far has all that was ever committed.
    pub fn complete_at(&self) -> Offset {
        self.high_watermark.max(self.epoch_start)
    }

    /// Until this holds, an earlier leader may have shown clients a higher watermark (KIP-207).
    pub fn knows_high_watermark(&self) -> bool {
        self.high_watermark >= self.epoch_start
    }

    pub fn has_enough_in_sync(&self) -> bool {
        self.has_enough_in_sync
    }

    /// No replica that may lead next has a record before this.
    pub fn low_watermark(&self) -> Offset {
        self.awaited().map(|it| it.start).min().unwrap_or_default()
    }

    pub fn own(&self) -> Progress {
        self.own
    }

    /// Whether the records before `end` include some that count from memory.
    pub fn counts_unsynced(&self, end: Offset) -> bool {
        end > self.sync_until
    }

    /// Whether time alone can change nothing.
    pub fn is_at_rest(&self) -> bool {
        let is_pending = |it: &Follower| it.joining || it.proposed || self.is_left_out(it);
        !self.is_held_up(self.own.appended) && !self.followers.iter().any(is_pending)
    }

    /// One that has not reported lacks the whole log, for all that is known.
    pub fn lags(&self) -> impl Iterator<Item = (NodeId, u64)> {
        let lag = |it: &Progress| self.own.appended.since(it.synced.max(self.own.start));
        (self.followers.iter()).map(move |it| (it.node, lag(&it.progress)))
    }

    pub fn progress(&self, node: NodeId) -> Option<Progress> {
        self.follower(node).map(|follower| follower.progress)
    }

    /// The followers that the controller might elect.
    pub fn successors(&self) -> impl Iterator<Item = NodeId> {
        let may_lead = |it: &&Follower| it.in_sync || it.proposed || it.eligible;
        self.followers.iter().filter(may_lead).map(|it| it.node)
    }

    /// Whether the controller might count on it to have all that is committed. One that is only
    /// joining is waited for, yet can be far behind the high watermark.
    pub fn may_lead(&self, node: NodeId) -> bool {
        self.successors().any(|it| it == node)
    }

    fn follower(&self, node: NodeId) -> Option<&Follower> {
        self.followers.iter().find(|it| it.node == node)
    }

    fn follower_mut(&mut self, node: NodeId) -> Option<&mut Follower> {
        self.followers.iter_mut().find(|it| it.node == node)
    }
}

impl Progress {
    /// How much of the log it holds as safely as each batch asks.
    fn reach(&self, sync_until: Offset) -> Offset {
        match self.synced >= sync_until {
            true => self.appended,
            false => self.synced,
        }
    }
}

#[cfg(test)]
mod tests;
