//! What a group's members ask of their coordinator.

use super::Groups;
use crate::coordinator::group::classic::{Identity, Join, JoinRefusal, Joined, Sync, Synced};
use crate::coordinator::group::consumer::{Heartbeat, Standing};
use crate::security::Action;
use crate::types::{ErrorCode, Principal, Refusal};

impl Groups {
    /// Resolves when the rebalance that the member takes part in has collected its joins.
    pub async fn join(
        &self,
        principal: &Principal,
        group: &str,
        join: &Join<'_>,
    ) -> Result<Joined, JoinRefusal> {
        (self.authorizer()).check(principal, Action::UseGroup, group)?;
        let parked = (self.runtime).park(group, |shard, _, step| shard.join(group, join, step));
        parked.await?
    }

    /// Resolves when the leader's assignment is committed.
    pub async fn sync(
        &self,
        principal: &Principal,
        group: &str,
        sync: &Sync<'_>,
    ) -> Result<Synced, ErrorCode> {
        (self.authorizer()).check(principal, Action::UseGroup, group)?;
        let parked = (self.runtime).park(group, |shard, _, step| shard.sync(group, sync, step));
        parked.await?
    }

    pub async fn heartbeat(
        &self,
        principal: &Principal,
        group: &str,
        identity: Identity<'_>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        (self.authorizer()).check(principal, Action::UseGroup, group)?;
        let outcome = self.runtime.call(group, |shard, _, step| {
            shard.heartbeat(group, identity, generation, step)
        });
        match outcome.await {
            // Sessions start afresh after a load, and clients do not expect this error here.
            Err(ErrorCode::CoordinatorLoadInProgress) => Ok(()),
            outcome => outcome?,
        }
    }

    pub async fn consumer_heartbeat(
        &self,
        principal: &Principal,
        group: &str,
        beat: &Heartbeat<'_>,
    ) -> Result<Standing, Refusal> {
        let authorizer = self.authorizer();
        self.admit_member(principal, group, beat.topics.as_deref())?;
        let outcome = self.runtime.call(group, |shard, _, step| {
            shard.consumer_heartbeat(group, beat, step)
        });
        let mut standing = outcome.await??;
        // A pattern matches topics whoever asks, so those that the member may not see are hidden.
        if let Some(assignment) = standing.assignment.as_mut().filter(|_| authorizer.is_on()) {
            let image = self.admin.image();
            let visible = assignment.by_topic().filter(|(id, _)| {
                let topic = image.topic_by_id(*id);
                topic.is_none_or(|it| authorizer.allows(principal, Action::DescribeTopic, &it.name))
            });
            let visible = visible
                .flat_map(|(_, partitions)| partitions.iter().copied())
                .collect();
            *assignment = visible;
        }
        Ok(standing)
    }

    /// For a heartbeat, with the topics that it subscribes to.
    pub(super) fn admit_member(
        &self,
        principal: &Principal,
        group: &str,
        topics: Option<&[&str]>,
    ) -> Result<(), ErrorCode> {
        (self.authorizer()).check(principal, Action::UseGroup, group)?;
        let mut topics = topics.into_iter().flatten();
        topics.try_for_each(|it| (self.authorizer()).check(principal, Action::DescribeTopic, it))
    }

    /// Answers for each leaver in turn.
    pub async fn leave(
        &self,
        principal: &Principal,
        group: &str,
        leavers: &[Identity<'_>],
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        (self.authorizer()).check(principal, Action::UseGroup, group)?;
        let left = (self.runtime).call(group, |shard, _, step| shard.leave(group, leavers, step));
        left.await?
    }
}
