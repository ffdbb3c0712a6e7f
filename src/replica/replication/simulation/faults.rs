//! What goes wrong, and what an operator does meanwhile.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fastrand::Rng;
use uuid::Uuid;

use super::World;
use crate::controller::core::{Reassignment, Request};
use crate::env::{Cut, Disk, SimDisk};

/// Befalls a machine until some time, and says whether it could.
pub type Fault = fn(&mut World, usize, Instant) -> bool;

/// Each with the chance, in a thousand, that it strikes in a step.
const FAULTS: &[(&str, u32, Fault)] = &[
    ("crash", 10, World::crash),
    ("crash of all", 2, World::crash_all),
    ("stop", 4, World::stop),
    ("pause", 6, World::pause),
    ("stalled disk", 10, World::stall_disk),
    ("late image", 10, World::hold_images),
    ("isolation", 4, World::isolate),
    ("split", 4, World::split),
    ("severed link", 10, World::sever),
    ("slow link", 10, World::slow_down),
    ("reset stream", 10, World::reset),
    ("repeated proposal", 30, World::repeat_proposal),
    ("move", 8, World::reassign),
    ("order to the planner", 40, World::steer),
    ("wiped disk", 4, World::wipe),
    ("restored disk", 8, World::restore),
    ("damaged log", 8, World::damage),
];

/// The faults of one seed. Some bugs need the same one again and again, and others a long calm, so
/// each seed does without about half of them, and has more of a few.
pub struct Weather {
    chances: Vec<u32>,
    /// How many requests in a hundred reach the controller at once.
    pub prompt_percent: u8,
}

impl Weather {
    pub fn new(random: &mut Rng) -> Self {
        let chance = |fault: &(_, u32, _)| fault.1 * [0, 0, 0, 1, 1, 1, 4][random.usize(..7)];
        Self {
            chances: FAULTS.iter().map(chance).collect(),
            prompt_percent: [95, 80, 40][random.usize(..3)],
        }
    }
}

impl World {
    pub fn strike(&mut self) {
        for (number, (name, _, fault)) in FAULTS.iter().enumerate() {
            if self.random.u32(..1000) < self.weather.chances[number] {
                let longest = [300, 300, 3000, 3000, 8000][self.random.usize(..5)];
                let until = self.now + Duration::from_millis(self.random.u64(..longest));
                let at = self.choose_victim();
                let has_struck = fault(self, at, until);
                self.history.count(name, has_struck.into());
            }
        }
    }

    /// A leader, half of the time.
    pub fn choose_victim(&mut self) -> usize {
        let image = self.quorum.image();
        let leaders = Vec::from_iter(image.partitions().filter_map(|(_, it)| it.leader));
        let leader = self.random.choice(leaders);
        match leader.filter(|_| self.random.bool()) {
            Some(leader) => leader.0 as usize - 1,
            None => self.random.usize(..self.machines.len()),
        }
    }

    pub fn crash(&mut self, at: usize, until: Instant) -> bool {
        let cuts = [Cut::Kill, Cut::LoseAll, Cut::Scramble(self.random.u64(..))];
        let cut = cuts[self.random.usize(..3)];
        self.end_process(at, cut, until);
        true
    }

    fn crash_all(&mut self, _: usize, _: Instant) -> bool {
        (0..self.machines.len()).all(|at| self.crash(at, self.now))
    }

    /// It does not always manage to hand over.
    fn stop(&mut self, at: usize, until: Instant) -> bool {
        let machine = &self.machines[at];
        let Some((process, epoch)) =
            (machine.process.as_ref()).and_then(|it| Some((it, it.epoch?)))
        else {
            return false;
        };
        let (storage, node) = (process.replicas.storage.clone(), machine.id);
        if self.reaches_controller(at) && self.random.bool() {
            self.commit(&Request::Stop(node, epoch));
        }
        storage.commit().unwrap();
        storage.checkpoint(true).unwrap();
        self.end_process(at, Cut::LoseAll, until);
        true
    }

    fn end_process(&mut self, at: usize, cut: Cut, until: Instant) {
        self.count_work_of(at);
        self.network.handle_death(at);
        self.clients.handle_death(at);
        let machine = &mut self.machines[at];
        machine.process = None;
        (machine.paused_until, machine.down_until) = (self.now, until);
        machine.disk = machine.disk.cut_after(machine.disk.steps(), cut);
        let copy = || (machine.disk.cut_after(0, Cut::LoseAll), machine.last_epoch);
        machine.backup.get_or_insert_with(copy);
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

    pub fn pause(&mut self, at: usize, until: Instant) -> bool {
        self.machines[at].paused_until = until;
        true
    }

    pub fn stall_disk(&mut self, at: usize, until: Instant) -> bool {
        self.machines[at].disk_stalled_until = until;
        true
    }

    fn hold_images(&mut self, at: usize, until: Instant) -> bool {
        self.machines[at].behind_until = until;
        true
    }

    pub fn isolate(&mut self, at: usize, until: Instant) -> bool {
        self.network.divide(&[at], until);
        true
    }

    fn split(&mut self, at: usize, until: Instant) -> bool {
        let companion = self.random.usize(..self.machines.len());
        self.network.divide(&[at, companion], until);
        true
    }

    /// In one direction, or in both.
    fn sever(&mut self, at: usize, until: Instant) -> bool {
        let other = self.random.usize(..self.machines.len());
        let ways = [(at, other), (other, at)];
        for &(from, to) in [&ways[..1], &ways[1..], &ways][self.random.usize(..3)] {
            self.network.sever(from, to, until);
        }
        at != other
    }

    fn slow_down(&mut self, at: usize, until: Instant) -> bool {
        self.machines[at].slow_until = until;
        true
    }

    fn reset(&mut self, at: usize, _: Instant) -> bool {
        self.network.reset(at)
    }

    /// A copy of an old one turns up, from a leader that still leads.
    fn repeat_proposal(&mut self, at: usize, _: Instant) -> bool {
        let (image, proposals) = (self.quorum.image(), &mut self.quorum.proposals);
        proposals.retain(|old| {
            (image.partition(old.partition)).is_some_and(|it| it.leader_epoch == old.leader_epoch)
        });
        let proposal = self.random.choice(&*proposals).cloned();
        let proposal = proposal.map(|it| self.ask(at, Request::AlterPartition(it)));
        proposal.is_some()
    }

    fn reassign(&mut self, at: usize, _: Instant) -> bool {
        let topics = 3 + usize::from(self.view.is_some());
        let reassignment = Reassignment {
            topic: ["plain", "compacted", "async", "view"][self.random.usize(..topics)].into(),
            index: 0,
            replicas: Some(self.choose_replicas()),
            may_resize: true,
        };
        self.reaches_controller(at) && self.commit(&Request::Reassign(reassignment))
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

    pub fn wipe(&mut self, at: usize, until: Instant) -> bool {
        if !self.can_lose(at) {
            return false;
        }
        self.crash(at, until);
        let machine = &mut self.machines[at];
        (machine.disk, machine.last_epoch, machine.backup) = (SimDisk::default(), None, None);
        machine.directory = Uuid::from_u128(self.random.u128(..));
        machine.has_hidden_loss = true;
        true
    }

    /// Puts back a copy of the disk, from a run before the last that the controller heard from.
    fn restore(&mut self, at: usize, until: Instant) -> bool {
        let (image, machine) = (self.quorum.image(), &self.machines[at]);
        let heard = image.broker(machine.id).and_then(|broker| broker.on_disk);
        if !self.can_lose(at) || machine.backup.as_ref().is_none_or(|it| it.1 >= heard) {
            return false;
        }
        self.crash(at, until);
        let machine = &mut self.machines[at];
        (machine.disk, machine.last_epoch) = machine.backup.take().unwrap();
        machine.has_hidden_loss = true;
        true
    }

    /// Takes away the segment files of one log, during a restart.
    fn damage(&mut self, at: usize, _: Instant) -> bool {
        if !self.can_lose(at) || !self.stop(at, self.now) {
            return false;
        }
        let folders = 2 + usize::from(self.view.is_some());
        let folder = Path::new(["plain-0", "compacted-0", "view-0"][self.random.usize(..folders)]);
        let machine = &mut self.machines[at];
        let mut logs = machine.disk.list(folder).unwrap_or_default();
        logs.retain(|name| name.ends_with(".log"));
        for name in &logs {
            machine.disk.remove_file(&folder.join(name)).unwrap();
        }
        (machine.has_hidden_loss, machine.is_suspect) = (!logs.is_empty(), true);
        machine.has_hidden_loss
    }
}
