//! What others may learn of a classic group.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::members::Member;
use super::{ClassicGroup, Phase};
use crate::coordinator::group::GroupState;
use crate::coordinator::group::embedded::{CONSUMER, Subscription};
use crate::coordinator::group::roster::Listed;
use crate::diagnosis::{Process, Split};

#[derive(Debug, PartialEq)]
pub struct Description {
    pub state: GroupState,
    pub protocol_type: Arc<str>,
    /// This and the members' metadata and assignments are empty unless the group is stable.
    pub protocol: Arc<str>,
    pub members: Vec<MemberDescription>,
}

#[derive(Debug, PartialEq)]
pub struct MemberDescription {
    pub id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub metadata: Bytes,
    pub assignment: Bytes,
}

impl ClassicGroup {
    pub fn describe(&self) -> Description {
        let stable = matches!(self.phase, Phase::Stable);
        let shown = |bytes: Option<&Bytes>| bytes.filter(|_| stable).cloned().unwrap_or_default();
        let members = self.members.iter().map(|member| MemberDescription {
            id: member.id.clone(),
            instance_id: member.profile.instance_id.clone(),
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.client_host.clone(),
            metadata: shown(self.metadata_of(member)),
            assignment: shown(Some(&member.assignment)),
        });
        Description {
            state: self.state(),
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone().filter(|_| stable).unwrap_or_default(),
            members: members.collect(),
        }
    }

    /// Whether it has members, and they are something other than consumers.
    pub fn has_foreign_members(&self) -> bool {
        !self.members.is_empty() && &*self.protocol_type != CONSUMER
    }

    /// The topics that its members read, or `None` if there is no telling.
    pub fn subscribed_topics(&self) -> Option<BTreeSet<&str>> {
        if self.has_foreign_members() {
            return None;
        }
        let mut topics = BTreeSet::new();
        for member in self.members.iter() {
            // A newcomer need not offer the protocol of the generation that it is ending.
            let preferred = member.profile.protocols.first().map(|(_, data)| data);
            topics.extend(Subscription::topics(self.metadata_of(member).or(preferred)?).ok()?);
        }
        Some(topics)
    }

    /// `None` if the consumers of the current generation all subscribe alike.
    pub fn split(&self) -> Option<Split> {
        let metadata = self.members.iter().filter_map(|it| self.metadata_of(it));
        if self.has_foreign_members() || Subscription::are_alike(metadata.map(|it| &it[..])) {
            return None;
        }
        Split::among(self.members.iter().filter_map(|member| {
            let topics = Subscription::topics(self.metadata_of(member)?).ok()?;
            Some((member.process(), BTreeSet::from_iter(topics)))
        }))
    }

    pub fn holder(&self, instance_id: &str) -> Option<Process> {
        self.members.by_instance(instance_id).map(Member::process)
    }

    /// Member ids, with the time since each one's session was last renewed.
    pub fn silences(&self, now: Instant) -> impl Iterator<Item = (Arc<str>, Duration)> {
        self.members.iter().filter_map(move |member| {
            let lapses = self.members.sessions.get(&member.id)?;
            let silence = (now + member.profile.session_timeout).saturating_duration_since(lapses);
            Some((member.id.clone(), silence))
        })
    }
}
