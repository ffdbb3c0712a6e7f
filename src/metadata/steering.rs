//! What the planner goes by: policies, replica counts, explicit assignments, and nodes to avoid.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Image, Partition, Policy};
use crate::types::{NodeId, TopicId, is_internal_topic};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Steering {
    /// Replaces any of the same name.
    SetPolicy(Policy),
    ClearPolicy(String),
    SetReplicas {
        topic: TopicId,
        replicas: u16,
        is_default: bool,
    },
    SetPinned {
        topic: TopicId,
        partitions: Range<usize>,
        is_pinned: bool,
    },
    SetDraining(NodeId, bool),
    /// Holds until the node is active again.
    GiveUp(NodeId),
}

/// What a node will have once the moves under way have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub replicas: i64,
    /// The partitions of which it is the first replica.
    pub leaders: i64,
}

impl Image {
    /// The strongest comes first.
    pub fn policies(&self) -> &[Policy] {
        &self.policies
    }

    pub fn policy(&self, name: &str) -> Option<&Policy> {
        self.policies.iter().find(|policy| policy.name == name)
    }

    /// The policy that decides for a topic, which need not exist.
    pub fn policy_of(&self, topic: &str) -> Option<&Policy> {
        let mut policies = self.policies.iter().filter(|_| !is_internal_topic(topic));
        policies.find(|policy| policy.pattern.matches(topic))
    }

    pub fn load(&self, node: NodeId) -> Load {
        self.loads.get(&node).copied().unwrap_or_default()
    }

    /// Keeps the loads, so that placing a topic does not take a look at every other.
    pub(super) fn count_load(&mut self, partitions: &[Partition], sign: i64) {
        let loads = Arc::make_mut(&mut self.loads);
        for partition in partitions {
            for (place, node) in partition.target().iter().enumerate() {
                let load = loads.entry(*node).or_default();
                load.replicas += sign;
                load.leaders += if place == 0 { sign } else { 0 };
            }
        }
        loads.retain(|_, load| load.replicas != 0);
    }

    pub(super) fn can_steer(&self, steering: &Steering) -> bool {
        match steering {
            Steering::SetPolicy(_) | Steering::ClearPolicy(_) => true,
            Steering::SetReplicas { topic, .. } => self.topics.contains_key(topic),
            Steering::SetPinned {
                topic, partitions, ..
            } => (self.topics.get(topic))
                .is_some_and(|topic| topic.partitions.get(partitions.clone()).is_some()),
            Steering::SetDraining(node, _) | Steering::GiveUp(node) => self.broker(*node).is_some(),
        }
    }

    pub(super) fn steer(&mut self, steering: &Steering) {
        match steering.clone() {
            Steering::SetPolicy(policy) => {
                let policies = Arc::make_mut(&mut self.policies);
                policies.retain(|it| it.name != policy.name);
                policies.push(policy);
                policies.sort_by_cached_key(|it| (Reverse(it.priority), it.name.clone()));
            }
            Steering::ClearPolicy(name) => {
                Arc::make_mut(&mut self.policies).retain(|it| it.name != name);
            }
            Steering::SetReplicas {
                topic,
                replicas,
                is_default,
            } => self.edit_topic(topic, |topic| {
                (topic.replicas, topic.default_replicas) = (replicas, is_default);
            }),
            Steering::SetPinned {
                topic,
                partitions,
                is_pinned,
            } => self.edit_topic(topic, |topic| {
                for partition in &mut topic.partitions[partitions] {
                    // A move that was planned before is then refused.
                    let raise = i32::from(partition.is_pinned != is_pinned);
                    partition.partition_epoch = partition.partition_epoch.saturating_add(raise);
                    partition.is_pinned = is_pinned;
                }
            }),
            Steering::SetDraining(node, is_draining) => {
                self.edit_broker(node, |broker| broker.is_draining = is_draining);
            }
            Steering::GiveUp(node) => self.edit_broker(node, |broker| broker.is_lost = true),
        }
    }
}
