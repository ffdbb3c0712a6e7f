//! Times the planner on 100,000 partitions of three replicas, under ten policies.
//!
//! ```sh
//! cargo run --release --example planner
//! ```
//!
//! Each figure is one whole plan, though only the first of its moves would begin. It exits with 1 if
//! one misses the target.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use klamm::config::Settings;
use klamm::controller::{Goal, place, plan};
use klamm::env::monotonic;
use klamm::metadata::{Broker, Change, Image, Policy, Record, Registration, Replicas};
use klamm::metadata::{Steering, Syncing};
use klamm::types::{NodeId, TopicId};
use uuid::Uuid;

const PARTITIONS: usize = 100_000;
const TARGET: Duration = Duration::from_secs(1);

fn main() -> ExitCode {
    let mut slowest = Duration::ZERO;
    println!("nodes  racks  topics  in ms: a node joins (moves)  its leaders  at rest  a drain");
    for (nodes, racks) in [(3, 1), (11, 3), (30, 1)] {
        for topics in [1, 1000, 10_000, PARTITIONS] {
            let mut image = cluster(nodes, racks, topics);
            join(&mut image, nodes, racks);
            let (joins, moves) = carry_out_plan(&mut image);
            let (leaders, _) = carry_out_plan(&mut image);
            let (at_rest, _) = carry_out_plan(&mut image);
            image.replay(&Record::Steer(Steering::SetDraining(NodeId(0), true)));
            let (drain, _) = carry_out_plan(&mut image);
            let times = [joins, leaders, at_rest, drain];
            slowest = times.into_iter().fold(slowest, Duration::max);
            let [joins, leaders, at_rest, drain] = times.map(|it| it.as_millis());
            println!(
                "{nodes:5}  {racks:5}  {topics:6}  {joins:19} ({moves:5})  {leaders:11}  \
                 {at_rest:7}  {drain:7}"
            );
        }
    }
    ExitCode::from(u8::from(slowest > TARGET))
}

fn cluster(nodes: i32, racks: i32, topics: usize) -> Image {
    let (mut image, mut random) = (Image::default(), fastrand::Rng::with_seed(1));
    (0..nodes).for_each(|node| join(&mut image, node, racks));
    for digit in 0..10 {
        image.replay(&Record::Steer(Steering::SetPolicy(Policy {
            name: digit.to_string(),
            pattern: format!("^topic-{digit}0").try_into().expect("it is valid"),
            replicas: Replicas::Count(3),
            sync: Syncing::Automatic,
            priority: 0,
        })));
    }
    for topic in 0..topics {
        let name = format!("topic-{topic}");
        let placement = place(
            &image,
            &Goal::new(&name, 3, &image),
            &[],
            PARTITIONS / topics,
        );
        image.replay(&Record::CreateTopic {
            name: name.into(),
            id: TopicId(Uuid::from_u128(random.u128(..))),
            placement: placement.expect("every node is up"),
            configs: Default::default(),
            default_replicas: false,
        });
    }
    image
}

fn join(image: &mut Image, node: i32, racks: i32) {
    let registration = Registration {
        id: NodeId(node),
        rack: Some((node % racks).to_string()),
        ..Registration::new(&Settings::default(), [9092])
    };
    let broker = Broker::new(registration, image.next_broker_epoch(), Uuid::nil());
    image.replay(&Record::RegisterBroker(Arc::new(broker)));
}

/// Returns how long the plan took, and its moves.
fn carry_out_plan(image: &mut Image) -> (Duration, usize) {
    let (settings, start) = (Settings::default(), monotonic());
    let moves = Vec::from_iter(plan(image, &settings).into_iter().map(|it| it.to));
    let took = monotonic() - start;
    for to in &moves {
        image.replay(&Record::ChangePartition(
            to.partition,
            Change::Move(to.replicas.clone()),
        ));
        let partition = image.partition(to.partition).expect("it was planned for");
        let copied = Change::InSync(partition.replicas.clone());
        image.replay(&Record::ChangePartition(to.partition, copied));
    }
    (took, moves.len())
}
