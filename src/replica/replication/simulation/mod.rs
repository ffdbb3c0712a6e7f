//! A cluster in one thread, with every choice drawn from a seed.
//!
//! Each node has the real storage on a simulated disk, the real partitions and the real ends of its
//! streams. The controller is the real core, over a model of consensus: one log, which a node can
//! add to while it reaches a majority, and which the others learn of late. Faults strike while
//! clients write and read. Then all is mended, one node may fail for good, and the replicas must agree.
//!
//! `docs/simulation.md` lists the checks, and says how to run a long campaign.

mod clients;
mod controller;
mod faults;
mod history;
mod machine;
mod mending;
mod network;
mod planning;
mod views;

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;

use crate::env::monotonic;
use clients::Clients;
use controller::Quorum;
use faults::Weather;
use history::{History, Tally};
use machine::Machine;
use network::Network;
use views::View;

/// How long faults may strike, in steps of some 50 ms.
const STEPS: usize = 200;

struct World {
    random: Rng,
    now: Instant,
    /// Node 1 comes first.
    machines: Vec<Machine>,
    network: Network,
    quorum: Quorum,
    clients: Clients,
    view: Option<View>,
    history: History,
    weather: Weather,
    /// No new faults or delays.
    is_mending: bool,
    takes_writes: bool,
}

impl World {
    fn new(seed: u64) -> Self {
        let (mut random, now) = (Rng::with_seed(seed), monotonic());
        let nodes = random.usize(3..=5);
        let mut world = Self {
            machines: (0..nodes)
                .map(|at| Machine::new(at, &mut random, now))
                .collect(),
            network: Network::new(nodes, now),
            quorum: Quorum::new(now),
            clients: Clients::default(),
            view: None,
            history: History::default(),
            weather: Weather::new(&mut random),
            is_mending: false,
            takes_writes: true,
            random,
            now,
        };
        world.found();
        world
    }

    /// Whether something that may be put off happens in this step.
    fn happens(&mut self, percent: u8) -> bool {
        self.is_mending || self.random.u8(..100) < percent
    }

    async fn step(&mut self) {
        tokio::time::advance(Duration::from_millis(self.random.u64(1..100))).await;
        self.now = monotonic();
        self.network.now = self.now;
        self.run_controller();
        self.run_clients();
        self.run_view();
        for _ in 0..2 {
            for at in 0..self.machines.len() {
                self.run_machine(at);
            }
            self.run_network();
        }
        self.check_electable();
    }

    async fn run(mut self) -> History {
        for _ in 0..STEPS {
            self.strike();
            self.step().await;
        }
        self.mend().await;
        if self.random.bool() {
            self.outlast_a_node().await;
            self.mend().await;
        }
        self.check_replicas();
        self.history
    }
}

fn simulate(seed: u64, prepare: fn(&mut World)) -> Tally {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let mut world = World::new(seed);
        prepare(&mut world);
        world.run().await.tally
    })
}

/// Shares the seeds out among the cores, and returns what their runs came to in all.
fn simulate_all(seeds: Range<u64>, prepare: fn(&mut World)) -> Tally {
    let (seeds, sum, failed) = (Mutex::new(seeds), Mutex::new(Tally::new()), OnceLock::new());
    let next = || seeds.lock().next().filter(|_| failed.get().is_none());
    let work = || {
        while let Some(seed) = next() {
            let tally =
                catch_unwind(|| simulate(seed, prepare)).inspect_err(|_| _ = failed.set(seed));
            for (event, count) in tally.unwrap_or_default() {
                *sum.lock().entry(event).or_default() += count;
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
    assert_eq!(failed.get(), None, "this seed fails");
    sum.into_inner()
}

#[test]
fn no_faults_make_replicas_lose_or_disagree_on_what_clients_were_told() {
    let tally = simulate_all(0..300, |_| ());
    for event in history::EVENTS {
        assert!(tally.contains_key(event), "no run had {event}: {tally:?}");
    }
}

#[test]
fn a_follower_that_is_only_joining_does_not_miss_a_tombstone() {
    simulate(9708, |_| ());
}

#[test]
fn a_seed_always_takes_the_same_course() {
    assert_eq!(simulate_all(7..9, |_| ()), simulate_all(7..9, |_| ()));
}

#[test]
#[ignore = "a long campaign, over the range of seeds in SEEDS"]
fn campaign() {
    println!("{:#?}", simulate_all(chosen_seeds(), |_| ()));
}

fn chosen_seeds() -> Range<u64> {
    let seeds = std::env::var("SEEDS").expect("SEEDS is a range, such as 0..10000");
    let (first, end) = seeds.split_once("..").expect("SEEDS is a range");
    first.parse().unwrap()..end.parse().unwrap()
}
