//! A group's members, with the running counts that keep a request's cost apart from their number.

use std::mem;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use super::reconcile::{Holding, Progress};
use super::subscription::{Subscription, Subscriptions};
use crate::config::Assignor;
use crate::coordinator::group::classic::Protocols;
use crate::coordinator::group::roster::{Listed, Roster};
use crate::coordinator::group::rules::MEMBER_BYTES;
use crate::coordinator::group::shares::Share;
use crate::coordinator::group::tally::Tally;
use crate::coordinator::timers::Timers;
use crate::metadata::Image;
use crate::types::PartitionId;

/// What a member has said of itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub instance_id: Option<Arc<str>>,
    pub rack: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub subscription: Arc<Subscription>,
    pub(super) rebalance_timeout: Duration,
    pub(super) assignor: Option<Assignor>,
    pub(super) classic: Option<Classic>,
}

/// What only a member that speaks the classic protocol has.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Classic {
    pub session_timeout: Duration,
    /// Never empty.
    pub protocols: Protocols,
}

impl Profile {
    pub fn is_classic(&self) -> bool {
        self.classic.is_some()
    }

    pub(super) fn protocols(&self) -> impl Iterator<Item = &(Arc<str>, bytes::Bytes)> {
        self.classic.iter().flat_map(|classic| &classic.protocols)
    }

    /// About what the member with this id takes in memory, without its partitions.
    pub(super) fn bytes(&self, id: &str) -> usize {
        let names = self.instance_id.iter().chain(&self.rack);
        let names = names.chain([&self.client_id]).map(|name| name.len());
        let protocols = self.protocols().map(|(name, data)| name.len() + data.len());
        let variable: usize = names.chain(protocols).sum();
        MEMBER_BYTES + id.len() + variable + self.subscription.text_bytes()
    }
}

#[derive(Debug, PartialEq)]
pub struct Member {
    pub id: Arc<str>,
    pub profile: Profile,
    /// What the last assignment gave it.
    pub target: Share,
    pub holding: Holding,
    /// It has said that it owns just what it is assigned. This is not stored.
    pub confirmed: bool,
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
    /// Counts only the members that name an assignor.
    votes: Tally<Assignor>,
    classic: usize,
    /// How many of the classic members offer each protocol.
    support: Tally<Arc<str>>,
    /// A count, since a classic leader may have given a partition to several members.
    owners: Tally<PartitionId>,
    /// The epochs of the members that have nothing to give up or to wait for.
    stable: Tally<i32>,
    bytes: usize,
    pub subscriptions: Subscriptions,
    pub sessions: Timers,
    /// By when a member must have given up its partitions, or if classic, joined or synced.
    pub deadlines: Timers,
}

/// For reading only, since the counts follow every change.
impl Deref for Members {
    type Target = Roster<Member>;

    fn deref(&self) -> &Self::Target {
        &self.roster
    }
}

impl Members {
    pub fn bytes(&self) -> usize {
        self.bytes + self.subscriptions.bytes()
    }

    /// For an id that the caller has just seen.
    pub fn known(&self, id: &str) -> &Member {
        self.get(id).expect("a known member")
    }

    pub fn votes_for(&self, assignor: Assignor) -> usize {
        self.votes.get(&assignor)
    }

    pub fn are_all_classic(&self) -> bool {
        self.classic == self.len()
    }

    /// Whether every classic member offers it.
    pub fn all_support(&self, protocol: &str) -> bool {
        self.support.get(protocol) == self.classic
    }

    pub fn owners(&self, partition: PartitionId) -> usize {
        self.owners.get(&partition)
    }

    pub fn stable_at(&self, epoch: i32) -> usize {
        self.stable.get(&epoch)
    }

    pub fn insert(&mut self, mut member: Member, image: &Image) {
        self.count_profile(&member.id, &mut member.profile, image);
        self.count_holding(&member.holding);
        self.roster.insert(member);
    }

    pub fn remove(&mut self, id: &str) -> Member {
        let member = self.roster.remove(id).expect("a known member");
        self.discount_profile(id, &member.profile);
        self.discount_holding(&member.holding);
        self.sessions.cancel(id);
        self.deadlines.cancel(id);
        member
    }

    /// The instance id must stay the same. Returns the old profile.
    pub fn set_profile(&mut self, id: &str, mut profile: Profile, image: &Image) -> Profile {
        self.count_profile(id, &mut profile, image);
        let old = mem::replace(&mut self.known_mut(id).profile, profile);
        self.discount_profile(id, &old);
        old
    }

    pub fn set_holding(&mut self, id: &str, holding: Holding) {
        self.count_holding(&holding);
        let old = mem::replace(&mut self.known_mut(id).holding, holding);
        self.discount_holding(&old);
    }

    pub fn set_target(&mut self, id: &str, target: Share) {
        self.known_mut(id).target = target;
    }

    pub fn set_confirmed(&mut self, id: &str, confirmed: bool) {
        self.known_mut(id).confirmed = confirmed;
    }

    fn known_mut(&mut self, id: &str) -> &mut Member {
        self.roster.get_mut(id).expect("a known member")
    }

    fn count_profile(&mut self, id: &str, profile: &mut Profile, image: &Image) {
        profile.subscription = (self.subscriptions).add(profile.subscription.clone(), image);
        profile.assignor.inspect(|&vote| self.votes.add(vote));
        (profile.protocols()).for_each(|(name, _)| self.support.add(name.clone()));
        self.classic += usize::from(profile.is_classic());
        self.bytes += profile.bytes(id);
    }

    fn discount_profile(&mut self, id: &str, profile: &Profile) {
        self.subscriptions.remove(&profile.subscription);
        profile.assignor.inspect(|vote| self.votes.remove(vote));
        (profile.protocols()).for_each(|(name, _)| self.support.remove(name));
        self.classic -= usize::from(profile.is_classic());
        self.bytes -= profile.bytes(id);
    }

    fn count_holding(&mut self, holding: &Holding) {
        holding.owned().for_each(|it| self.owners.add(it));
        if holding.progress == Progress::Stable {
            self.stable.add(holding.epoch);
        }
    }

    fn discount_holding(&mut self, holding: &Holding) {
        holding.owned().for_each(|it| self.owners.remove(&it));
        if holding.progress == Progress::Stable {
            self.stable.remove(&holding.epoch);
        }
    }
}
