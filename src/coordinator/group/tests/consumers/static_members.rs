//! Members with an instance id.

use ErrorCode::*;

use super::*;

/// Their member ids are in the opposite order to their instance ids.
fn pair() -> (World, [Consumer; 2]) {
    World::with_consumers([("x", "b"), ("y", "a")].map(|(instance_id, id)| Heartbeat {
        assignor: Some("range"),
        ..of_instance(instance_id, joining(id))
    }))
}

#[test]
fn a_member_that_pauses_gets_its_partitions_back_and_disturbs_nobody() {
    let (mut world, [x, mut y]) = pair();
    assert_eq!(world.show(&x.owned), "t0 t1");
    let paused = world.beat(of_instance("x", bare("b", Heartbeat::PAUSE)));
    assert_eq!(paused.unwrap().epoch, -2);
    world.restart();
    y.beat(&mut world);

    let mut back = Consumer::join(&mut world, of_instance("x", joining("c")));
    assert_eq!((back.epoch, &back.owned), (x.epoch, &x.owned));
    world.restart();
    assert_eq!(world.settle([&mut back, &mut y]), ["t0 t1", "t2 t3"]);
    assert_eq!(y.epoch, x.epoch);
    assert_eq!(
        world.beat(of_instance("x", x.report())),
        Err(FencedInstanceId)
    );
}

#[test]
fn a_member_that_pauses_for_its_whole_session_or_is_dismissed_loses_its_place() {
    for dismissed in [false, true] {
        let (mut world, [_, mut y]) = pair();
        world
            .beat(of_instance("x", bare("b", Heartbeat::PAUSE)))
            .unwrap();
        world.pass(CONSUMER_SESSION_MS - 1);
        y.beat(&mut world);
        assert_eq!(y.owned.len(), 2);
        match dismissed {
            true => world.leave(of_instance("x", bare("", 0)).identity).unwrap(),
            false => world.pass(1),
        }
        assert_eq!(world.settle([&mut y]), ["t0 t1 t2 t3"]);
    }
}

#[test]
fn an_instance_id_in_use_is_refused_to_all_but_its_holder() {
    let (mut world, [x, _]) = pair();
    for (beat, want) in [
        (of_instance("x", joining("c")), Err(UnreleasedInstanceId)),
        (of_instance("x", bare("c", x.epoch)), Err(FencedInstanceId)),
        (
            of_instance("x", bare("c", Heartbeat::PAUSE)),
            Err(FencedInstanceId),
        ),
        (of_instance("z", x.report()), Err(UnknownMemberId)),
        (of_instance("z", joining("b")), Err(InvalidRequest)),
        (of_instance("x", joining("b")), Ok(Some(x.owned.clone()))),
    ] {
        assert_eq!(world.beat(beat).map(|it| it.assignment), want);
    }
}

#[test]
fn refusals_make_a_duel_only_while_the_holder_is_alive() {
    for alive in [false, true] {
        let (mut world, [mut x, _]) = pair();
        for _ in 0..4 {
            world.pass(1000);
            assert!(world.beat(of_instance("x", joining("c"))).is_err());
            world.pass(1000);
            if alive {
                x.beat(&mut world);
            }
        }
        let duels = world.shard.notes(GROUP, world.now).duels;
        let duels = duels
            .iter()
            .map(|it| (&*it.holder.member_id, &*it.fenced.member_id, it.fencings));
        assert_eq!(
            Vec::from_iter(duels),
            Vec::from_iter(alive.then_some(("b", "c", 3)))
        );
    }
}
