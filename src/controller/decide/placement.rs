//! Chooses the nodes for new partitions, or checks a client's choice.

use std::sync::Arc;

use crate::metadata::{Image, Placement};
use crate::types::{ErrorCode, NodeId, Refusal};

/// Deals partitions out to the nodes in turn, going on from where the last topic left off.
pub fn spread(image: &Image, partitions: usize, replicas: usize) -> Result<Placement, Refusal> {
    let nodes: Vec<NodeId> = image.brokers().map(|broker| broker.id()).collect();
    if replicas > nodes.len() {
        return Err(Refusal::new(
            ErrorCode::InvalidReplicationFactor,
            format!(
                "Unable to replicate the partition {replicas} time(s): The target replication \
                 factor of {replicas} cannot be reached because only {} broker(s) are registered.",
                nodes.len()
            ),
        ));
    }
    let first = image.partition_count();
    let replicas_from = |leader: usize| {
        let turns = leader..leader + replicas;
        turns.map(|turn| nodes[turn % nodes.len()]).collect()
    };
    Ok(Placement {
        partitions,
        pattern: (first..first + nodes.len()).map(replicas_from).collect(),
    })
}

/// Takes one list for each partition; all must name `replicas` different, registered nodes.
pub fn manual(image: &Image, lists: &[&[NodeId]], replicas: usize) -> Result<Placement, Refusal> {
    for list in lists {
        check_list(image, list, replicas).map_err(|fault| {
            invalid_assignment(format!("The manual partition assignment includes {fault}."))
        })?;
    }
    Ok(Placement {
        partitions: lists.len(),
        pattern: lists.iter().copied().map(Arc::from).collect(),
    })
}

pub fn invalid_assignment(message: String) -> Refusal {
    Refusal::new(ErrorCode::InvalidReplicaAssignment, message)
}

fn check_list(image: &Image, list: &[NodeId], replicas: usize) -> Result<(), String> {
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
