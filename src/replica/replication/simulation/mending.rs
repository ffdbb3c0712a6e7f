//! What must hold once the faults have passed: the cluster comes to rest, and can lose any one node.

use std::time::Duration;

use super::World;
use super::faults::Fault;
use crate::controller::core::Survey;

/// A cluster that has not come to rest this long after it was mended is stuck.
const MENDING_TIME: Duration = Duration::from_secs(60);

/// For a session to run out, and for clients to give up on a node that does not answer.
const FAILOVER_TIME: Duration = Duration::from_secs(15);

impl World {
    pub async fn mend(&mut self) {
        (self.is_mending, self.takes_writes) = (true, false);
        self.network.heal();
        for machine in &mut self.machines {
            machine.down_until = self.now;
            machine.paused_until = self.now;
            machine.disk_stalled_until = self.now;
            machine.behind_until = self.now;
            machine.slow_until = self.now;
        }
        let deadline = self.now + MENDING_TIME;
        while let Some(unrest) = self.unrest() {
            assert!(self.now < deadline, "the cluster is stuck: {unrest}");
            self.step().await;
        }
    }

    /// One node of a cluster at rest fails and stays so. Every partition that can spare it must take
    /// records again.
    pub async fn outlast_a_node(&mut self) {
        let faults: [Fault; 4] = [Self::crash, Self::pause, Self::isolate, Self::stall_disk];
        let (at, deadline) = (self.choose_victim(), self.now + FAILOVER_TIME);
        let (node, image) = (self.machines[at].id, self.quorum.image());
        let spares = image.partitions().filter(|(_, it)| {
            it.isr.iter().filter(|other| **other != node).count() >= it.min_isr.into()
        });
        let stood = Vec::from_iter(spares.map(|(id, _)| (id, self.history.acknowledged(id))));
        faults[self.random.usize(..faults.len())](self, at, deadline);
        self.takes_writes = true;
        while let Some((id, _)) = (stood.iter()).find(|it| self.history.acknowledged(it.0) == it.1)
        {
            let image = self.quorum.image();
            let placement = image.partition(*id);
            assert!(
                self.now < deadline,
                "writes wait for node {node}: {placement:?}"
            );
            self.step().await;
        }
        self.history.count("lasting outage", 1);
    }

    /// What has yet to come to rest. Where no replica is known to be complete, the operator has the
    /// best one elected.
    fn unrest(&mut self) -> Option<String> {
        let image = self.quorum.image();
        for machine in &self.machines {
            let version = machine.process.as_ref().map(|process| process.version);
            if version != Some(self.quorum.version()) || !image.is_active(machine.id) {
                return Some(format!("node {} is not back", machine.id));
            }
        }
        for (id, placement) in image.partitions() {
            let Some(leader) = placement.leader else {
                self.conduct(Survey::of(&image, id).unwrap());
                return Some(format!("no leader for {placement:?}"));
            };
            let offsets = |node: crate::types::NodeId| {
                let offsets = self.machines[node.0 as usize - 1]
                    .partition(id)
                    .unwrap()
                    .offsets();
                (offsets.start, offsets.high_watermark, offsets.end)
            };
            let (start, _, end) = offsets(leader);
            let all = Vec::from_iter(placement.replicas.iter().copied().map(offsets));
            if placement.is_moving()
                || placement.isr.len() < all.len()
                || all
                    .iter()
                    .any(|it| it.0 < start || (it.1, it.2) != (end, end))
            {
                return Some(format!("{placement:?} has replicas at {all:?}"));
            }
        }
        let clients_wait = self.quorum.has_requests() || !self.clients.are_done();
        (self.unplanned()).or_else(|| clients_wait.then(|| "clients wait".into()))
    }
}
