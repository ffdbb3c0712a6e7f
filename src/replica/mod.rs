//! This node's partitions: their logs, their high watermarks, and who waits on those.

mod cleaner;
mod fetch;
mod filling;
#[cfg(test)]
pub(crate) mod lone_node;
mod lookup;
mod oldest;
mod partition;
mod replication;
mod role;
mod topic;
mod transactions;
mod trimming;
mod watermark;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

pub use cleaner::Cleaner;
pub use fetch::{Fetch, FetchLimits, Fetched, offer};
pub use filling::{SOURCE_OFFSET_HEADER, Stretch};
pub use lookup::{Located, Lookup};
pub use partition::{Accepted, Acks, Isolation, Offsets, Partition, on_reader_thread};
pub use replication::{Counts, replicate};
pub use topic::{Topic, Traffic};
pub use watermark::Goal;

use crate::config::{Settings, TopicConfig};
use crate::controller::Losses;
use crate::env::monotonic;
use crate::metadata::{self, Image, TopicChange};
use crate::storage::Storage;
use crate::types::{ErrorCode, PartitionId, Refusal, TopicId};
use replication::Hub;

/// The topics of the latest image, each with its logs.
pub struct Replicas {
    storage: Arc<Storage>,
    settings: Arc<Settings>,
    hub: Arc<Hub>,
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
            hub: Arc::new(Hub::new(settings.clone())),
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

    /// Any partition of the image, whatever this node is to it.
    pub fn partition(&self, id: PartitionId) -> Result<Arc<Partition>, Refusal> {
        self.topic_by_id(id.topic)?.partition(id.index).cloned()
    }

    pub fn is_cut_off(&self) -> bool {
        !self.hub.has_contact(monotonic())
    }

    pub fn counts(&self) -> &Counts {
        &self.hub.counts
    }

    /// What the controller must hear before it counts on this node's logs.
    pub fn losses(&self) -> Losses {
        let damaged = self
            .storage
            .logs()
            .into_iter()
            .filter(|log| log.usable().is_err());
        Losses {
            crashed: self.storage.has_crashed(),
            damaged: damaged.map(|log| log.partition()).collect(),
        }
    }

    /// Makes the partitions match `image`. The first image must hold every acknowledged change,
    /// since a log that it lacks is taken for one whose deletion a crash cut short.
    pub fn apply(&self, image: &Arc<Image>) {
        let mut applied = self.applied.lock();
        *self.hub.image.write() = image.clone();
        // Most topics override nothing, and a config takes longer to work out than all the rest.
        let mut plain = None;
        let mut update = |topic: &metadata::Topic| {
            let config = || Arc::new(image.topic_config(&self.settings, topic));
            match topic.configs.is_empty() && topic.view.is_none() {
                true => self.update(topic, plain.get_or_insert_with(config).clone()),
                false => self.update(topic, config()),
            }
        };
        let Some(old) = applied.replace(image.clone()) else {
            self.delete_logs_not_in(image);
            return image.topics().for_each(|topic| update(topic));
        };
        // Deletions first, so that a topic made again finds its folders' names free.
        for change in image.changed_topics(&old) {
            if let TopicChange::Deleted(topic) = change {
                self.remove(topic);
            }
        }
        if image.broker_configs_changed(&old) {
            return image.topics().for_each(|topic| update(topic));
        }
        for change in image.changed_topics(&old) {
            if let TopicChange::Created(topic) | TopicChange::Changed { new: topic, .. } = change {
                update(topic);
            }
        }
    }

    fn update(&self, wanted: &metadata::Topic, config: Arc<TopicConfig>) {
        let node = self.settings.node_id;
        let old = self.topic_by_id(wanted.id).ok();
        let partitions = wanted.partitions_by_id().map(|(id, wanted_partition)| {
            let mut known = old.as_ref().and_then(|old| old.partition(id.index).ok());
            let has_moved = |it: &mut &Arc<Partition>| {
                !wanted_partition.replicas.contains(&node) && it.is_replica()
            };
            // A deleted log stays so. If the replica comes back, it is another.
            if let Some(moved) = known.take_if(has_moved) {
                moved.configure(wanted_partition, &config);
                moved.delete();
            }
            let partition = known.cloned().unwrap_or_else(|| {
                let log = self.storage.log(id, &wanted.name);
                Partition::open(self.storage.clone(), self.hub.clone(), log, config.clone())
            });
            partition.configure(wanted_partition, &config);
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
            let placement = image.partition(log.partition());
            if !placement.is_some_and(|it| it.replicas.contains(&self.settings.node_id)) {
                self.storage.delete(&log, std::time::Duration::ZERO);
            }
        }
    }
}
