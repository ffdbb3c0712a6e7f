//! ConsumerGroupHeartbeat: the one request by which a member joins, stays, changes and leaves.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use super::admission::Admission;
use super::members::{Member, Profile};
use super::reconcile::Progress;
use super::subscription::Subscription;
use super::{ConsumerGroup, Kind};
use crate::config::Assignor;
use crate::coordinator::group::classic::{Identity, client_host, short_client_id};
use crate::coordinator::group::rules::{Context, NAME_BYTES_MAX, Rules};
use crate::coordinator::group::shares::Share;
use crate::coordinator::runtime::Step;
use crate::types::{ErrorCode, Refusal};

/// A member that waits for partitions is asked back this soon, since it learns of them only by
/// asking. librdkafka also takes the interval as its request's time-out, so less would be fragile.
const WAITING_INTERVAL: Duration = Duration::from_secs(1);

/// Whatever is `None` is as it was.
#[derive(Debug)]
pub struct Heartbeat<'a> {
    pub identity: Identity<'a>,
    pub epoch: i32,
    pub client_id: &'a str,
    pub client_host: IpAddr,
    pub rack: Option<&'a str>,
    pub rebalance_timeout: Option<Duration>,
    pub topics: Option<Vec<&'a str>>,
    pub pattern: Option<&'a str>,
    pub assignor: Option<&'a str>,
    pub owned: Option<Share>,
}

/// The answer to a [`Heartbeat`].
#[derive(Debug, PartialEq)]
pub struct Standing {
    pub epoch: i32,
    pub interval: Duration,
    /// `None` if the member knows it.
    pub assignment: Option<Share>,
}

impl Heartbeat<'_> {
    pub const JOIN: i32 = 0;
    pub const LEAVE: i32 = -1;
    /// A static member goes, and its partitions are kept for its return.
    pub const PAUSE: i32 = -2;

    /// The checks that need no group.
    pub(in crate::coordinator::group) fn check(
        &self,
        group: &str,
        rules: &Rules,
    ) -> Result<(), Refusal> {
        let invalid = |message: String| Err(Refusal::new(ErrorCode::InvalidRequest, message));
        let (member_id, instance_id) = (self.identity.member_id, self.identity.instance_id);
        for (field, name) in [
            ("MemberId", Some(member_id)),
            ("GroupId", Some(group)),
            ("InstanceId", instance_id),
            ("RackId", self.rack),
        ] {
            if name.is_some_and(|name| name.trim().is_empty()) {
                return invalid(format!("{field} can't be empty."));
            }
        }
        let names = self.topics.iter().flatten().copied();
        let mut names = names.chain([member_id]).chain(instance_id).chain(self.rack);
        if names.any(|name| name.len() > NAME_BYTES_MAX) {
            return invalid(format!("A name is longer than {NAME_BYTES_MAX} bytes."));
        }
        let fault = match self.epoch {
            Self::JOIN if self.rebalance_timeout.is_none() => "A join needs RebalanceTimeoutMs.",
            Self::JOIN if !self.owned.as_ref().is_some_and(Share::is_empty) => {
                "A join needs an empty list of TopicPartitions."
            }
            Self::JOIN if !self.subscribes() => {
                "A join needs SubscribedTopicNames or SubscribedTopicRegex."
            }
            Self::PAUSE if instance_id.is_none() => "Only a static member can leave with epoch -2.",
            ..Self::PAUSE => "MemberEpoch is invalid.",
            _ => return self.assignor(rules).map(drop),
        };
        invalid(fault.into())
    }

    fn assignor(&self, rules: &Rules) -> Result<Option<Assignor>, Refusal> {
        let offered = &rules.consumer().assignors;
        let find = |name| {
            let found = Assignor::named(name).filter(|it| offered.contains(it));
            found.ok_or_else(|| {
                let names = Vec::from_iter(offered.iter().map(|it| it.name())).join(", ");
                let message = format!("There is no assignor {name:?}, only {names}.");
                Refusal::new(ErrorCode::UnsupportedAssignor, message)
            })
        };
        self.assignor.map(find).transpose()
    }

    fn subscribes(&self) -> bool {
        self.topics.is_some() || self.pattern.is_some()
    }

    /// A member says everything again after an error, when it may have missed an answer.
    fn is_full(&self) -> bool {
        self.rebalance_timeout.is_some() && self.subscribes() && self.owned.is_some()
    }

    fn describes_member(&self) -> bool {
        self.subscribes()
            || self.rebalance_timeout.is_some()
            || self.rack.is_some()
            || self.assignor.is_some()
    }

    /// `old`, with what this request changes.
    fn profile(&self, old: &Profile, rules: &Rules) -> Result<Profile, Refusal> {
        let pattern = self.pattern.or(old.subscription.pattern.as_deref());
        let old_names = old.subscription.names.iter().map(|name| &**name);
        Ok(Profile {
            instance_id: (self.identity.instance_id.map(Arc::from)).or(old.instance_id.clone()),
            rack: self.rack.map(Arc::from).or(old.rack.clone()),
            client_id: short_client_id(self.client_id).into(),
            client_host: client_host(self.client_host),
            subscription: Arc::new(match &self.topics {
                Some(names) => Subscription::new(names.iter().copied(), pattern),
                None => Subscription::new(old_names, pattern),
            }),
            rebalance_timeout: self.rebalance_timeout.unwrap_or(old.rebalance_timeout),
            assignor: self.assignor(rules)?.or(old.assignor),
            classic: None,
        })
    }

    /// Whether it follows from where the member stands.
    fn check_epoch(&self, member: &Member) -> Result<(), Refusal> {
        let holding = &member.holding;
        let is_assigned = |partition| holding.assigned.contains_key(&partition);
        let missed_the_answer = || {
            self.epoch == holding.previous_epoch
                && (self.owned.as_ref()).is_some_and(|owned| owned.iter().all(is_assigned))
        };
        if self.epoch == holding.epoch || missed_the_answer() {
            return Ok(());
        }
        let message = format!(
            "The member's epoch is {}, not {}. It must give up its partitions and join again.",
            holding.epoch, self.epoch
        );
        Err(Refusal::new(ErrorCode::FencedMemberEpoch, message))
    }
}

impl ConsumerGroup {
    pub fn heartbeat(
        &mut self,
        beat: &Heartbeat,
        cx: &Context,
        step: &mut Step,
    ) -> Result<Standing, Refusal> {
        let (id, admission) = match beat.epoch {
            Heartbeat::JOIN => {
                let admission = self.admit_join(beat, cx)?;
                (admission.id.clone(), Some(admission))
            }
            ..=Heartbeat::LEAVE => return self.bid_farewell(beat, step),
            _ => self.admit_member(beat, cx)?,
        };
        let resubscribed = admission.is_some_and(|it| self.enrol(it, cx, step));
        self.assign_if_due(cx, step);
        let heard_epoch = self.members.known(&id).holding.epoch;
        let changed = self.reconcile(&id, beat.owned.as_ref(), resubscribed, cx.image, step);

        // librdkafka repeats a heartbeat that timed out as it was, and not in full. So an assignment
        // is sent until it is confirmed, or its partitions could stay unread for good.
        let member = self.members.known(&id);
        let confirmed = match &beat.owned {
            _ if self.kind == Kind::Share => beat.epoch == heard_epoch,
            Some(owned) => owned.iter().eq(member.holding.assigned.keys().copied()),
            None => member.confirmed && !changed,
        };
        self.members.set_confirmed(&id, confirmed);

        let config = cx.config(&self.id, self.kind);
        (self.members.sessions).set(&id, step.now + config.session_timeout);
        let holding = &self.members.known(&id).holding;
        let waits = holding.progress == Progress::Waiting
            || (self.epoch != self.assignment_epoch && !self.starved);
        Ok(Standing {
            epoch: holding.epoch,
            interval: match waits {
                true => config.heartbeat_interval.min(WAITING_INTERVAL),
                false => config.heartbeat_interval,
            },
            assignment: (changed || !confirmed || beat.is_full()).then(|| holding.share()),
        })
    }

    /// Whether this join would be taken.
    pub fn check_join(&self, beat: &Heartbeat, cx: &Context) -> Result<(), Refusal> {
        self.admit_join(beat, cx).map(drop)
    }

    fn admit_join(&self, beat: &Heartbeat, cx: &Context) -> Result<Admission, Refusal> {
        let known = self.predecessor(beat.identity)?;
        // A classic member has no way to release its instance id.
        if let Some(holder) = known.filter(|it| &*it.id != beat.identity.member_id)
            && holder.holding.epoch != Heartbeat::PAUSE
            && !holder.profile.is_classic()
        {
            let message = format!("Member {:?} still has this instance id.", holder.id);
            return Err(Refusal::new(ErrorCode::UnreleasedInstanceId, message));
        }
        // A join says all there is, but a member stays static for life.
        let blank = Profile {
            instance_id: known.and_then(|it| it.profile.instance_id.clone()),
            ..Profile::default()
        };
        let profile = beat.profile(&blank, cx.rules)?;
        self.admit(beat.identity.member_id.into(), profile, known, cx)
    }

    /// Returns the member's id, and an admission if it has changed.
    fn admit_member(
        &self,
        beat: &Heartbeat,
        cx: &Context,
    ) -> Result<(Arc<str>, Option<Admission>), Refusal> {
        let member = self.members.identify(beat.identity)?;
        if member.profile.is_classic() {
            return Err(ErrorCode::UnknownMemberId.into());
        }
        beat.check_epoch(member)?;
        let profile = (beat.describes_member()).then(|| beat.profile(&member.profile, cx.rules));
        let changed = profile.transpose()?.filter(|it| *it != member.profile);
        let admission = changed.map(|it| self.admit(member.id.clone(), it, Some(member), cx));
        Ok((member.id.clone(), admission.transpose()?))
    }

    fn bid_farewell(&mut self, beat: &Heartbeat, step: &mut Step) -> Result<Standing, Refusal> {
        let member = self.members.identify(beat.identity)?;
        let id = member.id.clone();
        if beat.epoch == Heartbeat::PAUSE && !member.profile.is_classic() {
            // Its session runs on, and is how long the partitions wait for it.
            let paused = member.holding.handed_over(Heartbeat::PAUSE);
            self.members.set_holding(&id, paused);
            self.members.deadlines.cancel(&id);
            self.store_holding(&id, step);
        } else {
            self.expel(&id, "left", step);
        }
        Ok(Standing {
            epoch: beat.epoch,
            interval: Duration::ZERO,
            assignment: None,
        })
    }
}
