//! What an operator and the nodes do to a [`Model`], for the tests of the planner.

use std::collections::BTreeMap;

use super::model::{Model, ids, nodes};
use crate::controller::core::*;
use crate::metadata::{Partition, Policy, Replicas, Syncing};
use crate::types::{ErrorCode, NodeId, PartitionId};

pub fn policy(name: &str, pattern: &str, replicas: Replicas) -> Policy {
    Policy {
        name: name.into(),
        pattern: pattern.to_owned().try_into().unwrap(),
        replicas,
        sync: Syncing::Automatic,
        priority: 0,
    }
}

impl Model {
    /// Agrees to whatever it is asked.
    pub fn order(&mut self, order: Order) -> Result<Reply, ErrorCode> {
        let may_lower = true;
        self.ask(Request::Arrange(Arrangement { order, may_lower }))
    }

    pub fn create(&mut self, name: &str, partitions: i32, replicas: Option<i16>) {
        let topic = NewTopic {
            partitions: Some(partitions),
            replication_factor: replicas,
            ..NewTopic::named(name)
        };
        self.ask(Request::CreateTopic(topic)).unwrap();
    }

    pub fn assign(&mut self, name: &str, lists: &[Vec<i32>]) {
        let topic = NewTopic {
            assignment: (0..).zip(lists.iter().map(|it| nodes(it))).collect(),
            ..NewTopic::named(name)
        };
        self.ask(Request::CreateTopic(topic)).unwrap();
    }

    pub fn set_replicas(&mut self, topic: &str, replicas: u16) -> Result<Reply, ErrorCode> {
        let topic = topic.into();
        self.order(Order::SetReplicas { topic, replicas })
    }

    pub fn start_in(&mut self, node: i32, rack: Option<u8>) {
        self.start_with(node, |it| {
            it.registration.rack = rack.map(|it| it.to_string())
        });
    }

    /// The partitions that have a running replica out of sync.
    pub fn behind(&self) -> Vec<PartitionId> {
        let is_behind = |it: &Partition| {
            let is_out = |node: &NodeId| self.image.is_active(*node) && !it.isr.contains(node);
            it.leader.is_some() && it.replicas.iter().any(is_out)
        };
        let behind = self.image.partitions().filter(|(_, it)| is_behind(it));
        behind.map(|(id, _)| id).collect()
    }

    pub fn catch_up(&mut self, id: PartitionId) {
        let partition = self.image.partition(id).unwrap();
        let running = (partition.replicas.iter()).filter(|node| self.image.is_active(**node));
        let change = IsrChange {
            partition: id,
            leader: partition.leader.unwrap(),
            leader_epoch: partition.leader_epoch,
            partition_epoch: partition.partition_epoch,
            isr: running.map(|node| (*node, self.epoch(node.0))).collect(),
        };
        self.ask(Request::AlterPartition(change)).unwrap();
    }

    pub fn planned(&mut self) -> Vec<Request> {
        self.dispatcher.due(&self.image, &self.settings, self.now)
    }

    /// Carries out plans until there are none, with no time passing. Returns the copies made.
    pub fn settle(&mut self) -> usize {
        let mut copies = 0;
        for _ in 0..1000 {
            for id in self.behind() {
                copies += self.image.partition(id).unwrap().adding.len();
                self.catch_up(id);
            }
            let due = self.planned();
            if due.is_empty() {
                return copies;
            }
            due.into_iter().for_each(|it| _ = self.ask(it).unwrap());
        }
        panic!("the planner does not end: {:?}", self.planned());
    }

    /// Each partition's replicas, in order of id.
    pub fn sets(&self, topic: &str) -> Vec<Vec<i32>> {
        let sorted = |it: &Partition| {
            let mut replicas = ids(&it.replicas);
            replicas.sort_unstable();
            replicas
        };
        (self.image.topic(topic).unwrap().partitions.iter())
            .map(sorted)
            .collect()
    }

    /// Says where replicas or leaders are further than one from even.
    pub fn unevenness(&self) -> Option<String> {
        let open = || self.image.active_brokers().filter(|it| !it.is_draining);
        let check = |name: &str, partitions: Vec<&Partition>| {
            [("replicas", usize::MAX), ("leaders", 1)]
                .into_iter()
                .find_map(|(what, first)| {
                    let mut loads = BTreeMap::from_iter(open().map(|it| (it.id(), 0)));
                    for node in partitions
                        .iter()
                        .flat_map(|it| it.replicas.iter().take(first))
                    {
                        loads.entry(*node).and_modify(|load| *load += 1);
                    }
                    let gap = loads.values().max()? - loads.values().min()?;
                    (gap > 1).then(|| format!("{what} of {name}: {loads:?}"))
                })
        };
        let mut topics = self.image.topics();
        (topics.find_map(|topic| check(&topic.name, topic.partitions.iter().collect())))
            .or_else(|| check("all", self.image.partitions().map(|(_, it)| it).collect()))
    }
}
