//! Between openraft's types and the store's.

use openraft::impls::leader_id_adv::LeaderId;
use openraft::type_config::alias::{
    EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf, VoteOf,
};
use openraft::{EmptyNode, EntryPayload, Membership};

use super::Types;
use crate::controller::consensus::Applied;
use crate::controller::store::{Entry, LogId, Members, Payload, RaftId, Snapshot, Vote};

impl From<LogIdOf<Types>> for LogId {
    fn from(id: LogIdOf<Types>) -> Self {
        Self {
            term: id.leader_id.term,
            leader: id.leader_id.node_id,
            index: id.index,
        }
    }
}

impl From<LogId> for LogIdOf<Types> {
    fn from(id: LogId) -> Self {
        let (term, node_id) = (id.term, id.leader);
        Self::new(LeaderId { term, node_id }, id.index)
    }
}

impl From<VoteOf<Types>> for Vote {
    fn from(vote: VoteOf<Types>) -> Self {
        Self {
            term: vote.leader_id.term,
            candidate: vote.leader_id.node_id,
            won: vote.committed,
        }
    }
}

impl From<Vote> for VoteOf<Types> {
    fn from(vote: Vote) -> Self {
        let (term, node_id) = (vote.term, vote.candidate);
        Self {
            leader_id: LeaderId { term, node_id },
            committed: vote.won,
        }
    }
}

impl From<&Membership<RaftId, EmptyNode>> for Members {
    fn from(membership: &Membership<RaftId, EmptyNode>) -> Self {
        Self {
            voters: membership.get_joint_config().clone(),
            learners: membership.non_write_voter_ids().collect(),
        }
    }
}

impl From<Members> for Membership<RaftId, EmptyNode> {
    fn from(members: Members) -> Self {
        Self::new_with_defaults(members.voters, members.learners)
    }
}

impl From<EntryOf<Types>> for Entry {
    fn from(entry: EntryOf<Types>) -> Self {
        Self {
            id: entry.log_id.into(),
            payload: match entry.payload {
                EntryPayload::Blank => Payload::Blank,
                EntryPayload::Normal(proposal) => Payload::Proposal(proposal),
                EntryPayload::Membership(members) => Payload::Members((&members).into()),
            },
        }
    }
}

impl From<Entry> for EntryOf<Types> {
    fn from(entry: Entry) -> Self {
        Self {
            log_id: entry.id.into(),
            payload: match entry.payload {
                Payload::Blank => EntryPayload::Blank,
                Payload::Proposal(proposal) => EntryPayload::Normal(proposal),
                Payload::Members(members) => EntryPayload::Membership(members.into()),
            },
        }
    }
}

impl Snapshot {
    pub(super) fn from_raft(meta: &SnapshotMetaOf<Types>, applied: Applied) -> Self {
        Self {
            last: meta.last_log_id.map(LogId::from),
            members_since: meta.last_membership.log_id().map(LogId::from),
            members: meta.last_membership.membership().into(),
            applied,
        }
    }

    pub(super) fn into_raft(self) -> SnapshotOf<Types, Applied> {
        let since = self.members_since.map(Into::into);
        SnapshotOf::<Types, _> {
            meta: SnapshotMetaOf::<Types> {
                last_log_id: self.last.map(Into::into),
                last_membership: StoredMembershipOf::<Types>::new(since, self.members.into()),
            },
            snapshot: self.applied,
        }
    }
}
