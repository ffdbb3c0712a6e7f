//! What the planner is doing and has yet to do, for an operator. Any node can work it out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::sites::Sites;
use super::{Goal, Planned, plan};
use crate::config::Settings;
use crate::diagnosis::words::listed;
use crate::metadata::{Image, Partition, Policy, Topic};
use crate::types::{NodeId, PartitionId};

/// The most moves under way that are listed.
const LISTED_MAX: usize = 1000;

const AWAITS_SYNC: &str = "Waiting for `klamm policy sync`";

#[derive(Debug, Serialize, Deserialize)]
pub struct Outlook {
    /// How many moves are under way, have yet to begin, and wait for `klamm policy sync`.
    pub moving: usize,
    pub planned: usize,
    pub waiting: usize,
    /// How many of those under way will not end unless the operator acts, and a sentence for each
    /// reason.
    pub stalled: usize,
    pub reasons: Vec<String>,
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
        let stalled = stalled(&plan, image);
        let draining = image.brokers().filter(|it| it.is_draining);
        let lost = image.brokers().filter(|it| it.is_lost);
        Self {
            moving: image.partitions().filter(|(_, it)| it.is_moving()).count(),
            planned: plan.len() - held.len(),
            waiting: held.len(),
            stalled: stalled.count(),
            reasons: stalled.sentences(),
            copies: moving.take(LISTED_MAX).collect(),
            policies: image.policies().iter().map(policy).collect(),
            draining: draining.map(|it| drain(it.id(), &plan, image)).collect(),
            lost: lost.map(|it| it.id()).collect(),
            balances: config.balances,
            is_paused: Sites::registered(image).is_any_down(),
            copy_bytes_per_second: config.sent_bytes_per_second,
        }
    }

    /// Whether no more moves will begin or end by themselves.
    pub fn is_at_rest(&self) -> bool {
        self.moving + self.planned == self.stalled
    }
}

fn tally<'a>(policies: impl Iterator<Item = Option<&'a Policy>>) -> BTreeMap<&'a str, usize> {
    let mut tally = BTreeMap::new();
    (policies.flatten()).for_each(|policy| *tally.entry(&*policy.name).or_default() += 1);
    tally
}

/// The names of partitions, by what holds them up.
#[derive(Default)]
struct Holdups(BTreeMap<String, Vec<String>>);

impl Holdups {
    fn add(&mut self, reason: &str, topic: &Topic, id: PartitionId) {
        let names = self.0.entry(reason.to_owned()).or_default();
        names.push(format!("{}-{}", topic.name, id.index));
    }

    fn count(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    fn sentences(&self) -> Vec<String> {
        let sentence = |(reason, names): (&String, &Vec<String>)| {
            format!("{reason}: {}.", listed(names.iter(), ", "))
        };
        self.0.iter().map(sentence).collect()
    }
}

/// Why a move under way cannot end as it stands, if it needs a node that is not expected back.
fn obstacle(partition: &Partition, image: &Image) -> Option<String> {
    let is_gone = |node: &NodeId| image.broker(*node).is_none_or(|it| it.is_lost);
    if partition.leader.is_none() {
        let may_be_elected = match &*partition.eligible {
            [] => !partition.crashed.is_empty() && !partition.crashed.iter().any(is_gone),
            eligible => !eligible.iter().all(is_gone),
        };
        let reason = "Without a leader to copy from (start a node that has the records, or run \
                      `klamm cluster elect`)";
        return (!may_be_elected).then(|| reason.into());
    }
    let target = partition.target();
    let mut awaited = target.iter().filter(|node| !partition.isr.contains(node));
    if !awaited.clone().all(is_gone) {
        return None;
    }
    awaited.next().map(|node| match image.broker(*node) {
        Some(_) => format!(
            "Waiting for node {node}, which is lost (start it, or else remove it and have a spare \
             node take its place)"
        ),
        None => format!(
            "Waiting for node {node}, which was removed (add a node to take its place, or \
             reassign them)"
        ),
    })
}

/// The moves under way that have an obstacle, unless the planner is about to go around it.
fn stalled(plan: &[Planned<'_>], image: &Image) -> Holdups {
    let planned = BTreeMap::from_iter(plan.iter().map(|it| (it.to.partition, it.is_held())));
    let mut stalled = Holdups::default();
    for topic in image.topics() {
        for (id, partition) in topic.partitions_by_id().filter(|(_, it)| it.is_moving()) {
            match (obstacle(partition, image), planned.get(&id)) {
                (None, _) | (Some(_), Some(false)) => {}
                (Some(_), Some(true)) => stalled.add(AWAITS_SYNC, topic, id),
                (Some(reason), None) => stalled.add(&reason, topic, id),
            }
        }
    }
    stalled
}

fn drain(node: NodeId, plan: &[Planned<'_>], image: &Image) -> Draining {
    let leaving = plan.iter().filter(|it| !it.to.replicas.contains(&node));
    let leaving = BTreeMap::from_iter(leaving.map(|it| (it.to.partition, it.is_held())));
    let (mut replicas, mut staying) = (0, Holdups::default());
    for topic in image.topics() {
        let goal = Goal::new(&topic.name, 1, image);
        let reason = |id, partition: &Partition| match leaving.get(&id) {
            _ if partition.removing.contains(&node) && obstacle(partition, image).is_none() => None,
            Some(false) => None,
            Some(true) => Some(AWAITS_SYNC),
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
                    staying.add(reason, topic, id);
                }
            }
        }
    }
    Draining {
        node,
        replicas,
        staying: staying.count(),
        reasons: staying.sentences(),
    }
}
