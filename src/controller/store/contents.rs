//! What the store holds, in types of our own so that the format does not move with openraft's.
//! Like records, these are frozen once released.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::controller::consensus::{Applied, Proposal};
use crate::types::NodeId;

/// A member of the Raft group. It belongs to a data directory, because a member that comes back
/// without its log could undo a commit.
pub type RaftId = u64;

/// Whose data directory this is; fixed when it is first used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub node: NodeId,
    pub directory: Uuid,
}

impl Identity {
    pub fn raft_id(&self) -> RaftId {
        let (high, low) = self.directory.as_u64_pair();
        high ^ low
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogId {
    pub term: u64,
    pub leader: RaftId,
    pub index: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    pub term: u64,
    pub candidate: RaftId,
    /// Whether a quorum is known to have voted the same way.
    pub won: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    /// Two sets while the voters are being changed, and otherwise one.
    pub voters: Vec<BTreeSet<RaftId>>,
    pub learners: BTreeSet<RaftId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub id: LogId,
    pub payload: Payload,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Payload {
    Blank,
    Proposal(Proposal),
    Members(Members),
}

/// The outcome of all entries up to `last`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub last: Option<LogId>,
    /// The entry that set `members`.
    pub members_since: Option<LogId>,
    pub members: Members,
    pub applied: Applied,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Vote(Vote),
    Append(Entry),
    /// Drops the entries from this index on.
    Truncate(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    pub identity: Identity,
    pub vote: Option<Vote>,
    pub snapshot: Option<Snapshot>,
    /// The last entry that was dropped from the front.
    pub purged: Option<LogId>,
    /// By index.
    pub entries: BTreeMap<u64, Entry>,
}

impl Contents {
    pub fn new(identity: Identity) -> Self {
        Self {
            identity,
            vote: None,
            snapshot: None,
            purged: None,
            entries: BTreeMap::new(),
        }
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Vote(vote) => self.vote = Some(vote),
            Change::Append(entry) => drop(self.entries.insert(entry.id.index, entry)),
            Change::Truncate(from) => drop(self.entries.split_off(&from)),
        }
    }

    pub fn purge(&mut self, upto: LogId) {
        self.entries = self.entries.split_off(&upto.index.saturating_add(1));
        self.purged = self.purged.max(Some(upto));
    }

    /// Drops the entries that the snapshot stands for.
    pub fn purge_to_snapshot(&mut self) {
        if let Some(last) = self.snapshot.as_ref().and_then(|snapshot| snapshot.last) {
            self.purge(last);
        }
    }

    pub fn last(&self) -> Option<LogId> {
        let last = self.entries.last_key_value();
        last.map(|(_, entry)| entry.id).or(self.purged)
    }
}
