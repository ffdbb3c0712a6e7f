//! Where replicas should go: a pure function from an image to the next few moves.
//!
//! A move that is under way comes first, whoever asked for it. Otherwise a partition gets a new
//! replica in place of one whose node was removed, and a topic that took the default count grows
//! with the cluster. A node that is merely down causes no copying.

use std::collections::BTreeMap;

use super::request::Move;
use crate::config::Settings;
use crate::metadata::{Broker, Image, Nodes, Partition};
use crate::types::NodeId;

/// The most partitions that the planner keeps moving at once.
const MOVES_MAX: usize = 1000;

/// How many replicas each active node has.
type Load = BTreeMap<NodeId, usize>;

pub fn plan(image: &Image, settings: &Settings) -> Vec<Move> {
    let mut load: Load = image.active_brokers().map(|it| (it.id(), 0)).collect();
    let mut room = MOVES_MAX;
    for (_, partition) in image.partitions() {
        // One that waits for a node that is down copies nothing, and must not hold up the rest.
        if partition.adding.iter().any(|node| load.contains_key(node)) {
            room = room.saturating_sub(1);
        }
        for node in partition.replicas.iter() {
            load.entry(*node).and_modify(|replicas| *replicas += 1);
        }
    }
    let mut moves = Vec::new();
    for topic in image.topics() {
        let default = default_replicas(&topic.name, image, settings);
        let at_least = if topic.default_replicas { default } else { 0 };
        for (id, partition) in topic.partitions_by_id() {
            if moves.len() == room {
                return moves;
            }
            let replicas = mend(partition, at_least, image, &mut load);
            moves.extend(replicas.map(|replicas| Move {
                partition: id,
                partition_epoch: partition.partition_epoch,
                replicas,
            }));
        }
    }
    moves
}

/// How many replicas a topic that takes the default should have in the cluster as it is.
pub fn default_replicas(topic: &str, image: &Image, settings: &Settings) -> usize {
    (settings.replicas_of(topic).unwrap_or(3)).min(image.brokers().count())
}

/// Orders the candidates for a replica: a rack that has fewer of `chosen` comes first.
pub fn crowding(candidate: &Broker, chosen: &[NodeId], image: &Image) -> usize {
    let chosen = chosen.iter().filter_map(|node| image.broker(*node));
    chosen.filter(|it| it.rack() == candidate.rack()).count()
}

/// The replicas that the partition should move to, if any.
fn mend(partition: &Partition, at_least: usize, image: &Image, load: &mut Load) -> Option<Nodes> {
    let target = partition.target();
    let is_removed = |node: &NodeId| image.broker(*node).is_none();
    let is_short = !partition.is_moving() && target.len() < at_least;
    if partition.leader.is_none() || !is_short && !target.iter().any(is_removed) {
        return None;
    }
    let mut replicas = target.to_vec();
    replicas.retain(|node| !is_removed(node));
    let wanted = target.len().max(at_least);
    while replicas.len() < wanted {
        let spare = (image.active_brokers()).filter(|it| !replicas.contains(&it.id()));
        let best = spare.min_by_key(|it| (crowding(it, &replicas, image), load[&it.id()]));
        let Some(node) = best.map(|broker| broker.id()) else {
            break;
        };
        load.entry(node).and_modify(|replicas| *replicas += 1);
        replicas.push(node);
    }
    // With no node to spare, a removed one keeps its place, so that the count is not forgotten.
    let places =
        (partition.replicas.iter()).filter(|it| is_removed(it) && !partition.adding.contains(it));
    replicas.extend(places.take(wanted - replicas.len()));
    if replicas.is_empty() {
        // The whole of a move's target was removed.
        return Some(partition.removing.clone());
    }
    let is_same = replicas.len() == target.len() && replicas.iter().all(|it| target.contains(it));
    (!is_same).then(|| replicas.into())
}
