//! What the controller can be asked, and what it answers. All of it can travel between nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Quorum;
use crate::client::local::Call;
use crate::config::{Operation, Overrides};
use crate::metadata::acl::{Acl, AclFilter};
use crate::metadata::{BrokerEpoch, Nodes, Policy, Registration, Role};
use crate::metadata::{QuotaEntity, QuotaKey, QuotaValue, UserChange};
use crate::types::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId, Refusal, TopicId};

/// The most damaged replicas that one request may name, which fit in one entry of the log.
pub const DAMAGED_MAX: usize = 4096;

/// Requests that are decided in order, each as a whole but apart from the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    pub requests: Vec<Request>,
    /// Asks for the outcomes alone, and changes nothing.
    pub validate_only: bool,
}

impl Batch {
    pub fn of(requests: Vec<Request>) -> Self {
        Self {
            requests,
            validate_only: false,
        }
    }
}

impl Call for Batch {
    /// One for each request, in their order.
    type Reply = Vec<Outcome>;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    Register(NewBroker),
    CreateTopic(NewTopic),
    AddPartitions(NewPartitions),
    DeleteTopic(TopicRef),
    AlterConfigs(ConfigChange),
    AlterQuotas(QuotaChange),
    AddAcl(Acl),
    RemoveAcls(AclFilter),
    ChangeUser(UserChange),
    DescribeQuorum,
    /// The run has been heard from: for the first time, or again after it was fenced.
    Admit(NodeId, BrokerEpoch),
    Fence(Vec<(NodeId, BrokerEpoch)>),
    Stop(NodeId, BrokerEpoch),
    Unregister(NodeId),
    SetRole(NodeId, Role),
    ReportDamage(Damage),
    AlterPartition(IsrChange),
    ElectPreferred(PartitionId),
    ElectSurveyed(Survey),
    Reassign(Reassignment),
    Move(Move),
    Arrange(Arrangement),
    /// The run has been down for so long that its replicas are to be replaced.
    GiveUp(NodeId, BrokerEpoch),
    /// Every move that a manual policy was released for has begun.
    EndSync(String, Uuid),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewBroker {
    pub registration: Registration,
    pub directory: Uuid,
    /// The cluster that the node was told it belongs to, if any.
    pub cluster_id: Option<String>,
    /// New at each start.
    pub run: Uuid,
    /// Of the last registration that its directory holds.
    pub last_epoch: Option<BrokerEpoch>,
    pub losses: Losses,
}

/// What a node found when it recovered its logs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Losses {
    /// Whether its last run may have ended with records that were not synced.
    pub crashed: bool,
    pub damaged: Vec<PartitionId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Damage {
    pub node: NodeId,
    pub epoch: BrokerEpoch,
    pub partitions: Vec<PartitionId>,
}

/// A leader's proposal, which stands until an image shows a later `partition_epoch`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IsrChange {
    pub partition: PartitionId,
    pub leader: NodeId,
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: i32,
    /// Without the leader if that gives up. A new member has the epoch of the run that caught up.
    pub isr: Vec<(NodeId, BrokerEpoch)>,
}

/// How far the logs of a partition without a leader go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    pub partition: PartitionId,
    pub partition_epoch: i32,
    pub answers: Vec<(NodeId, BrokerEpoch, Option<LogEnd>)>,
}

/// A log that goes further is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogEnd {
    /// Of the last batch.
    pub epoch: Option<LeaderEpoch>,
    pub end: Offset,
}

/// An operator's choice of replicas.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reassignment {
    pub topic: String,
    pub index: i32,
    /// `None` turns back the move that is under way.
    pub replicas: Option<Vec<NodeId>>,
    /// Whether their number may change.
    pub may_resize: bool,
}

/// An operator's word to the planner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrangement {
    pub order: Order,
    /// Whether it may leave a topic with fewer copies than it has.
    pub may_lower: bool,
}

impl Arrangement {
    /// The refusal of one that would and may not. Its message completes "this would ...".
    pub const LOWERS: ErrorCode = ErrorCode::PolicyViolation;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    SetPolicy(Policy),
    ClearPolicy(String),
    /// Lets the copies begin that a manual policy holds back.
    Sync(String),
    Drain(NodeId),
    CancelDrain(NodeId),
    SetReplicas {
        topic: String,
        replicas: u16,
    },
}

/// The planner's choice of replicas.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub partition: PartitionId,
    pub partition_epoch: i32,
    pub replicas: Nodes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewTopic {
    pub name: String,
    /// `None` takes the default, or follows `assignment`; so too for `replication_factor`.
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    /// Each partition's index and replicas. If it is empty, the controller chooses.
    pub assignment: Vec<(i32, Vec<NodeId>)>,
    pub configs: Overrides,
}

impl NewTopic {
    /// A topic that takes every default.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewPartitions {
    pub topic: String,
    /// Includes those that the topic has.
    pub total: i32,
    /// The replicas of each partition that is added.
    pub assignment: Option<Vec<Vec<NodeId>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TopicRef {
    Name(String),
    Id(TopicId),
}

/// Something that has configs, as a client names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConfigResource {
    Cluster,
    Broker(NodeId),
    Topic(String),
    Group(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConfigChange {
    pub resource: ConfigResource,
    /// Whether the edits start from no overrides, rather than from the present ones.
    pub replace: bool,
    pub edits: Vec<ConfigEdit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConfigEdit {
    pub key: String,
    #[serde(with = "OperationForm")]
    pub operation: Operation,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuotaChange {
    pub entity: QuotaEntity,
    /// `None` removes a quota.
    pub edits: BTreeMap<QuotaKey, Option<QuotaValue>>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Operation")]
enum OperationForm {
    Set(String),
    Delete,
    Append(String),
    Subtract(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Registered(BrokerEpoch),
    Created(CreatedTopic),
    Deleted(DeletedTopic),
    Quorum(Quorum),
    Removed(Vec<Acl>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CreatedTopic {
    pub id: TopicId,
    pub partitions: usize,
    pub replication_factor: usize,
    pub configs: Overrides,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeletedTopic {
    pub name: Arc<str>,
    pub id: TopicId,
}

pub type Outcome = Result<Reply, Refusal>;
