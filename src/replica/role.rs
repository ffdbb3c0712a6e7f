//! What this node is to one partition, and how that follows the image.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::Waker;

use super::Partition;
use super::replication::{Duty, Leader, Leading, Replicated};
use crate::config::TopicConfig;
use crate::env::monotonic;
use crate::metadata::{self, Broker};
use crate::storage::AppendTerms;
use crate::types::{ErrorCode, LeaderEpoch, NodeId, Offset, Refusal};

pub(super) struct Role {
    /// `None` unless this node leads.
    pub epoch: Option<LeaderEpoch>,
    pub config: Arc<TopicConfig>,
    /// With one replica, the end of the last batch that insists on a sync, as a transactional one
    /// does. Only a sync takes the high watermark there.
    pub sync_until: Offset,
    /// `None` unless this node is one of several replicas.
    pub replicated: Option<Box<Replicated>>,
}

impl Role {
    pub fn leading(&mut self) -> Option<(&mut Leading, &metadata::Partition)> {
        let replicated = self.replicated.as_deref_mut()?;
        match &mut replicated.duty {
            Duty::Leading(leading) => Some((leading, &replicated.placement)),
            Duty::Following | Duty::Cutting => None,
        }
    }

    pub fn follows(&self, epoch: LeaderEpoch) -> bool {
        (self.replicated.as_deref()).is_some_and(|it| {
            matches!(it.duty, Duty::Following) && it.placement.leader_epoch == epoch
        })
    }

    pub fn terms(&self, epoch: LeaderEpoch, high_watermark: Offset) -> AppendTerms {
        let config = &*self.config;
        AppendTerms {
            epoch,
            high_watermark,
            segment_bytes: config.segment_bytes,
            // The active segment is never compacted, so it must roll within the lag.
            segment_age: match config.compact {
                true => config.segment_age.min(config.max_compaction_lag),
                false => config.segment_age,
            },
        }
    }
}

impl Partition {
    pub(super) fn configure(&self, placement: &metadata::Partition, config: &Arc<TopicConfig>) {
        let role = &mut *self.role.lock();
        role.config = config.clone();
        match role.replicated.as_deref_mut() {
            Some(known) if known.placement == *placement => {}
            Some(known) if matches!(known.duty, Duty::Cutting) => {
                known.placement = placement.clone();
            }
            _ => self.assume(role, placement),
        }
    }

    pub(super) fn assume(&self, role: &mut Role, placement: &metadata::Partition) {
        let node = self.hub.node();
        let epoch = (placement.leader == Some(node)).then_some(placement.leader_epoch);
        let (old_epoch, old) = (
            std::mem::replace(&mut role.epoch, epoch),
            role.replicated.take(),
        );
        // With no epoch in between, nobody else has led, and the log is as it was.
        let goes_on = old_epoch
            .zip(epoch)
            .is_some_and(|(old, new)| new.0 - old.0 <= 1);
        if !goes_on && (old_epoch.is_some() || old.is_some()) {
            self.high_watermark
                .interrupt(ErrorCode::NotLeaderOrFollower);
        }
        // Before the log is looked at, so that a round which still finds it set has synced no
        // more than a follower will need to join.
        let is_alone = *placement.replicas == [node];
        let was_alone = self.is_alone.swap(is_alone, SeqCst);
        if is_alone && !was_alone {
            let log = self.log.offsets();
            role.sync_until = log.end;
            self.high_watermark.raise(log.synced, Waker::wake);
        }
        if is_alone || !placement.replicas.contains(&node) {
            return;
        }

        let log = self.log.offsets();
        let mut duty = match old.map(|old| (old.duty, old.placement.isr)) {
            Some((Duty::Leading(mut leading), isr)) if old_epoch == epoch => {
                self.count_changes(&isr, &placement.isr);
                leading.leader.handle_placement(placement);
                Duty::Leading(leading)
            }
            _ if epoch.is_some() => {
                let leader = Leader::new(placement, log, self.high_watermark.get());
                Duty::Leading(Box::new(Leading::new(leader)))
            }
            _ => Duty::Following,
        };
        if let Duty::Leading(leading) = &mut duty {
            self.settle(leading, Waker::wake);
            if !leading.leader.has_enough_in_sync() {
                (self.high_watermark).interrupt(ErrorCode::NotEnoughReplicasAfterAppend);
            }
        }
        if self.log.usable().is_err() {
            self.hub.watch(self.id());
        }
        role.replicated = Some(Box::new(Replicated {
            placement: placement.clone(),
            duty,
            start: log.start,
        }));
    }

    fn count_changes(&self, old: &[NodeId], new: &[NodeId]) {
        let only_in = |a: &[NodeId], b: &[NodeId]| a.iter().filter(|it| !b.contains(it)).count();
        let counts = &self.hub.counts;
        counts.shrinks.fetch_add(only_in(old, new) as u64, Relaxed);
        counts
            .expansions
            .fetch_add(only_in(new, old) as u64, Relaxed);
    }

    /// Whether this node keeps a log for it.
    pub(super) fn is_replica(&self) -> bool {
        self.role.lock().replicated.is_some() || self.is_alone.load(Relaxed)
    }

    /// The epoch in which the image has this node lead, whether or not it may answer clients.
    pub fn leader_epoch(&self) -> Result<LeaderEpoch, Refusal> {
        let epoch = self.role.lock().epoch;
        epoch.ok_or_else(|| ErrorCode::NotLeaderOrFollower.into())
    }

    /// The current epoch, if this node leads and the client's idea of it, if any, is right.
    pub fn check_epoch(&self, claimed: Option<LeaderEpoch>) -> Result<LeaderEpoch, Refusal> {
        let epoch = self.check_leads(&mut self.role.lock(), None)?;
        check_claim(claimed, epoch).map(|()| epoch)
    }

    /// The epoch in which this node may answer as leader, which must be any that is `expected`.
    /// One that is cut off from the others may have been replaced, and sends its clients away.
    pub(super) fn check_leads(
        &self,
        role: &mut Role,
        expected: Option<LeaderEpoch>,
    ) -> Result<LeaderEpoch, Refusal> {
        let has_lease =
            (role.leading()).is_none_or(|(leading, _)| leading.has_lease(&self.hub, monotonic()));
        let epoch =
            (role.epoch).filter(|epoch| has_lease && expected.is_none_or(|it| it == *epoch));
        epoch.ok_or_else(|| ErrorCode::NotLeaderOrFollower.into())
    }

    /// Whether the image has this node lead, yet it has been out of touch for too long to know.
    pub fn may_be_deposed(&self) -> bool {
        let role = &mut *self.role.lock();
        role.epoch.is_some() && self.check_leads(role, None).is_err()
    }

    /// Whether consumers may read here though another node leads (KIP-392).
    pub fn serves_as_follower(&self, claimed: Option<LeaderEpoch>) -> Result<bool, Refusal> {
        let role = self.role.lock();
        let serves = |it: &&Replicated| {
            matches!(it.duty, Duty::Following)
                && it.placement.isr.contains(&self.hub.node())
                && self.hub.has_contact(monotonic())
        };
        match role.replicated.as_deref().filter(serves) {
            Some(it) => check_claim(claimed, it.placement.leader_epoch).map(|()| true),
            None => Ok(false),
        }
    }

    /// A follower to send a consumer in `rack` to, in place of this node.
    pub fn nearer_replica(&self, rack: &str, offset: Offset) -> Option<NodeId> {
        let mut role = self.role.lock();
        let (leading, placement) = role.leading()?;
        // Without a controller the follower would send it straight back.
        (leading.nearest(rack, offset, &placement.isr))
            .filter(|_| self.hub.has_contact(monotonic()))
    }

    /// How many offsets each follower has yet to sync, if this node leads.
    pub fn follower_lags(&self) -> Vec<(NodeId, u64)> {
        let mut role = self.role.lock();
        (role.leading()).map_or_else(Vec::new, |(leading, _)| leading.leader.lags().collect())
    }

    /// Who leads, and in which epoch, if that is another node.
    pub fn leader_elsewhere(&self) -> Option<(Arc<Broker>, LeaderEpoch)> {
        let image = self.hub.image.read();
        let placement = image.partition(self.id())?;
        let leader = placement.leader.filter(|node| *node != self.hub.node())?;
        Some((image.broker(leader)?.clone(), placement.leader_epoch))
    }
}

fn check_claim(claimed: Option<LeaderEpoch>, epoch: LeaderEpoch) -> Result<(), Refusal> {
    match claimed.map(|claimed| claimed.cmp(&epoch)) {
        None | Some(Ordering::Equal) => Ok(()),
        Some(Ordering::Less) => Err(ErrorCode::FencedLeaderEpoch.into()),
        Some(Ordering::Greater) => Err(ErrorCode::UnknownLeaderEpoch.into()),
    }
}
