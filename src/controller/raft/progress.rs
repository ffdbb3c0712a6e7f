//! Reads a [`Quorum`] off the leader's metrics.

use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, LogIdOptionExt, LogIndexOptionExt};

use super::{Machine, Types};
use crate::controller::{Quorum, QuorumMember};
use crate::metadata::{Image, MemberId};

/// `None` unless this node leads.
pub fn quorum(raft: &openraft::Raft<Types, Machine>, image: &Image) -> Option<Quorum> {
    let metrics = raft.metrics().borrow_watched().clone();
    let (matched, answered) = (metrics.replication?, metrics.heartbeat?);
    let membership = metrics.membership_config.membership();
    let members = image.brokers().filter_map(|broker| {
        let id = broker.member().0;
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
        leader: MemberId(metrics.id).node(),
        term: metrics.current_term,
        high_watermark: metrics.local_committed.next_index(),
        members: members.collect(),
    })
}
