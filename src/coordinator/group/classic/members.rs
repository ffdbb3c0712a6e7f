//! A group's members, with the running counts that keep a request's cost apart from their number.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{JoinRefusal, Joined, Synced};
use crate::coordinator::group::roster::{Listed, Roster};
use crate::coordinator::group::tally::Tally;
use crate::coordinator::runtime::Reply;
use crate::coordinator::timers::Timers;
use crate::types::ErrorCode;

/// Names and metadata, the preferred first. No name comes twice.
pub type Protocols = Vec<(Arc<str>, Bytes)>;

/// What a member said of itself when it last joined.
#[derive(Clone, Debug)]
pub struct Profile {
    pub instance_id: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
    pub protocols: Protocols,
}

impl Profile {
    pub fn metadata(&self, protocol: Option<&str>) -> Option<&Bytes> {
        let mut protocols = self.protocols.iter();
        let (_, metadata) = protocols.find(|(name, _)| Some(&**name) == protocol)?;
        Some(metadata)
    }

    pub fn bytes(&self) -> usize {
        let protocols = self.protocols.iter();
        let protocols: usize = protocols.map(|(name, data)| name.len() + data.len()).sum();
        let name = self.instance_id.as_ref().unwrap_or(&self.client_id);
        // The member id repeats the name.
        protocols + self.client_id.len() + 2 * name.len()
    }
}

#[derive(Debug)]
pub struct Member {
    pub id: Arc<str>,
    pub profile: Profile,
    pub assignment: Bytes,
    /// It has not been part of a generation yet.
    pub is_new: bool,
    /// It has asked for the current generation's assignment.
    pub synced: bool,
}

impl Listed for Member {
    fn id(&self) -> &Arc<str> {
        &self.id
    }

    fn instance_id(&self) -> Option<&Arc<str>> {
        self.profile.instance_id.as_ref()
    }

    fn client(&self) -> (&str, &str) {
        (&self.profile.client_id, &self.profile.client_host)
    }
}

#[derive(Debug, Default)]
pub struct Members {
    roster: Roster<Member>,
    /// How many members offer each protocol.
    support: Tally<Arc<str>>,
    bytes: usize,
    assignment_bytes: usize,
    pub sessions: Timers,
    /// Parked requests, by member id.
    pub joins: BTreeMap<Arc<str>, Reply<Result<Joined, JoinRefusal>>>,
    pub syncs: BTreeMap<Arc<str>, Reply<Result<Synced, ErrorCode>>>,
}

/// For reading only, since the counts follow every change.
impl Deref for Members {
    type Target = Roster<Member>;

    fn deref(&self) -> &Self::Target {
        &self.roster
    }
}

impl Members {
    /// The sum of their [`Profile::bytes`].
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn assignment_bytes(&self) -> usize {
        self.assignment_bytes
    }

    /// Not for changing a profile or an assignment, which the counts follow.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Member> {
        self.roster.iter_mut()
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Member> {
        self.roster.get_mut(id)
    }

    /// Members that are left out get empty bytes.
    pub fn assign(&mut self, assignments: &[(&str, &[u8])]) {
        for member in self.iter_mut() {
            member.assignment = Bytes::new();
        }
        for &(id, share) in assignments {
            if let Some(member) = self.get_mut(id) {
                member.assignment = Bytes::copy_from_slice(share);
            }
        }
        self.assignment_bytes = self.iter().map(|member| member.assignment.len()).sum();
    }

    pub fn insert(&mut self, member: Member) {
        for (name, _) in &member.profile.protocols {
            self.support.add(name.clone());
        }
        self.bytes += member.profile.bytes();
        self.assignment_bytes += member.assignment.len();
        self.roster.insert(member);
    }

    /// Ends a member's session, and answers whatever it has parked with `error`.
    pub fn remove(&mut self, id: &str, error: ErrorCode) -> Option<Member> {
        let member = self.roster.remove(id)?;
        for (name, _) in &member.profile.protocols {
            self.support.remove(name);
        }
        self.bytes -= member.profile.bytes();
        self.assignment_bytes -= member.assignment.len();
        self.sessions.cancel(id);
        if let Some(reply) = self.joins.remove(id) {
            reply.send(Err(error.into()));
        }
        if let Some(reply) = self.syncs.remove(id) {
            reply.send(Err(error));
        }
        Some(member)
    }

    /// Removes every member for which `absent` holds, and says how many that was.
    pub fn remove_where(&mut self, absent: impl Fn(&Self, &Member) -> bool) -> usize {
        let absentees = self.iter().filter(|member| absent(self, member));
        let ids: Vec<_> = absentees.map(|member| member.id.clone()).collect();
        for id in &ids {
            self.remove(id, ErrorCode::UnknownMemberId);
        }
        ids.len()
    }

    /// Starts a member's session timeout afresh.
    pub fn renew(&mut self, id: &str, now: Instant) {
        if let Some(member) = self.roster.get(id) {
            let lapses = now + member.profile.session_timeout;
            self.sessions.set(&member.id, lapses);
        }
    }

    pub fn rebalance_timeout(&self) -> Duration {
        let timeouts = self.iter().map(|member| member.profile.rebalance_timeout);
        timeouts.max().unwrap_or_default()
    }

    pub fn all_support(&self, protocol: &str) -> bool {
        self.support.get(protocol) == self.len()
    }

    /// Each member votes for the first of its protocols that all support.
    pub fn elect_protocol(&self) -> Option<Arc<str>> {
        let mut votes = BTreeMap::<&Arc<str>, usize>::new();
        for member in self.iter() {
            let mut names = member.profile.protocols.iter().map(|(name, _)| name);
            let choice = names.find(|name| self.all_support(name))?;
            *votes.entry(choice).or_default() += 1;
        }
        let (winner, _) = votes.into_iter().max_by_key(|&(_, votes)| votes)?;
        Some(winner.clone())
    }
}
