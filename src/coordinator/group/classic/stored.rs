//! A classic group to and from its record.

use std::sync::Arc;

use bytes::Bytes;

use super::members::{Member, Profile};
use super::{ClassicGroup, Phase};
use crate::coordinator::group::embedded::CONSUMER;
use crate::coordinator::group::record::{Record, StoredGroup, StoredMember};
use crate::coordinator::runtime::Step;
use crate::types::{ErrorCode, Timestamp};

impl ClassicGroup {
    pub fn store(&self, step: &mut Step) {
        Record::Group(&self.id, Some(self.stored())).write(step.records);
    }

    pub fn stored(&self) -> StoredGroup<'_> {
        let members = self.members.iter().map(|member| StoredMember {
            id: &member.id,
            instance_id: member.profile.instance_id.as_deref(),
            client_id: &member.profile.client_id,
            client_host: &member.profile.client_host,
            rebalance_timeout: member.profile.rebalance_timeout,
            session_timeout: member.profile.session_timeout,
            metadata: self.metadata_of(member).map_or(&[], |metadata| metadata),
            assignment: &member.assignment,
        });
        StoredGroup {
            protocol_type: &self.protocol_type,
            generation: self.generation,
            protocol: self.protocol.as_deref(),
            leader: self.leader.as_deref(),
            changed_at: self.changed_at,
            members: members.collect(),
        }
    }

    /// What the record says. Sessions do not run until [`Self::resume`].
    pub fn restore(id: Arc<str>, stored: &StoredGroup) -> Self {
        let mut group = Self {
            changed_at: stored.changed_at,
            generation: stored.generation,
            protocol_type: stored.protocol_type.into(),
            protocol: stored.protocol.map(Arc::from),
            leader: stored.leader.map(Arc::from),
            ..Self::new(id)
        };
        let protocol = group.protocol.clone().unwrap_or_default();
        group.seat(stored.members.iter().map(|member| Member {
            id: member.id.into(),
            profile: Profile {
                instance_id: member.instance_id.map(Arc::from),
                client_id: member.client_id.into(),
                client_host: member.client_host.into(),
                session_timeout: member.session_timeout,
                rebalance_timeout: member.rebalance_timeout,
                protocols: vec![(protocol.clone(), Bytes::copy_from_slice(member.metadata))],
            },
            assignment: Bytes::copy_from_slice(member.assignment),
            is_new: false,
            synced: true,
        }));
        group
    }

    /// Consumers whose assignments the coordinator made. They too wait for [`Self::resume`].
    pub fn leaderless(
        id: Arc<str>,
        generation: i32,
        changed_at: Timestamp,
        members: impl Iterator<Item = Member>,
    ) -> Self {
        let mut group = Self {
            changed_at,
            generation,
            protocol_type: CONSUMER.into(),
            ..Self::new(id)
        };
        group.seat(members);
        group.protocol = group.members.elect_protocol();
        group
    }

    fn seat(&mut self, members: impl Iterator<Item = Member>) {
        for member in members {
            self.phase = Phase::Stable;
            self.members.insert(member);
        }
    }

    /// Ends a group whose members have moved to the consumer protocol. Those that wait join again.
    pub fn hand_over(mut self, step: &mut Step) {
        Record::Group(&self.id, None).write(step.records);
        for id in self.members.ids() {
            self.members.remove(&id, ErrorCode::RebalanceInProgress);
        }
        tracing::info!(group = ?self.id, "group moves to the consumer protocol");
    }

    /// Gives every member a whole session in which to find the coordinator.
    pub fn resume(&mut self, step: &mut Step) {
        for id in self.members.ids() {
            self.members.renew(&id, step.now);
        }
        if self.leader.is_none() && !self.members.is_empty() {
            self.rebalance(
                format_args!("its members assign for themselves again"),
                step,
            );
        }
    }
}
