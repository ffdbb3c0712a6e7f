//! Share groups at their coordinator.

use std::sync::Arc;

use super::Groups;
use crate::coordinator::allowance::Allowance;
use crate::coordinator::group::share::{Posted, Posting, ShareHeartbeat, Summary};
use crate::coordinator::group::{GroupShard, consumer};
use crate::security::{Action, Denials};
use crate::types::{ErrorCode, Offset, PartitionId, Principal, Refusal, TopicId};

/// An outcome for each item of a request in turn, or one error for them all.
type ByItem = Result<Vec<Result<(), Refusal>>, Refusal>;

impl Groups {
    pub async fn share_heartbeat(
        &self,
        principal: &Principal,
        group: &str,
        beat: &ShareHeartbeat<'_>,
    ) -> Result<consumer::Standing, Refusal> {
        self.admit_member(principal, group, beat.topics.as_deref())?;
        let outcome = self.runtime.call(group, |shard, _, step| {
            shard.share_heartbeat(group, beat, step)
        });
        outcome.await?
    }

    /// As [`Self::describe`], for share groups.
    pub async fn describe_shares(
        &self,
        principal: &Principal,
        groups: &[&str],
    ) -> Vec<Result<consumer::Description, Refusal>> {
        self.describe_visibly(principal, groups, GroupShard::describe_share)
            .await
    }

    /// Has a share group without members begin again at each offset, or for `None` where a new
    /// group would.
    pub async fn reset_share_starts(
        &self,
        principal: &Principal,
        group: &str,
        starts: &[(&str, i32, Option<Offset>)],
    ) -> ByItem {
        (self.authorizer()).check(principal, Action::UseGroup, group)?;
        let mut starts = starts.to_vec();
        let denials = Denials::sift(&mut starts, |(topic, ..)| {
            (self.authorizer()).check(principal, Action::ChangeOffsets, topic)
        });
        let reset = self.runtime.call(group, |shard, image, step| {
            let find = |&(name, index, start): &(&str, i32, Option<Offset>)| {
                let topic = image.topic(name).map_or(TopicId::NONE, |topic| topic.id);
                (PartitionId { topic, index }, start)
            };
            shard.reset_starts(group, &Vec::from_iter(starts.iter().map(find)), step)
        });
        Ok(denials.among(reset.await??))
    }

    /// Has a share group without members forget these topics.
    pub async fn delete_share_starts(
        &self,
        principal: &Principal,
        group: &str,
        topics: &[&str],
    ) -> ByItem {
        (self.authorizer()).check(principal, Action::DeleteOffsets, group)?;
        let mut topics = topics.to_vec();
        let denials = Denials::sift(&mut topics, |topic| {
            (self.authorizer()).check(principal, Action::ChangeOffsets, topic)
        });
        let deleted = self.runtime.call(group, |shard, image, step| {
            let find = |name: &&str| image.topic(name).map_or(TopicId::NONE, |topic| topic.id);
            shard.delete_starts(group, &Vec::from_iter(topics.iter().map(find)), step)
        });
        Ok(denials.among(deleted.await??))
    }

    pub(in crate::broker) async fn ledgers(&self, group: &str) -> Result<Vec<Summary>, ErrorCode> {
        let read =
            (self.runtime).call(group, |shard, _, step| shard.ledgers(group, step.timestamp));
        read.await
    }

    pub(in crate::broker) async fn post(
        &self,
        group: &str,
        number: u64,
        postings: &[Posting],
    ) -> Result<Posted, ErrorCode> {
        let posted = self.runtime.call(group, |shard, _, step| {
            shard.post(group, number, postings, step)
        });
        posted.await
    }

    pub(in crate::broker) fn delivery_memory(&self) -> Arc<Allowance> {
        self.delivery_memory.clone()
    }
}
