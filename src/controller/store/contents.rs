//! What the store holds, in types of our own so that the format does not move with openraft's.
//! Like records, these are frozen once released.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::controller::consensus::{Applied, Proposal};
use crate::metadata::{Impossible, MemberId};
use crate::types::NodeId;

/// A [`MemberId`], as openraft takes it.
pub type RaftId = u64;

/// Whose data directory this is; fixed once it holds a vote or an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub node: NodeId,
    pub directory: Uuid,
}

impl Identity {
    pub fn member(&self) -> MemberId {
        MemberId::new(self.node, self.directory)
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

impl Members {
    /// Those who vote, or will once a change is complete.
    pub fn voting_nodes(&self) -> Vec<NodeId> {
        let voters = self.voters.last().into_iter().flatten();
        voters.map(|id| MemberId(*id).node()).collect()
    }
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

    /// As the last entry that sets them has them, committed or not.
    pub fn members(&self) -> Members {
        let set = self
            .entries
            .values()
            .rev()
            .find_map(|it| match &it.payload {
                Payload::Members(members) => Some(members),
                Payload::Blank | Payload::Proposal(_) => None,
            });
        let kept = self.snapshot.as_ref().map(|snapshot| &snapshot.members);
        set.or(kept).cloned().unwrap_or_default()
    }

    /// The outcome of every entry, committed or not.
    pub fn replayed(&self) -> Result<Applied, Impossible> {
        let mut applied = self.snapshot.clone().unwrap_or_default().applied;
        for entry in self.entries.values() {
            if let Payload::Proposal(proposal) = &entry.payload {
                applied.apply(proposal)?;
            }
        }
        Ok(applied)
    }

    pub fn last(&self) -> Option<LogId> {
        let last = self.entries.last_key_value();
        last.map(|(_, entry)| entry.id).or(self.purged)
    }
}
