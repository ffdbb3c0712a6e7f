//! Taking in a member, or a change to one, in either protocol. All that can refuse comes first.

use std::sync::Arc;

use super::ConsumerGroup;
use super::members::{Member, Profile};
use super::reconcile::Holding;
use super::subscription::Subscription;
use crate::coordinator::group::classic::Identity;
use crate::coordinator::group::rules::Context;
use crate::coordinator::group::shares::Share;
use crate::coordinator::runtime::Step;
use crate::types::{ErrorCode, Refusal};

/// A member that the group has room for.
pub(super) struct Admission {
    pub id: Arc<str>,
    profile: Profile,
    /// Its own id if it is a member already, or that of the static member whose place it takes.
    replaces: Option<Arc<str>>,
}

impl ConsumerGroup {
    /// The member whose place a join would take, which may be the one that sends it.
    pub(super) fn predecessor(&self, identity: Identity) -> Result<Option<&Member>, Refusal> {
        let namesake = self.members.get(identity.member_id);
        let Some(instance_id) = identity.instance_id else {
            return Ok(namesake);
        };
        if namesake.is_some_and(|it| it.profile.instance_id.as_deref() != Some(instance_id)) {
            let message = "A member cannot change its instance id.";
            return Err(Refusal::new(ErrorCode::InvalidRequest, message));
        }
        Ok(self.members.by_instance(instance_id))
    }

    pub(super) fn admit(
        &self,
        id: Arc<str>,
        profile: Profile,
        replaces: Option<&Member>,
        cx: &Context,
    ) -> Result<Admission, Refusal> {
        let full = |message: String| Err(Refusal::new(ErrorCode::GroupMaxSizeReached, message));
        let members_max = cx.rules.members_max_of(self.kind);
        if replaces.is_none() && self.members.len() >= members_max {
            return full(format!("The group is full, with {members_max} members."));
        }
        let added = (self.members.subscriptions).estimate(&profile.subscription, cx.image)?;
        let bytes = profile.bytes(&id) + added.bytes + self.growth(added.partitions);
        let old_bytes = replaces.map(|old| old.profile.bytes(&old.id));
        if !cx.rules.memory.admits(bytes, old_bytes) {
            return full(
                "The broker has no memory for more members or subscriptions: raise \
                 klamm.memory.bytes."
                    .into(),
            );
        }
        Ok(Admission {
            id,
            profile,
            replaces: replaces.map(|old| old.id.clone()),
        })
    }

    /// Returns whether the member's subscription changed.
    pub(super) fn enrol(&mut self, admission: Admission, cx: &Context, step: &mut Step) -> bool {
        let Admission {
            id,
            profile,
            replaces,
        } = admission;
        let assignor = self.assignor(cx);
        let old_subscription = match replaces {
            Some(old_id) if old_id == id => {
                let old = self.members.set_profile(&id, profile, cx.image);
                if old != self.members.known(&id).profile {
                    self.store_profile(&id, step);
                }
                old.subscription
            }
            Some(old_id) => {
                let old = self.remove(&old_id, step);
                let holding = old.holding.handed_over(0);
                self.add(&id, profile, old.target, holding, cx, step);
                old.profile.subscription
            }
            None => {
                self.add(&id, profile, Share::default(), Holding::default(), cx, step);
                Arc::new(Subscription::default())
            }
        };
        let resubscribed = old_subscription != self.members.known(&id).profile.subscription;
        if std::mem::take(&mut self.inherited_target)
            || resubscribed
            || assignor != self.assignor(cx)
        {
            self.next_epoch(step);
        }
        resubscribed
    }

    /// Its holding is stored when it is reconciled, which an epoch of 0 makes certain.
    fn add(
        &mut self,
        id: &Arc<str>,
        profile: Profile,
        target: Share,
        holding: Holding,
        cx: &Context,
        step: &mut Step,
    ) {
        tracing::info!(group = ?self.id, member = ?id, "a member joined");
        let inherits = !target.is_empty();
        let member = Member {
            id: id.clone(),
            profile,
            target,
            holding,
            confirmed: false,
        };
        self.members.insert(member, cx.image);
        self.store_profile(id, step);
        if inherits {
            self.store_target(id, step);
        }
    }

    /// Frees a member's partitions for the others.
    pub(super) fn expel(&mut self, id: &str, reason: &str, step: &mut Step) {
        tracing::info!(group = ?self.id, member = ?id, "a member {reason}");
        self.remove(id, step);
        self.next_epoch(step);
    }

    fn remove(&mut self, id: &str, step: &mut Step) -> Member {
        super::record::erase_member(&self.id, id, step.records);
        self.members.remove(id)
    }
}
