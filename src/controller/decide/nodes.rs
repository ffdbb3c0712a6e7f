//! Registers, fences and removes nodes. The first to register founds the cluster.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

use super::{Decision, done};
use crate::controller::request::{DAMAGED_MAX, Damage, NewBroker, Reply};
use crate::metadata::{Broker, BrokerEpoch, Change, Image, Loss, Record, Role, Standing};
use crate::types::{ErrorCode, NodeId, PartitionId, Refusal};

pub fn register(new: &NewBroker, image: &Image, fresh_id: Uuid) -> Decision {
    let mut records = Vec::from_iter(found(new, image, fresh_id)?);
    let node = new.registration.id;
    let epoch = image.next_broker_epoch();
    let mut broker = Broker::new(new.registration.clone(), epoch, new.directory);
    broker.run = new.run;
    match image.broker(node) {
        Some(old) if old.run == new.run => return Ok((records, Reply::Registered(old.epoch))),
        Some(old) if old.directory != new.directory && old.is_active() => {
            return Err(Refusal::new(
                ErrorCode::DuplicateBrokerRegistration,
                format!("another node with id {node} is running; give this one its own --node-id"),
            ));
        }
        Some(old) => {
            records.extend(losses(new, old, image));
            broker.is_draining = old.is_draining;
            (broker.role, broker.on_disk) = (old.role, new.last_epoch.min(Some(old.epoch)));
        }
        None if new.last_epoch.is_some() => {
            return Err(Refusal::new(
                ErrorCode::BrokerIdNotRegistered,
                "it was removed from its cluster; empty its data directory to join again",
            ));
        }
        None => {}
    }
    records.push(Record::RegisterBroker(Arc::new(broker)));
    Ok((records, Reply::Registered(epoch)))
}

fn found(new: &NewBroker, image: &Image, fresh_id: Uuid) -> Result<Option<Record>, Refusal> {
    let id = match (image.cluster_id(), new.cluster_id.as_deref()) {
        (None, Some(id)) => id.into(),
        (None, None) => URL_SAFE_NO_PAD.encode(fresh_id).into(),
        (Some(stored), Some(configured)) if stored != configured => {
            let whose = match new.last_epoch {
                Some(_) => "the data directory belongs",
                None => "the nodes to join belong",
            };
            return Err(Refusal::new(
                ErrorCode::InconsistentClusterId,
                format!(
                    "the cluster id is set to {configured:?}, but {whose} to cluster {stored:?}"
                ),
            ));
        }
        (Some(_), _) => return Ok(None),
    };
    Ok(Some(Record::FoundCluster { id }))
}

/// What has become of a known node's replicas since its last run.
fn losses(new: &NewBroker, old: &Broker, image: &Image) -> Vec<Record> {
    let node = old.id();
    let mut records = damage(node, &new.losses.damaged, image);
    let is_restored = new.last_epoch < old.on_disk;
    if old.directory != new.directory || is_restored || records.len() > DAMAGED_MAX {
        return vec![Record::Lose(node, Loss::Anything)];
    }
    if new.losses.crashed && !image.is_lone() {
        records.push(Record::Lose(node, Loss::Unsynced));
    }
    records
}

fn damage(node: NodeId, partitions: &[PartitionId], image: &Image) -> Vec<Record> {
    let has_copies = |id: &&PartitionId| {
        let replicas = image.partition(**id).map(|partition| &partition.replicas);
        replicas.is_some_and(|replicas| replicas.len() > 1 && replicas.contains(&node))
    };
    let record = |id: &_| Record::ChangePartition(*id, Change::Damage(node));
    partitions.iter().filter(has_copies).map(record).collect()
}

pub fn report_damage(report: &Damage, image: &Image) -> Decision {
    run_of(report.node, report.epoch, image)?;
    done(damage(report.node, &report.partitions, image))
}

pub fn admit(node: NodeId, epoch: BrokerEpoch, image: &Image) -> Decision {
    let has_stopped = run_of(node, epoch, image)?.standing == Standing::Stopped;
    done((!has_stopped).then(|| standing(vec![node], Standing::Active)))
}

pub fn fence(runs: &[(NodeId, BrokerEpoch)], image: &Image) -> Decision {
    let runs = runs.iter().filter_map(|run| image.run_of(run.0, run.1));
    let active = runs.filter(|broker| broker.is_active());
    let nodes: Vec<_> = active.map(|broker| broker.id()).collect();
    done((!nodes.is_empty()).then(|| standing(nodes, Standing::Fenced)))
}

pub fn stop(node: NodeId, epoch: BrokerEpoch, image: &Image) -> Decision {
    run_of(node, epoch, image)?;
    done([standing(vec![node], Standing::Stopped)])
}

pub fn unregister(node: NodeId, image: &Image) -> Decision {
    if registered(node, image)?.is_active() {
        return Err(invalid(format!(
            "Node {node} is running. Stop it before you remove it."
        )));
    }
    check_others_may_vote(node, image)?;
    done([Record::UnregisterBroker(node)])
}

pub fn set_role(node: NodeId, role: Role, image: &Image) -> Decision {
    let broker = registered(node, image)?;
    match role {
        Role::Learner => check_others_may_vote(node, image)?,
        Role::Voter if !broker.is_active() => {
            return Err(invalid(format!(
                "Node {node} is down. Start it before you make it a voter."
            )));
        }
        Role::Voter | Role::Automatic => {}
    }
    done((broker.role != role).then_some(Record::SetRole(node, role)))
}

fn check_others_may_vote(node: NodeId, image: &Image) -> Result<(), Refusal> {
    let mut others = image.active_brokers().filter(|other| other.id() != node);
    let any = others.any(|other| other.role != Role::Learner);
    any.then_some(()).ok_or_else(|| {
        invalid(format!(
            "No other running node may vote in place of node {node}. Promote one first."
        ))
    })
}

fn standing(nodes: Vec<NodeId>, standing: Standing) -> Record {
    Record::SetStanding { nodes, standing }
}

pub fn registered(node: NodeId, image: &Image) -> Result<&Arc<Broker>, Refusal> {
    image.broker(node).ok_or_else(|| {
        let message = format!("Broker ID {node} is not currently registered");
        Refusal::new(ErrorCode::BrokerIdNotRegistered, message)
    })
}

fn run_of(node: NodeId, epoch: BrokerEpoch, image: &Image) -> Result<&Arc<Broker>, Refusal> {
    Ok(image
        .run_of(node, epoch)
        .ok_or(ErrorCode::StaleBrokerEpoch)?)
}

pub fn invalid(message: String) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}
