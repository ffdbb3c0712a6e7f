//! A classic group to and from its record.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::members::{Member, Profile};
use super::{ClassicGroup, Phase};
use crate::coordinator::group::record::{Record, StoredGroup, StoredMember};
use crate::coordinator::runtime::Step;

impl ClassicGroup {
    pub(super) fn store(&self, step: &mut Step) {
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

    /// Becomes what the record says. Sessions do not run until [`Self::resume`].
    pub fn restore(&mut self, stored: &StoredGroup) {
        *self = Self {
            changed_at: stored.changed_at,
            generation: stored.generation,
            protocol_type: stored.protocol_type.into(),
            protocol: stored.protocol.map(Arc::from),
            leader: stored.leader.map(Arc::from),
            ..Self::new(self.id.clone())
        };
        for member in &stored.members {
            let protocol = self.protocol.clone().unwrap_or_default();
            self.phase = Phase::Stable;
            self.members.insert(Member {
                id: member.id.into(),
                profile: Profile {
                    instance_id: member.instance_id.map(Arc::from),
                    client_id: member.client_id.into(),
                    client_host: member.client_host.into(),
                    session_timeout: member.session_timeout,
                    rebalance_timeout: member.rebalance_timeout,
                    protocols: vec![(protocol, Bytes::copy_from_slice(member.metadata))],
                },
                assignment: Bytes::copy_from_slice(member.assignment),
                is_new: false,
                synced: true,
            });
        }
    }

    /// Gives every restored member a whole session in which to find the coordinator.
    pub fn resume(&mut self, now: Instant) {
        let ids: Vec<_> = self
            .members
            .iter()
            .map(|member| member.id.clone())
            .collect();
        for id in ids {
            self.members.renew(&id, now);
        }
    }
}
