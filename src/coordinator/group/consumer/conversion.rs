//! A group from one protocol to the other. Its members keep their partitions throughout.

use super::members::{Member, Profile};
use super::reconcile::{Held, Holding, Progress};
use super::{ConsumerGroup, Kind};
use crate::coordinator::fields::Malformed;
use crate::coordinator::group::classic::{self, ClassicGroup};
use crate::coordinator::group::embedded::Assignment;
use crate::coordinator::group::rules::{Context, GROUP_BYTES_MAX};
use crate::metadata::Image;
use crate::types::{ErrorCode, Refusal};

impl ConsumerGroup {
    /// What `classic` would be under the consumer protocol. Nothing is stored yet.
    pub fn from_classic(classic: &ClassicGroup, cx: &Context) -> Result<Self, Refusal> {
        let id = classic.id().clone();
        if classic.member_count() == 0 {
            return Ok(Self::new(id, Kind::Consumer));
        }
        let refuse = |reason: &str| {
            let message = format!("Group {id} cannot move to the consumer protocol: {reason}.");
            Refusal::new(ErrorCode::GroupIdNotFound, message)
        };
        let settings = cx.rules.consumer();
        if !settings.migration.allows_upgrade() {
            return Err(refuse("group.consumer.migration.policy forbids that"));
        } else if classic.has_foreign_members() {
            return Err(refuse("its members are not consumers"));
        } else if classic.member_count() > settings.max_size {
            return Err(refuse("it is larger than group.consumer.max.size"));
        }
        let mut group = Self::at_epoch(id.clone(), Kind::Consumer, classic.generation().max(1));
        // Those in their first join hold nothing, and are told to join again.
        for member in classic.members().filter(|member| !member.is_new) {
            let member = adopt(member, group.epoch, cx.image)
                .map_err(|Malformed| refuse("a member's subscription or assignment is malformed"))?
                .ok_or_else(|| refuse("its assignor sends data of its own, which would be lost"))?;
            group.partitions += member.target.len();
            group.members.insert(member, cx.image);
        }
        Ok(group)
    }

    /// Whether only classic members are left, all at one epoch and with no request outstanding.
    ///
    /// Kafka converts as soon as the last other member goes, and those at older epochs then lose
    /// their partitions without a commit. Here they are served until they have caught up.
    pub fn can_become_classic(&self, cx: &Context) -> bool {
        self.members.are_all_classic()
            && !self.members.is_empty()
            && cx.rules.consumer().migration.allows_downgrade()
            && self.is_reconciled()
            && self.members.deadlines.is_empty()
            && self.members.len() <= cx.rules.members_max
            && self.held_bytes() <= GROUP_BYTES_MAX
    }

    /// For a group that is empty, or [`Self::can_become_classic`].
    pub fn to_classic(&self, image: &Image) -> ClassicGroup {
        let members = self.members.iter().filter_map(|member| {
            let (profile, classic) = (&member.profile, member.profile.classic.clone()?);
            Some(classic::Member {
                id: member.id.clone(),
                profile: classic::Profile {
                    instance_id: profile.instance_id.clone(),
                    client_id: profile.client_id.clone(),
                    client_host: profile.client_host.clone(),
                    session_timeout: classic.session_timeout,
                    rebalance_timeout: profile.rebalance_timeout,
                    protocols: classic.protocols,
                },
                assignment: Assignment::encode(&member.holding.share().named(image)),
                is_new: false,
                synced: true,
            })
        });
        let generation = match self.members.is_empty() {
            true => 0,
            false => self.assignment_epoch,
        };
        ClassicGroup::leaderless(self.id.clone(), generation, self.assigned_at, members)
    }
}

/// `None` if its assignment has data that only its own assignor can make.
fn adopt(member: &classic::Member, epoch: i32, image: &Image) -> Result<Option<Member>, Malformed> {
    let (profile, owned) = Profile::of_classic(member.profile.clone(), image)?;
    let assignment = Assignment::decode(&member.assignment, image)?;
    let target = assignment.partitions;
    // A cooperative member may be between the two rounds of a rebalance, and still reading these.
    let revoking = owned.iter().filter(|&it| !target.contains(it));
    let revoking = Held::from_iter(revoking.map(|it| (it, epoch)));
    let holding = Holding {
        epoch,
        previous_epoch: epoch,
        progress: match revoking.is_empty() {
            true => Progress::Stable,
            false => Progress::Revoking,
        },
        assigned: target.iter().map(|it| (it, epoch)).collect(),
        revoking,
    };
    Ok(assignment.user_data.is_empty().then(|| Member {
        id: member.id.clone(),
        profile,
        target,
        holding,
        confirmed: false,
    }))
}
