//! The cluster at one point in its log.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet};

use super::acl::Acls;
use super::topic::collision_key;
use super::{Broker, BrokerEpoch, Load, Partition, Policy, Resource, Topic};
use super::{Quotas, Users};
use crate::config::{Defaults, Overrides, Settings, TopicConfig};
use crate::types::{NodeId, PartitionId, TopicId};

static NONE: Overrides = Overrides::new();

/// Nodes, topics and configs. A clone takes constant time, and versions share what did not change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    pub(super) cluster_id: Option<Arc<str>>,
    pub(super) brokers: OrdMap<NodeId, Arc<Broker>>,
    pub(super) last_broker_epoch: BrokerEpoch,
    pub(super) cluster_configs: Arc<Overrides>,
    pub(super) broker_configs: OrdMap<NodeId, Arc<Overrides>>,
    pub(super) group_configs: OrdMap<Arc<str>, Arc<Overrides>>,
    pub(super) quotas: Quotas,
    pub(super) acls: Acls,
    pub(super) users: Users,
    pub(super) topics: OrdMap<TopicId, Arc<Topic>>,
    pub(super) policies: Arc<Vec<Policy>>,
    // The rest is derived from `topics`.
    pub(super) topics_by_name: OrdMap<Arc<str>, Arc<Topic>>,
    pub(super) names_by_collision_key: OrdMap<String, Arc<str>>,
    /// By source.
    pub(super) views: OrdMap<TopicId, OrdSet<TopicId>>,
    pub(super) partition_count: usize,
    pub(super) displaced_count: usize,
    pub(super) loads: Arc<BTreeMap<NodeId, Load>>,
}

/// How a topic differs between two images. A name that was deleted and created again shows as two
/// changes, in no particular order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopicChange<'a> {
    Created(&'a Arc<Topic>),
    Changed {
        old: &'a Arc<Topic>,
        new: &'a Arc<Topic>,
    },
    Deleted(&'a Arc<Topic>),
}

impl Image {
    /// `None` only before the first node has registered.
    pub fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.as_deref()
    }

    pub fn broker(&self, id: NodeId) -> Option<&Arc<Broker>> {
        self.brokers.get(&id)
    }

    /// In order of id.
    pub fn brokers(&self) -> impl Iterator<Item = &Arc<Broker>> {
        self.brokers.values()
    }

    /// In order of id.
    pub fn active_brokers(&self) -> impl Iterator<Item = &Arc<Broker>> {
        self.brokers().filter(|broker| broker.is_active())
    }

    pub fn is_active(&self, node: NodeId) -> bool {
        self.broker(node).is_some_and(|broker| broker.is_active())
    }

    /// The node's registration, if `epoch` is its latest run.
    pub fn run_of(&self, node: NodeId, epoch: BrokerEpoch) -> Option<&Arc<Broker>> {
        self.broker(node).filter(|broker| broker.epoch == epoch)
    }

    /// Whether the node is active, and has caught up wherever there is a leader to catch up with.
    /// Copies that a move is still making do not count.
    pub fn is_in_sync(&self, node: NodeId) -> bool {
        let is_behind = |it: &Partition| {
            let is_held = it.replicas.contains(&node) && !it.adding.contains(&node);
            is_held && it.leader.is_some() && !it.isr.contains(&node)
        };
        self.is_active(node) && !self.partitions().any(|(_, partition)| is_behind(partition))
    }

    /// Whether the cluster has one node, which therefore has nobody to hear from.
    pub fn is_lone(&self) -> bool {
        self.brokers.len() == 1
    }

    pub fn next_broker_epoch(&self) -> BrokerEpoch {
        BrokerEpoch(self.last_broker_epoch.0 + 1)
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics_by_name.get(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.get(&id)
    }

    /// In order of name.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics_by_name.values()
    }

    /// In order of name, from the first whose name is `first` or later.
    pub fn topics_from(&self, first: &str) -> impl Iterator<Item = &Arc<Topic>> {
        let from_first = self.topics_by_name.range(Arc::<str>::from(first)..);
        from_first.map(|(_, topic)| topic)
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Partition> {
        self.topic_by_id(id.topic)?.partition(id.index)
    }

    /// In order of topic name and index.
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        self.topics().flat_map(|topic| topic.partitions_by_id())
    }

    /// Those that their preferred replica does not lead. Takes no time while there are none.
    pub fn displaced_partitions(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        let displaced = self.partitions().filter(|(_, it)| it.is_displaced());
        displaced.take(self.displaced_count)
    }

    #[cfg(test)]
    pub fn topic_count(&self) -> usize {
        self.topics.len()
    }

    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    /// The name of the topic that is `name` but for its dots and underscores.
    pub fn colliding_topic(&self, name: &str) -> Option<&str> {
        let found = self.names_by_collision_key.get(&collision_key(name)?)?;
        Some(found)
    }

    pub fn acls(&self) -> &Acls {
        &self.acls
    }

    pub fn users(&self) -> &Users {
        &self.users
    }

    /// A resource's overrides; none if there is no such resource.
    pub fn configs(&self, resource: Resource) -> &Overrides {
        match resource {
            Resource::Cluster => &self.cluster_configs,
            Resource::Broker(id) => self.broker_configs.get(&id).map_or(&NONE, Arc::as_ref),
            Resource::Topic(id) => self.topics.get(&id).map_or(&NONE, |topic| &topic.configs),
            Resource::Group(id) => self.group_configs.get(&id).map_or(&NONE, Arc::as_ref),
        }
    }

    /// The groups that have overrides, in order of id.
    pub fn configured_groups(&self) -> impl ExactSizeIterator<Item = &Arc<str>> {
        self.group_configs.keys()
    }

    pub fn quotas(&self) -> &Quotas {
        &self.quotas
    }

    pub fn group_overrides(&self, group: &str) -> &Overrides {
        self.group_configs.get(group).map_or(&NONE, Arc::as_ref)
    }

    /// What topics inherit on the node that runs with `settings`.
    pub fn defaults<'a>(&'a self, settings: &'a Settings) -> Defaults<'a> {
        Defaults {
            broker: self.configs(Resource::Broker(settings.node_id)),
            cluster: self.configs(Resource::Cluster),
            settings,
        }
    }

    /// How a topic behaves on the node that runs with `settings`. This parses text: keep the result.
    pub fn topic_config(&self, settings: &Settings, topic: &Topic) -> TopicConfig {
        TopicConfig {
            writer: topic.writer(),
            ..self.defaults(settings).topic_config(&topic.overrides())
        }
    }

    /// Whether a broker's configs or their cluster-wide defaults differ from those in `old`. Such a
    /// change can alter any topic's effective config, though `changed_topics` lists none.
    pub fn broker_configs_changed(&self, old: &Self) -> bool {
        self.cluster_configs != old.cluster_configs || self.broker_configs != old.broker_configs
    }

    /// What happened to topics since `old`, in time proportional to the change.
    pub fn changed_topics<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = TopicChange<'a>> {
        old.topics.diff(&self.topics).map(|item| match item {
            DiffItem::Add(_, topic) => TopicChange::Created(topic),
            DiffItem::Update { old, new } => TopicChange::Changed {
                old: old.1,
                new: new.1,
            },
            DiffItem::Remove(_, topic) => TopicChange::Deleted(topic),
        })
    }
}
