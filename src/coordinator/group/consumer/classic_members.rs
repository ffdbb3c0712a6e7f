//! Members that speak the classic protocol, in a group that has moved on to the new one.
//!
//! None of them leads. A join is a heartbeat that says what the member owns, a sync fetches the
//! result, and the generation is the member's epoch. Nothing is parked.

use std::sync::Arc;

use super::ConsumerGroup;
use super::members::{Classic, Member, Profile};
use super::reconcile::Progress;
use super::subscription::Subscription;
use crate::config::MigrationPolicy;
use crate::coordinator::fields::Malformed;
use crate::coordinator::group::classic::{self, Identity, Join, JoinRefusal, Joined, Sync, Synced};
use crate::coordinator::group::embedded::{self, CONSUMER};
use crate::coordinator::group::rules::{Context, MEMBER_ID_BYTES_MAX};
use crate::coordinator::group::shares::Share;
use crate::coordinator::runtime::Step;
use crate::metadata::Image;
use crate::types::ErrorCode;

impl Profile {
    /// Also returns what the member says that it owns.
    pub(super) fn of_classic(
        profile: classic::Profile,
        image: &Image,
    ) -> Result<(Self, Share), Malformed> {
        let (_, metadata) = profile.protocols.first().ok_or(Malformed)?;
        let embedded = embedded::Subscription::decode(metadata, image)?;
        let owned = embedded.owned;
        let profile = Self {
            instance_id: profile.instance_id,
            rack: embedded.rack.filter(|it| !it.is_empty()).map(Arc::from),
            client_id: profile.client_id,
            client_host: profile.client_host,
            subscription: Arc::new(Subscription::new(embedded.topics, None)),
            rebalance_timeout: profile.rebalance_timeout,
            assignor: None,
            classic: Some(Classic {
                session_timeout: profile.session_timeout,
                protocols: profile.protocols,
            }),
        };
        Ok((profile, owned))
    }

    /// A classic member is told that the group chose its own first choice.
    fn protocol(&self) -> Arc<str> {
        let first = self.protocols().next();
        first.map(|(name, _)| name.clone()).unwrap_or_default()
    }
}

impl ConsumerGroup {
    pub fn classic_join(
        &mut self,
        join: &Join,
        cx: &Context,
        step: &mut Step,
    ) -> Result<Result<Joined, JoinRefusal>, ErrorCode> {
        // They need a protocol in common for the day when only they are left.
        if cx.rules.consumer().migration == MigrationPolicy::Disabled
            || join.protocol_type != CONSUMER
            || !(join.protocols.iter()).any(|(name, _)| self.members.all_support(name))
        {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        let (id, known) = match (join.identity.member_id, join.identity.instance_id) {
            ("", None) if join.accepts_member_id => {
                return Ok(Err(JoinRefusal::MemberIdRequired(join.new_member_id())));
            }
            ("", instance_id) => {
                let holder = instance_id.and_then(|it| self.members.by_instance(it));
                (join.new_member_id(), holder)
            }
            // Ids that are handed out are not kept, so any that could be one is taken.
            (id, None) if id.len() <= MEMBER_ID_BYTES_MAX => (id.into(), self.members.get(id)),
            (id, _) => (id.into(), Some(self.members.identify(join.identity)?)),
        };
        let (mut profile, owned) = Profile::of_classic(join.profile(), cx.image)
            .or(Err(ErrorCode::InconsistentGroupProtocol))?;
        if let Some(known) = known {
            profile.instance_id = known.profile.instance_id.clone();
        }
        let admission = self.admit(id.clone(), profile, known, cx);
        let resubscribed = self.enrol(admission.map_err(|it| it.code)?, cx, step);
        self.assign_if_due(cx, step);
        self.reconcile(&id, Some(&owned), resubscribed, cx.image, step);

        (self.members.sessions).set(&id, step.now + join.session_timeout);
        if self.members.known(&id).holding.progress != Progress::Revoking {
            (self.members.deadlines).set(&id, step.now + join.rebalance_timeout);
        }
        let member = self.members.known(&id);
        Ok(Ok(Joined {
            generation: member.holding.epoch,
            protocol_type: CONSUMER.into(),
            protocol: member.profile.protocol(),
            member_id: id,
            leader: Arc::default(),
            skip_assignment: false,
            members: Vec::new(),
        }))
    }

    pub fn classic_sync(
        &mut self,
        sync: &Sync,
        cx: &Context,
        step: &Step,
    ) -> Result<Synced, ErrorCode> {
        let id = self.renew_classic(sync.identity, sync.generation, cx, step)?;
        let member = self.members.known(&id);
        let protocol = member.profile.protocol();
        sync.check_protocol(CONSUMER, Some(&protocol))?;
        let assignment = embedded::Assignment::encode(&member.holding.share().named(cx.image));
        // One that is revoking learns from this answer what to give up, and keeps its deadline.
        if member.holding.progress != Progress::Revoking {
            if member.holding.epoch != self.assignment_epoch {
                return Err(ErrorCode::RebalanceInProgress);
            }
            self.members.deadlines.cancel(&id);
        }
        Ok(Synced {
            protocol_type: CONSUMER.into(),
            protocol,
            assignment,
        })
    }

    pub fn classic_heartbeat(
        &mut self,
        identity: Identity,
        generation: i32,
        cx: &Context,
        step: &mut Step,
    ) -> Result<(), ErrorCode> {
        let id = self.renew_classic(identity, generation, cx, step)?;
        self.assign_if_due(cx, step);
        let member = self.members.known(&id);
        if !self.should_rejoin(member) {
            return Ok(());
        }
        let deadline = step.now + member.profile.rebalance_timeout;
        if !self.members.deadlines.contains(&id) {
            self.members.deadlines.set(&id, deadline);
        }
        Err(ErrorCode::RebalanceInProgress)
    }

    fn should_rejoin(&self, member: &Member) -> bool {
        let holding = &member.holding;
        let is_free = |it| holding.assigned.contains_key(&it) || self.members.owners(it) == 0;
        holding.epoch != self.assignment_epoch
            || match holding.progress {
                Progress::Stable => false,
                Progress::Revoking => true,
                // An eager consumer stops reading to join, so it waits until one join will do.
                Progress::Waiting => member.target.iter().all(is_free),
            }
    }

    fn renew_classic(
        &mut self,
        identity: Identity,
        generation: i32,
        cx: &Context,
        step: &Step,
    ) -> Result<Arc<str>, ErrorCode> {
        let member = self.members.identify(identity)?;
        if !member.profile.is_classic() {
            return Err(ErrorCode::UnknownMemberId);
        }
        if generation != member.holding.epoch {
            return Err(ErrorCode::IllegalGeneration);
        }
        let (id, timeout) = (member.id.clone(), self.session_timeout(member, cx));
        self.members.sessions.set(&id, step.now + timeout);
        Ok(id)
    }
}
