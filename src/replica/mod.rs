//! This node's partitions: their logs, their high watermarks, and who waits on those.

mod cleaner;
mod fetch;
mod oldest;
mod partition;
mod topic;
mod transactions;
mod watermark;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

pub use cleaner::Cleaner;
pub use fetch::{Fetch, FetchLimits, Fetched};
pub use partition::{Isolation, Located, Lookup, Offsets, Partition};
pub use topic::{Topic, Traffic};

use crate::config::{Defaults, Settings};
use crate::metadata::{self, Image, Resource, TopicChange};
use crate::storage::Storage;
use crate::types::{ErrorCode, PartitionId, Refusal, TopicId};

/// The topics of the latest image, each with its logs.
pub struct Replicas {
    storage: Arc<Storage>,
    settings: Arc<Settings>,
    topics: RwLock<Topics>,
    applied: Mutex<Option<Arc<Image>>>,
}

#[derive(Default)]
struct Topics {
    by_id: HashMap<TopicId, Arc<Topic>>,
    by_name: HashMap<Arc<str>, Arc<Topic>>,
}

impl Replicas {
    pub fn new(storage: Arc<Storage>, settings: Arc<Settings>) -> Self {
        Self {
            storage,
            settings,
            topics: RwLock::default(),
            applied: Mutex::default(),
        }
    }

    pub fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    pub fn topic(&self, name: &str) -> Result<Arc<Topic>, Refusal> {
        let topic = self.topics.read().by_name.get(name).cloned();
        topic.ok_or_else(|| ErrorCode::UnknownTopicOrPartition.into())
    }

    pub fn topic_by_id(&self, id: TopicId) -> Result<Arc<Topic>, Refusal> {
        let topic = self.topics.read().by_id.get(&id).cloned();
        topic.ok_or_else(|| ErrorCode::UnknownTopicId.into())
    }

    /// In no particular order.
    pub fn topics(&self) -> Vec<Arc<Topic>> {
        self.topics.read().by_id.values().cloned().collect()
    }

    /// A partition that this node leads.
    pub fn leader(&self, id: PartitionId) -> Result<Arc<Partition>, Refusal> {
        let topic = self.topic_by_id(id.topic)?;
        let partition = topic.partition(id.index)?;
        partition.check_epoch(None)?;
        Ok(partition.clone())
    }

    /// Makes the partitions match `image`. The first image must hold every acknowledged change,
    /// since a log that it lacks is taken for one whose deletion a crash cut short.
    pub fn apply(&self, image: &Arc<Image>) {
        let mut applied = self.applied.lock();
        let Some(old) = applied.replace(image.clone()) else {
            self.delete_logs_not_in(image);
            return image.topics().for_each(|topic| self.update(image, topic));
        };
        // Deletions first, so that a topic made again finds its folders' names free.
        for change in image.changed_topics(&old) {
            if let TopicChange::Deleted(topic) = change {
                self.remove(topic);
            }
        }
        if image.broker_configs_changed(&old) {
            return image.topics().for_each(|topic| self.update(image, topic));
        }
        for change in image.changed_topics(&old) {
            if let TopicChange::Created(topic) | TopicChange::Changed { new: topic, .. } = change {
                self.update(image, topic);
            }
        }
    }

    fn update(&self, image: &Image, wanted: &metadata::Topic) {
        let node = self.settings.node_id;
        let defaults = Defaults {
            broker: image.configs(Resource::Broker(node)),
            cluster: image.configs(Resource::Cluster),
            settings: &self.settings,
        };
        let config = Arc::new(defaults.topic_config(&wanted.configs));
        let old = self.topic_by_id(wanted.id).ok();
        let partitions = wanted.partitions_by_id().map(|(id, wanted_partition)| {
            let known = old.as_ref().and_then(|old| old.partition(id.index).ok());
            let partition = known.cloned().unwrap_or_else(|| {
                let log = self.storage.log(id, &wanted.name);
                Partition::open(self.storage.clone(), log, config.clone())
            });
            let leads = wanted_partition.leader == Some(node);
            partition.configure(leads.then_some(wanted_partition.leader_epoch), &config);
            partition
        });
        let topic = Arc::new(Topic {
            name: wanted.name.clone(),
            id: wanted.id,
            partitions: partitions.collect(),
            traffic: old.map_or_else(Arc::default, |old| old.traffic.clone()),
            config,
        });
        let mut topics = self.topics.write();
        topics.by_name.insert(topic.name.clone(), topic.clone());
        topics.by_id.insert(topic.id, topic);
    }

    fn remove(&self, gone: &metadata::Topic) {
        let mut topics = self.topics.write();
        topics.by_name.remove(&gone.name);
        let topic = topics
            .by_id
            .remove(&gone.id)
            .expect("it was in the old image");
        drop(topics);
        topic.partitions.iter().for_each(|p| p.delete());
    }

    fn delete_logs_not_in(&self, image: &Image) {
        for log in self.storage.logs() {
            if image.topic_by_id(log.partition().topic).is_none() {
                self.storage.delete(&log, std::time::Duration::ZERO);
            }
        }
    }
}
