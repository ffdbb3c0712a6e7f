//! What time does to partitions, and what this node then asks of the controller.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::controller::IsrChange;
use crate::metadata::{BrokerEpoch, Image};
use crate::replica::{Partition, Replicas};
use crate::types::{ErrorCode, NodeId, PartitionId};

/// How often the watched partitions are looked at.
pub const TICK: Duration = Duration::from_millis(100);

/// Each is repeated until an image shows its effect, so the controller's replies do not matter.
#[derive(Default)]
pub struct Petitions {
    pub changes: BTreeMap<PartitionId, IsrChange>,
    pub damaged: Vec<PartitionId>,
}

impl Petitions {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.damaged.is_empty()
    }
}

impl Replicas {
    pub(super) fn tick(&self, now: Instant, petitions: &mut Petitions) {
        let mut watched = std::mem::take(&mut *self.hub.watched.lock());
        watched.sort_unstable();
        watched.dedup();
        petitions.damaged.clear();
        let image = self.hub.image.read().clone();
        for partition in watched.into_iter().flat_map(|id| self.partition(id)) {
            partition.tick(&image, now, petitions);
        }
    }
}

impl Partition {
    fn tick(&self, image: &Image, now: Instant, petitions: &mut Petitions) {
        let (id, node) = (self.id(), self.hub.node());
        let mut role = self.role.lock();
        let placement = role.replicated.as_ref().map(|it| &it.placement);
        if placement.is_some_and(|it| it.is_complete_on(node)) && self.is_offline() {
            petitions.damaged.push(id);
            self.hub.watch(id);
        }
        let Some((leading, placement)) = role.leading() else {
            return;
        };
        leading.watched = false;
        let admits = |node, epoch| image.run_of(node, epoch).is_some_and(|it| it.is_active());
        let lag_max = self.hub.settings.replica_lag_max;
        if let Some(members) = leading.leader.handle_timeout(now, lag_max, admits) {
            // The controller checks the broker epoch only of a member that is new.
            let member = |(node, epoch): (NodeId, Option<BrokerEpoch>)| {
                let registered = || image.broker(node).map(|broker| broker.epoch);
                (node, epoch.or_else(registered).unwrap_or_default())
            };
            let change = IsrChange {
                partition: id,
                leader: node,
                leader_epoch: placement.leader_epoch,
                partition_epoch: placement.partition_epoch,
                isr: members.into_iter().map(member).collect(),
            };
            petitions.changes.insert(id, change);
        }
        self.settle(leading, Waker::wake);
        if !leading.has_lease(&self.hub, now) {
            self.high_watermark
                .interrupt(ErrorCode::NotLeaderOrFollower);
        }
    }
}
