//! Members that come, go, fall silent and miss answers.

use ErrorCode::*;
use GroupState::*;

use super::*;
use crate::config::Assignor;

#[test]
fn a_partition_changes_hands_only_after_its_owner_has_given_it_up() {
    let (mut world, [mut a]) = World::with_consumers([joining("a")]);
    let (all, first_epoch) = (a.owned.clone(), a.epoch);
    let mut b = Consumer::join(&mut world, joining("b"));
    assert_eq!((b.epoch, b.owned.len()), (first_epoch + 1, 0));

    a.beat(&mut world);
    assert_eq!((a.epoch, &*world.show(&a.owned)), (first_epoch, "t0 t1"));
    let shown = world.described().members.remove(0).assignment;
    assert_eq!(shown[0].partitions, [0, 1, 2, 3], "it still reads them all");
    for owned in [None, Some(all)] {
        let beat = Heartbeat {
            owned,
            ..a.report()
        };
        assert_eq!(world.beat(beat).unwrap().epoch, first_epoch);
        let waiting = world.beat(b.report()).unwrap();
        assert_eq!(
            (waiting.assignment, waiting.interval.as_millis()),
            (None, 1000)
        );
        assert_eq!(world.listing().1, Reconciling);
    }

    assert_eq!(world.settle([&mut a, &mut b]), ["t0 t1", "t2 t3"]);
    assert_eq!(a.epoch, b.epoch);
}

#[test]
fn a_member_that_drops_a_topic_while_it_revokes_is_told_at_once() {
    let (mut world, [mut a]) = World::with_consumers([joining("a")]);
    Consumer::join(&mut world, joining("b"));
    a.beat(&mut world);
    let dropping = Heartbeat {
        topics: Some(vec!["other"]),
        ..bare("a", a.epoch)
    };
    let standing = world.beat(dropping).unwrap();
    assert_eq!(
        (standing.epoch, standing.assignment),
        (a.epoch, Some(Share::default()))
    );
    let held = world.described().members.remove(0).assignment;
    assert_eq!(held[0].partitions, [0, 1, 2, 3]);
}

#[test]
fn a_steady_heartbeat_writes_nothing_and_repeats_the_assignment_only_if_it_is_full() {
    let both = |topics: [&'static str; 3]| Heartbeat {
        topics: Some(topics.into()),
        ..joining("a")
    };
    let (mut world, [a]) = World::with_consumers([both(["t", "u", "t"])]);
    let full = Heartbeat {
        epoch: a.epoch,
        owned: Some(a.owned.clone()),
        ..both(["u", "u", "t"])
    };
    let records = world.log.len();
    for (beat, assignment) in [
        (bare("a", a.epoch), None),
        (a.report(), None),
        (full, Some(a.owned.clone())),
    ] {
        let want = Standing {
            epoch: a.epoch,
            interval: Duration::from_secs(5),
            assignment,
        };
        assert_eq!(world.beat(beat), Ok(want));
        world.pass(CONSUMER_SESSION_MS - 1);
    }
    assert_eq!(world.log.len(), records);
}

#[test]
fn an_assignment_is_repeated_until_the_member_confirms_it() {
    let (mut world, [mut a]) = World::with_consumers([joining("a")]);
    let mut b = Consumer::join(&mut world, joining("b"));
    for member in [&mut a, &mut b] {
        let mut told = || {
            world
                .beat(bare(&member.id, member.epoch))
                .unwrap()
                .assignment
        };
        let (lost, repeated) = (told(), told());
        assert_eq!(lost, repeated);
        member.owned = repeated.unwrap();
        assert_eq!(member.owned.len(), 2);
        member.beat(&mut world);
        let steady = world.beat(bare(&member.id, member.epoch));
        assert_eq!(steady.unwrap().assignment, None);
    }
}

#[test]
fn only_the_previous_epoch_is_forgiven_and_only_without_foreign_partitions() {
    let (mut world, [mut a]) = World::with_consumers([joining("a")]);
    let all = a.owned.clone();
    let mut b = Consumer::join(&mut world, joining("b"));
    world.settle([&mut a, &mut b]);
    for (epoch, owned, want) in [
        (a.epoch - 1, Some(a.owned.clone()), Ok(a.epoch)),
        (a.epoch - 1, Some(all), Err(FencedMemberEpoch)),
        (a.epoch - 1, None, Err(FencedMemberEpoch)),
        (a.epoch - 2, Some(a.owned.clone()), Err(FencedMemberEpoch)),
        (a.epoch + 1, Some(a.owned.clone()), Err(FencedMemberEpoch)),
    ] {
        let beat = Heartbeat {
            owned,
            ..bare("a", epoch)
        };
        assert_eq!(world.beat(beat).map(|it| it.epoch), want);
    }
    assert_eq!(world.beat(bare("c", a.epoch)), Err(UnknownMemberId));

    let again = Consumer::join(&mut world, joining("a"));
    assert_eq!((again.epoch, again.owned), (a.epoch, a.owned));
}

#[test]
fn the_partitions_of_a_member_that_leaves_or_falls_silent_go_to_the_rest() {
    let (mut world, [mut a, mut b, _]) = World::with_consumers(["a", "b", "c"].map(joining));
    assert_eq!(world.beat(bare("c", Heartbeat::LEAVE)).unwrap().epoch, -1);
    assert_eq!(world.listing().1, Assigning);
    world.settle([&mut a, &mut b]);
    assert_eq!((a.owned.len(), b.owned.len()), (2, 2));

    world.pass(CONSUMER_SESSION_MS - 1);
    a.beat(&mut world);
    assert_eq!(a.owned.len(), 2);
    world.pass(1);
    assert_eq!(world.settle([&mut a]), ["t0 t1 t2 t3"]);

    world.pass(CONSUMER_SESSION_MS);
    assert_eq!(world.listing(), ("consumer", Empty));
}

#[test]
fn a_member_that_never_gives_up_its_partitions_is_removed_even_across_a_restart() {
    for restart in [false, true] {
        let (mut world, [a]) = World::with_consumers([joining("a")]);
        let mut b = Consumer::join(&mut world, joining("b"));
        world.beat(a.report()).unwrap();
        if restart {
            world.restart();
        }
        for _ in 0..2 {
            world.beat(a.report()).unwrap();
            b.beat(&mut world);
            assert!(b.owned.is_empty());
            world.pass(REBALANCE_MS / 2);
        }
        assert_eq!(world.beat(a.report()), Err(UnknownMemberId));
        assert_eq!(world.settle([&mut b]), ["t0 t1 t2 t3"]);
    }
}

#[test]
fn members_that_arrive_within_the_interval_share_one_assignment() {
    let mut world = World::new(&[]);
    let [mut a, mut b, mut c] = ["a", "b", "c"].map(|id| Consumer::join(&mut world, joining(id)));
    assert_eq!((a.owned.len(), c.epoch), (4, a.epoch));
    world.pass(999);
    a.beat(&mut world);
    assert_eq!((a.owned.len(), world.listing().1), (4, Assigning));
    world.pass(1);
    assert_eq!(
        world.settle([&mut a, &mut b, &mut c]),
        ["t0 t1", "t3", "t2"]
    );
}

#[test]
fn a_dropped_topic_is_revoked_without_waiting_for_the_next_assignment() {
    let mut world = World::new(&[]);
    let a = Consumer::join(&mut world, joining("a"));
    let topics = Some(vec!["u"]);
    let standing = world
        .beat(Heartbeat {
            topics,
            ..a.report()
        })
        .unwrap();
    assert_eq!(standing.assignment, Some(Share::default()));
}

#[test]
fn the_assignor_is_the_one_that_most_members_name() {
    let voting = |id, assignor| Heartbeat {
        assignor,
        ..joining(id)
    };
    let (mut world, [mut a]) = World::with_consumers([joining("a")]);
    assert_eq!(world.described().assignor, Assignor::Uniform);
    let mut b = Consumer::join(&mut world, voting("b", Some("roundrobin")));
    assert_eq!(world.settle([&mut a, &mut b]), ["t0 t2", "t1 t3"]);

    // A tie goes by the order of the setting.
    let assignor = Some("range");
    a.follow(
        world
            .beat(Heartbeat {
                assignor,
                ..a.report()
            })
            .unwrap(),
    );
    assert_eq!(world.settle([&mut a, &mut b]), ["t0 t1", "t2 t3"]);

    let mut world = World::new(&[("group.consumer.assignors", "range")]);
    assert_eq!(
        world.beat(voting("a", Some("uniform"))),
        Err(UnsupportedAssignor)
    );
    world.beat(joining("a")).unwrap();
    assert_eq!(world.described().assignor, Assignor::Range);
}

#[test]
fn differing_subscriptions_are_reported_once_they_have_lasted() {
    let by_pattern = Heartbeat {
        topics: Some(vec![]),
        pattern: Some("u.*"),
        ..joining("b")
    };
    let (mut world, [mut a, mut b]) = World::with_consumers([joining("a"), by_pattern]);
    for _ in 0..10 {
        assert_eq!(world.shard.problems(GROUP), []);
        world.settle([&mut a, &mut b]);
        world.pass(30_000);
    }
    let split = crate::diagnosis::Problem::SubscriptionsDiffer;
    assert_eq!(world.shard.problems(GROUP), [split]);
    let silences = world.shard.notes(GROUP, world.now).silence_ms;
    assert_eq!(
        silences,
        [("a".into(), 30_000), ("b".into(), 30_000)].into()
    );

    world.beat(bare("b", Heartbeat::LEAVE)).unwrap();
    world.settle([&mut a]);
    assert_eq!(world.shard.problems(GROUP), []);
}

#[test]
fn a_group_lives_by_its_own_settings() {
    let (mut world, [mut a]) = World::with_consumers([joining("a")]);
    let configs = [
        ("consumer.session.timeout.ms", "60000"),
        ("consumer.heartbeat.interval.ms", "7000"),
        ("consumer.assignment.interval.ms", "9000"),
    ];
    world.change_image(|world| {
        world.image.replay(&metadata::Record::SetConfigs {
            resource: metadata::Resource::Group(GROUP.into()),
            configs: configs
                .map(|(key, value)| (key.into(), value.into()))
                .into(),
        });
    });
    assert_eq!(world.beat(a.report()).unwrap().interval.as_secs(), 7);
    world.pass(59_999);
    world.beat(joining("b")).unwrap();
    a.beat(&mut world);

    world.beat(bare("b", Heartbeat::LEAVE)).unwrap();
    world.pass(8999);
    a.beat(&mut world);
    assert_eq!(world.listing().1, Assigning);
    world.pass(1);
    assert_eq!(world.settle([&mut a]), ["t0 t1 t2 t3"]);
}
