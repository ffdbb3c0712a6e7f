//! What the members of a share group ask of it.

use std::net::IpAddr;
use std::time::Duration;

use crate::coordinator::group::classic::Identity;
use crate::coordinator::group::consumer::{ConsumerGroup, Description, Heartbeat, Kind, Standing};
use crate::coordinator::group::membership::Membership;
use crate::coordinator::group::{GroupShard, Share, require_id};
use crate::coordinator::runtime::Step;
use crate::types::{ErrorCode, Refusal};

/// Whatever is `None` is as it was.
#[derive(Debug)]
pub struct ShareHeartbeat<'a> {
    pub member_id: &'a str,
    pub epoch: i32,
    pub client_id: &'a str,
    pub client_host: IpAddr,
    pub rack: Option<&'a str>,
    pub topics: Option<Vec<&'a str>>,
}

impl<'a> ShareHeartbeat<'a> {
    /// Refuses what Kafka does, in any request of a share group's member.
    pub fn check_member_id(id: &str) -> Result<(), Refusal> {
        const UUID_BYTES: usize = 36;
        let message = "Invalid member id in the request.";
        let fits = (1..=UUID_BYTES).contains(&id.len());
        (fits.then_some(())).ok_or_else(|| Refusal::new(ErrorCode::InvalidRequest, message))
    }

    /// As a consumer would send it that owns nothing, and so has nothing to give up.
    fn of_consumer(&self) -> Result<Heartbeat<'a>, Refusal> {
        Self::check_member_id(self.member_id)?;
        let invalid = |message: &'static str| Err(Refusal::new(ErrorCode::InvalidRequest, message));
        match self.epoch {
            Heartbeat::JOIN if self.topics.as_ref().is_none_or(Vec::is_empty) => {
                invalid("SubscribedTopicNames must be set in first request.")
            }
            ..=Heartbeat::PAUSE => invalid("MemberEpoch is invalid."),
            epoch => Ok(Heartbeat {
                identity: Identity {
                    member_id: self.member_id,
                    instance_id: None,
                },
                epoch,
                client_id: self.client_id,
                client_host: self.client_host,
                rack: self.rack,
                rebalance_timeout: self.topics.as_ref().map(|_| Duration::ZERO),
                topics: self.topics.clone(),
                pattern: None,
                assignor: None,
                owned: Some(Share::default()),
            }),
        }
    }
}

impl GroupShard {
    pub fn share_heartbeat(
        &mut self,
        id: &str,
        beat: &ShareHeartbeat,
        step: &mut Step,
    ) -> Result<Standing, Refusal> {
        let beat = beat.of_consumer()?;
        beat.check(id, &self.rules)?;
        if beat.epoch == Heartbeat::JOIN && !self.groups.contains_key(id) {
            let group = ConsumerGroup::new(id.into(), Kind::Share);
            group.check_join(&beat, &self.context())?;
            self.found_share_group(group, step)?;
        }
        self.take_heartbeat(id, Kind::Share, &beat, step)
    }

    pub fn describe_share(&self, id: &str) -> Result<Description, Refusal> {
        require_id(id)?;
        Ok(self.group_of(id, Kind::Share)?.describe(&self.context()))
    }

    pub(super) fn found_share_group(
        &mut self,
        mut group: ConsumerGroup,
        step: &mut Step,
    ) -> Result<(), ErrorCode> {
        let id = group.id().clone();
        self.create(&id, step.now)?;
        self.with_membership(&id, |membership, cx| {
            group.found(cx, step);
            *membership = Membership::Share(group);
        });
        Ok(())
    }
}
