//! Members with a `group.instance.id`.

use ErrorCode::*;

use super::*;

/// The first join of the `run`th process under an instance id.
fn process(instance_id: &str, run: u128) -> Join<'_> {
    Join {
        identity: identity("", instance_id),
        accepts_member_id: true,
        nonce: Uuid::from_u128(run),
        ..newcomer("client")
    }
}

fn identity<'a>(member_id: &'a str, instance_id: &'a str) -> Identity<'a> {
    Identity {
        member_id,
        instance_id: Some(instance_id),
    }
}

fn stable() -> World {
    let mut world = World::new(&[]);
    world.form([process("a", 0), process("b", 0)]);
    world
}

#[test]
fn a_new_process_inherits_the_assignment_and_fences_the_old_one() {
    let (mut world, old) = (stable(), id("b"));
    let new = world.join(process("b", 1)).ok();
    assert_eq!(
        (new.generation, world.state()),
        (1, Some(GroupState::Stable))
    );

    for _ in ["live", "restarted"] {
        assert_eq!(world.sync(&new.member_id, 1).ok().assignment, old);
        let identity = identity(&old, "b");
        let heartbeat = world.step(|shard, _, step| shard.heartbeat(GROUP, identity, 1, step));
        assert_eq!(heartbeat, Err(FencedInstanceId));
        let commit = world.commit(Commit {
            identity,
            generation: 1,
            ..standalone(vec![entry("t", 0, 1)])
        });
        assert_eq!(commit, [Err(FencedInstanceId)]);
        let join = world.join(Join {
            identity,
            ..newcomer("")
        });
        assert_eq!(join.error(), FencedInstanceId.into());
        assert_eq!(world.leave(identity), Err(FencedInstanceId));
        world.restart();
    }
}

#[test]
fn a_returning_leader_is_kept_from_assigning() {
    let old_client = stable().join(process("a", 1)).ok();
    assert_eq!(old_client.leader.to_string(), id("a"));
    assert!(!old_client.skip_assignment && old_client.members.is_empty());

    for (name, leads) in [("a", true), ("b", false)] {
        let join = Join {
            can_skip_assignment: true,
            ..process(name, 1)
        };
        let joined = stable().join(join).ok();
        assert_eq!(joined.leader == joined.member_id, leads);
        assert_eq!(joined.skip_assignment, leads);
        assert_eq!(joined.members.len(), if leads { 2 } else { 0 });
    }
}

#[test]
fn a_return_between_join_and_sync_fences_parked_requests_and_rebalances() {
    let mut world = stable();
    let _ = ["a", "b"].map(|name| world.join(known(&id(name))));
    let sync = world.sync(&id("b"), 2);
    let second = world.join(process("b", 1));
    assert_eq!(sync.error(), FencedInstanceId);
    let third = world.join(process("b", 2));
    assert_eq!(second.error(), FencedInstanceId.into());
    assert_eq!(world.join(known(&id("a"))).ok().members.len(), 2);
    assert_eq!(third.ok().generation, 3);
}

#[test]
fn a_return_that_changes_the_vote_rebalances() {
    let preferring = |run, protocols: [&'static str; 2]| Join {
        protocols: protocols.map(|name| (name, SUBSCRIPTION)).into(),
        ..process("a", run)
    };
    let mut world = World::new(&[]);
    world.form([preferring(0, ["range", "sticky"])]);
    let joined = world.join(preferring(1, ["sticky", "range"])).ok();
    assert_eq!((joined.generation, &*joined.protocol), (2, "sticky"));
}

#[test]
fn an_absent_static_member_keeps_its_place_until_its_session_lapses() {
    let patient = |name| Join {
        session_timeout: Duration::from_millis(100_000),
        ..process(name, 0)
    };
    let mut world = World::new(&[]);
    world.form([patient("a"), patient("b")]);
    let c = world.join(newcomer("c"));
    world.pass(REBALANCE_MS);
    let c = c.ok();
    assert_eq!((&c.leader, c.members.len()), (&c.member_id, 3));

    // Now nobody is there to lead, and the rebalance outlasts its timeout.
    world.leave(dynamic(&id("c"))).unwrap();
    world.pass_alive(2 * REBALANCE_MS, &[&id("b")], 2);
    assert_eq!(world.members(), [id("b")]);
    assert_eq!(world.join(patient("b")).ok().generation, 3);
}

#[test]
fn an_operator_removes_a_member_by_its_instance_id() {
    let mut world = stable();
    assert_eq!(world.leave(identity("", "x")), Err(UnknownMemberId));
    assert_eq!(world.leave(dynamic("")), Err(UnknownMemberId));
    assert_eq!(world.state(), Some(GroupState::Stable));
    assert_eq!(world.leave(identity("", "a")), Ok(()));
    assert_eq!(world.members(), [id("b")]);
    assert_eq!(world.heartbeat(&id("b"), 1), Err(RebalanceInProgress));
}
