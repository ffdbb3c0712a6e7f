//! A group's committed offsets.

use super::Groups;
use crate::coordinator::group::{Commit, Committed, TopicOffsets, TopicRef};
use crate::coordinator::runtime::Uncommitted;
use crate::record::Marker;
use crate::types::{ErrorCode, Principal, ProducerIdAndEpoch, Refusal};

/// An outcome for each partition of a request in turn, or one error for them all.
pub type ByPartition<T> = Result<Vec<Result<T, ErrorCode>>, ErrorCode>;

impl Groups {
    /// Returns once the offsets have their place in the log, with a future for their commit.
    pub async fn commit_offsets(
        &self,
        _principal: &Principal,
        group: &str,
        commit: &Commit<'_>,
    ) -> impl Future<Output = ByPartition<()>> + Send + use<> {
        let submitted = self.runtime.submit(group, |shard, image, step| {
            shard.commit(group, commit, image, step)
        });
        let submitted = submitted.await;
        async { submitted?.committed().await }
    }

    /// Commits offsets in a producer's transaction, if `admit` agrees under the shard's lock.
    pub(in crate::broker) async fn commit_in_transaction(
        &self,
        _principal: &Principal,
        group: &str,
        commit: &Commit<'_>,
        producer: ProducerIdAndEpoch,
        admit: impl FnOnce() -> Result<(), ErrorCode>,
    ) -> ByPartition<()> {
        let committed = self.runtime.call(group, |shard, image, step| {
            admit().map(|()| shard.commit_in_transaction(group, commit, producer, image, step))
        });
        committed.await?
    }

    /// Appends a marker to partition `index` of the offsets topic, if it `is_due`.
    pub(in crate::broker) async fn end_transaction(
        &self,
        index: i32,
        marker: Marker,
        is_due: impl FnOnce() -> Result<bool, Refusal>,
    ) -> Result<Uncommitted<Result<(), Refusal>>, ErrorCode> {
        let submitted = self.runtime.submit_at(index, |shard, _, step| {
            if is_due()? {
                shard.end_transaction(marker, step);
            }
            Ok(())
        });
        submitted.await
    }

    /// Whether a client that says it is this member, at this epoch, may read the group's offsets.
    pub async fn admit_fetch(
        &self,
        _principal: &Principal,
        group: &str,
        member_id: &str,
        epoch: i32,
    ) -> Result<(), ErrorCode> {
        let admitted = (self.runtime).call(group, |shard, _, _| {
            shard.admit_fetch(group, member_id, epoch)
        });
        admitted.await?
    }

    /// With `stable`, a partition that an open transaction may yet change is refused.
    pub async fn offsets(
        &self,
        _principal: &Principal,
        group: &str,
        partitions: &[(TopicRef<'_>, i32)],
        stable: bool,
    ) -> ByPartition<Option<Committed>> {
        let read = self.runtime.call(group, |shard, image, _| match stable {
            true => shard.stable_offsets(group, partitions, image),
            false => shard.offsets(group, partitions, image),
        });
        read.await
    }

    pub async fn all_offsets(
        &self,
        _principal: &Principal,
        group: &str,
    ) -> Result<Vec<TopicOffsets>, ErrorCode> {
        let read = (self.runtime).call(group, |shard, _, _| shard.all_offsets(group));
        read.await
    }

    pub async fn delete_offsets(
        &self,
        _principal: &Principal,
        group: &str,
        partitions: &[(&str, i32)],
    ) -> ByPartition<()> {
        let deleted = self.runtime.call(group, |shard, image, step| {
            shard.delete_offsets(group, partitions, image, step)
        });
        deleted.await?
    }
}
