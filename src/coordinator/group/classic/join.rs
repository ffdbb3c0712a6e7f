//! JoinGroup: who is let in, and whether that takes a rebalance.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use uuid::Uuid;

use super::members::{Member, Profile, Protocols};
use super::{ClassicGroup, Identity, PENDING_BYTES, Phase};
use crate::coordinator::group::rules::{
    Context, GROUP_BYTES_MAX, MEMBER_BYTES, MEMBERS_MAX, NAME_BYTES_MAX, PROTOCOLS_MAX, Rules,
};
use crate::coordinator::runtime::{Parked, Reply, Step};
use crate::types::ErrorCode;

/// How long a new member's first join stays parked. A client that gives up and tries again leaves
/// a member behind each time, which nothing else would remove before the rebalance ends.
const NEW_MEMBER_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub struct Join<'a> {
    pub identity: Identity<'a>,
    pub client_id: &'a str,
    pub client_host: IpAddr,
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
    pub protocol_type: &'a str,
    /// Names and metadata, the preferred first.
    pub protocols: Vec<(&'a str, &'a [u8])>,
    /// Whether the client can be sent away to come back with a member id (KIP-394).
    pub accepts_member_id: bool,
    /// Whether it can lead without assigning (KIP-814).
    pub can_skip_assignment: bool,
    /// Goes into the member id, should it need one.
    pub nonce: Uuid,
}

#[derive(Debug, PartialEq)]
pub struct Joined {
    pub member_id: Arc<str>,
    pub generation: i32,
    pub protocol_type: Arc<str>,
    pub protocol: Arc<str>,
    pub leader: Arc<str>,
    pub skip_assignment: bool,
    /// Only the leader is told.
    pub members: Vec<JoinedMember>,
}

#[derive(Debug, PartialEq)]
pub struct JoinedMember {
    pub id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub metadata: Bytes,
}

#[derive(Debug, PartialEq)]
pub enum JoinRefusal {
    /// The client is to join again with this id.
    MemberIdRequired(Arc<str>),
    Error(ErrorCode),
}

impl From<ErrorCode> for JoinRefusal {
    fn from(code: ErrorCode) -> Self {
        Self::Error(code)
    }
}

type Outcome = Result<Joined, JoinRefusal>;

/// What a join is to the group.
enum Arrival {
    /// A stranger that must first come back with the id it is given.
    Stranger,
    Newcomer(Arc<str>),
    Member(Arc<str>),
    /// A new process under the instance id of this member.
    Successor(Arc<str>),
}

impl Join<'_> {
    /// The checks that need no group.
    pub(in crate::coordinator::group) fn check(&self, rules: &Rules) -> Result<(), ErrorCode> {
        let mut names = (self.protocols.iter().map(|&(name, _)| name))
            .chain(self.identity.instance_id)
            .chain([self.protocol_type]);
        if !rules.session_timeout.contains(&self.session_timeout) {
            Err(ErrorCode::InvalidSessionTimeout)
        } else if self.protocols.len() > PROTOCOLS_MAX
            || names.any(|name| name.len() > NAME_BYTES_MAX)
        {
            Err(ErrorCode::InvalidRequest)
        } else {
            Ok(())
        }
    }

    pub(in crate::coordinator::group) fn new_member_id(&self) -> Arc<str> {
        let name = self
            .identity
            .instance_id
            .unwrap_or(short_client_id(self.client_id));
        format!("{name}-{}", self.nonce).into()
    }

    /// Copies what it keeps, since the request's bytes pin its whole frame.
    pub(in crate::coordinator::group) fn profile(&self) -> Profile {
        let mut protocols = Protocols::new();
        for &(name, metadata) in &self.protocols {
            if protocols.iter().all(|(earlier, _)| &**earlier != name) {
                protocols.push((name.into(), Bytes::copy_from_slice(metadata)));
            }
        }
        Profile {
            instance_id: self.identity.instance_id.map(Arc::from),
            client_id: short_client_id(self.client_id).into(),
            client_host: client_host(self.client_host),
            session_timeout: self.session_timeout,
            rebalance_timeout: self.rebalance_timeout,
            protocols,
        }
    }
}

pub fn short_client_id(client_id: &str) -> &str {
    &client_id[..client_id.floor_char_boundary(NAME_BYTES_MAX)]
}

/// As Java prints an address, which tools that read this field expect.
pub fn client_host(address: IpAddr) -> Arc<str> {
    format!("/{}", address.to_canonical()).into()
}

impl ClassicGroup {
    pub fn join(
        &mut self,
        join: &Join,
        cx: &Context,
        step: &mut Step,
    ) -> Result<Parked<Outcome>, ErrorCode> {
        let arrival = self.recognise(join)?;
        let profile = join.profile();
        self.check_room(&arrival, &profile, cx.rules)?;
        let (reply, parked) = Reply::new();
        match arrival {
            Arrival::Stranger => {
                let id = join.new_member_id();
                self.pending.set(&id, step.now + join.session_timeout);
                reply.send(Err(JoinRefusal::MemberIdRequired(id)));
            }
            Arrival::Newcomer(id) => {
                if self.members.is_empty() {
                    self.protocol_type = join.protocol_type.into();
                }
                self.add(id, profile, reply, step);
                self.welcome(cx.rules, step);
            }
            Arrival::Member(id) => self.rejoin(id, profile, reply, step),
            Arrival::Successor(old_id) => self.succeed(&old_id, join, profile, reply, step),
        }
        Ok(parked)
    }

    fn recognise(&self, join: &Join) -> Result<Arrival, ErrorCode> {
        let mut names = join.protocols.iter().map(|&(name, _)| name);
        let compatible = if self.members.is_empty() {
            !join.protocol_type.is_empty() && !join.protocols.is_empty()
        } else {
            join.protocol_type == &*self.protocol_type
                && names.any(|name| self.members.all_support(name))
        };
        if !compatible {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        Ok(match (join.identity.member_id, join.identity.instance_id) {
            ("", None) if join.accepts_member_id => Arrival::Stranger,
            ("", instance_id) => match instance_id.and_then(|id| self.members.by_instance(id)) {
                Some(member) => Arrival::Successor(member.id.clone()),
                None => Arrival::Newcomer(join.new_member_id()),
            },
            (id, None) if self.pending.contains(id) => Arrival::Newcomer(id.into()),
            _ => Arrival::Member(self.members.identify(join.identity)?.id.clone()),
        })
    }

    fn check_room(
        &self,
        arrival: &Arrival,
        profile: &Profile,
        rules: &Rules,
    ) -> Result<(), ErrorCode> {
        // Members that have not rejoined may be gone, and a rebalance is how they are replaced.
        let seats_taken = match self.phase {
            Phase::Preparing { .. } => self.members.joins.len(),
            _ => self.members.len(),
        };
        let no_seat = seats_taken >= rules.members_max;
        let (full, replaced) = match arrival {
            Arrival::Stranger => (no_seat || self.pending.len() >= MEMBERS_MAX, None),
            Arrival::Newcomer(_) => (no_seat || self.members.len() >= MEMBERS_MAX, None),
            Arrival::Member(id) | Arrival::Successor(id) => {
                let collecting = matches!(self.phase, Phase::Preparing { .. });
                let unseated = collecting && !self.members.joins.contains_key(id);
                (no_seat && unseated, self.members.get(id))
            }
        };
        let freed = replaced.map_or(0, |member| member.profile.bytes());
        let fits_node = match arrival {
            Arrival::Stranger => rules.memory.admits(PENDING_BYTES, None),
            Arrival::Newcomer(_) => rules.memory.admits(MEMBER_BYTES + profile.bytes(), None),
            _ => rules.memory.admits(profile.bytes(), Some(freed)),
        };
        if full || !fits_node || self.members.bytes() - freed + profile.bytes() > GROUP_BYTES_MAX {
            return Err(ErrorCode::GroupMaxSizeReached);
        }
        Ok(())
    }

    fn add(&mut self, id: Arc<str>, profile: Profile, reply: Reply<Outcome>, step: &Step) {
        self.pending.cancel(&id);
        self.leader.get_or_insert_with(|| id.clone());
        let gives_up = step.now + NEW_MEMBER_TIMEOUT;
        self.members.sessions.set(&id, gives_up);
        self.members.joins.insert(id.clone(), reply);
        self.members.insert(Member {
            id,
            profile,
            assignment: Bytes::new(),
            is_new: true,
            synced: false,
        });
    }

    fn rejoin(&mut self, id: Arc<str>, profile: Profile, reply: Reply<Outcome>, step: &mut Step) {
        let known = self.members.get(&id).expect("a recognised member");
        let unchanged = known.profile.protocols == profile.protocols;
        let lost_the_answer = match self.phase {
            Phase::Completing => unchanged,
            // A leader joins again when it wants to reassign, as after a topic has grown.
            Phase::Stable => unchanged && !self.is_leader(&id),
            Phase::Empty | Phase::Preparing { .. } => false,
        };
        if lost_the_answer {
            self.members.renew(&id, step.now);
            return reply.send(Ok(self.joined(&id)));
        }
        // A member stays static or dynamic for life, whatever a later request leaves out.
        let profile = Profile {
            instance_id: known.profile.instance_id.clone(),
            ..profile
        };
        self.replace(&id, &id, profile, ErrorCode::RebalanceInProgress, step);
        self.members.joins.insert(id.clone(), reply);
        self.rebalance(format_args!("{id:?} joined again"), step);
    }

    fn succeed(
        &mut self,
        old_id: &str,
        join: &Join,
        profile: Profile,
        reply: Reply<Outcome>,
        step: &mut Step,
    ) {
        let id = join.new_member_id();
        let old_leader = self.leader.clone().unwrap_or_default();
        self.replace(old_id, &id, profile, ErrorCode::FencedInstanceId, step);
        // Between join and sync the leader is assigning to the old id, so that takes a rebalance.
        if !matches!(self.phase, Phase::Stable) || self.members.elect_protocol() != self.protocol {
            self.members.joins.insert(id.clone(), reply);
            return self.rebalance(format_args!("{id:?} took over from {old_id:?}"), step);
        }
        self.store(step);
        let mut joined = self.joined(&id);
        if join.can_skip_assignment {
            joined.skip_assignment = self.is_leader(&id);
        } else {
            // An older client that learned it leads would assign, and a stable group ignores that.
            joined.leader = old_leader;
            joined.members.clear();
        }
        reply.send(Ok(joined));
    }

    /// Gives a member a new id and profile. What it had parked is answered with `error`.
    fn replace(
        &mut self,
        old_id: &str,
        id: &Arc<str>,
        profile: Profile,
        error: ErrorCode,
        step: &Step,
    ) {
        let old = self.members.remove(old_id, error);
        self.members.insert(Member {
            id: id.clone(),
            profile,
            // It is evidently alive, so it needs no limit on its first join.
            is_new: false,
            ..old.expect("a recognised member")
        });
        self.members.renew(id, step.now);
        if self.is_leader(old_id) {
            self.leader = Some(id.clone());
        }
    }

    /// The current generation, as a member is told of it.
    pub(super) fn joined(&self, member_id: &Arc<str>) -> Joined {
        let describe = |member: &Member| JoinedMember {
            id: member.id.clone(),
            instance_id: member.profile.instance_id.clone(),
            metadata: self.metadata_of(member).cloned().unwrap_or_default(),
        };
        Joined {
            member_id: member_id.clone(),
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone().unwrap_or_default(),
            leader: self.leader.clone().unwrap_or_default(),
            skip_assignment: false,
            members: if self.is_leader(member_id) {
                self.members.iter().map(describe).collect()
            } else {
                Vec::new()
            },
        }
    }

    pub(super) fn metadata_of<'a>(&self, member: &'a Member) -> Option<&'a Bytes> {
        member.profile.metadata(self.protocol.as_deref())
    }
}
