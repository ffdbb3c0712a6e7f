//! Joins, syncs, heartbeats and leaves of dynamic members.

use ErrorCode::*;

use super::*;

fn fetch_member_id(world: &mut World, name: &str) {
    let join = world.join(Join {
        accepts_member_id: true,
        ..newcomer(name)
    });
    assert_eq!(join.error(), JoinRefusal::MemberIdRequired(id(name).into()));
}

/// Members `a` and `b`, answered for generation 2 and not yet synced.
fn completing() -> World {
    let mut world = World::stable(&["a", "b"]);
    let calls = ["a", "b"].map(|name| world.join(known(&id(name))));
    assert_eq!(calls.map(|call| call.ok().generation), [2, 2]);
    world
}

#[test]
fn a_rebalance_waits_for_everyone_and_only_the_leader_sees_the_members() {
    let mut world = World::stable(&["b", "a"]);
    fetch_member_id(&mut world, "c");
    assert_eq!(world.state(), Some(GroupState::Stable));
    let mut c = world.join(known(&id("c")));
    assert_eq!(world.heartbeat(&id("a"), 1), Err(RebalanceInProgress));
    let mut a = world.join(known(&id("a")));
    assert!(a.is_parked() && c.is_parked());

    let b = world.join(known(&id("b"))).ok();
    let listed: Vec<_> = b
        .members
        .iter()
        .map(|m| (m.id.to_string(), &m.metadata[..]))
        .collect();
    assert_eq!(listed, ["a", "b", "c"].map(|name| (id(name), SUBSCRIPTION)));
    for follower in [a.ok(), c.ok()] {
        assert_eq!((follower.generation, &follower.leader), (2, &b.member_id));
        assert_eq!(follower.members, []);
    }
}

#[test]
fn an_unused_member_id_holds_a_rebalance_until_it_lapses_or_leaves() {
    for leaves in [false, true] {
        let mut world = World::stable(&["a"]);
        fetch_member_id(&mut world, "b");
        let mut a = world.join(known(&id("a")));
        world.pass(SESSION_MS - 1);
        assert!(a.is_parked());
        match leaves {
            true => world.leave(dynamic(&id("b"))).unwrap(),
            false => world.pass(1),
        }
        assert_eq!(a.ok().generation, 2);
        assert_eq!(world.join(known(&id("b"))).error(), UnknownMemberId.into());
    }
}

#[test]
fn a_parked_member_outlasts_its_session_and_an_absent_leader_is_dropped() {
    let mut world = World::stable(&["a", "b"]);
    let (mut c, b) = (world.join(newcomer("c")), world.join(known(&id("b"))));
    world.pass_alive(REBALANCE_MS - 1, &[&id("a")], 1);
    assert!(c.is_parked());
    world.pass(1);
    let b = b.ok();
    assert_eq!((b.generation, b.leader.to_string()), (2, id("b")));
    assert_eq!(world.members(), [id("b"), id("c")]);
}

#[test]
fn a_leader_is_succeeded_by_a_member_that_was_there_before() {
    let mut world = World::stable(&["b", "c"]);
    let (_newcomer, c) = (world.join(newcomer("a")), world.join(known(&id("c"))));
    world.pass_alive(REBALANCE_MS - 1, &[&id("b")], 1);
    world.pass(1);
    assert_eq!(c.ok().leader.to_string(), id("c"));
}

#[test]
fn a_newcomer_is_not_parked_for_more_than_five_minutes() {
    let mut world = World::stable(&["a"]);
    let b = world.join(Join {
        rebalance_timeout: Duration::from_hours(1),
        ..newcomer("b")
    });
    world.pass_alive(300_000, &[&id("a")], 1);
    assert_eq!(b.error(), UnknownMemberId.into());
}

#[test]
fn followers_wait_for_the_leaders_assignment() {
    let mut world = World::stable(&["a", "b", "c"]);
    let _ = ["a", "b", "c"].map(|name| world.join(known(&id(name))));
    let mut early = world.sync_with(&id("b"), 2, vec![(&id("b"), b"ignored")]);
    world.pass_alive(SESSION_MS + 1, &[&id("a"), &id("c")], 2);
    assert!(early.is_parked());

    let (b, c) = (id("b"), id("c"));
    let shares = vec![(&*b, &b"B"[..]), (&*c, b"C"), ("nobody", b"?")];
    assert_eq!(world.sync_with(&id("a"), 2, shares).ok().assignment, "");
    assert_eq!(early.ok().assignment, "B");
    assert_eq!(world.sync(&c, 2).ok().assignment, "C");
}

#[test]
fn a_new_rebalance_turns_parked_syncs_away() {
    let mut world = completing();
    let parked = world.sync(&id("b"), 2);
    world.join(newcomer("c"));
    assert_eq!(parked.error(), RebalanceInProgress);
    assert_eq!(world.sync(&id("a"), 2).error(), RebalanceInProgress);
}

#[test]
fn a_repeated_request_releases_the_one_it_replaces() {
    let mut world = completing();
    let (first, second) = (world.sync(&id("b"), 2), world.sync(&id("b"), 2));
    assert_eq!(first.error(), RebalanceInProgress);
    world.sync(&id("a"), 2).ok();
    second.ok();

    let (first, mut second) = (world.join(known(&id("a"))), world.join(known(&id("a"))));
    assert_eq!(first.error(), RebalanceInProgress.into());
    assert!(second.is_parked());
    world.leave(dynamic(&id("a"))).unwrap();
    assert_eq!(second.error(), UnknownMemberId.into());
}

#[test]
fn a_member_that_never_syncs_is_removed_however_it_heartbeats() {
    for (syncs, silent) in [("a", "b"), ("b", "a")] {
        let mut world = completing();
        world.sync(&id(syncs), 2);
        world.pass_alive(REBALANCE_MS - 1, &[&id("a"), &id("b")], 2);
        assert_eq!(world.heartbeat(&id(silent), 2), Ok(()));
        world.pass(1);
        assert_eq!(world.members(), [id(syncs)]);
        assert_eq!(world.state(), Some(GroupState::PreparingRebalance));
    }
}

#[test]
fn heartbeats_and_commits_are_judged_by_member_then_generation_then_state() {
    let preparing = || {
        let mut world = World::stable(&["a"]);
        world.join(newcomer("b"));
        world
    };
    let (stable, unknown) = (|| World::stable(&["a"]), || World::new(&[]));
    let cases: [(fn() -> World, _, _, _, _); _] = [
        (stable, "a", 1, Ok(()), Ok(())),
        (
            stable,
            "a",
            0,
            Err(IllegalGeneration),
            Err(IllegalGeneration),
        ),
        (
            stable,
            "a",
            -1,
            Err(IllegalGeneration),
            Err(IllegalGeneration),
        ),
        (
            preparing,
            "x",
            0,
            Err(UnknownMemberId),
            Err(UnknownMemberId),
        ),
        (
            preparing,
            "a",
            2,
            Err(IllegalGeneration),
            Err(IllegalGeneration),
        ),
        (preparing, "a", 1, Err(RebalanceInProgress), Ok(())),
        (completing, "a", 2, Ok(()), Err(RebalanceInProgress)),
        (unknown, "a", 1, Err(UnknownMemberId), Err(GroupIdNotFound)),
    ];
    for (case, (world, name, generation, heartbeat, commit)) in cases.into_iter().enumerate() {
        let mut world = world();
        assert_eq!(world.heartbeat(&id(name), generation), heartbeat, "{case}");
        assert_eq!(
            world.commit_as(&id(name), generation, "t"),
            commit,
            "{case}"
        );
    }
}

#[test]
fn a_session_lapses_unless_a_heartbeat_or_a_commit_renews_it() {
    let mut world = World::stable(&["a", "b", "c"]);
    world.pass(SESSION_MS - 1);
    world.heartbeat(&id("a"), 1).unwrap();
    world.commit_as(&id("b"), 1, "t").unwrap();
    world.pass(1);
    assert_eq!(world.members(), [id("a"), id("b")]);
    world.pass(SESSION_MS - 1);
    assert_eq!(world.state(), Some(GroupState::Empty));
}

#[test]
fn the_protocol_is_voted_among_those_that_all_support() {
    let offering = |name, protocols: &[&'static str]| Join {
        protocols: protocols
            .iter()
            .map(|&name| (name, name.as_bytes()))
            .collect(),
        ..newcomer(name)
    };
    let mut world = World::new(&[]);
    let leader = world.join(offering("a", &["sticky", "z", "range", "range"]));
    world.join(offering("b", &["sticky", "range", "z"]));
    world.join(offering("c", &["range", "z"]));
    let foreign = Join {
        protocol_type: "connect",
        ..newcomer("d")
    };
    for refused in [offering("d", &["sticky"]), offering("d", &[]), foreign] {
        assert_eq!(
            world.join(refused).error(),
            InconsistentGroupProtocol.into()
        );
    }
    world.pass(100);
    let leader = leader.ok();
    assert_eq!(&*leader.protocol, "range");
    assert!(
        leader
            .members
            .iter()
            .all(|member| member.metadata == "range")
    );
}

#[test]
fn a_sync_must_name_the_agreed_protocol() {
    let (mut world, a) = (World::stable(&["a"]), id("a"));
    for (protocol_type, protocol, want) in [
        ("consumer", "range", None),
        ("connect", "range", Some(InconsistentGroupProtocol)),
        ("consumer", "sticky", Some(InconsistentGroupProtocol)),
    ] {
        let sync = Sync {
            identity: dynamic(&a),
            generation: 1,
            protocol_type: Some(protocol_type),
            protocol: Some(protocol),
            assignments: vec![],
        };
        let outcome = world.step(|shard, _, step| shard.sync(GROUP, &sync, step));
        assert_eq!(outcome.err(), want);
    }
}

#[test]
fn joining_again_rebalances_only_for_a_change_or_a_stable_leader() {
    let stable = || World::stable(&["a", "b"]);
    let cases: [(fn() -> World, _, _, _); _] = [
        (stable, "b", SUBSCRIPTION, Some(1)),
        (stable, "b", b"changed", None),
        (stable, "a", SUBSCRIPTION, None),
        (completing, "a", SUBSCRIPTION, Some(2)),
        (completing, "b", b"changed", None),
    ];
    for (case, (world, name, metadata, want)) in cases.into_iter().enumerate() {
        let mut world = world();
        let mut join = world.join(Join {
            protocols: vec![("range", metadata)],
            ..known(&id(name))
        });
        assert_eq!(
            join.poll().map(|joined| joined.unwrap().generation),
            want,
            "{case}"
        );
    }
}

#[test]
fn a_stable_group_survives_a_restart_with_fresh_sessions() {
    let mut world = World::stable(&["a", "b"]);
    let before = world.shard.describe(GROUP);
    world.pass(SESSION_MS - 1);
    world.restart();
    assert_eq!(world.shard.describe(GROUP), before);
    world.pass(SESSION_MS - 1);
    assert_eq!(world.sync(&id("b"), 1).ok().assignment, id("b"));
    world.pass(1);
    assert_eq!(world.members(), [id("b")]);
}

#[test]
fn metadata_and_assignments_are_described_only_when_stable() {
    let mut world = World::stable(&["a"]);
    let shown = |world: &World| {
        let mut group = world.shard.describe(GROUP).unwrap();
        let a = group.members.remove(0);
        assert_eq!((&*a.client_id, &*a.client_host), ("a", "/127.0.0.1"));
        (group.protocol.to_string(), a.metadata, a.assignment)
    };
    assert_eq!(
        shown(&world),
        ("range".into(), SUBSCRIPTION.into(), id("a").into())
    );
    world.join(newcomer("b"));
    assert_eq!(shown(&world), Default::default());
}
