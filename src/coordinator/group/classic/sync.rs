//! SyncGroup: storing the leader's assignment and handing each member its share.

use std::mem;
use std::sync::Arc;

use bytes::Bytes;

use super::{ClassicGroup, Identity, Phase};
use crate::coordinator::group::rules::{Context, GROUP_BYTES_MAX};
use crate::coordinator::runtime::{Parked, Reply, Step};
use crate::types::ErrorCode;

#[derive(Debug)]
pub struct Sync<'a> {
    pub identity: Identity<'a>,
    pub generation: i32,
    /// What the member believes was agreed, if it says (KIP-559).
    pub protocol_type: Option<&'a str>,
    pub protocol: Option<&'a str>,
    /// By member id. Only the leader's count.
    pub assignments: Vec<(&'a str, &'a [u8])>,
}

#[derive(Debug, PartialEq)]
pub struct Synced {
    pub protocol_type: Arc<str>,
    pub protocol: Arc<str>,
    pub assignment: Bytes,
}

impl Sync<'_> {
    pub(in crate::coordinator::group) fn check_protocol(
        &self,
        protocol_type: &str,
        protocol: Option<&str>,
    ) -> Result<(), ErrorCode> {
        let pairs = [
            self.protocol_type.zip(Some(protocol_type)),
            self.protocol.zip(protocol),
        ];
        let agreed = pairs
            .into_iter()
            .flatten()
            .all(|(theirs, ours)| theirs == ours);
        agreed
            .then_some(())
            .ok_or(ErrorCode::InconsistentGroupProtocol)
    }
}

impl ClassicGroup {
    pub fn sync(
        &mut self,
        sync: &Sync,
        cx: &Context,
        step: &mut Step,
    ) -> Result<Parked<Result<Synced, ErrorCode>>, ErrorCode> {
        let id = self
            .current_member(sync.identity, sync.generation)?
            .id
            .clone();
        sync.check_protocol(&self.protocol_type, self.protocol.as_deref())?;
        match self.phase {
            Phase::Empty | Phase::Preparing { .. } => return Err(ErrorCode::RebalanceInProgress),
            Phase::Completing if self.is_leader(&id) => self.assign(&sync.assignments, cx, step)?,
            Phase::Completing | Phase::Stable => {}
        }

        let (reply, parked) = Reply::new();
        self.members.get_mut(&id).expect("a current member").synced = true;
        if let Some(abandoned) = self.members.syncs.insert(id, reply) {
            abandoned.send(Err(ErrorCode::RebalanceInProgress));
        }
        if matches!(self.phase, Phase::Stable) {
            self.answer_syncs(step);
        }
        Ok(parked)
    }

    fn assign(
        &mut self,
        assignments: &[(&str, &[u8])],
        cx: &Context,
        step: &mut Step,
    ) -> Result<(), ErrorCode> {
        let bytes: usize = assignments.iter().map(|(_, share)| share.len()).sum();
        let old_bytes = self.members.assignment_bytes();
        if bytes > GROUP_BYTES_MAX || !cx.rules.memory.admits(bytes, Some(old_bytes)) {
            // What Kafka answers when the group's record is too large for its log.
            let reason = format_args!("an assignment of {bytes} bytes is too large to store");
            self.rebalance(reason, step);
            return Err(ErrorCode::UnknownServerError);
        }
        self.members.assign(assignments);
        self.enter(Phase::Stable, step.timestamp);
        self.store(step);
        let (generation, members) = (self.generation, self.members.len());
        tracing::info!(group = ?self.id, generation, members, "group is stable");
        Ok(())
    }

    fn answer_syncs(&mut self, step: &Step) {
        for (id, reply) in mem::take(&mut self.members.syncs) {
            let member = self.members.get(&id).expect("only members park");
            reply.send(Ok(Synced {
                protocol_type: self.protocol_type.clone(),
                protocol: self.protocol.clone().unwrap_or_default(),
                assignment: member.assignment.clone(),
            }));
            self.members.renew(&id, step.now);
        }
    }

    /// Removes the members that joined and never synced, however well they heartbeat.
    pub(super) fn handle_sync_timeout(&mut self, step: &mut Step) {
        if self.sync_deadline.take_if(|at| *at <= step.now).is_some() {
            let removed = self.members.remove_where(|_, member| !member.synced);
            if removed > 0 {
                self.rebalance(format_args!("{removed} members did not sync"), step);
            }
        }
    }
}
