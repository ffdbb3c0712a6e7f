//! Who should be in the Raft group, and who should vote: a pure function of the image.
//!
//! Every registered node is a member. 1, 3 or 5 of them vote, since an even number survives no more
//! failures than one fewer. A voter that is down keeps its seat, so a restart changes nothing.

use std::collections::BTreeSet;

use super::store::{Members, RaftId};
use crate::metadata::{Broker, Image, Role};
use crate::types::NodeId;

/// One change to the group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    AddLearners(BTreeSet<RaftId>),
    /// Those who lose their vote stay as learners.
    SetVoters(BTreeSet<RaftId>),
    DropLearners(BTreeSet<RaftId>),
}

/// The next step from `members` toward what the image calls for.
pub fn next_step(image: &Image, members: &Members, leader: RaftId) -> Option<Step> {
    let registered: BTreeSet<_> = image.brokers().map(|it| it.member().0).collect();
    let any_voters: BTreeSet<_> = members.voters.iter().flatten().copied().collect();
    let missing = &(&registered - &any_voters) - &members.learners;
    if !missing.is_empty() {
        return Some(Step::AddLearners(missing));
    }
    let present = members.voters.last()?;
    let wanted = choose(image, present, leader).unwrap_or_else(|| present.clone());
    // A leader that fell in the middle of a change leaves two sets.
    if wanted != *present || members.voters.len() > 1 {
        return Some(Step::SetVoters(wanted));
    }
    let gone = &members.learners - &registered;
    (!gone.is_empty()).then_some(Step::DropLearners(gone))
}

/// `None` while the nodes that should vote are not ready to.
fn choose(image: &Image, present: &BTreeSet<RaftId>, leader: RaftId) -> Option<BTreeSet<RaftId>> {
    let votes = |broker: &Broker| present.contains(&broker.member().0);
    let mut candidates: Vec<_> = image.brokers().collect();
    candidates.retain(|broker| broker.role != Role::Learner);
    let seats_for_all = seats(candidates.len());
    candidates.retain(|it| votes(it) || it.is_active() && it.has_arrived());
    let promoted = candidates.iter().filter(|it| it.role == Role::Voter);
    let count = seats(candidates.len()).max(promoted.count());
    if count < seats_for_all.min(present.len()) {
        return None;
    }

    let mut chosen: Vec<NodeId> = Vec::new();
    for _ in 0..count {
        let left = candidates.iter().filter(|it| !chosen.contains(&it.id()));
        let best = left.min_by_key(|it| {
            let follows = it.member().0 != leader;
            let crowding = crowding(it, &chosen, image);
            (it.role, !votes(it), !it.is_active(), follows, crowding)
        });
        chosen.push(best?.id());
    }
    let running = chosen.iter().filter(|node| image.is_active(**node)).count();
    let chosen = chosen.iter().filter_map(|node| image.broker(*node));
    (2 * running > count).then(|| chosen.map(|it| it.member().0).collect())
}

fn seats(nodes: usize) -> usize {
    match nodes {
        ..3 => 1,
        3..5 => 3,
        5.. => 5,
    }
}

/// Orders the candidates for a seat: a rack that has fewer of `chosen` comes first.
fn crowding(candidate: &Broker, chosen: &[NodeId], image: &Image) -> usize {
    let chosen = chosen.iter().filter_map(|node| image.broker(*node));
    chosen.filter(|it| it.rack() == candidate.rack()).count()
}
