//! A partition that this node copies from its leader.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::wire::{Bounds, Position, Verdict};
use super::{Duty, reconcile};
use crate::controller::LogEnd;
use crate::record::Batch;
use crate::replica::Partition;
use crate::replica::role::Role;
use crate::storage;
use crate::types::{LeaderEpoch, Offset, Timestamp};

/// Work on a log that may wait for the disk. Until it is done or dropped, the partition neither
/// follows nor leads.
pub struct Cut {
    partition: Arc<Partition>,
    epoch: LeaderEpoch,
    kind: CutKind,
}

enum CutKind {
    Truncate(Offset),
    Restart(Offset),
    /// The first batch begins before the log's end: compaction has left one for many, or the
    /// leader's log starts inside it.
    MakeWay(Vec<Batch>, Bounds, Timestamp),
}

/// Why batches were not taken.
pub enum Uncopied {
    Refused(storage::Error),
    /// This node no longer follows in that epoch.
    Stale,
    Needs(Cut),
}

impl Partition {
    /// Where its log ends; `None` if that is damaged.
    pub fn log_end(&self) -> Option<LogEnd> {
        self.log.usable().ok()?;
        Some(LogEnd {
            epoch: self.log.last_epoch(),
            end: self.log.offsets().end,
        })
    }

    /// For the node's own log.
    pub(super) fn name(&self) -> String {
        let (id, image) = (self.id(), self.hub.image.read());
        match image.topic_by_id(id.topic) {
            Some(topic) => format!("{}-{}", topic.name, id.index),
            None => format!("{}-{}", id.topic, id.index),
        }
    }

    /// What to tell the leader of `epoch`, if this node is ready to follow it.
    pub(super) fn position(&self, epoch: LeaderEpoch, has_room: bool) -> Option<Position> {
        let role = self.role.lock();
        role.follows(epoch).then(|| match self.log_end() {
            None => Position::Damaged,
            Some(_) if !has_room => Position::Full,
            Some(end) => Position::At(end),
        })
    }

    /// Appends what the leader of `epoch` has sent, in memory. The caller starts a round.
    pub(super) fn copy(
        self: &Arc<Self>,
        epoch: LeaderEpoch,
        batches: &[Batch],
        bounds: Bounds,
        now: Timestamp,
    ) -> Result<(), Uncopied> {
        let mut role = self.role.lock();
        if !role.follows(epoch) {
            return Err(Uncopied::Stale);
        }
        match self.take(&mut role, epoch, batches, bounds, now) {
            Err(storage::Error::Diverged { base }) if batches[0].header().base_offset() == base => {
                let kind = CutKind::MakeWay(batches.to_vec(), bounds, now);
                Err(Uncopied::Needs(self.begin(&mut role, epoch, kind)))
            }
            taken => taken.map_err(Uncopied::Refused),
        }
    }

    fn take(
        &self,
        role: &mut Role,
        epoch: LeaderEpoch,
        batches: &[Batch],
        bounds: Bounds,
        now: Timestamp,
    ) -> Result<(), storage::Error> {
        if !batches.is_empty() {
            let terms = role.terms(epoch, self.high_watermark.get());
            (self.storage).append_copies(&self.log, batches, &terms, now)?;
        }
        if bounds.high_watermark > self.high_watermark.get() {
            self.high_watermark
                .raise(bounds.high_watermark, Waker::wake);
        }
        self.drop_before(role, bounds.start)
    }

    /// A follower has no retention of its own, so that every replica starts where the leader does.
    fn drop_before(&self, role: &mut Role, start: Offset) -> Result<(), storage::Error> {
        let replicated = role.replicated.as_mut().expect("it follows");
        if start > replicated.start {
            let start = start.min(self.log.offsets().end);
            let delay = role.config.file_delete_delay;
            replicated.start = self.storage.trim(&self.log, start, delay)?;
            self.high_watermark.raise(replicated.start, Waker::wake);
        }
        Ok(())
    }

    /// Acts on the verdict of the leader of `epoch`.
    pub(super) fn heed(self: &Arc<Self>, epoch: LeaderEpoch, verdict: Verdict) -> Option<Cut> {
        let mut role = Some(self.role.lock()).filter(|role| role.follows(epoch))?;
        let kind = match verdict {
            Verdict::Later { start } => {
                // A log that cannot be trimmed is damaged, and says so when it asks again.
                let _ = self.drop_before(&mut role, start);
                return None;
            }
            Verdict::Restart { start } => CutKind::Restart(start),
            Verdict::Diverged { epoch, end } => match reconcile::cut_point(&self.log, epoch, end) {
                point if point < self.log.offsets().end => CutKind::Truncate(point),
                // It has no records left, only the epoch of the last.
                point => CutKind::Restart(point),
            },
        };
        Some(self.begin(&mut role, epoch, kind))
    }

    fn begin(self: &Arc<Self>, role: &mut Role, epoch: LeaderEpoch, kind: CutKind) -> Cut {
        role.replicated.as_mut().expect("it follows").duty = Duty::Cutting;
        Cut {
            partition: self.clone(),
            epoch,
            kind,
        }
    }
}

impl Cut {
    pub fn run(self) {
        let (log, partition) = (&self.partition.log, self.partition.name());
        let (from, outcome) = (log.offsets().end.0, self.carry_out());
        let to = log.offsets().end.0;
        match outcome {
            Ok(()) => tracing::info!(partition, from, to, "cut a log to match its leader's"),
            Err(error) => tracing::warn!(partition, "cannot cut a log: {error}"),
        }
    }

    fn carry_out(&self) -> Result<(), storage::Error> {
        let Partition {
            storage, log, hub, ..
        } = &*self.partition;
        match &self.kind {
            CutKind::Truncate(end) => {
                storage.truncate(log, *end)?;
                hub.counts.truncations.fetch_add(1, Relaxed);
            }
            CutKind::Restart(start) => {
                storage.reset(log, *start)?;
                hub.counts.restarts.fetch_add(1, Relaxed);
            }
            CutKind::MakeWay(batches, bounds, now) => {
                storage.truncate(log, batches[0].header().base_offset())?;
                let role = &mut self.partition.role.lock();
                role.replicated.as_mut().expect("it cuts").start = log.offsets().start;
                (self.partition).take(role, self.epoch, batches, *bounds, *now)?;
                storage.start_round();
            }
        }
        Ok(())
    }
}

impl Drop for Cut {
    /// Takes up whatever the images that came meanwhile have made of this node.
    fn drop(&mut self) {
        let partition = &self.partition;
        let role = &mut partition.role.lock();
        let log = partition.log.offsets();
        partition.high_watermark.confine(log.start..=log.end);
        let placement = role.replicated.take().expect("it cuts").placement;
        partition.assume(role, &placement);
    }
}
