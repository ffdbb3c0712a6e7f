//! What the controller can be asked, and what it answers. All of it can travel between nodes.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Quorum;
use crate::client::local::Call;
use crate::config::{Operation, Overrides};
use crate::metadata::{BrokerEpoch, Registration};
use crate::types::{ErrorCode, NodeId, Refusal, TopicId};

/// Requests that are decided in order, each as a whole but apart from the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    pub requests: Vec<Request>,
    /// Asks for the outcomes alone, and changes nothing.
    pub validate_only: bool,
}

impl Call for Batch {
    type Reply = Outcomes;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    Register(NewBroker),
    CreateTopic(NewTopic),
    AddPartitions(NewPartitions),
    DeleteTopic(TopicRef),
    AlterConfigs(ConfigChange),
    DescribeQuorum,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewBroker {
    pub registration: Registration,
    pub directory: Uuid,
    /// The cluster that the node was told it belongs to, if any.
    pub cluster_id: Option<String>,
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

/// One for each request of a batch, in their order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "OutcomesForm", into = "OutcomesForm")]
pub struct Outcomes(pub Vec<Outcome>);

/// A refusal travels as its code's number and its message.
type OutcomesForm = Vec<Result<Reply, (i16, Option<Cow<'static, str>>)>>;

impl From<Outcomes> for OutcomesForm {
    fn from(outcomes: Outcomes) -> Self {
        let form = |refusal: Refusal| (refusal.code.code(), refusal.message);
        let outcomes = outcomes.0.into_iter();
        outcomes.map(|outcome| outcome.map_err(form)).collect()
    }
}

impl From<OutcomesForm> for Outcomes {
    fn from(form: OutcomesForm) -> Self {
        let refusal = |(code, message)| Refusal {
            code: ErrorCode::try_from_code(code).unwrap_or(ErrorCode::UnknownServerError),
            message,
        };
        Self((form.into_iter().map(|outcome| outcome.map_err(refusal))).collect())
    }
}
