//! What the comings and goings of nodes, and changes of configs, do to partitions.
//!
//! One small record changes every partition that it touches. So no image has a fenced leader, and
//! a failover is one entry of the log however many partitions there are.

use std::sync::Arc;

use uuid::Uuid;

use super::broker::{DURABILITY, MIN_ISR};
use super::partition::Terms;
use super::{Broker, Change, Image, Loss, Partition, Placement, Resource, Role, Standing, Topic};
use crate::config::Overrides;
use crate::types::{NodeId, PartitionId};

/// How far epochs jump when part of the log may be lost, to pass any that it gave out.
const EPOCHS_LOST_MAX: u16 = 10_000;

impl Image {
    /// What to go on from when `survivor` becomes the only voter, under a new `directory`, and
    /// cannot know what the others had agreed since this image.
    pub fn after_lost_quorum(&self, survivor: NodeId, directory: Uuid) -> Self {
        let mut image = self.clone();
        image.last_broker_epoch.0 += u64::from(EPOCHS_LOST_MAX);
        image.edit_broker(survivor, |broker| {
            broker.directory = directory;
            broker.role = broker.role.min(Role::Automatic);
        });
        image.edit_partitions(|partition, _| {
            let epoch = &mut partition.leader_epoch.0;
            *epoch = epoch.saturating_add(EPOCHS_LOST_MAX.into());
        });
        let all: Vec<_> = self.brokers().map(|broker| broker.id()).collect();
        image.set_standing(&all, Standing::Stopped);
        image
    }

    pub(super) fn register(&mut self, broker: &Arc<Broker>) {
        self.brokers.insert(broker.id(), broker.clone());
        self.last_broker_epoch = self.last_broker_epoch.max(broker.epoch);
        self.edit_partitions(|partition, _| {
            if partition.leader == Some(broker.id()) {
                partition.renew_leader_epoch();
            }
        });
    }

    pub(super) fn unregister(&mut self, node: NodeId) {
        self.lose(node, Loss::Anything);
        self.brokers.remove(&node);
        self.broker_configs.remove(&node);
        self.edit_partitions(|_, _| ());
    }

    pub(super) fn set_standing(&mut self, nodes: &[NodeId], standing: Standing) {
        for node in nodes {
            self.edit_broker(*node, |broker| {
                broker.standing = standing;
                if standing == Standing::Active {
                    (broker.on_disk, broker.is_lost) = (Some(broker.epoch), false);
                }
            });
        }
        self.edit_partitions(|_, _| ());
    }

    pub(super) fn lose(&mut self, node: NodeId, loss: Loss) {
        self.edit_partitions(|partition, terms| match loss {
            Loss::Anything => partition.distrust(node),
            Loss::Unsynced if terms.is_async => partition.crash(node),
            Loss::Unsynced => {}
        });
    }

    pub(super) fn edit_broker(&mut self, node: NodeId, edit: impl FnOnce(&mut Broker)) {
        let broker = self.brokers.get_mut(&node);
        edit(Arc::make_mut(broker.expect("a record names a known node")));
    }

    pub(super) fn change_partition(&mut self, id: PartitionId, change: &Change) {
        let changed = self.changed_partition(id, change);
        let changed = changed.expect("a record names a known partition");
        let old = [self.topics[&id.topic].partitions[id.index as usize].clone()];
        if matches!(change, Change::Move(_)) {
            self.count_load(&old, -1);
            self.count_load(std::slice::from_ref(&changed), 1);
        }
        self.displaced_count -= count_displaced(&old);
        self.displaced_count += usize::from(changed.is_displaced());
        self.edit_topic(id.topic, |it| it.partitions[id.index as usize] = changed);
    }

    /// What `change` would make of a partition.
    pub fn changed_partition(&self, id: PartitionId, change: &Change) -> Option<Partition> {
        let terms = self.terms(self.configs(Resource::Topic(id.topic)));
        Some((self.partition(id)?).edited(&terms, |partition| partition.apply(change)))
    }

    pub(super) fn follow_configs(&mut self, resource: &Resource) {
        match resource {
            Resource::Cluster | Resource::Broker(_) => self.edit_partitions(|_, _| ()),
            Resource::Topic(id) => self.edit_each(&self.topics[id].clone(), |_, _| ()),
            Resource::Group(_) => {}
        }
    }

    pub(super) fn new_partitions(&self, new: &Placement, configs: &Overrides) -> Vec<Partition> {
        let terms = self.terms(configs);
        let pattern = new.pattern.iter().map(|it| Partition::new(it, &terms));
        let pattern: Vec<_> = pattern.collect();
        let in_turn = (0..new.partitions).map(|index| pattern[index % pattern.len()].clone());
        in_turn.collect()
    }

    fn edit_partitions(&mut self, edit: impl Fn(&mut Partition, &Terms)) {
        for topic in self.topics.clone().values() {
            self.edit_each(topic, &edit);
        }
    }

    /// A topic in which nothing changes stays shared with earlier images.
    fn edit_each(&mut self, topic: &Topic, edit: impl Fn(&mut Partition, &Terms)) {
        let terms = self.terms(&topic.configs);
        let edited = |old: &Partition| old.edited(&terms, |new| edit(new, &terms));
        if topic.partitions.iter().any(|old| edited(old) != *old) {
            self.edit_topic(topic.id, |topic| {
                (topic.partitions.iter_mut()).for_each(|each| *each = edited(each));
            });
            self.displaced_count -= count_displaced(&topic.partitions);
            self.displaced_count += count_displaced(&self.topics[&topic.id].partitions);
        }
    }

    /// Where nodes have different defaults, the most cautious reading holds.
    fn terms(&self, configs: &Overrides) -> Terms {
        let down = self.brokers().filter(|broker| !broker.is_active());
        let min_isrs = self.on_each_node(configs, MIN_ISR);
        let min_isrs = min_isrs.map(|text| text.parse().unwrap_or(u16::MAX));
        Terms {
            registered: self.brokers().map(|broker| broker.id()).collect(),
            down: down.map(|broker| broker.id()).collect(),
            min_isr: min_isrs.max(),
            is_async: (self.on_each_node(configs, DURABILITY)).any(|text| text == "async"),
        }
    }

    /// A topic's value for `key` on each node where it is set at all.
    fn on_each_node<'a>(
        &'a self,
        configs: &'a Overrides,
        key: &'a str,
    ) -> impl Iterator<Item = &'a String> {
        self.brokers().filter_map(move |broker| {
            let strongest_first = [
                configs,
                self.configs(Resource::Broker(broker.id())),
                self.configs(Resource::Cluster),
                &broker.registration.topic_defaults,
            ];
            strongest_first.into_iter().find_map(|level| level.get(key))
        })
    }
}

pub(super) fn count_displaced(partitions: &[Partition]) -> usize {
    partitions.iter().filter(|it| it.is_displaced()).count()
}
