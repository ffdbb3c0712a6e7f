//! Groups as an operator sees them.

use super::Groups;
use crate::coordinator::group::classic::Description;
use crate::coordinator::group::{GroupShard, Listing, TopicOffsets, consumer};
use crate::coordinator::runtime::Step;
use crate::diagnosis::{Notes, Problem};
use crate::types::{ErrorCode, Principal, Refusal};

/// One group, for metrics.
#[derive(Debug)]
pub struct GroupSummary {
    pub group: Listing,
    pub offsets: Vec<TopicOffsets>,
    /// Those that have lasted for `klamm.group.problem.delay.ms`.
    pub problems: Vec<Problem>,
}

impl Groups {
    /// The groups that this node coordinates.
    pub async fn list(&self, _principal: &Principal) -> Result<Vec<Listing>, ErrorCode> {
        let shards = (self.runtime).read_all(|shard| shard.list().collect::<Vec<_>>());
        Ok(shards.await?.into_iter().flatten().collect())
    }

    /// Answers for each group in turn.
    pub async fn describe(
        &self,
        _principal: &Principal,
        groups: &[&str],
    ) -> Vec<Result<Description, ErrorCode>> {
        let described = (self.runtime).call_each(groups, |shard, group, _| shard.describe(group));
        described.await
    }

    /// As [`Self::describe`], for groups of the consumer protocol.
    pub async fn describe_consumers(
        &self,
        _principal: &Principal,
        groups: &[&str],
    ) -> Vec<Result<consumer::Description, Refusal>> {
        let describe =
            |shard: &mut GroupShard, group: &str, _: &mut Step| Ok(shard.describe_consumer(group));
        let described = self.runtime.call_each(groups, describe).await;
        described.into_iter().map(|outcome| outcome?).collect()
    }

    /// What only their coordinator knows, for each group in turn.
    pub async fn notes(
        &self,
        _principal: &Principal,
        groups: &[&str],
    ) -> Vec<Result<Notes, ErrorCode>> {
        let notes =
            (self.runtime).call_each(
                groups,
                |shard, group, step| Ok(shard.notes(group, step.now)),
            );
        notes.await
    }

    /// Answers for each group in turn. Only a group without members is deleted.
    pub async fn delete(
        &self,
        _principal: &Principal,
        groups: &[&str],
    ) -> Vec<Result<(), ErrorCode>> {
        self.runtime.call_each(groups, GroupShard::delete).await
    }

    /// What the principal may do to a group, with a bit for each of Kafka's ACL operations.
    pub fn operations(&self, _principal: &Principal, _group: &str) -> i32 {
        crate::broker::operations::ALL_ON_GROUP
    }

    /// The groups that this node coordinates, as they are this instant. It waits for nothing, and
    /// so leaves out shards that are loading.
    pub fn summary(&self) -> Vec<GroupSummary> {
        let mut summaries = Vec::new();
        self.runtime.inspect(|shard| {
            let groups = shard.summarize();
            summaries.extend(groups.map(|(group, offsets)| GroupSummary {
                problems: shard.problems(&group.id),
                group,
                offsets,
            }));
        });
        summaries
    }
}
