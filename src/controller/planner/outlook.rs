//! What the planner is doing and has yet to do, for an operator. Any node can work it out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::sites::Sites;
use super::{Goal, Planned, plan};
use crate::config::Settings;
use crate::diagnosis::words::listed;
use crate::metadata::{Image, Partition, Policy, Topic};
use crate::types::NodeId;

/// The most moves under way that are listed.
const LISTED_MAX: usize = 1000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Outlook {
    /// How many moves are under way, have yet to begin, and wait for `klamm policy sync`.
    pub moving: usize,
    pub planned: usize,
    pub waiting: usize,
    /// The first of those under way.
    pub copies: Vec<Copying>,
    /// The strongest comes first.
    pub policies: Vec<PolicyOutlook>,
    pub draining: Vec<Draining>,
    pub lost: Vec<NodeId>,
    pub balances: bool,
    /// Whether balancing waits for a node that is down.
    pub is_paused: bool,
    /// What the node that answers may send.
    pub copy_bytes_per_second: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Copying {
    pub topic: String,
    pub partition: i32,
    pub leader: Option<NodeId>,
    pub adding: Vec<NodeId>,
    pub removing: Vec<NodeId>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PolicyOutlook {
    pub policy: Policy,
    /// How many topics it decides for, and how many of their moves wait for a sync.
    pub topics: usize,
    pub waiting: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Draining {
    pub node: NodeId,
    pub replicas: usize,
    /// How many of those will not leave unless the operator acts, and a sentence for each reason.
    pub staying: usize,
    pub reasons: Vec<String>,
}

/// What decides where one topic's replicas are.
#[derive(Debug, Serialize, Deserialize)]
pub struct TopicRule {
    pub policy: Option<String>,
    pub replicas: usize,
    /// The partitions that were assigned explicitly, for which neither holds.
    pub pinned_partitions: usize,
}

impl TopicRule {
    pub fn new(topic: &Topic, image: &Image, settings: &Settings) -> Self {
        let goal = Goal::of(topic, image, settings);
        Self {
            policy: goal.policy.map(|policy| policy.name.clone()),
            replicas: goal.count,
            pinned_partitions: topic.partitions.iter().filter(|it| it.is_pinned).count(),
        }
    }
}

impl Outlook {
    /// Takes as long as a plan.
    pub fn new(image: &Image, settings: &Settings) -> Self {
        let (plan, config) = (
            plan(image, settings),
            image.defaults(settings).move_config(),
        );
        let held = Vec::from_iter(plan.iter().filter(|it| it.is_held()));
        let topics = tally(image.topics().map(|topic| image.policy_of(&topic.name)));
        let waiting = tally(held.iter().map(|it| it.policy));
        let policy = |policy: &Policy| PolicyOutlook {
            policy: policy.clone(),
            topics: topics.get(&*policy.name).copied().unwrap_or(0),
            waiting: waiting.get(&*policy.name).copied().unwrap_or(0),
        };
        let moving = image.topics().flat_map(|topic| {
            let moving = topic.partitions_by_id().filter(|(_, it)| it.is_moving());
            moving.map(|(id, it)| Copying {
                topic: topic.name.to_string(),
                partition: id.index,
                leader: it.leader,
                adding: it.adding.to_vec(),
                removing: it.removing.to_vec(),
            })
        });
        let draining = image.brokers().filter(|it| it.is_draining);
        let lost = image.brokers().filter(|it| it.is_lost);
        Self {
            moving: image.partitions().filter(|(_, it)| it.is_moving()).count(),
            planned: plan.len() - held.len(),
            waiting: held.len(),
            copies: moving.take(LISTED_MAX).collect(),
            policies: image.policies().iter().map(policy).collect(),
            draining: draining.map(|it| drain(it.id(), &plan, image)).collect(),
            lost: lost.map(|it| it.id()).collect(),
            balances: config.balances,
            is_paused: Sites::registered(image).is_any_down(),
            copy_bytes_per_second: config.sent_bytes_per_second,
        }
    }
}

fn tally<'a>(policies: impl Iterator<Item = Option<&'a Policy>>) -> BTreeMap<&'a str, usize> {
    let mut tally = BTreeMap::new();
    (policies.flatten()).for_each(|policy| *tally.entry(&*policy.name).or_default() += 1);
    tally
}

/// Whether a move under way can end only with a node that is not expected back.
fn is_stalled(partition: &Partition, image: &Image) -> bool {
    let is_gone = |node: &NodeId| image.broker(*node).is_none_or(|it| it.is_lost);
    let target = partition.target();
    match partition.leader {
        Some(_) => (target.iter()).all(|node| partition.isr.contains(node) || is_gone(node)),
        None => partition.eligible.iter().all(is_gone) && partition.crashed.iter().all(is_gone),
    }
}

fn drain(node: NodeId, plan: &[Planned<'_>], image: &Image) -> Draining {
    let leaving = plan.iter().filter(|it| !it.to.replicas.contains(&node));
    let leaving = BTreeMap::from_iter(leaving.map(|it| (it.to.partition, it.is_held())));
    let (mut replicas, mut staying) = (0, BTreeMap::<_, Vec<_>>::new());
    for topic in image.topics() {
        let goal = Goal::new(&topic.name, 1, image);
        let reason = |id, partition: &Partition| match leaving.get(&id) {
            _ if partition.removing.contains(&node) && !is_stalled(partition, image) => None,
            Some(false) => None,
            Some(true) => Some("Waiting for `klamm policy sync`"),
            None if partition.removing.contains(&node) => {
                Some("In a move that waits for a node that is lost or removed")
            }
            None if partition.is_pinned => Some(
                "Assigned explicitly (reassign them, or give the topic a count with `klamm topic \
                 alter --replicas`)",
            ),
            None if goal.nodes.is_some_and(|it| it.contains(&node)) => {
                Some("Kept there by a policy that names the node")
            }
            None if partition.leader.is_none() => Some("Without a leader to copy from"),
            None => Some("With no running node to go to"),
        };
        for (id, partition) in topic.partitions_by_id() {
            if partition.replicas.contains(&node) {
                replicas += 1;
                if let Some(reason) = reason(id, partition) {
                    let name = format!("{}-{}", topic.name, id.index);
                    staying.entry(reason).or_default().push(name);
                }
            }
        }
    }
    let sentence = |(reason, names): (&&str, &Vec<String>)| {
        format!("{reason}: {}.", listed(names.iter(), ", "))
    };
    Draining {
        node,
        replicas,
        staying: staying.values().map(Vec::len).sum(),
        reasons: staying.iter().map(sentence).collect(),
    }
}
