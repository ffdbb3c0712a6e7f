//! Removing a partition's records: on request, by retention and by compaction.
//!
//! Only a leader moves the log's start, and its followers do as it says. Each replica compacts its
//! own log, below the last stable offset that it knows.

use std::task::Waker;

use super::Partition;
use super::role::Role;
use crate::storage::{self, Compacted, Compaction, Retention};
use crate::types::{ErrorCode, Offset, Refusal, Timestamp};

impl Partition {
    /// Deletes the records before `start`, or all that are readable. The future gives the log's
    /// start once that is durable on the other in-sync replicas; here, [`storage::Storage::synced`]
    /// says when it is. In a view, [`Self::update_bookmark`] comes first.
    pub fn delete_before(
        &self,
        start: Option<Offset>,
    ) -> Result<impl Future<Output = Result<Offset, Refusal>> + use<>, Refusal> {
        let role = &mut *self.role.lock();
        self.check_leads(role, None)?;
        if role.config.compact && !role.config.delete {
            let reason = "records cannot be deleted from a topic whose policy is only compact";
            return Err(Refusal::new(ErrorCode::PolicyViolation, reason));
        }
        let high_watermark = self.high_watermark.get();
        if start.is_none_or(|start| start > high_watermark) {
            (self.check_high_watermark(role)).or(Err(ErrorCode::LeaderNotAvailable))?;
        }
        let start = start.unwrap_or(high_watermark);
        if start > high_watermark {
            return Err(ErrorCode::OffsetOutOfRange.into());
        }
        if start > self.removable_end(role).max(self.log.offsets().start) {
            return Err(ErrorCode::LeaderNotAvailable.into());
        }
        let start = (self.storage).trim(&self.log, start, role.config.file_delete_delay)?;
        let deleted = role.leading().map(|(leading, _)| leading.deleted(start));
        self.pass_on_start(role, true);
        Ok(async move {
            if let Some(deleted) = deleted {
                deleted.await.or(Err(ErrorCode::NotLeaderOrFollower))?;
            }
            Ok(start)
        })
    }

    pub(super) fn expire(&self, retention: &Retention, now: Timestamp) {
        let role = &mut *self.role.lock();
        // A follower still forgets its silent producers.
        let until = (role.epoch).map_or(Offset::ZERO, |_| self.offsets().last_stable);
        let until = until.min(self.removable_end(role));
        self.storage.expire(&self.log, retention, until, now);
        self.pass_on_start(role, false);
    }

    fn pass_on_start(&self, role: &mut Role, asked: bool) {
        if let Some((leading, _)) = role.leading() {
            let start = self.log.offsets().start;
            if start > leading.leader.own().start {
                leading.announce();
            }
            leading.leader.handle_trimmed(start, asked);
            self.settle(leading, Waker::wake);
        }
    }

    /// Runs a pass if one is due. It may wait for the disk.
    pub(super) fn compact(
        &self,
        policy: &Compaction,
        now: Timestamp,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Option<Compacted>, storage::Error> {
        if self.lead(Waker::wake, |leading, _| leading.lets_compact()) == Some(false) {
            return Ok(None);
        }
        let until = (self.offsets().last_stable).min(self.removable_end(&self.role.lock()));
        (self.storage).compact(&self.log, policy, until, now, cancelled)
    }
}
