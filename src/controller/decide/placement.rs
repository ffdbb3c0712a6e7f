//! Chooses the nodes for new partitions, or checks a client's choice.

use std::ops::Range;
use std::sync::Arc;

use crate::controller::planner::{Goal, place, staying_nodes};
use crate::metadata::{Image, Partition, Placement, Record, Steering};
use crate::types::{ErrorCode, NodeId, Refusal, TopicId};

/// For `partitions` more of a topic that has `present`.
pub fn spread(
    image: &Image,
    goal: &Goal<'_>,
    present: &[Partition],
    partitions: usize,
) -> Result<Placement, Refusal> {
    place(image, goal, present, partitions).ok_or_else(|| too_few_nodes(goal.count, image))
}

pub fn too_few_nodes(replicas: usize, image: &Image) -> Refusal {
    let nodes = staying_nodes(image);
    let and = match nodes < image.brokers().count() {
        true => " and not being drained",
        false => "",
    };
    Refusal::new(
        ErrorCode::InvalidReplicationFactor,
        format!(
            "Unable to replicate the partition {replicas} time(s): The target replication factor \
             of {replicas} cannot be reached because only {nodes} broker(s) are registered{and}."
        ),
    )
}

/// Or the planner would undo the client's choice.
pub fn pin(topic: TopicId, partitions: Range<usize>) -> Record {
    Record::Steer(Steering::SetPinned {
        topic,
        partitions,
        is_pinned: true,
    })
}

/// The count that the topic has unless a policy says otherwise.
pub fn own_count(topic: TopicId, replicas: usize, is_default: bool) -> Record {
    Record::Steer(Steering::SetReplicas {
        topic,
        replicas: replicas.try_into().unwrap_or(u16::MAX),
        is_default,
    })
}

/// Takes one list for each partition; all must name `replicas` different, registered nodes.
pub fn manual(image: &Image, lists: &[&[NodeId]], replicas: usize) -> Result<Placement, Refusal> {
    for list in lists {
        check_list(image, list, replicas)?;
    }
    Ok(Placement {
        partitions: lists.len(),
        pattern: lists.iter().copied().map(Arc::from).collect(),
    })
}

pub fn invalid_assignment(message: String) -> Refusal {
    Refusal::new(ErrorCode::InvalidReplicaAssignment, message)
}

pub fn check_list(image: &Image, list: &[NodeId], replicas: usize) -> Result<(), Refusal> {
    find_fault(image, list, replicas).map_err(|fault| {
        invalid_assignment(format!("The manual partition assignment includes {fault}."))
    })
}

fn find_fault(image: &Image, list: &[NodeId], replicas: usize) -> Result<(), String> {
    if list.is_empty() {
        return Err("an empty replica list".to_owned());
    }
    // However long the list, this ends within one step more than there are nodes.
    for (index, node) in list.iter().enumerate() {
        if image.broker(*node).is_none() {
            return Err(format!("broker {node}, but no such broker is registered"));
        }
        if list[..index].contains(node) {
            return Err(format!("the broker {node} more than once"));
        }
    }
    if list.len() != replicas {
        return Err(format!(
            "a partition with {} replica(s), but this is not consistent with previous partitions, \
             which have {replicas} replica(s)",
            list.len()
        ));
    }
    Ok(())
}
