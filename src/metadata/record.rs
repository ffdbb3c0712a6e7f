//! The changes that the Raft log and its snapshots hold.
//!
//! Records are stored with postcard, which writes neither names nor lengths for fields. So a
//! variant, and every type inside it, is frozen once released: a new need gets a new variant at the
//! end of the list.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::acl::{Acl, AclFilter};
use super::{Broker, BrokerEpoch, Change, Nodes, Role, Standing, Steering, Topic};
use super::{QuotaEntity, QuotaValues, UserChange};
use crate::config::Overrides;
use crate::types::{NodeId, PartitionId, TopicId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    FoundCluster {
        id: Arc<str>,
    },
    /// Also gives a new leader epoch to each partition that the node leads, since its followers
    /// may hold a tail that it lost, and elects it where it is eligible and nobody leads.
    RegisterBroker(Arc<Broker>),
    CreateTopic {
        name: Arc<str>,
        id: TopicId,
        placement: Placement,
        configs: Overrides,
        default_replicas: bool,
    },
    AddPartitions {
        topic: TopicId,
        placement: Placement,
    },
    DeleteTopic(TopicId),
    /// Replaces all of a resource's overrides.
    SetConfigs {
        resource: Resource,
        configs: Overrides,
    },
    /// A topic as it stands. Only snapshots hold this, since it has no bound on its size.
    RestoreTopic(Arc<Topic>),
    /// Holds the elections that follow. Nodes that fail together are fenced together, so that all
    /// of them stay eligible.
    SetStanding {
        nodes: Vec<NodeId>,
        standing: Standing,
    },
    SetRole(NodeId, Role),
    /// The node's id stays in lists of replicas until they are moved.
    UnregisterBroker(NodeId),
    /// Comes before the registration of a node whose replicas are not what they were.
    Lose(NodeId, Loss),
    ChangePartition(PartitionId, Change),
    Steer(Steering),
    /// No epoch up to this one is free, though its node may have gone. Only snapshots hold this.
    RestoreBrokerEpoch(BrokerEpoch),
    /// Replaces all of an entity's quotas.
    SetQuotas {
        entity: QuotaEntity,
        values: QuotaValues,
    },
    AddAcl(Acl),
    RemoveAcls(AclFilter),
    ChangeUser(UserChange),
    /// Follows the view's `CreateTopic`, in the same entry.
    MakeView {
        view: TopicId,
        source: TopicId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Loss {
    /// What async topics had yet to sync.
    Unsynced,
    /// The directory is new, or restored from a copy.
    Anything,
}

/// Where new partitions go. A repeating pattern keeps a topic of any size to one small record,
/// which is what makes its creation atomic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub partitions: usize,
    /// Lists of replicas, taken in turn. Neither this nor any list in it is empty.
    pub pattern: Vec<Nodes>,
}

/// Something that has configs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resource {
    /// The defaults of every broker.
    Cluster,
    Broker(NodeId),
    Topic(TopicId),
    /// Whether or not the group exists.
    Group(Arc<str>),
}
