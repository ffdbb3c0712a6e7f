//! Policies, drains and replica counts. These move nothing: they change what the planner goes by.

use uuid::Uuid;

use super::nodes::{invalid, registered, unregister};
use super::placement::too_few_nodes;
use super::{Decision, done};
use crate::config::Settings;
use crate::controller::planner::{Goal, staying_nodes};
use crate::controller::request::{Arrangement, Order};
use crate::diagnosis::words::{counted, listed};
use crate::metadata::{BrokerEpoch, Image, Policy, Record, Replicas, Steering, Syncing, Topic};
use crate::types::{ErrorCode, NodeId, Refusal};

const POLICIES_MAX: usize = 100;
const NAME_BYTES_MAX: usize = 64;

pub fn arrange(wanted: &Arrangement, image: &Image, settings: &Settings, id: Uuid) -> Decision {
    let steerings = match &wanted.order {
        Order::SetPolicy(policy) => vec![set_policy(policy, image)?],
        Order::ClearPolicy(name) => vec![Steering::ClearPolicy(policy(name, image)?.name.clone())],
        Order::Sync(name) => Vec::from_iter(release(policy(name, image)?, id)),
        Order::Drain(node) => vec![drain(*node, image)?],
        Order::CancelDrain(node) => {
            vec![Steering::SetDraining(registered(*node, image)?.id(), false)]
        }
        Order::SetReplicas { topic, replicas } => set_replicas(topic, *replicas, image)?,
    };
    let records = Vec::from_iter(steerings.into_iter().map(Record::Steer));
    if !wanted.may_lower {
        check_none_lowered(image, &records, settings)?;
    }
    done(records)
}

/// A drain drops the copies that have nowhere to go, and nobody has agreed to one place fewer.
pub fn remove(node: NodeId, image: &Image, settings: &Settings) -> Decision {
    let (records, reply) = unregister(node, image)?;
    if let Some(draining) = image.brokers().find(|it| it.is_draining) {
        check_none_lowered(image, &records, settings).map_err(|lowering| {
            invalid(format!(
                "While node {} is being drained, this would {}. Cancel that drain, or drain node \
                 {node} first.",
                draining.id(),
                lowering.message.unwrap_or_default()
            ))
        })?;
    }
    Ok((records, reply))
}

/// Unless the node has come back since the planner looked.
pub fn give_up(node: NodeId, epoch: BrokerEpoch, image: &Image) -> Decision {
    let is_down = image.run_of(node, epoch).is_some_and(|it| !it.is_active());
    done(is_down.then_some(Record::Steer(Steering::GiveUp(node))))
}

/// Unless the operator has asked for another sync since the planner looked.
pub fn end_sync(name: &str, release: Uuid, image: &Image) -> Decision {
    let policy = (image.policy(name)).filter(|it| it.sync == Syncing::Released(release));
    done(policy.map(|policy| Record::Steer(with_sync(policy, Syncing::Manual))))
}

fn policy<'a>(name: &str, image: &'a Image) -> Result<&'a Policy, Refusal> {
    let message = || format!("There is no policy {name:?}.");
    (image.policy(name)).ok_or_else(|| Refusal::new(ErrorCode::ResourceNotFound, message()))
}

fn set_policy(policy: &Policy, image: &Image) -> Result<Steering, Refusal> {
    let Policy { name, .. } = policy;
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if !(1..=NAME_BYTES_MAX).contains(&name.len()) || !name.bytes().all(is_legal) {
        return Err(invalid(format!(
            "A policy's name has 1 to {NAME_BYTES_MAX} letters, digits, dots, dashes or underscores."
        )));
    }
    if image.policy(name).is_none() && image.policies().len() >= POLICIES_MAX {
        return Err(invalid(format!(
            "There may be at most {POLICIES_MAX} policies."
        )));
    }
    let nodes = match &policy.replicas {
        Replicas::Count(1..) | Replicas::All => &[][..],
        Replicas::Nodes(nodes) if !nodes.is_empty() => nodes,
        _ => return Err(invalid("A policy needs at least one replica.".into())),
    };
    // However long the list, this ends within one step more than there are nodes.
    for (index, node) in nodes.iter().enumerate() {
        if registered(*node, image)?.is_draining {
            return Err(invalid(format!("Node {node} is being drained.")));
        }
        if nodes[..index].contains(node) {
            return Err(invalid(format!("Node {node} is named twice.")));
        }
    }
    Ok(match policy.sync {
        Syncing::Released(_) => with_sync(policy, Syncing::Manual),
        sync => with_sync(policy, sync),
    })
}

fn release(policy: &Policy, id: Uuid) -> Option<Steering> {
    (policy.sync != Syncing::Automatic).then(|| with_sync(policy, Syncing::Released(id)))
}

fn with_sync(policy: &Policy, sync: Syncing) -> Steering {
    Steering::SetPolicy(Policy {
        sync,
        ..policy.clone()
    })
}

fn drain(node: NodeId, image: &Image) -> Result<Steering, Refusal> {
    registered(node, image)?;
    if !(image.active_brokers()).any(|it| it.id() != node && !it.is_draining) {
        return Err(invalid(format!(
            "No other running node could take the replicas of node {node}."
        )));
    }
    Ok(Steering::SetDraining(node, true))
}

/// Also hands the topic's explicit assignments back to the planner.
fn set_replicas(name: &str, replicas: u16, image: &Image) -> Result<Vec<Steering>, Refusal> {
    let topic = image.topic(name).ok_or_else(|| {
        let message = format!("The topic {name:?} does not exist.");
        Refusal::new(ErrorCode::UnknownTopicOrPartition, message)
    })?;
    let count = usize::from(replicas);
    if !(1..=staying_nodes(image)).contains(&count) {
        return Err(too_few_nodes(count, image));
    }
    let goal = Goal::new(name, count, image);
    if let Some(policy) = goal.policy.filter(|_| goal.count != count) {
        let (name, replicas) = (&policy.name, counted(goal.count as u64, "replica"));
        return Err(invalid(format!(
            "Policy {name:?} gives the topic {replicas}. Change that, or set a policy of higher \
             priority for this topic."
        )));
    }
    Ok(vec![
        Steering::SetReplicas {
            topic: topic.id,
            replicas,
            is_default: false,
        },
        Steering::SetPinned {
            topic: topic.id,
            partitions: 0..topic.partitions.len(),
            is_pinned: false,
        },
    ])
}

/// The refusal's message completes "this would ...".
fn check_none_lowered(
    before: &Image,
    records: &[Record],
    settings: &Settings,
) -> Result<(), Refusal> {
    let mut after = before.clone();
    records.iter().for_each(|record| after.replay(record));
    let lowering = |(old, new): (&Topic, &Topic)| {
        let (was, will) = (
            Goal::of(old, before, settings),
            Goal::of(new, &after, settings),
        );
        let partitions = old.partitions.iter().zip(&new.partitions);
        let counts = partitions
            .filter(|(_, new)| !new.is_pinned)
            .map(|(old, _)| {
                // What was agreed to earlier, and is still to be dropped, is not asked about again.
                let agreed = if old.is_pinned { usize::MAX } else { was.count };
                old.target().len().min(agreed)
            });
        let most = counts.max().filter(|most| *most > will.count)?;
        Some(format!("{} from {most} to {}", old.name, will.count))
    };
    let topics = before.topics().zip(after.topics());
    let lowered = Vec::from_iter(topics.filter_map(|(old, new)| lowering((old, new))));
    if lowered.is_empty() {
        return Ok(());
    }
    let (topics, each) = (
        counted(lowered.len() as u64, "topic"),
        listed(lowered.iter(), ", "),
    );
    let message = format!("lower the number of copies of {topics} ({each})");
    Err(Refusal::new(Arrangement::LOWERS, message))
}
