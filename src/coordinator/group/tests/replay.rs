//! Seeded runs of every operation, after each of which the log must rebuild the live state.

use fastrand::Rng;

use super::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

fn classic(shard: &GroupShard) -> Option<&ClassicGroup> {
    match &shard.groups.get(GROUP)?.membership {
        Membership::Classic(group) => Some(group),
        Membership::Consumer(_) | Membership::Share(_) => None,
    }
}

struct Run {
    world: World,
    rng: Rng,
    joins: Vec<JoinCall>,
    syncs: Vec<SyncCall>,
}

impl Run {
    fn act(&mut self) {
        let Self { world, rng, .. } = self;
        let member = rng.choice(world.members()).unwrap_or_default();
        let current = classic(&world.shard).map_or(0, ClassicGroup::generation);
        let generation = current - i32::from(rng.u8(..10) == 0);
        let (name, topic) = (NAMES[rng.usize(..3)], ["t", "u"][rng.usize(..2)]);
        let metadata = subscription(&[topic]);
        let mut protocols = vec![("range", &metadata[..]), ("sticky", SUBSCRIPTION)];
        rng.shuffle(&mut protocols);
        protocols.truncate(rng.usize(1..=2));
        match rng.u8(..32) {
            0..3 => self.joins.push(world.join(Join {
                identity: Identity {
                    member_id: "",
                    instance_id: rng.bool().then_some(name),
                },
                accepts_member_id: rng.u8(..8) == 0,
                rebalance_timeout: Duration::from_millis(rng.u64(..3) * 20_000),
                nonce: Uuid::from_u128(rng.u128(..)),
                protocols,
                ..newcomer(name)
            })),
            3..8 => self.joins.push(world.join(Join {
                protocols,
                ..known(&member)
            })),
            8..15 => self.syncs.push(world.sync(&member, generation)),
            15 => _ = world.heartbeat(&member, generation),
            16..18 => _ = world.leave(dynamic(&member)),
            18..23 => {
                let commit = Commit {
                    identity: dynamic(&member),
                    generation: if member.is_empty() { -1 } else { generation },
                    knows_member_epochs: true,
                    retention: rng.bool().then(|| Duration::from_secs(rng.u64(..200))),
                    partitions: vec![entry(topic, rng.i32(0..5), rng.i64(..))],
                };
                _ = world.commit(commit);
            }
            23 => world.step(|shard, image, step| {
                _ = shard.delete_offsets(GROUP, &[(topic, rng.i32(0..4))], image, step);
            }),
            24 => _ = world.step(|shard, _, step| shard.delete(GROUP, step)),
            25 => world.change_image(|world| world.recreate_topic(topic)),
            26 => {
                self.joins.clear();
                self.syncs.clear();
                world.restart();
            }
            _ => world.pass([100, 3000, 25_000][rng.usize(..3)]),
        }
        // Polling also checks that no parked request was dropped without an answer.
        self.joins.retain_mut(Call::is_parked);
        self.syncs.retain_mut(Call::is_parked);
    }

    fn check_replay(&self) {
        let world = &self.world;
        for replayed in [
            world.replayed(world.records()),
            world.replayed(world.compacted()),
        ] {
            assert_eq!(replayed.all_offsets(GROUP), world.shard.all_offsets(GROUP));
            match world.state() {
                None => assert_eq!(replayed.list().count(), 0),
                Some(GroupState::Stable | GroupState::Empty) => {
                    // A group that has had no generation is stored only through its offsets.
                    let [live, replayed] = [&world.shard, &replayed].map(|shard| {
                        let stored = classic(shard)?.stored();
                        (stored.generation > 0).then_some(stored)
                    });
                    assert_eq!(replayed, live);
                }
                Some(_) => {}
            }
        }
    }
}

#[test]
fn the_log_whole_or_compacted_replays_to_the_live_state() {
    let settings = [
        ("offsets.retention.minutes", "1"),
        ("offsets.retention.check.interval.ms", "20000"),
    ];
    let mut checked_while_stable = 0;
    for seed in 0..60 {
        println!("seed {seed}");
        let mut run = Run {
            world: World::new(&settings),
            rng: Rng::with_seed(seed),
            joins: Vec::new(),
            syncs: Vec::new(),
        };
        for _ in 0..200 {
            run.act();
            run.check_replay();
            checked_while_stable += usize::from(run.world.state() == Some(GroupState::Stable));
        }

        // Left alone, every request is answered and the shard comes to hold and plan nothing.
        run.world.pass(3_600_000);
        assert!(!run.joins.iter_mut().any(Call::is_parked));
        assert!(!run.syncs.iter_mut().any(Call::is_parked));
        assert_eq!(
            (run.world.state(), run.world.shard.next_deadline()),
            (None, None)
        );
        run.check_replay();
    }
    assert!(checked_while_stable > 300, "{checked_while_stable}");
}
