//! Chooses the nodes for new partitions, or checks a client's choice.

use std::sync::Arc;

use crate::controller::planner::crowding;
use crate::metadata::{Broker, Image, Placement};
use crate::types::{ErrorCode, NodeId, Refusal};

/// The most orders in which the followers of one leader are chosen.
const SHIFTS_MAX: usize = 4;

/// Deals leaderships out to the active nodes in turn, going on from where the last topic left off.
/// Followers go to other racks first, and differ from turn to turn, so that the partitions of a
/// node that fails pass to several others.
pub fn spread(image: &Image, partitions: usize, replicas: usize) -> Result<Placement, Refusal> {
    let nodes = across_racks(image);
    let leaders = Vec::from_iter((0..nodes.len()).filter(|at| nodes[*at].is_active()));
    if replicas > nodes.len() || leaders.is_empty() {
        return Err(Refusal::new(
            ErrorCode::InvalidReplicationFactor,
            format!(
                "Unable to replicate the partition {replicas} time(s): The target replication \
                 factor of {replicas} cannot be reached because only {} broker(s) are registered.",
                nodes.len()
            ),
        ));
    }
    let list = |turn: usize| {
        let (round, leader) = (turn / leaders.len(), leaders[turn % leaders.len()]);
        let mut others = [&nodes[leader + 1..], &nodes[..leader]].concat();
        let shift = round.checked_rem(others.len()).unwrap_or(0);
        others.rotate_left(shift);
        let mut chosen = vec![nodes[leader].id()];
        while chosen.len() < replicas {
            let rank = |at: &usize| {
                (
                    crowding(others[*at], &chosen, image),
                    !others[*at].is_active(),
                )
            };
            let best = (0..others.len())
                .min_by_key(rank)
                .expect("there are enough nodes");
            chosen.push(others.remove(best).id());
        }
        chosen.into()
    };
    let first = image.partition_count();
    let turns = leaders.len() * (nodes.len() - 1).clamp(1, SHIFTS_MAX);
    Ok(Placement {
        partitions,
        pattern: (first..first + turns.min(partitions)).map(list).collect(),
    })
}

/// The first node of each rack, then the second of each, and so on.
fn across_racks(image: &Image) -> Vec<&Broker> {
    let mut nodes: Vec<&Broker> = image.brokers().map(Arc::as_ref).collect();
    nodes.sort_by_cached_key(|node| {
        let earlier = image.brokers().take_while(|other| other.id() < node.id());
        earlier.filter(|other| other.rack() == node.rack()).count()
    });
    nodes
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
