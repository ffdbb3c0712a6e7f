//! Times the broker's assignors on 1,000 members and 10,000 partitions.
//!
//! ```sh
//! cargo run --release --example assignors
//! ```
//!
//! Each figure is the whole heartbeat that computes an assignment, as a coordinator runs it: finding
//! the topics, assigning, and encoding the records. It exits with 1 if a median misses the target.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use klamm::config::{Assignor, Settings};
use klamm::coordinator::group::classic::Identity;
use klamm::coordinator::group::consumer::Heartbeat;
use klamm::coordinator::group::{GroupShard, Rules, Share};
use klamm::coordinator::runtime::{Records, StateMachine, Step};
use klamm::env::monotonic;
use klamm::metadata::{Image, Placement, Record};
use klamm::metrics::Metrics;
use klamm::types::{NodeId, Timestamp, TopicId};
use uuid::Uuid;

const MEMBERS: usize = 1000;
const TOPICS: usize = 100;
const PARTITIONS: usize = 10_000;
const RUNS: usize = 5;
const TARGET: Duration = Duration::from_millis(100);

/// Whether a member subscribes to a topic.
type Shape = fn(usize, usize) -> bool;

const SHAPES: [(&str, Shape); 4] = [
    ("equal", |_, _| true),
    ("a random half each", |member, topic| {
        fastrand::Rng::with_seed((member * TOPICS + topic) as u64).bool()
    }),
    ("nested", |member, topic| {
        topic >= member * TOPICS / (MEMBERS + 1)
    }),
    ("two neighbours each", |member, topic| {
        // Crowded at one end, so that evening out takes long chains.
        let first = member * member * (TOPICS - 1) / (MEMBERS * MEMBERS);
        (first..first + 2).contains(&topic)
    }),
];

struct Bench {
    shard: GroupShard,
    image: Image,
    now: Instant,
    assignor: Assignor,
    shape: Shape,
}

impl Bench {
    fn new(assignor: Assignor, shape: Shape) -> Self {
        // So that no group here is refused for its size.
        let settings = Settings::from_pairs([("klamm.memory.bytes", "8GiB")]);
        let rules = Rules::new(&Arc::new(settings.expect("the setting is valid")));
        Self {
            shard: GroupShard::new(rules, Metrics::new().groups),
            image: Image::default(),
            now: monotonic(),
            assignor,
            shape,
        }
    }

    fn step(&mut self, operation: impl FnOnce(&mut GroupShard, &Image, &mut Step)) {
        let mut step = Step {
            now: self.now,
            timestamp: Timestamp(0),
            records: &mut Records::default(),
        };
        operation(&mut self.shard, &self.image, &mut step);
    }

    fn create_topics(&mut self) {
        let old = self.image.clone();
        for topic in 0..TOPICS {
            self.image.replay(&Record::CreateTopic {
                name: topic_name(topic).into(),
                id: TopicId(Uuid::new_v4()),
                placement: Placement {
                    partitions: PARTITIONS / TOPICS,
                    pattern: vec![[NodeId(1)].into()],
                },
                configs: Default::default(),
                default_replicas: false,
            });
        }
        self.step(|shard, new, step| shard.handle_image(&old, new, step));
    }

    /// The clock stands still meanwhile, so only the first join of a group is assigned.
    fn join(&mut self, member: usize) -> Duration {
        let topics = (0..TOPICS).filter(|&topic| (self.shape)(member, topic));
        let (id, topics) = (
            format!("member-{member:04}"),
            Vec::from_iter(topics.map(topic_name)),
        );
        let join = Heartbeat {
            identity: Identity {
                member_id: &id,
                instance_id: None,
            },
            epoch: Heartbeat::JOIN,
            client_id: "bench",
            client_host: Ipv4Addr::LOCALHOST.into(),
            rack: None,
            rebalance_timeout: Some(Duration::from_mins(5)),
            topics: Some(topics.iter().map(String::as_str).collect()),
            pattern: None,
            assignor: Some(self.assignor.name()),
            owned: Some(Share::default()),
        };
        let started = monotonic();
        self.step(|shard, _, step| drop(shard.consumer_heartbeat("g", &join, step).unwrap()));
        monotonic() - started
    }

    /// Times a join that comes after the assignment interval, and checks its outcome.
    fn join_and_assign(&mut self, member: usize) -> Duration {
        self.now += Duration::from_secs(1);
        let took = self.join(member);
        let group = self.shard.describe_consumer("g").unwrap();
        let topics = group.members.iter().flat_map(|member| &member.target);
        let given = topics.flat_map(|topic| topic.partitions.iter().map(|&it| (topic.id, it)));
        let given = Vec::from_iter(given);
        assert_eq!(
            (group.assignment_epoch, given.len()),
            (group.epoch, PARTITIONS)
        );
        assert_eq!(BTreeSet::from_iter(given).len(), PARTITIONS);
        took
    }
}

fn topic_name(topic: usize) -> String {
    format!("orders-of-region-{topic:03}")
}

fn run(assignor: Assignor, shape: Shape) -> [Duration; 3] {
    let mut fresh = Bench::new(assignor, shape);
    (0..MEMBERS - 1).for_each(|member| _ = fresh.join(member));
    fresh.create_topics();

    let mut owned = Bench::new(assignor, shape);
    owned.create_topics();
    (0..MEMBERS - 1).for_each(|member| _ = owned.join(member));
    [
        fresh.join_and_assign(MEMBERS - 1),
        fresh.join_and_assign(MEMBERS),
        owned.join_and_assign(MEMBERS - 1),
    ]
}

fn main() -> ExitCode {
    println!(
        "{MEMBERS} members, {PARTITIONS} partitions in {TOPICS} topics; medians of {RUNS}, in ms\n"
    );
    println!("| Assignor | Subscriptions | From scratch | One more joins | All join the first |");
    println!("| --- | --- | --- | --- | --- |");
    let mut slowest = Duration::ZERO;
    for assignor in Assignor::ALL {
        for (name, shape) in SHAPES {
            let runs = [(); RUNS].map(|()| run(assignor, shape));
            let medians = [0, 1, 2].map(|case| {
                let mut times = runs.map(|times| times[case]);
                times.sort_unstable();
                slowest = slowest.max(times[RUNS / 2]);
                format!("{:.1}", times[RUNS / 2].as_secs_f64() * 1000.0)
            });
            println!(
                "| `{}` | {name} | {} |",
                assignor.name(),
                medians.join(" | ")
            );
        }
    }
    ExitCode::from(u8::from(slowest >= TARGET))
}
