//! The one way an image changes, whether a record is being decided, committed or read back.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::topic::collision_key;
use super::{Broker, CLUSTER_PARTITIONS_MAX, Image, Partition, Placement, Record, Resource, Topic};
use crate::types::{LeaderEpoch, NodeId, TopicId};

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
            Record::DeleteTopic(id)
            | Record::SetConfigs {
                resource: Resource::Topic(id),
                ..
            } => self.topics.contains_key(id),
            Record::FoundCluster { .. } | Record::RegisterBroker(_) | Record::SetConfigs { .. } => {
                true
            }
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
                partitions: new_partitions(placement).collect(),
                configs: configs.clone(),
                default_replicas: *default_replicas,
            }),
            Record::AddPartitions { topic, placement } => self.edit_topic(*topic, |topic| {
                topic.partitions.reserve_exact(placement.partitions);
                topic.partitions.extend(new_partitions(placement));
            }),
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
                Resource::Topic(id) => self.edit_topic(id, |topic| topic.configs = configs.clone()),
            },
            Record::RestoreTopic(topic) => self.insert_topic(with_shared_lists(topic)),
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
        records.push(set_configs(Resource::Cluster));
        let configured = self.broker_configs.keys();
        records.extend(configured.map(|&id| set_configs(Resource::Broker(id))));
        let groups = self.configured_groups().cloned();
        records.extend(groups.map(|id| set_configs(Resource::Group(id))));
        records.extend(self.topics().cloned().map(Record::RestoreTopic));
        records
    }

    fn register(&mut self, broker: &Arc<Broker>) {
        self.brokers.insert(broker.id(), broker.clone());
        self.last_broker_epoch = self.last_broker_epoch.max(broker.epoch);
        let leads = |partition: &Partition| partition.leader == Some(broker.id());
        for topic in self.topics.clone().values() {
            if topic.partitions.iter().any(leads) {
                self.edit_topic(topic.id, |topic| {
                    for partition in topic.partitions.iter_mut().filter(|each| leads(each)) {
                        partition.leader_epoch.0 = partition.leader_epoch.0.saturating_add(1);
                        partition.partition_epoch = partition.partition_epoch.saturating_add(1);
                    }
                });
            }
        }
    }

    fn insert_topic(&mut self, topic: Topic) {
        if let Some(key) = collision_key(&topic.name) {
            self.names_by_collision_key.insert(key, topic.name.clone());
        }
        self.partition_count += topic.partitions.len();
        let replaced = self.put_topic(topic);
        assert!(replaced.is_none(), "a record creates a topic that exists");
    }

    fn edit_topic(&mut self, id: TopicId, edit: impl FnOnce(&mut Topic)) {
        let old = self.topics.get(&id).expect("a record names a known topic");
        let mut topic = Topic::clone(old);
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

fn new_partitions(placement: &Placement) -> impl Iterator<Item = Partition> {
    (0..placement.partitions).map(|index| {
        let replicas = &placement.pattern[index % placement.pattern.len()];
        Partition {
            leader: Some(replicas[0]),
            leader_epoch: LeaderEpoch(0),
            partition_epoch: 0,
            replicas: replicas.clone(),
            isr: replicas.clone(),
        }
    })
}

/// Decoding gives each partition lists of its own, which would double the size of the image.
fn with_shared_lists(topic: &Topic) -> Topic {
    let mut topic = topic.clone();
    let mut lists = BTreeSet::<Arc<[NodeId]>>::new();
    for partition in &mut topic.partitions {
        for list in [&mut partition.replicas, &mut partition.isr] {
            match lists.get(list) {
                Some(shared) => *list = shared.clone(),
                None => drop(lists.insert(list.clone())),
            }
        }
    }
    topic
}
