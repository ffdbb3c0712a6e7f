//! Policies, drains and balancing: what an operator asks of the planner, and what must come of it.

use std::time::Instant;

use super::World;
use super::machine::SETTINGS;
use crate::config::Operation;
use crate::controller::core::{Arrangement, ConfigChange, ConfigEdit, ConfigResource};
use crate::controller::core::{NewTopic, Order, Reassignment, Request};
use crate::controller::{Goal, plan};
use crate::env::wall_clock;
use crate::metadata::{Image, Policy, Replicas, Syncing};
use crate::record::BatchBuilder;
use crate::replica::Acks;
use crate::types::{Codec, NodeId};

const TOPICS: [&str; 3] = ["plain", "compacted", "async"];
const RATE: &str = "klamm.copy.bytes.per.second";

impl World {
    /// The topics begin with explicit assignments, which the first of these ends.
    pub fn steer(&mut self, at: usize, _: Instant) -> bool {
        let node = self.machines[self.random.usize(..self.machines.len())].id;
        let count = self.random.u16(2..=3);
        let (name, pattern) = [("a", "^[pc]"), ("b", "c")][self.random.usize(..2)];
        let replicas = [
            Replicas::All,
            Replicas::Count(count),
            Replicas::Nodes(self.choose_replicas()),
        ];
        let policy = Policy {
            name: name.into(),
            pattern: pattern.to_owned().try_into().unwrap(),
            replicas: self.random.choice(replicas).unwrap(),
            sync: [Syncing::Automatic, Syncing::Manual][self.random.usize(..2)],
            priority: self.random.i32(0..2),
        };
        if !self.reaches_controller(at) {
            return false;
        }
        let image = self.quorum.image();
        // Two nodes stay, so that there is a copy to lose.
        let may_drain = image.brokers().filter(|it| !it.is_draining).count() > 2;
        let topic = TOPICS[self.random.usize(..TOPICS.len())];
        let order = match self.random.u8(..10) {
            _ if image.topic(topic).unwrap().partitions[0].is_pinned => Order::SetReplicas {
                topic: topic.into(),
                replicas: count,
            },
            0 | 1 => Order::SetPolicy(policy),
            2 => Order::ClearPolicy(name.into()),
            3 => Order::Sync(name.into()),
            4 | 5 if may_drain => Order::Drain(node),
            4..=6 => Order::CancelDrain(node),
            7 => return self.configure(RATE, "4KiB"),
            _ => return self.configure("klamm.node.lost.ms", "200"),
        };
        self.order(order)
    }

    fn order(&mut self, order: Order) -> bool {
        let may_lower = true;
        self.commit(&Request::Arrange(Arrangement { order, may_lower }))
    }

    fn configure(&mut self, key: &str, value: &str) -> bool {
        let edits = vec![ConfigEdit {
            key: key.into(),
            operation: Operation::Set(value.into()),
        }];
        self.commit(&Request::AlterConfigs(ConfigChange {
            resource: ConfigResource::Cluster,
            replace: false,
            edits,
        }))
    }

    /// Gives the planner a turn. No move of its own may cost a partition a copy that it needs.
    pub fn run_planner(&mut self) {
        let image = self.quorum.image();
        for request in self.quorum.dispatcher.due(&image, &SETTINGS[0], self.now) {
            let is_granted = self.commit(&request);
            let event = match &request {
                Request::Move(planned) => {
                    let after = self.quorum.image();
                    let [old, new] =
                        [&image, &after].map(|it| it.partition(planned.partition).unwrap());
                    let least = old.isr.len().min(planned.replicas.len());
                    assert!(new.isr.len() >= least, "{old:?} became {new:?}");
                    assert!(!old.is_pinned, "an explicit assignment has moved");
                    "planned move"
                }
                Request::GiveUp(..) => "lost node",
                _ => "manual sync",
            };
            self.history.count(event, is_granted.into());
        }
    }

    /// What the planner has yet to do, once every node is back. The operator lets it do all.
    pub fn unplanned(&mut self) -> Option<String> {
        let image = self.quorum.image();
        let moves = plan(&image, &SETTINGS[0]);
        for held in moves.iter().filter(|it| it.is_held()) {
            self.order(Order::Sync(held.policy.unwrap().name.clone()));
        }
        let unfinished = moves.first().map(|it| format!("{it:?} has not begun"));
        unfinished.or_else(|| astray(&image))
    }
}

/// A partition that is at rest, and not where its policy, its count or a drain would have it.
fn astray(image: &Image) -> Option<String> {
    image.topics().find_map(|topic| {
        let (goal, it) = (Goal::of(topic, image, &SETTINGS[0]), &topic.partitions[0]);
        let is_draining = |node: &NodeId| image.broker(*node).unwrap().is_draining;
        let is_met = match goal.nodes {
            Some(nodes) => nodes
                .iter()
                .all(|node| it.replicas.contains(node) || is_draining(node)),
            None => it.replicas.len() == goal.count && !it.replicas.iter().any(is_draining),
        };
        (!is_met && !it.is_pinned).then(|| format!("{it:?} is short of {goal:?}"))
    })
}

/// A cluster without faults, whose clients are writing. The topic `bulk` has 250 kB in each of two
/// partitions, which nodes 1 and 2 lead. Node 3 is a replica if it `is_held`.
async fn with_backlog(is_held: bool) -> World {
    let mut world = World::new(1);
    world.is_mending = true;
    let replicas = |leader| {
        Vec::from_iter(
            [NodeId(leader)]
                .into_iter()
                .chain(is_held.then_some(NodeId(3))),
        )
    };
    let mut topic = NewTopic::named("bulk");
    topic.assignment = vec![(0, replicas(1)), (1, replicas(2))];
    assert!(world.commit(&Request::CreateTopic(topic)));
    for _ in 0..40 {
        world.step().await;
    }
    let image = world.quorum.image();
    for _ in 0..50 {
        for (id, _) in image.topic("bulk").unwrap().partitions_by_id() {
            let mut batch = BatchBuilder::new(Codec::None);
            batch.push(wall_clock(), None, Some(&[0; 5000]), &[]);
            let leader = world.machines[id.index as usize].partition(id).unwrap();
            leader
                .append(&batch.finish(), Acks::All, wall_clock())
                .unwrap();
        }
        world.step().await;
    }
    world
}

/// The seconds until node 3 is in sync in `bulk`, or no longer is.
async fn seconds_until(world: &mut World, is_in_sync: bool) -> f64 {
    let start = world.now;
    loop {
        let (image, seconds) = (world.quorum.image(), (world.now - start).as_secs_f64());
        let mut partitions = image.topic("bulk").unwrap().partitions.iter();
        if partitions.all(|it| it.isr.contains(&NodeId(3)) == is_in_sync) || seconds > 60.0 {
            return seconds;
        }
        world.step().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_receives_copies_at_the_rate_however_many_send_them() {
    let mut world = with_backlog(false).await;
    world.configure(RATE, "25000");
    for index in 0..2 {
        assert!(world.commit(&Request::Reassign(Reassignment {
            topic: "bulk".into(),
            index,
            replicas: Some(vec![NodeId(index + 1), NodeId(3)]),
            may_resize: true,
        })));
    }
    let seconds = seconds_until(&mut world, true).await;
    assert!((19.0..22.0).contains(&seconds), "{seconds}");
}

#[tokio::test(start_paused = true)]
async fn the_rate_does_not_hold_back_a_node_that_returns_empty() {
    let mut world = with_backlog(true).await;
    world.configure(RATE, "1KiB");
    assert!(world.wipe(2, world.now));
    seconds_until(&mut world, false).await;
    let seconds = seconds_until(&mut world, true).await;
    assert!(seconds < 5.0, "{seconds}");
}
