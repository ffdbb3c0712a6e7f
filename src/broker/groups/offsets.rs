//! A group's committed offsets.

use super::Groups;
use crate::coordinator::group::{Commit, Committed, TopicOffsets, TopicRef};
use crate::types::{ErrorCode, Principal};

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

    pub async fn offsets(
        &self,
        _principal: &Principal,
        group: &str,
        partitions: &[(TopicRef<'_>, i32)],
    ) -> ByPartition<Option<Committed>> {
        let read = self.runtime.call(group, |shard, image, _| {
            shard.offsets(group, partitions, image)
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
