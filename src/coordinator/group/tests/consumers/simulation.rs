//! Seeded runs of clients of both protocols, with lost answers, slow revocations, crashes, changing
//! topics and restarts. No partition ever has two owners, and in the end each has one.

use fastrand::Rng;

use super::*;

const TOPICS: [&str; 3] = ["t", "u", "v"];

#[derive(Default)]
struct Client {
    /// Empty for a classic one that has none yet.
    id: String,
    instance_id: Option<&'static str>,
    topics: Vec<&'static str>,
    epoch: i32,
    /// What it is reading.
    owned: Share,
    speaks_classic: bool,
    // The consumer protocol.
    pattern: Option<&'static str>,
    assignor: Option<&'static str>,
    told: Share,
    says_everything: bool,
    // The classic protocol, with eager revocation.
    is_synced: bool,
    join: Option<JoinCall>,
    sync: Option<SyncCall>,
}

impl Client {
    fn new(rng: &mut Rng, speaks_classic: bool) -> Self {
        let mut client = Self {
            id: if speaks_classic {
                String::new()
            } else {
                rng.u64(..).to_string()
            },
            instance_id: rng.choice([None, None, Some("x"), Some("y")]).unwrap(),
            assignor: rng
                .choice([None, Some("range"), Some("roundrobin")])
                .unwrap(),
            speaks_classic,
            ..Self::default()
        };
        client.subscribe(rng);
        client
    }

    fn subscribe(&mut self, rng: &mut Rng) {
        self.topics = TOPICS.into_iter().filter(|_| rng.bool()).collect();
        self.pattern = (!self.speaks_classic && rng.u8(..4) == 0).then_some("[uv]");
        (self.says_everything, self.is_synced) = (true, false);
    }

    fn wants(&self, topic: &str) -> bool {
        self.topics.contains(&topic) || (self.pattern.is_some() && topic != "t")
    }

    fn identity(&self) -> Identity<'_> {
        Identity {
            member_id: &self.id,
            instance_id: self.instance_id,
        }
    }

    /// Returns whether it goes on. With `faults` it may be slow to revoke, or miss the answer.
    fn act(&mut self, world: &mut World, rng: &mut Rng, faults: bool) -> bool {
        let outcome = match self.speaks_classic {
            true => self.act_classic(world, rng),
            false => self.act_consumer(world, faults && rng.bool(), faults && rng.u8(..6) == 0),
        };
        let Err(error) = outcome else { return true };
        (self.owned, self.told, self.is_synced) = Default::default();
        match error {
            ErrorCode::FencedInstanceId | ErrorCode::UnreleasedInstanceId => return false,
            ErrorCode::UnknownMemberId if self.speaks_classic => self.id.clear(),
            ErrorCode::UnknownMemberId | ErrorCode::GroupIdNotFound => self.epoch = 0,
            // Missing answers can leave it too far behind.
            ErrorCode::FencedMemberEpoch if self.says_everything => self.epoch = 0,
            ErrorCode::RebalanceInProgress | ErrorCode::IllegalGeneration => {}
            _ => panic!("{error:?} for a client that follows the rules"),
        }
        true
    }

    fn act_consumer(&mut self, world: &mut World, slow: bool, lost: bool) -> Result<(), ErrorCode> {
        if !slow {
            self.owned = self.told.clone();
        }
        let mut beat = Heartbeat {
            identity: self.identity(),
            owned: Some(self.owned.clone()),
            ..bare(&self.id, self.epoch)
        };
        if self.says_everything || self.epoch == Heartbeat::JOIN {
            beat.rebalance_timeout = Some(Duration::from_secs(20));
            beat.topics = Some(self.topics.clone());
            (beat.pattern, beat.assignor) = (self.pattern.or(Some("")), self.assignor);
        }
        let standing = world.beat(beat)?;
        self.says_everything = lost;
        if !lost {
            self.epoch = standing.epoch;
            self.told = standing.assignment.unwrap_or(self.told.clone());
            self.owned = self.owned.iter().chain(self.told.iter()).collect();
        }
        Ok(())
    }

    fn act_classic(&mut self, world: &mut World, rng: &mut Rng) -> Result<(), ErrorCode> {
        if self.join.is_none() && self.sync.is_none() {
            if self.is_synced {
                let (identity, generation) = (self.identity(), self.epoch);
                return world
                    .step(|shard, _, step| shard.heartbeat(GROUP, identity, generation, step));
            }
            self.owned = Share::default();
            let metadata = world.classic_subscription(&self.topics, &self.owned);
            self.join = Some(world.join(Join {
                identity: self.identity(),
                protocols: vec![("range", &metadata)],
                nonce: Uuid::from_u128(rng.u128(..)),
                ..newcomer("classic")
            }));
        }
        if let Some(answer) = self.join.as_mut().and_then(Call::poll) {
            self.join = None;
            let joined = answer.map_err(|refusal| match refusal {
                JoinRefusal::Error(error) => error,
                JoinRefusal::MemberIdRequired(_) => unreachable!("it accepts none"),
            })?;
            (self.id, self.epoch) = (joined.member_id.to_string(), joined.generation);
            let shares = lead(world, &joined, rng);
            let shares =
                (joined.members.iter().zip(&shares)).map(|(it, share)| (&*it.id, &share[..]));
            self.sync = Some(world.sync_with(&self.id, self.epoch, shares.collect()));
        }
        if let Some(answer) = self.sync.as_mut().and_then(Call::poll) {
            self.sync = None;
            (self.owned, self.is_synced) = (world.share_in(&answer?), true);
        }
        Ok(())
    }
}

/// A classic leader gives each partition to any of its subscribers.
fn lead(world: &World, joined: &Joined, rng: &mut Rng) -> Vec<bytes::Bytes> {
    let mut shares = vec![Vec::new(); joined.members.len()];
    for topic in world.image.topics() {
        let subscribers = (0..shares.len()).filter(|&index| {
            let topics = embedded::Subscription::topics(&joined.members[index].metadata);
            topics.unwrap().contains(&&*topic.name)
        });
        let subscribers = Vec::from_iter(subscribers);
        for (partition, _) in topic.partitions_by_id() {
            rng.choice(&subscribers)
                .inspect(|&&it| shares[it].push(partition));
        }
    }
    let encode = |share| world.classic_assignment(&Share::from_iter(share));
    shares.into_iter().map(encode).collect()
}

struct Run {
    world: World,
    rng: Rng,
    clients: Vec<Client>,
    mixed: bool,
}

impl Run {
    fn act(&mut self) {
        let Self {
            world,
            rng,
            clients,
            ..
        } = self;
        let (some, topic) = (rng.choice(0..clients.len()), TOPICS[rng.usize(..3)]);
        match (rng.u8(..64), some) {
            (0..5, _) | (_, None) if clients.len() < 6 => {
                let speaks_classic = self.mixed && rng.bool();
                clients.push(Client::new(rng, speaks_classic));
            }
            (5, Some(index)) => drop(clients.swap_remove(index)),
            (6..9, Some(index)) => {
                let client = clients.swap_remove(index);
                if client.speaks_classic || client.instance_id.is_none() {
                    _ = world.leave(client.identity());
                } else {
                    let identity = client.identity();
                    _ = world.beat(Heartbeat {
                        identity,
                        ..bare("", rng.i32(-2..0))
                    });
                }
            }
            (9..11, Some(index)) if !clients[index].speaks_classic => clients[index].subscribe(rng),
            (11..13, _) => world.change_image(|world| match rng.u8(..3) {
                _ if world.image.topic(topic).is_none() => world.create_topic(topic),
                0 => world.grow_topic(topic, 1),
                1 => world.delete_topic(topic),
                _ => world.recreate_topic(topic),
            }),
            (13, _) => self.restart(),
            (14..20, _) => world.pass([100, 1000, 15_000][rng.usize(..3)]),
            (_, Some(index)) if !clients[index].act(world, rng, true) => {
                drop(clients.swap_remove(index))
            }
            _ => {}
        }
    }

    fn restart(&mut self) {
        let world = &mut self.world;
        let before = world.shard.describe_consumer(GROUP).ok();
        if self.rng.bool() {
            let owned = |(key, value): (&[u8], Option<&[u8]>)| (key.into(), value.map(Vec::from));
            world.log = world.compacted().map(owned).collect();
        }
        world.restart();
        // A load forgets that a classic member has yet to sync, which may let its group go back.
        let after = world.shard.describe_consumer(GROUP).ok();
        assert!(
            after == before || (self.mixed && after.is_none()),
            "{before:#?} {after:#?}"
        );
        for client in &mut self.clients {
            (client.join, client.sync) = (None, None);
        }
    }

    /// What the clients read, but for those that the group has given up on. None may come twice.
    fn owned(&self) -> BTreeSet<PartitionId> {
        let described = self.world.shard.describe_consumer(GROUP);
        let mut members = self.world.members();
        members.extend(
            described
                .iter()
                .flat_map(|it| &it.members)
                .map(|it| it.id.to_string()),
        );
        let mut owned = BTreeSet::new();
        for client in self.clients.iter().filter(|it| members.contains(&it.id)) {
            for partition in client.owned.iter() {
                assert!(owned.insert(partition), "{partition:?} has two owners");
            }
        }
        owned
    }

    fn calm(&mut self, seconds: u64) {
        for _ in 0..seconds / 4 {
            let Self { world, rng, .. } = self;
            (self.clients).retain_mut(|client| client.act(world, rng, false));
            world.pass(4000);
            self.owned();
        }
    }
}

#[test]
fn no_partition_has_two_owners_and_in_the_end_each_has_one() {
    let mut conversions = 0;
    for seed in 0..40 {
        println!("seed {seed}");
        let mut run = Run {
            world: World::new(&[]),
            rng: Rng::with_seed(seed),
            clients: Vec::new(),
            mixed: seed % 2 == 1,
        };
        for _ in 0..400 {
            let kind = |run: &Run| {
                run.world
                    .shard
                    .list()
                    .find(|it| it.members > 0)
                    .map(|it| it.group_type)
            };
            let before = kind(&run);
            run.act();
            run.owned();
            conversions += usize::from(before.zip(kind(&run)).is_some_and(|(a, b)| a != b));
        }

        run.calm(160);
        // A classic leader joins again when its topics have changed.
        run.clients.iter_mut().for_each(|it| it.is_synced = false);
        run.calm(120);
        let topics = run.world.image.topics();
        let wanted = topics.filter(|topic| run.clients.iter().any(|it| it.wants(&topic.name)));
        let wanted = wanted.flat_map(|topic| topic.partitions_by_id().map(|(id, _)| id));
        assert_eq!(run.owned(), wanted.collect());

        // Left alone, the shard comes to hold and plan nothing.
        let world = &mut run.world;
        world.pass(3_600_000);
        assert_eq!(
            (world.shard.next_deadline(), world.compacted().count()),
            (None, 0)
        );
        assert!(
            world
                .shard
                .rules
                .memory
                .has_room(Settings::default().memory.member_bytes())
        );
    }
    assert!(conversions > 40, "{conversions}");
}
