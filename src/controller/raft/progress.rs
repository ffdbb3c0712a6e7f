//! Reads a [`Quorum`] off the leader's metrics.

use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, LogIdOptionExt, LogIndexOptionExt};

use super::{Machine, Types};
use crate::controller::store::Identity;
use crate::controller::{Quorum, QuorumMember};
use crate::metadata::{Broker, Image};

/// `None` unless this node leads and has registered.
pub fn quorum(raft: &openraft::Raft<Types, Machine>, image: &Image) -> Option<Quorum> {
    let metrics = raft.metrics().borrow_watched().clone();
    let (matched, answered) = (metrics.replication?, metrics.heartbeat?);
    let membership = metrics.membership_config.membership();
    let raft_id = |broker: &Broker| {
        let (node, directory) = (broker.id(), broker.directory);
        Identity { node, directory }.raft_id()
    };
    let members = image.brokers().filter_map(|broker| {
        let id = raft_id(broker);
        membership.get_node(&id)?;
        let (log_end, silent_for) = match id == metrics.id {
            true => (
                Some(metrics.last_log_index.next_index()),
                Some(Duration::ZERO),
            ),
            false => (
                matched
                    .get(&id)
                    .copied()
                    .flatten()
                    .map(|last| last.index + 1),
                answered.get(&id).copied().flatten().map(|at| at.elapsed()),
            ),
        };
        Some(QuorumMember {
            node: broker.id(),
            directory: broker.directory,
            votes: membership.voter_ids().any(|voter| voter == id),
            log_end,
            silent_for,
        })
    });
    Some(Quorum {
        leader: image
            .brokers()
            .find(|broker| raft_id(broker) == metrics.id)?
            .id(),
        term: metrics.current_term,
        high_watermark: metrics.local_committed.next_index(),
        members: members.collect(),
    })
}
