//! The way to the controller, with a typed method for each kind of request.

use std::sync::Arc;

use super::request::{Arrangement, DAMAGED_MAX, Damage, IsrChange, Reassignment, Survey};
use super::request::{Batch, ConfigChange, CreatedTopic, DeletedTopic, NewPartitions, NewTopic};
use super::request::{QuotaChange, Reply, Request, TopicRef};
use super::route::Router;
use super::{Quorum, survey};
use crate::metadata::UserChange;
use crate::metadata::acl::{Acl, AclFilter};
use crate::metadata::{BrokerEpoch, Role};
use crate::types::{ErrorCode, NodeId, PartitionId, Refusal};

/// Each method gives an outcome for each item, in their order. By then what succeeded is durable,
/// and in this node's image. After `RequestTimedOut`, an item may yet take effect.
#[derive(Clone)]
pub struct Client(pub(super) Arc<Router>);

impl Client {
    pub async fn create_topics(
        &self,
        topics: Vec<NewTopic>,
        validate_only: bool,
    ) -> Vec<Result<CreatedTopic, Refusal>> {
        let created = |reply| match reply {
            Reply::Created(topic) => topic,
            other => mismatched(&other),
        };
        (self.call(topics, Request::CreateTopic, validate_only, created)).await
    }

    pub async fn add_partitions(
        &self,
        topics: Vec<NewPartitions>,
        validate_only: bool,
    ) -> Vec<Result<(), Refusal>> {
        (self.call(topics, Request::AddPartitions, validate_only, drop)).await
    }

    pub async fn delete_topics(&self, topics: Vec<TopicRef>) -> Vec<Result<DeletedTopic, Refusal>> {
        let deleted = |reply| match reply {
            Reply::Deleted(topic) => topic,
            other => mismatched(&other),
        };
        (self.call(topics, Request::DeleteTopic, false, deleted)).await
    }

    pub async fn alter_configs(
        &self,
        changes: Vec<ConfigChange>,
        validate_only: bool,
    ) -> Vec<Result<(), Refusal>> {
        (self.call(changes, Request::AlterConfigs, validate_only, drop)).await
    }

    pub async fn alter_quotas(
        &self,
        changes: Vec<QuotaChange>,
        validate_only: bool,
    ) -> Vec<Result<(), Refusal>> {
        (self.call(changes, Request::AlterQuotas, validate_only, drop)).await
    }

    pub async fn add_acls(&self, acls: Vec<Acl>) -> Vec<Result<(), Refusal>> {
        (self.call(acls, Request::AddAcl, false, drop)).await
    }

    pub async fn remove_acls(&self, filters: Vec<AclFilter>) -> Vec<Result<Vec<Acl>, Refusal>> {
        let removed = |reply| match reply {
            Reply::Removed(acls) => acls,
            other => mismatched(&other),
        };
        (self.call(filters, Request::RemoveAcls, false, removed)).await
    }

    pub async fn change_users(&self, changes: Vec<UserChange>) -> Vec<Result<(), Refusal>> {
        (self.call(changes, Request::ChangeUser, false, drop)).await
    }

    pub async fn describe_quorum(&self) -> Result<Quorum, Refusal> {
        let quorum = |reply| match reply {
            Reply::Quorum(quorum) => quorum,
            other => mismatched(&other),
        };
        let outcomes = self.call(vec![()], |()| Request::DescribeQuorum, false, quorum);
        outcomes.await.remove(0)
    }

    pub async fn alter_partitions(&self, changes: Vec<IsrChange>) -> Vec<Result<(), Refusal>> {
        (self.call(changes, Request::AlterPartition, false, drop)).await
    }

    /// Takes a node's replicas of these partitions out of the running, until they catch up again.
    pub async fn report_damage(
        &self,
        node: NodeId,
        epoch: BrokerEpoch,
        partitions: Vec<PartitionId>,
    ) -> Result<(), Refusal> {
        let reports = partitions.chunks(DAMAGED_MAX).map(|some| Damage {
            node,
            epoch,
            partitions: some.to_vec(),
        });
        let outcomes = self.call(reports.collect(), Request::ReportDamage, false, drop);
        outcomes.await.into_iter().collect()
    }

    pub async fn elect_preferred(&self, partitions: Vec<PartitionId>) -> Vec<Result<(), Refusal>> {
        (self.call(partitions, Request::ElectPreferred, false, drop)).await
    }

    /// Where nobody leads, elects the running replica that has the most, though it may lack
    /// committed records.
    pub async fn elect_uncleanly(&self, partitions: Vec<PartitionId>) -> Vec<Result<(), Refusal>> {
        let image = self.0.raft.latest().image;
        let surveys: Option<Vec<_>> = (partitions.iter())
            .map(|id| Survey::of(&image, *id))
            .collect();
        let Some(mut surveys) = surveys else {
            return vec![Err(ErrorCode::UnknownTopicOrPartition.into()); partitions.len()];
        };
        survey::conduct(&self.0.peers, &mut surveys).await;
        (self.call(surveys, Request::ElectSurveyed, false, drop)).await
    }

    pub async fn reassign(&self, partitions: Vec<Reassignment>) -> Vec<Result<(), Refusal>> {
        (self.call(partitions, Request::Reassign, false, drop)).await
    }

    pub async fn arrange(&self, arrangement: Arrangement) -> Result<(), Refusal> {
        self.call_one(Request::Arrange(arrangement)).await
    }

    pub async fn unregister(&self, node: NodeId) -> Result<(), Refusal> {
        self.call_one(Request::Unregister(node)).await
    }

    /// As this node's own log has them.
    pub fn voters(&self) -> Vec<NodeId> {
        self.0.raft.members().voting_nodes()
    }

    /// The voters change soon after.
    pub async fn set_role(&self, node: NodeId, role: Role) -> Result<(), Refusal> {
        self.call_one(Request::SetRole(node, role)).await
    }

    pub(super) async fn call_one(&self, request: Request) -> Result<(), Refusal> {
        let outcomes = self.call(vec![request], |request| request, false, drop);
        outcomes.await.remove(0)
    }

    async fn call<T, U>(
        &self,
        items: Vec<T>,
        request: fn(T) -> Request,
        validate_only: bool,
        answer: fn(Reply) -> U,
    ) -> Vec<Result<U, Refusal>> {
        let count = items.len();
        if count == 0 {
            return Vec::new();
        }
        let batch = Batch {
            requests: items.into_iter().map(request).collect(),
            validate_only,
        };
        let outcomes = self.0.submit(batch).await;
        let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error.into()); count]);
        let outcomes = outcomes.into_iter();
        outcomes.map(|outcome| outcome.map(answer)).collect()
    }
}

fn mismatched(reply: &Reply) -> ! {
    unreachable!("the controller answered another kind of request: {reply:?}")
}
