//! What a group's members ask of their coordinator.

use super::Groups;
use crate::coordinator::group::classic::{Identity, Join, JoinRefusal, Joined, Sync, Synced};
use crate::coordinator::group::consumer::{Heartbeat, Standing};
use crate::types::{ErrorCode, Principal, Refusal};

impl Groups {
    /// Resolves when the rebalance that the member takes part in has collected its joins.
    pub async fn join(
        &self,
        _principal: &Principal,
        group: &str,
        join: &Join<'_>,
    ) -> Result<Joined, JoinRefusal> {
        let parked = (self.runtime).park(group, |shard, _, step| shard.join(group, join, step));
        parked.await?
    }

    /// Resolves when the leader's assignment is committed.
    pub async fn sync(
        &self,
        _principal: &Principal,
        group: &str,
        sync: &Sync<'_>,
    ) -> Result<Synced, ErrorCode> {
        let parked = (self.runtime).park(group, |shard, _, step| shard.sync(group, sync, step));
        parked.await?
    }

    pub async fn heartbeat(
        &self,
        _principal: &Principal,
        group: &str,
        identity: Identity<'_>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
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
        _principal: &Principal,
        group: &str,
        beat: &Heartbeat<'_>,
    ) -> Result<Standing, Refusal> {
        let outcome = self.runtime.call(group, |shard, _, step| {
            shard.consumer_heartbeat(group, beat, step)
        });
        outcome.await?
    }

    /// Answers for each leaver in turn.
    pub async fn leave(
        &self,
        _principal: &Principal,
        group: &str,
        leavers: &[Identity<'_>],
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        let left = (self.runtime).call(group, |shard, _, step| shard.leave(group, leavers, step));
        left.await?
    }
}
