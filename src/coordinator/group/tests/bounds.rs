//! What a client can make a group hold, and what it is told at the limit.

use ErrorCode::*;

use super::*;
use crate::coordinator::group::rules::{GROUP_BYTES_MAX, MEMBERS_MAX, PROTOCOLS_MAX};

#[test]
fn a_refused_first_join_leaves_no_group_behind() {
    let (long, huge) = ("x".repeat(NAME_BYTES_MAX + 1), vec![0; GROUP_BYTES_MAX]);
    let a = || newcomer("a");
    let session = |millis| Join {
        session_timeout: Duration::from_millis(millis),
        ..a()
    };
    let offering = |protocols| Join { protocols, ..a() };
    let identity = Identity {
        member_id: "",
        instance_id: Some(&long),
    };
    for (group, join, want) in [
        ("", a(), InvalidGroupId),
        (&long, a(), InvalidGroupId),
        (GROUP, session(5999), InvalidSessionTimeout),
        (GROUP, session(1_800_001), InvalidSessionTimeout),
        (GROUP, known("a"), UnknownMemberId),
        (
            GROUP,
            Join {
                protocol_type: "",
                ..a()
            },
            InconsistentGroupProtocol,
        ),
        (GROUP, offering(vec![]), InconsistentGroupProtocol),
        (
            GROUP,
            Join {
                protocol_type: &long,
                ..a()
            },
            InvalidRequest,
        ),
        (GROUP, Join { identity, ..a() }, InvalidRequest),
        (GROUP, offering(vec![(&long, b"")]), InvalidRequest),
        (
            GROUP,
            offering(vec![("p", b""); PROTOCOLS_MAX + 1]),
            InvalidRequest,
        ),
        (GROUP, offering(vec![("p", &huge)]), GroupMaxSizeReached),
    ] {
        let mut world = World::new(&[]);
        let outcome = world.step(|shard, _, step| shard.join(group, &join, step));
        assert_eq!(outcome.err(), Some(want));
        assert_eq!((world.shard.list().count(), world.log.len()), (0, 0));
    }
}

#[test]
fn the_longest_client_id_still_gives_a_member_id_that_can_be_stored() {
    let mut world = World::stable(&[&"é".repeat(16_383)]);
    world.restart();
    assert_eq!(world.members(), [id(&"é".repeat(NAME_BYTES_MAX / 2))]);
}

#[test]
fn a_full_group_takes_a_newcomer_only_in_place_of_an_absentee() {
    let mut world = World::new(&[("group.max.size", "2")]);
    world.form([newcomer("a"), newcomer("b")]);
    assert_eq!(
        world.join(newcomer("c")).error(),
        GroupMaxSizeReached.into()
    );
    let (a, c) = (world.join(known(&id("a"))), world.join(newcomer("c")));
    assert_eq!(
        world.join(newcomer("d")).error(),
        GroupMaxSizeReached.into()
    );
    assert_eq!(
        world.join(known(&id("b"))).error(),
        GroupMaxSizeReached.into()
    );
    world.pass(SESSION_MS);
    assert_eq!((a.ok().members.len(), c.ok().generation), (2, 2));
}

#[test]
fn members_and_unused_member_ids_are_bounded() {
    for accepts_member_id in [true, false] {
        let mut world = World::new(&[]);
        let refused = (0..=MEMBERS_MAX).position(|index| {
            let join = Join {
                accepts_member_id,
                ..newcomer("")
            };
            let nonce = Uuid::from_u128(index as u128);
            world.join(Join { nonce, ..join }).poll() == Some(Err(GroupMaxSizeReached.into()))
        });
        assert_eq!(refused, Some(MEMBERS_MAX));
    }
}

#[test]
fn subscriptions_and_assignments_are_bounded_for_the_whole_group() {
    let half = vec![0; GROUP_BYTES_MAX / 2 + 1];
    let heavy = |join| Join {
        protocols: vec![("range", &half[..])],
        ..join
    };
    let (a, b) = (id("a"), id("b"));
    let mut world = World::new(&[]);
    world.form([heavy(newcomer("a")), newcomer("b")]);
    assert_eq!(
        world.join(heavy(known(&b))).error(),
        GroupMaxSizeReached.into()
    );
    let _ = [heavy(known(&a)), known(&b)].map(|join| world.join(join));

    let follower = world.sync(&b, 2);
    let leader = world.sync_with(&a, 2, vec![(&a, &half), (&b, &half)]);
    assert_eq!(leader.error(), UnknownServerError);
    assert_eq!(follower.error(), RebalanceInProgress);
}

#[test]
fn a_full_shard_serves_its_groups_and_takes_no_more() {
    let mut world = World::stable(&["a"]);
    world.shard.rules.groups_max = 1;
    assert_eq!(world.commit_as(&id("a"), 1, "t"), Ok(()));
    world.step(|shard, image, step| {
        let commit = standalone(vec![entry("t", 0, 1)]);
        assert_eq!(
            shard.commit("h", &commit, image, step),
            [Err(PolicyViolation)]
        );
        assert_eq!(
            shard.join("h", &newcomer("a"), step).err(),
            Some(PolicyViolation)
        );
    });
}

#[test]
fn a_commit_cannot_write_far_more_than_was_sent() {
    let mut world = World::new(&[]);
    let group = "g".repeat(NAME_BYTES_MAX);
    let commit = standalone((0..40_000).map(|_| entry("t", 0, 1)).collect());
    let outcome = world.step(|shard, image, step| shard.commit(&group, &commit, image, step));
    assert_eq!(outcome, vec![Err(InvalidCommitOffsetSize); 40_000]);
    assert_eq!(world.log.len(), 0);
}

#[test]
fn a_shard_full_of_offsets_takes_only_those_that_replace_one() {
    let mut world = World::new(&[]);
    world.shard.rules.offset_bytes_max = 200;
    world.step(|shard, image, step| {
        for (group, want) in [("g", Ok(())), ("h", Err(PolicyViolation)), ("g", Ok(()))] {
            let commit = standalone(vec![entry("t", 0, 1)]);
            assert_eq!(shard.commit(group, &commit, image, step), [want]);
        }
        shard.delete_offsets("g", &[("t", 0)], image, step).unwrap();
        assert_eq!(shard.offset_bytes, 0);
    });
}
