//! The one way an image changes, whether a record is being decided, committed or read back.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Steering;
use super::acl::AclFilter;
use super::replicas::count_displaced;
use super::topic::collision_key;
use super::{CLUSTER_PARTITIONS_MAX, Change, Image, Nodes, Placement, Record, Resource, Topic};
use crate::types::TopicId;

/// A record that no controller could have decided against the image that it meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the metadata log holds an impossible record")]
pub struct Impossible;

impl Image {
    /// Applies a record that was read back, and so is only as good as its file.
    pub fn replay_checked(&mut self, record: &Record) -> Result<(), Impossible> {
        let is_new = |name: &str, id| self.topic(name).is_none() && self.topic_by_id(id).is_none();
        let can_place = |Placement {
                             partitions,
                             pattern,
                         }: &Placement| {
            (1..=CLUSTER_PARTITIONS_MAX.saturating_sub(self.partition_count)).contains(partitions)
                && !pattern.is_empty()
                && pattern.iter().all(|replicas| !replicas.is_empty())
        };
        let possible = match record {
            Record::CreateTopic {
                name,
                id,
                placement,
                ..
            } => is_new(name, *id) && can_place(placement),
            Record::RestoreTopic(topic) => {
                is_new(&topic.name, topic.id) && !topic.partitions.is_empty()
            }
            Record::AddPartitions { topic, placement } => {
                self.topics.contains_key(topic) && can_place(placement)
            }
            Record::ChangePartition(id, change) => {
                self.partition(*id).is_some() && *change != Change::Move(Nodes::default())
            }
            Record::SetStanding { nodes, .. } => nodes.iter().all(|it| self.broker(*it).is_some()),
            Record::SetRole(node, _) | Record::UnregisterBroker(node) => {
                self.broker(*node).is_some()
            }
            Record::Steer(steering) => self.can_steer(steering),
            Record::MakeView { view, source } => self.can_make_view(*view, *source),
            Record::DeleteTopic(id)
            | Record::SetConfigs {
                resource: Resource::Topic(id),
                ..
            } => self.topics.contains_key(id),
            Record::SetQuotas { values, .. } => values.values().all(|it| it.get() > 0.0),
            Record::FoundCluster { .. }
            | Record::RegisterBroker(_)
            | Record::SetConfigs { .. }
            | Record::Lose(..)
            | Record::AddAcl(_)
            | Record::RemoveAcls(_)
            | Record::ChangeUser(_)
            | Record::RestoreBrokerEpoch(_) => true,
        };
        possible.then(|| self.replay(record)).ok_or(Impossible)
    }

    /// Applies a record that the controller decided against this very image. Clones made earlier
    /// stay as they were.
    pub fn replay(&mut self, record: &Record) {
        match record {
            Record::FoundCluster { id } => self.cluster_id = Some(id.clone()),
            Record::RegisterBroker(broker) => self.register(broker),
            Record::CreateTopic {
                name,
                id,
                placement,
                configs,
                default_replicas,
            } => self.insert_topic(Topic {
                name: name.clone(),
                id: *id,
                partitions: self.new_partitions(placement, configs),
                configs: configs.clone(),
                replicas: placement.pattern[0].len() as u16,
                default_replicas: *default_replicas,
                view: None,
            }),
            Record::AddPartitions { topic, placement } => {
                let added = self.new_partitions(placement, self.configs(Resource::Topic(*topic)));
                self.count_load(&added, 1);
                self.displaced_count += count_displaced(&added);
                self.edit_topic(*topic, |topic| {
                    topic.partitions.reserve_exact(added.len());
                    topic.partitions.extend(added);
                });
            }
            Record::DeleteTopic(id) => self.remove_topic(*id),
            Record::SetConfigs { resource, configs } => match resource.clone() {
                Resource::Cluster => self.cluster_configs = Arc::new(configs.clone()),
                Resource::Broker(id) if configs.is_empty() => {
                    self.broker_configs.remove(&id);
                }
                Resource::Broker(id) => {
                    self.broker_configs.insert(id, Arc::new(configs.clone()));
                }
                Resource::Group(id) if configs.is_empty() => {
                    self.group_configs.remove(&id);
                }
                Resource::Group(id) => {
                    self.group_configs.insert(id, Arc::new(configs.clone()));
                }
                Resource::Topic(id) => {
                    self.edit_topic(id, |topic| topic.configs = configs.clone());
                    self.hand_down_configs(id);
                }
            },
            Record::SetQuotas { entity, values } => drop(match values.is_empty() {
                true => self.quotas.remove(entity),
                false => self.quotas.insert(entity.clone(), values.clone()),
            }),
            Record::RestoreTopic(topic) => self.insert_topic(with_shared_lists(topic)),
            Record::SetStanding { nodes, standing } => self.set_standing(nodes, *standing),
            Record::SetRole(node, role) => self.edit_broker(*node, |broker| broker.role = *role),
            Record::UnregisterBroker(node) => self.unregister(*node),
            Record::Lose(node, loss) => self.lose(*node, *loss),
            Record::ChangePartition(id, change) => self.change_partition(*id, change),
            Record::Steer(steering) => self.steer(steering),
            Record::AddAcl(acl) => self.acls.add(acl),
            Record::RemoveAcls(filter) => self.acls.remove(filter),
            Record::ChangeUser(change) => self.users.apply(change),
            Record::MakeView { view, source } => self.make_view(*view, *source),
            Record::RestoreBrokerEpoch(epoch) => self.last_broker_epoch = *epoch,
        }
        if let Record::SetConfigs { resource, .. } = record {
            self.follow_configs(resource);
        }
    }

    /// Records that rebuild this image from an empty one.
    fn to_records(&self) -> Vec<Record> {
        let set_configs = |resource: Resource| Record::SetConfigs {
            configs: self.configs(resource.clone()).clone(),
            resource,
        };
        let mut records = Vec::new();
        records.extend(
            self.cluster_id
                .clone()
                .map(|id| Record::FoundCluster { id }),
        );
        // Brokers come before topics, or they would raise the leader epochs once more.
        records.extend(self.brokers().cloned().map(Record::RegisterBroker));
        records.push(Record::RestoreBrokerEpoch(self.last_broker_epoch));
        records.push(set_configs(Resource::Cluster));
        let configured = self.broker_configs.keys();
        records.extend(configured.map(|&id| set_configs(Resource::Broker(id))));
        let groups = self.configured_groups().cloned();
        records.extend(groups.map(|id| set_configs(Resource::Group(id))));
        let quotas = self.quotas.clone().into_iter();
        records.extend(quotas.map(|(entity, values)| Record::SetQuotas { entity, values }));
        let policies = self.policies.iter().cloned().map(Steering::SetPolicy);
        records.extend(policies.map(Record::Steer));
        records.extend(
            self.acls
                .matching(&AclFilter::default())
                .cloned()
                .map(Record::AddAcl),
        );
        records.extend(self.users.to_changes().map(Record::ChangeUser));
        records.extend(self.topics().cloned().map(Record::RestoreTopic));
        records
    }

    fn insert_topic(&mut self, topic: Topic) {
        if let Some(key) = collision_key(&topic.name) {
            self.names_by_collision_key.insert(key, topic.name.clone());
        }
        if let Some(source) = topic.source() {
            self.list_view(topic.id, source);
        }
        self.partition_count += topic.partitions.len();
        self.displaced_count += count_displaced(&topic.partitions);
        self.count_load(&topic.partitions, 1);
        let replaced = self.put_topic(topic);
        assert!(replaced.is_none(), "a record creates a topic that exists");
    }

    /// Copies the topic only if another image shares it, so a run of edits costs one copy.
    pub(super) fn edit_topic(&mut self, id: TopicId, edit: impl FnOnce(&mut Topic)) {
        let old = self.topics.remove(&id);
        let old = old.expect("a record names a known topic");
        self.topics_by_name.remove(&old.name);
        let mut topic = Arc::unwrap_or_clone(old);
        self.partition_count -= topic.partitions.len();
        edit(&mut topic);
        self.partition_count += topic.partitions.len();
        self.put_topic(topic);
    }

    fn put_topic(&mut self, topic: Topic) -> Option<Arc<Topic>> {
        let topic = Arc::new(topic);
        self.topics.insert(topic.id, topic.clone());
        self.topics_by_name.insert(topic.name.clone(), topic)
    }

    fn remove_topic(&mut self, id: TopicId) {
        let topic = self.topics.remove(&id);
        let topic = topic.expect("a record names a known topic");
        self.topics_by_name.remove(&topic.name);
        if let Some(key) = collision_key(&topic.name) {
            self.names_by_collision_key.remove(&key);
        }
        self.partition_count -= topic.partitions.len();
        self.displaced_count -= count_displaced(&topic.partitions);
        self.count_load(&topic.partitions, -1);
        self.untie(&topic);
    }
}

/// An image is stored as the records that rebuild it, so that its own layout is free to change.
impl Serialize for Image {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_records().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Image {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut image = Self::default();
        for record in Vec::<Record>::deserialize(deserializer)? {
            image.replay_checked(&record).map_err(de::Error::custom)?;
        }
        Ok(image)
    }
}

/// Decoding gives each partition lists of its own, which would double the size of the image.
fn with_shared_lists(topic: &Topic) -> Topic {
    let mut topic = topic.clone();
    let mut lists = BTreeSet::<Nodes>::new();
    for partition in &mut topic.partitions {
        for list in [
            &mut partition.replicas,
            &mut partition.isr,
            &mut partition.eligible,
            &mut partition.crashed,
            &mut partition.adding,
            &mut partition.removing,
        ] {
            match lists.get(list) {
                Some(shared) => *list = shared.clone(),
                None => drop(lists.insert(list.clone())),
            }
        }
    }
    topic
}
