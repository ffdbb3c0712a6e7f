//! One node: its disk, and the process that runs on it.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use fastrand::Rng;
use uuid::Uuid;

use super::World;
use crate::config::Settings;
use crate::controller::core::{Damage, NewBroker, Request};
use crate::controller::{Contact, Losses};
use crate::env::{SimDisk, wall_clock};
use crate::metadata::{BrokerEpoch, Registration};
use crate::replica::replication::Chore;
use crate::replica::replication::upkeep::{Petitions, TICK};
use crate::replica::{Partition, Replicas};
use crate::storage::{Compaction, Options, Storage};
use crate::types::{NodeId, Offset, PartitionId};

/// Small enough that followers are fed from files too.
const OPTIONS: Options = Options {
    journal_bytes: 256 << 10,
    memory_bytes: 256 << 10,
    run_bytes: 12 << 10,
    write_back_bytes: 4 << 10,
    producers_max: 1000,
    keeps_reserve: false,
};

/// Tombstones and markers go as soon as they may.
const COMPACTION: Compaction = Compaction {
    segment_bytes: 4 << 10,
    dirty_ratio: 0.0,
    lag_min: Duration::ZERO,
    lag_max: Duration::MAX,
    tombstone_age: Duration::ZERO,
    keys_bytes: 1 << 10,
    file_delay: Duration::ZERO,
};

/// Followers are dropped for lag before the controller would fence them, so that both happen.
pub static SETTINGS: LazyLock<[Arc<Settings>; 5]> = LazyLock::new(|| {
    ["1", "2", "3", "4", "5"].map(|id| {
        let pairs = [("node.id", id), ("replica.lag.time.max.ms", "1000")];
        let mut settings = Settings::from_pairs(pairs).unwrap();
        settings.preferred_leader_delay = Some(Duration::from_secs(1));
        Arc::new(settings)
    })
});

pub struct Machine {
    pub id: NodeId,
    pub disk: SimDisk,
    pub directory: Uuid,
    pub last_epoch: Option<BrokerEpoch>,
    /// A copy of the disk from the end of some run, with its `last_epoch`.
    pub backup: Option<(SimDisk, Option<BrokerEpoch>)>,
    /// It has lost records, and the controller may not know yet.
    pub has_hidden_loss: bool,
    /// Files of its have been removed. A start checks only the last of a log's, and clients here read
    /// only its end, so it reads the rest at each start.
    pub is_suspect: bool,
    pub process: Option<Process>,
    pub down_until: Instant,
    pub paused_until: Instant,
    pub disk_stalled_until: Instant,
    /// Until then it gets no new image, though its heartbeats arrive.
    pub behind_until: Instant,
    /// Until then frames trickle in.
    pub slow_until: Instant,
}

pub struct Process {
    pub arrival: NewBroker,
    pub replicas: Arc<Replicas>,
    pub contact: Contact,
    /// `None` until it has seen its own registration.
    pub epoch: Option<BrokerEpoch>,
    /// Which of the agreed images it has.
    pub version: usize,
    pub chores: Vec<Chore>,
    next_tick: Instant,
}

impl Machine {
    pub fn new(at: usize, random: &mut Rng, now: Instant) -> Self {
        Self {
            id: SETTINGS[at].node_id,
            disk: SimDisk::default(),
            directory: Uuid::from_u128(random.u128(..)),
            last_epoch: None,
            backup: None,
            has_hidden_loss: false,
            is_suspect: false,
            process: None,
            down_until: now,
            paused_until: now,
            disk_stalled_until: now,
            behind_until: now,
            slow_until: now,
        }
    }

    pub fn boot(&mut self, random: &mut Rng, now: Instant) {
        let settings = &SETTINGS[self.id.0 as usize - 1];
        let disk = Arc::new(self.disk.clone());
        let storage = Storage::open(disk, OPTIONS, random.u64(..), wall_clock()).unwrap();
        for log in storage.logs().iter().filter(|_| self.is_suspect) {
            let mut from = log.offsets().start;
            while let Ok(batches) = storage.scan(log, from, Offset::MAX)
                && let Some(last) = batches.last()
            {
                from = last.header().next_offset();
            }
        }
        let replicas = Arc::new(Replicas::new(Arc::new(storage), settings.clone()));
        let contact = replicas
            .hub
            .contact
            .get_or_init(|| Contact::new(now))
            .clone();
        let Losses { crashed, damaged } = replicas.losses();
        let arrival = NewBroker {
            registration: Registration::new(settings, [9092]),
            directory: self.directory,
            cluster_id: None,
            run: Uuid::from_u128(random.u128(..)),
            last_epoch: self.last_epoch,
            losses: Losses {
                crashed,
                // Or else it is as if the damage were found later, by a read.
                damaged: if random.bool() { damaged } else { Vec::new() },
            },
        };
        self.process = Some(Process {
            arrival,
            replicas,
            contact,
            epoch: None,
            version: 0,
            chores: Vec::new(),
            next_tick: now,
        });
    }

    pub fn awake(&self, now: Instant) -> Option<&Process> {
        self.process.as_ref().filter(|_| now >= self.paused_until)
    }

    pub fn partition(&self, id: PartitionId) -> Option<Arc<Partition>> {
        self.process.as_ref()?.replicas.partition(id).ok()
    }
}

impl World {
    /// Gives a turn to the threads and timers of a node.
    pub fn run_machine(&mut self, at: usize) {
        let now = self.now;
        let [syncs, does_chores] = [70, 50].map(|percent| self.happens(percent));
        let machine = &mut self.machines[at];
        if machine.process.is_none() && now >= machine.down_until {
            machine.boot(&mut self.random, now);
        }
        let is_awake = now >= machine.paused_until;
        let Some(process) = machine.process.as_mut().filter(|_| is_awake) else {
            return;
        };
        let (node, replicas) = (machine.id, process.replicas.clone());
        let Some(epoch) = process.epoch else { return };

        if now >= machine.disk_stalled_until {
            if does_chores {
                process.chores.drain(..).for_each(|chore| chore());
            }
            if syncs {
                replicas.storage.commit().unwrap();
            }
            if self.random.u8(..40) == 0 {
                replicas.storage.checkpoint(false).unwrap();
                let compacted = replicas.topic("compacted").into_iter();
                for partition in compacted.flat_map(|topic| topic.partitions.clone()) {
                    let pass = partition.compact(&COMPACTION, wall_clock(), &|| false);
                    self.history
                        .count("compaction", matches!(pass, Ok(Some(_))).into());
                }
            }
        }

        if now >= process.next_tick {
            process.next_tick = now + TICK;
            let mut petitions = Petitions::default();
            replicas.tick(now, &mut petitions);
            for change in petitions.changes.into_values() {
                self.quorum.proposals.push(change.clone());
                self.ask(at, Request::AlterPartition(change));
            }
            if !petitions.damaged.is_empty() {
                let damage = Damage {
                    node,
                    epoch,
                    partitions: petitions.damaged,
                };
                self.ask(at, Request::ReportDamage(damage));
            }
        }
    }
}
