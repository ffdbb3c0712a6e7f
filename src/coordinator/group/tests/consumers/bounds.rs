//! Bad heartbeats, and the memory that the members of both protocols share.

use ErrorCode::*;

use super::*;
use crate::coordinator::allowance::Allowance;
use crate::coordinator::group::rules::MEMBER_BYTES;

/// Has room for newcomers up to 14 KiB.
fn cramped() -> World {
    let mut world = World::new(&[AT_ONCE]);
    world.shard.rules.memory = Allowance::new("members", 16 * MEMBER_BYTES);
    world
}

#[test]
fn a_refused_heartbeat_leaves_no_group_behind() {
    let long = "x".repeat(NAME_BYTES_MAX + 1);
    let (_, [owner]) = World::with_consumers([joining("a")]);
    let a = || joining("a");
    #[rustfmt::skip]
    let cases = [
        (" ", a(), InvalidRequest),
        (&long, a(), InvalidGroupId),
        (GROUP, joining(""), InvalidRequest),
        (GROUP, joining(&long), InvalidRequest),
        (GROUP, of_instance("", a()), InvalidRequest),
        (GROUP, Heartbeat { rack: Some(""), ..a() }, InvalidRequest),
        (GROUP, Heartbeat { topics: Some(vec![&long]), ..a() }, InvalidRequest),
        (GROUP, Heartbeat { topics: None, ..a() }, InvalidRequest),
        (GROUP, Heartbeat { rebalance_timeout: None, ..a() }, InvalidRequest),
        (GROUP, Heartbeat { owned: None, ..a() }, InvalidRequest),
        (GROUP, Heartbeat { owned: Some(owner.owned), ..a() }, InvalidRequest),
        (GROUP, Heartbeat { assignor: Some("sticky"), ..a() }, UnsupportedAssignor),
        (GROUP, Heartbeat { pattern: Some("*"), ..a() }, InvalidRegularExpression),
        (GROUP, bare("a", Heartbeat::PAUSE), InvalidRequest),
        (GROUP, bare("a", -3), InvalidRequest),
        (GROUP, bare("a", Heartbeat::LEAVE), GroupIdNotFound),
        (GROUP, bare("a", 1), GroupIdNotFound),
    ];
    for (group, beat, want) in cases {
        let mut world = World::new(&[]);
        let outcome = world.step(|shard, _, step| shard.consumer_heartbeat(group, &beat, step));
        assert_eq!(outcome.map_err(|it| it.code), Err(want), "{beat:?}");
        assert_eq!((world.shard.list().count(), world.log.len()), (0, 0));
    }
}

#[test]
fn a_full_group_takes_only_those_who_have_a_place_in_it() {
    let mut world = World::new(&[("group.consumer.max.size", "1")]);
    world.beat(of_instance("x", joining("a"))).unwrap();
    assert_eq!(world.beat(joining("b")), Err(GroupMaxSizeReached));
    world
        .beat(of_instance("x", bare("a", Heartbeat::PAUSE)))
        .unwrap();
    world.beat(of_instance("x", joining("b"))).unwrap();
}

#[test]
fn members_of_both_protocols_and_all_shards_share_one_bound() {
    let (mut world, mut other) = (cramped(), cramped());
    other.shard.rules.memory = world.shard.rules.memory.clone();
    let ids = Vec::from_iter((0..20).map(|number| number.to_string()));
    let admitted = ids.iter().take_while(|id| world.beat(joining(id)).is_ok());
    assert_eq!(admitted.count(), 13);
    for accepts_member_id in [false, true] {
        let join = Join {
            accepts_member_id,
            ..newcomer("c")
        };
        assert_eq!(other.join(join).error(), GroupMaxSizeReached.into());
    }
    assert_eq!(other.beat(joining("c")), Err(GroupMaxSizeReached));

    // Those that are there may still change, and a load takes them all back.
    let topics = Some(vec!["t", "u"]);
    world
        .beat(Heartbeat {
            topics,
            ..joining("0")
        })
        .unwrap();
    world.restart();
    assert_eq!(other.beat(joining("c")), Err(GroupMaxSizeReached));

    world.pass(CONSUMER_SESSION_MS);
    assert!(world.shard.rules.memory.has_room(16 * MEMBER_BYTES));
    let large = vec![0; 12 * MEMBER_BYTES];
    other.form([Join {
        protocols: vec![("range", &large)],
        ..newcomer("c")
    }]);
    assert_eq!(world.beat(joining("a")), Err(GroupMaxSizeReached));
    drop(other);
    world.beat(joining("a")).unwrap();
}

#[test]
fn a_classic_assignment_counts_toward_the_bound() {
    let mut world = cramped();
    let joined = world.join(newcomer("a"));
    world.pass(100);
    let (a, share) = (joined.ok().member_id, vec![0; 15 * MEMBER_BYTES]);
    let refused = world.sync_with(&a, 1, vec![(&a, &share)]);
    assert_eq!(refused.error(), UnknownServerError);
}

#[test]
fn partitions_count_toward_the_bound() {
    let mut world = cramped();
    let mut a = Consumer::join(&mut world, joining("a"));
    world.change_image(|world| world.grow_topic("t", 200));
    a.beat(&mut world);
    assert_eq!(
        (a.owned.len(), world.listing().1),
        (4, GroupState::Assigning)
    );
    let refused = world.step(|shard, _, step| shard.consumer_heartbeat("h", &joining("b"), step));
    assert_eq!(refused.unwrap_err().code, GroupMaxSizeReached);

    world.change_image(|world| world.recreate_topic("t"));
    assert_eq!(world.settle([&mut a]), ["t0 t1 t2 t3"]);
}
