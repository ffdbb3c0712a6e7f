//! A group that moves between the two protocols.

use ErrorCode::*;
use GroupState::*;

use super::*;

/// A classic member that revokes only what it must, and says what it owns when it joins.
struct Cooperative {
    id: String,
    generation: i32,
    owned: Share,
}

impl Cooperative {
    /// Alone in a stable classic group, with all of `t` and a commit.
    fn founder(settings: &[(&str, &str)]) -> (World, Self) {
        let mut world = World::new(settings);
        let mut founder = Self::new();
        let joined = founder.join(&mut world);
        world.pass(100);
        founder.id = joined.ok().member_id.to_string();
        let all = world.image.topic("t").unwrap().partitions_by_id();
        founder.owned = all.map(|(id, _)| id).collect();
        let assignment = world.classic_assignment(&founder.owned);
        (world.sync_with(&founder.id, 1, vec![(&founder.id, &assignment)])).ok();
        world.commit_as(&founder.id, 1, "t").unwrap();
        (world, founder)
    }

    fn new() -> Self {
        Self {
            id: String::new(),
            generation: 1,
            owned: Share::default(),
        }
    }

    fn join(&self, world: &mut World) -> JoinCall {
        let metadata = world.classic_subscription(&["t"], &self.owned);
        world.join(Join {
            protocols: vec![("cooperative-sticky", &metadata)],
            ..known(&self.id)
        })
    }

    /// A join and a sync in a consumer group.
    fn rejoin(&mut self, world: &mut World) {
        let joined = self.join(world).ok();
        assert_eq!(
            (&*joined.leader, &*joined.protocol),
            ("", "cooperative-sticky")
        );
        (self.id, self.generation) = (joined.member_id.to_string(), joined.generation);
        let synced = world.sync(&self.id, self.generation).ok();
        self.owned = world.share_in(&synced);
    }

    fn heartbeat(&self, world: &mut World) -> Result<(), ErrorCode> {
        world.heartbeat(&self.id, self.generation)
    }
}

#[test]
fn a_live_group_goes_there_and_back_with_its_partitions_and_offsets() {
    let (mut world, mut old) = Cooperative::founder(&[AT_ONCE]);
    let mut new = Consumer::join(&mut world, joining("new"));
    world.restart();
    assert_eq!(world.listing(), ("consumer", Reconciling));
    assert_eq!(world.commit_as(&old.id, old.generation, "t"), Ok(()));

    // The first round tells it what to give up, and the second reports that.
    for _ in 0..2 {
        new.beat(&mut world);
        assert!(new.owned.is_empty());
        assert_eq!(old.heartbeat(&mut world), Err(RebalanceInProgress));
        old.rejoin(&mut world);
        assert_eq!(world.show(&old.owned), "t0 t1");
    }
    assert_eq!(world.settle([&mut new]), ["t2 t3"]);
    assert_eq!(old.heartbeat(&mut world), Ok(()));
    assert_eq!(world.commit_as(&old.id, 9, "t"), Err(IllegalGeneration));
    assert_eq!(world.heartbeat("new", new.epoch), Err(UnknownMemberId));

    world.beat(bare("new", Heartbeat::LEAVE)).unwrap();
    for _ in 0..2 {
        assert_eq!(world.listing(), ("classic", PreparingRebalance));
        assert_eq!(old.heartbeat(&mut world), Err(RebalanceInProgress));
        world.restart();
    }
    assert_eq!(world.commit_as(&old.id, old.generation, "t"), Ok(()));
    assert_eq!(&*old.join(&mut world).ok().leader, old.id);
    assert_eq!((&*world.offsets(), world.compacted().count()), ("t:0=7", 2));
}

#[test]
fn a_group_goes_back_only_once_its_classic_members_have_caught_up() {
    let (mut world, mut old) = Cooperative::founder(&[AT_ONCE]);
    world.beat(joining("new")).unwrap();
    world.beat(bare("new", Heartbeat::LEAVE)).unwrap();
    assert_eq!(old.heartbeat(&mut world), Err(RebalanceInProgress));
    assert_eq!(world.listing().0, "consumer");

    old.rejoin(&mut world);
    assert_eq!(
        (world.listing(), old.owned.len()),
        (("classic", PreparingRebalance), 4)
    );
}

#[test]
fn a_crash_at_any_point_of_a_conversion_leaves_one_whole_group() {
    let (mut world, old) = Cooperative::founder(&[AT_ONCE]);
    let start = world.log.len();
    world.beat(joining("new")).unwrap();
    let log = world.log.clone();
    for end in start..=log.len() {
        world.log = log[..end].to_vec();
        world.restart();
        assert_eq!(world.commit_as(&old.id, old.generation, "t"), Ok(()));
        assert_eq!(
            world.beat(joining("new")).unwrap().assignment,
            Some(Share::default())
        );

        world.pass(3_600_000);
        world
            .step(|shard, _, step| shard.delete(GROUP, step))
            .unwrap();
        assert_eq!(world.compacted().count(), 0, "cut at {end}");
    }
}

#[test]
fn a_classic_member_that_does_not_rejoin_in_time_is_removed() {
    let (mut world, old) = Cooperative::founder(&[AT_ONCE]);
    let mut new = Consumer::join(&mut world, joining("new"));
    for _ in 0..3 {
        assert_eq!(old.heartbeat(&mut world), Err(RebalanceInProgress));
        new.beat(&mut world);
        world.pass(REBALANCE_MS / 3);
    }
    assert_eq!(world.settle([&mut new]), ["t0 t1 t2 t3"]);
}

#[test]
fn a_parked_join_is_sent_round_again() {
    let (mut world, _) = Cooperative::founder(&[AT_ONCE]);
    let mut second = Cooperative::new();
    let metadata = world.classic_subscription(&["t"], &second.owned);
    let parked = world.join(Join {
        protocols: vec![("cooperative-sticky", &metadata)],
        ..newcomer("second")
    });
    world.beat(joining("new")).unwrap();
    assert_eq!(parked.error(), RebalanceInProgress.into());
    second.id = id("second");
    second.rejoin(&mut world);
    assert_eq!(world.described().members.len(), 3);
}

#[test]
fn an_empty_group_takes_either_protocol_whatever_the_policy() {
    let mut world = World::new(&[("group.consumer.migration.policy", "DISABLED")]);
    world.commit_as("", -1, "t").unwrap();
    world.beat(joining("a")).unwrap();
    let refused = Cooperative::new().join(&mut world);
    assert_eq!(refused.error(), InconsistentGroupProtocol.into());
    world.beat(bare("a", Heartbeat::LEAVE)).unwrap();
    world.form([newcomer("b")]);
    world.restart();
    assert_eq!(
        (world.listing(), &*world.offsets()),
        (("classic", Stable), "t:0=7")
    );
}

#[test]
fn a_group_that_cannot_move_is_left_as_it_was() {
    let forbidden = Cooperative::founder(&[("group.consumer.migration.policy", "downgrade")]).0;
    let full = Cooperative::founder(&[("group.consumer.max.size", "1")]).0;
    let malformed = World::stable(&["a"]);
    let mut foreign = World::new(&[]);
    foreign.form([Join {
        protocol_type: "connect",
        ..newcomer("a")
    }]);
    let (mut custom, leader) = Cooperative::founder(&[]);
    leader.join(&mut custom).ok();
    let with_user_data = b"\0\0\0\0\0\0\0\0\0\x01x";
    (custom.sync_with(&leader.id, 2, vec![(&leader.id, with_user_data)])).ok();

    for (mut world, want) in [
        (forbidden, GroupIdNotFound),
        (full, GroupMaxSizeReached),
        (malformed, GroupIdNotFound),
        (foreign, GroupIdNotFound),
        (custom, GroupIdNotFound),
    ] {
        let records = world.log.len();
        assert_eq!(world.beat(joining("new")), Err(want));
        assert_eq!(
            (world.listing(), world.log.len()),
            (("classic", Stable), records)
        );
    }
}

#[test]
fn a_group_that_may_not_go_back_serves_its_classic_members_itself() {
    let policy = ("group.consumer.migration.policy", "upgrade");
    let (mut world, mut old) = Cooperative::founder(&[AT_ONCE, policy]);
    world.beat(joining("new")).unwrap();
    world.beat(bare("new", Heartbeat::LEAVE)).unwrap();
    old.rejoin(&mut world);
    assert_eq!(
        (world.listing(), old.owned.len()),
        (("consumer", Stable), 4)
    );
}

#[test]
fn a_record_that_is_cut_short_is_refused_unless_it_lacks_only_its_empty_tags() {
    let (mut world, mut old) = Cooperative::founder(&[AT_ONCE]);
    let start = world.log.len();
    world.beat(of_instance("x", joining("new"))).unwrap();
    old.rejoin(&mut world);
    let mut shard = world.replayed(std::iter::empty());
    for (key, value) in world.records().skip(start) {
        let value = value.unwrap_or_default();
        for end in 0..key.len() {
            assert_eq!(shard.replay(&key[..end], None), Err(Malformed));
        }
        for end in 1..value.len().saturating_sub(1) {
            assert_eq!(shard.replay(key, Some(&value[..end])), Err(Malformed));
        }
    }
}
