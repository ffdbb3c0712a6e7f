//! Changes one partition: its in-sync set, its leader or its replicas.

use super::placement::{check_list, invalid_assignment, own_count, pin};
use super::{Decision, done};
use crate::config::Settings;
use crate::controller::planner::default_replicas;
use crate::controller::request::{IsrChange, Move, Reassignment, Survey};
use crate::metadata::{Change, Image, Nodes, Partition, Record};
use crate::types::{ErrorCode, NodeId, PartitionId, Refusal};

/// Unless it is refused as stale, the proposal raises the partition's epoch, even if a new member
/// cannot join. A copy of it that was held up can then never take effect.
pub fn alter(change: &IsrChange, image: &Image) -> Decision {
    let partition = unchanged(change.partition, change.partition_epoch, image)?;
    if partition.leader != Some(change.leader) || partition.leader_epoch != change.leader_epoch {
        return Err(ErrorCode::FencedLeaderEpoch.into());
    }
    let may_join = |&(node, epoch): &_| {
        let run = image.run_of(node, epoch);
        partition.replicas.contains(&node) && run.is_some_and(|broker| broker.is_active())
    };
    let mut new = change
        .isr
        .iter()
        .filter(|it| !partition.isr.contains(&it.0));
    let proposed: Nodes = change.isr.iter().map(|(node, _)| *node).collect();
    let isr = match new.all(may_join) && !proposed.is_empty() {
        true => proposed,
        false => partition.isr.clone(),
    };
    changed(change.partition, Change::InSync(isr))
}

pub fn elect_preferred(id: PartitionId, image: &Image) -> Decision {
    let partition = (image.partition(id)).ok_or(ErrorCode::UnknownTopicOrPartition)?;
    match partition.replicas[0] {
        preferred if partition.leader == Some(preferred) => {
            Err(ErrorCode::ElectionNotNeeded.into())
        }
        preferred if partition.isr.contains(&preferred) => changed(id, Change::Lead(preferred)),
        _ => Err(ErrorCode::PreferredLeaderNotAvailable.into()),
    }
}

/// Elects the replica whose log goes furthest, by epoch and then by offset.
pub fn elect_surveyed(survey: &Survey, image: &Image) -> Decision {
    let unavailable = |_| ErrorCode::EligibleLeadersNotAvailable;
    if (image.partition(survey.partition)).is_some_and(|it| it.leader.is_some()) {
        return Err(ErrorCode::ElectionNotNeeded.into());
    }
    unchanged(survey.partition, survey.partition_epoch, image).map_err(unavailable)?;
    // What a node said of its log in an earlier run may no longer be so.
    let still_holds = (survey.answers.iter())
        .all(|&(node, epoch, _)| image.run_of(node, epoch).is_some_and(|it| it.is_active()));
    let ends = (survey.answers.iter()).filter_map(|(node, _, end)| Some((*node, (*end)?)));
    // Of equal logs the last wins, which in reverse is the preferred.
    match ends.rev().max_by_key(|(_, end)| *end) {
        Some((node, _)) if still_holds => changed(survey.partition, Change::LeadUncleanly(node)),
        _ => Err(ErrorCode::EligibleLeadersNotAvailable.into()),
    }
}

pub fn plan(planned: &Move, image: &Image, settings: &Settings) -> Decision {
    unchanged(planned.partition, planned.partition_epoch, image)?;
    // A topic that has grown with the default does not shrink with it.
    let grown = image
        .topic_by_id(planned.partition.topic)
        .and_then(|topic| {
            let default = default_replicas(&topic.name, image, settings);
            let has_grown = topic.default_replicas && default > topic.replicas.into();
            has_grown.then(|| own_count(topic.id, default, true))
        });
    let moved = Record::ChangePartition(planned.partition, Change::Move(planned.replicas.clone()));
    done(grown.into_iter().chain([moved]))
}

pub fn reassign(wanted: &Reassignment, image: &Image) -> Decision {
    let (name, index) = (&wanted.topic, wanted.index);
    let unknown = |message| Refusal::new(ErrorCode::UnknownTopicOrPartition, message);
    let topic = image.topic(name);
    let topic = topic.ok_or_else(|| unknown(format!("Unable to find a topic named {name}.")))?;
    let partition = topic.partition(index);
    let partition =
        partition.ok_or_else(|| unknown(format!("Unable to find partition {name}:{index}.")))?;

    let count = partition.target().len();
    let replicas: Nodes = match &wanted.replicas {
        None => before_move(partition)?,
        Some(replicas) => {
            check_list(image, replicas, replicas.len())?;
            if !wanted.may_resize && replicas.len() != count {
                return Err(Refusal::new(
                    ErrorCode::InvalidReplicationFactor,
                    format!(
                        "The replication factor is changed from {count} to {}",
                        replicas.len()
                    ),
                ));
            }
            replicas.as_slice().into()
        }
    };
    let (topic, at) = (topic.id, index as usize);
    let moved = Record::ChangePartition(PartitionId { topic, index }, Change::Move(replicas));
    done([pin(topic, at..at + 1), moved])
}

/// The replicas to go back to, if one of them has the records.
fn before_move(partition: &Partition) -> Result<Nodes, Refusal> {
    if !partition.is_moving() {
        return Err(ErrorCode::NoReassignmentInProgress.into());
    }
    let is_old = |node: &NodeId| !partition.adding.contains(node);
    let old: Nodes = partition.replicas.iter().copied().filter(is_old).collect();
    if old.is_empty() {
        let message = "The partition has no earlier replicas to go back to.";
        return Err(invalid_assignment(message.to_owned()));
    }
    Ok(old)
}

/// The partition, unless it has changed since the request was made.
fn unchanged(id: PartitionId, epoch: i32, image: &Image) -> Result<&Partition, Refusal> {
    match image.partition(id) {
        None => Err(ErrorCode::UnknownTopicId.into()),
        Some(partition) if partition.partition_epoch == epoch => Ok(partition),
        Some(_) => Err(ErrorCode::InvalidUpdateVersion.into()),
    }
}

fn changed(id: PartitionId, change: Change) -> Decision {
    done([Record::ChangePartition(id, change)])
}
