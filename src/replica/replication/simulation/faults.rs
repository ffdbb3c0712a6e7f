//! What goes wrong, and what an operator does meanwhile.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use uuid::Uuid;

use super::World;
use crate::controller::core::{Reassignment, Request, Survey};
use crate::env::{Cut, Disk, SimDisk};

impl World {
    pub fn strike(&mut self) {
        let nodes = self.machines.len();
        let at = self.choose_victim();
        let longest = [300, 3000][self.random.usize(..2)];
        let until = self.now + Duration::from_millis(self.random.u64(..longest));
        let fault = match self.random.u8(..) {
            0..3 => {
                self.crash(at);
                self.machines[at].down_until = until;
                "crash"
            }
            3 if self.random.u8(..3) == 0 => {
                (0..nodes).for_each(|at| self.crash(at));
                "crash of all"
            }
            4 => {
                self.stop(at);
                self.machines[at].down_until = until;
                "stop"
            }
            5..7 => {
                self.machines[at].paused_until = until;
                "pause"
            }
            7..10 => {
                self.machines[at].disk_stalled_until = until;
                "stalled disk"
            }
            10..13 => {
                self.machines[at].behind_until = until;
                "late image"
            }
            13 => {
                (0..nodes).for_each(|other| self.network.sever(at, other));
                "isolation"
            }
            14..17 => {
                self.network.sever(at, self.random.usize(..nodes));
                "severed link"
            }
            17..22 => return self.network.heal(),
            22..25 => return self.network.reset(at),
            25..27 if self.reaches_controller(at) => return self.reassign(),
            27 if self.can_lose(at) => {
                self.crash(at);
                let machine = &mut self.machines[at];
                (machine.disk, machine.last_epoch) = (SimDisk::default(), None);
                machine.directory = Uuid::from_u128(self.random.u128(..));
                machine.has_hidden_loss = true;
                "wiped disk"
            }
            28 if self.can_lose(at) => return self.damage(at),
            _ => return,
        };
        self.history.count(fault, 1);
    }

    /// A leader, half of the time.
    fn choose_victim(&mut self) -> usize {
        let image = self.quorum.image();
        let leaders = Vec::from_iter(image.partitions().filter_map(|(_, it)| it.leader));
        let leader = self.random.choice(leaders);
        match leader.filter(|_| self.random.bool()) {
            Some(leader) => leader.0 as usize - 1,
            None => self.random.usize(..self.machines.len()),
        }
    }

    fn crash(&mut self, at: usize) {
        let cuts = [Cut::Kill, Cut::LoseAll, Cut::Scramble(self.random.u64(..))];
        let cut = cuts[self.random.usize(..3)];
        self.end_process(at, cut);
    }

    fn stop(&mut self, at: usize) {
        let machine = &self.machines[at];
        let Some((process, epoch)) =
            (machine.process.as_ref()).and_then(|it| Some((it, it.epoch?)))
        else {
            return self.crash(at);
        };
        let (storage, node) = (process.replicas.storage.clone(), machine.id);
        if self.reaches_controller(at) {
            self.commit(&Request::Stop(node, epoch));
        }
        storage.commit().unwrap();
        storage.checkpoint(true).unwrap();
        self.end_process(at, Cut::LoseAll);
    }

    fn end_process(&mut self, at: usize, cut: Cut) {
        self.count_work_of(at);
        self.network.handle_death(at);
        self.clients.handle_death(at);
        let machine = &mut self.machines[at];
        machine.process = None;
        machine.paused_until = self.now;
        machine.disk = machine.disk.cut_after(machine.disk.steps(), cut);
    }

    pub fn count_work_of(&mut self, at: usize) {
        if let Some(process) = &self.machines[at].process {
            let counts = process.replicas.counts();
            for (event, count) in [
                ("truncation", &counts.truncations),
                ("log started afresh", &counts.restarts),
                ("shrink", &counts.shrinks),
                ("expansion", &counts.expansions),
            ] {
                self.history.count(event, count.load(Relaxed));
            }
        }
    }

    /// No protocol survives the loss of the only complete copy.
    fn can_lose(&self, at: usize) -> bool {
        let others = || {
            self.machines
                .iter()
                .filter(|it| it.id != self.machines[at].id)
        };
        let image = self.quorum.image();
        self.machines.iter().all(|it| !it.has_hidden_loss)
            && (image.partitions()).all(|(_, it)| others().any(|other| it.is_complete_on(other.id)))
    }

    /// Takes away the segment files of one log, while its node is down.
    fn damage(&mut self, at: usize) {
        self.stop(at);
        let folder = Path::new(["plain-0", "compacted-0"][self.random.usize(..2)]);
        let machine = &mut self.machines[at];
        let mut logs = machine.disk.list(folder).unwrap_or_default();
        logs.retain(|name| name.ends_with(".log"));
        machine.has_hidden_loss = !logs.is_empty();
        for name in &logs {
            machine.disk.remove_file(&folder.join(name)).unwrap();
        }
        self.history
            .count("damaged log", machine.has_hidden_loss.into());
    }

    fn reassign(&mut self) {
        let reassignment = Reassignment {
            topic: ["plain", "compacted", "async"][self.random.usize(..3)].into(),
            index: 0,
            replicas: Some(self.choose_replicas()),
            may_resize: true,
        };
        let is_granted = self.commit(&Request::Reassign(reassignment));
        self.history.count("move", is_granted.into());
    }

    pub fn mend(&mut self) {
        self.is_mending = true;
        self.network.heal();
        for machine in &mut self.machines {
            machine.down_until = self.now;
            machine.paused_until = self.now;
            machine.disk_stalled_until = self.now;
            machine.behind_until = self.now;
        }
    }

    /// What has yet to come to rest. Where no replica is known to be complete, the operator has the
    /// best one elected.
    pub fn unrest(&mut self) -> Option<String> {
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
        (self.quorum.has_requests() || !self.clients.are_done()).then(|| "clients wait".into())
    }
}
