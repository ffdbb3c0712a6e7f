//! A group's committed offsets.

use super::Groups;
use crate::coordinator::group::{Commit, Committed, TopicOffsets, TopicRef};
use crate::coordinator::runtime::Uncommitted;
use crate::record::Marker;
use crate::security::{Action, Denials};
use crate::types::{ErrorCode, Principal, ProducerIdAndEpoch, Refusal};

/// An outcome for each partition of a request in turn, or one error for them all.
pub type ByPartition<T> = Result<Vec<Result<T, ErrorCode>>, ErrorCode>;

impl Groups {
    /// Returns once the offsets have their place in the log, with a future for their commit.
    pub async fn commit_offsets(
        &self,
        principal: &Principal,
        group: &str,
        mut commit: Commit<'_>,
    ) -> impl Future<Output = ByPartition<()>> + Send + use<> {
        let submitted = async {
            let denials = self.sift(principal, group, &mut commit)?;
            if commit.partitions.is_empty() && !denials.is_empty() {
                return Ok((denials, None));
            }
            let submitted = self.runtime.submit(group, |shard, image, step| {
                shard.commit(group, &commit, image, step)
            });
            Ok::<_, ErrorCode>((denials, Some(submitted.await?)))
        };
        let submitted = submitted.await;
        async {
            let (denials, submitted) = submitted?;
            Ok(denials.among(match submitted {
                Some(submitted) => submitted.committed().await?,
                None => Vec::new(),
            }))
        }
    }

    /// Leaves in `commit` what the principal may commit.
    fn sift(
        &self,
        principal: &Principal,
        group: &str,
        commit: &mut Commit<'_>,
    ) -> Result<Denials, ErrorCode> {
        (self.authorizer()).check(principal, Action::UseGroup, group)?;
        Ok(Denials::sift(&mut commit.partitions, |it| {
            self.check_topic(principal, Action::ChangeOffsets, it.topic)
        }))
    }

    fn check_topic(
        &self,
        principal: &Principal,
        action: Action,
        topic: TopicRef<'_>,
    ) -> Result<(), ErrorCode> {
        match topic {
            TopicRef::Name(name) => self.authorizer().check(principal, action, name),
            TopicRef::Id(id) => self.authorizer().check_topic_id(principal, action, id),
        }
    }

    /// Commits offsets in a producer's transaction, if `admit` agrees under the shard's lock.
    pub(in crate::broker) async fn commit_in_transaction(
        &self,
        principal: &Principal,
        group: &str,
        mut commit: Commit<'_>,
        producer: ProducerIdAndEpoch,
        admit: impl FnOnce() -> Result<(), ErrorCode>,
    ) -> ByPartition<()> {
        let denials = self.sift(principal, group, &mut commit)?;
        let committed = self.runtime.call(group, |shard, image, step| {
            admit().map(|()| shard.commit_in_transaction(group, &commit, producer, image, step))
        });
        Ok(denials.among(committed.await??))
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
        principal: &Principal,
        group: &str,
        member_id: &str,
        epoch: i32,
    ) -> Result<(), ErrorCode> {
        (self.authorizer()).check(principal, Action::DescribeGroup, group)?;
        let admitted = (self.runtime).call(group, |shard, _, _| {
            shard.admit_fetch(group, member_id, epoch)
        });
        admitted.await?
    }

    /// With `stable`, a partition that an open transaction may yet change is refused.
    pub async fn offsets(
        &self,
        principal: &Principal,
        group: &str,
        partitions: &[(TopicRef<'_>, i32)],
        stable: bool,
    ) -> ByPartition<Option<Committed>> {
        (self.authorizer()).check(principal, Action::DescribeGroup, group)?;
        let mut partitions = partitions.to_vec();
        let denials = Denials::sift(&mut partitions, |(topic, _)| {
            self.check_topic(principal, Action::DescribeTopic, *topic)
        });
        let read = self.runtime.call(group, |shard, image, _| match stable {
            true => shard.stable_offsets(group, &partitions, image),
            false => shard.offsets(group, &partitions, image),
        });
        Ok(denials.among(read.await?))
    }

    /// In the topics that the principal may see.
    pub async fn all_offsets(
        &self,
        principal: &Principal,
        group: &str,
    ) -> Result<Vec<TopicOffsets>, ErrorCode> {
        (self.authorizer()).check(principal, Action::DescribeGroup, group)?;
        let read = (self.runtime).call(group, |shard, _, _| shard.all_offsets(group));
        let mut topics = read.await?;
        topics.retain(|it| (self.authorizer()).allows(principal, Action::DescribeTopic, &it.name));
        Ok(topics)
    }

    pub async fn delete_offsets(
        &self,
        principal: &Principal,
        group: &str,
        partitions: &[(&str, i32)],
    ) -> ByPartition<()> {
        (self.authorizer()).check(principal, Action::DeleteOffsets, group)?;
        let mut partitions = partitions.to_vec();
        let denials = Denials::sift(&mut partitions, |(topic, _)| {
            (self.authorizer()).check(principal, Action::ChangeOffsets, topic)
        });
        let deleted = self.runtime.call(group, |shard, image, step| {
            shard.delete_offsets(group, &partitions, image, step)
        });
        Ok(denials.among(deleted.await??))
    }
}
