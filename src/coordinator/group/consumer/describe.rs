//! What others may learn of a consumer group.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ConsumerGroup;
use super::members::{Member, Profile};
use crate::config::Assignor;
use crate::coordinator::group::GroupState;
use crate::coordinator::group::roster::Listed;
use crate::coordinator::group::rules::Context;
use crate::coordinator::group::shares::{Share, TopicShare};
use crate::diagnosis::{self, Process, Split};

#[derive(Debug, PartialEq)]
pub struct Description {
    pub state: GroupState,
    pub epoch: i32,
    pub assignment_epoch: i32,
    pub assignor: Assignor,
    pub members: Vec<MemberDescription>,
}

#[derive(Debug, PartialEq)]
pub struct MemberDescription {
    pub id: Arc<str>,
    pub epoch: i32,
    pub profile: Profile,
    /// Includes what it has yet to give up.
    pub assignment: Vec<TopicShare>,
    pub target: Vec<TopicShare>,
}

impl ConsumerGroup {
    pub fn describe(&self, cx: &Context) -> Description {
        let members = self.members.iter().map(|member| MemberDescription {
            id: member.id.clone(),
            epoch: member.holding.epoch,
            profile: member.profile.clone(),
            assignment: Share::from_iter(member.holding.owned()).named(cx.image),
            target: member.target.named(cx.image),
        });
        Description {
            state: self.state(),
            epoch: self.epoch,
            assignment_epoch: self.assignment_epoch,
            assignor: self.assignor(cx),
            members: members.collect(),
        }
    }

    /// The topics that its members name, or that their patterns match.
    pub fn subscribed_topics(&self) -> BTreeSet<&str> {
        let subscriptions = self.members.subscriptions.iter();
        subscriptions.flat_map(|(_, topics)| topics).collect()
    }

    /// `None` if all members subscribe alike.
    pub fn split(&self) -> Option<Split> {
        if self.members.subscriptions.len() < 2 {
            return None;
        }
        let subscriptions = self.members.iter().map(|it| &it.profile.subscription);
        let labels = subscriptions.map(|it| it.pattern.as_deref().map(diagnosis::pattern_label));
        let labels = Vec::from_iter(labels);
        Split::among(self.members.iter().zip(&labels).map(|(member, label)| {
            let names = member.profile.subscription.names.iter().map(|it| &**it);
            (member.process(), names.chain(label.as_deref()).collect())
        }))
    }

    pub fn holder(&self, instance_id: &str) -> Option<Process> {
        self.members.by_instance(instance_id).map(Member::process)
    }

    /// Member ids, with the time since each one's session was last renewed.
    pub fn silences(&self, cx: &Context, now: Instant) -> Vec<(Arc<str>, Duration)> {
        let ids = self.members.iter().map(|member| &member.id);
        (ids.filter_map(|id| Some((id.clone(), self.silence(id, cx, now)?)))).collect()
    }

    pub fn silence(&self, id: &str, cx: &Context, now: Instant) -> Option<Duration> {
        let timeout = self.session_timeout(self.members.get(id)?, cx);
        Some((now + timeout).saturating_duration_since(self.members.sessions.get(id)?))
    }
}
