//! What a client can make a group hold, and what it is told at the limit.

use ErrorCode::*;

use super::*;
use crate::coordinator::allowance::Allowance;
use crate::coordinator::group::rules::{GROUP_BYTES_MAX, MEMBERS_MAX, PROTOCOLS_MAX};
use crate::record::{Marker, Outcome};
use crate::types::ProducerIdAndEpoch;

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

/// Holds two offsets in one topic, and admits no more.
const OFFSET_MEMORY: usize = 2200;

fn with_offset_memory(memory: &Arc<Allowance>) -> World {
    let mut world = World::new(&[]);
    world.shard.rules.offset_memory = memory.clone();
    world
}

/// In a transaction, if there is a `producer`.
fn commit(world: &mut World, partition: i32, producer: Option<i64>) -> Result<(), ErrorCode> {
    world.step(|shard, image, step| {
        step.records.transaction = producer.map(producer_of);
        let commit = standalone(vec![entry("t", partition, 1)]);
        shard.commit(GROUP, &commit, image, step).remove(0)
    })
}

fn producer_of(id: i64) -> ProducerIdAndEpoch {
    let id = ProducerId(id);
    ProducerIdAndEpoch { id, epoch: 0 }
}

fn end(world: &mut World, producer: i64, outcome: Outcome) {
    let marker = Marker {
        producer: producer_of(producer),
        outcome,
        coordinator_epoch: 0,
    };
    world.step(|shard, _, step| shard.end_transaction(marker, step));
}

#[test]
fn a_node_full_of_offsets_takes_only_those_that_move_one() {
    let memory = Allowance::new("offsets", OFFSET_MEMORY);
    let [mut world, mut other] = [(); 2].map(|()| with_offset_memory(&memory));
    let refused = Err(PolicyViolation);
    for (partition, producer, want) in [
        (0, None, Ok(())),
        (1, None, Ok(())),
        (2, None, refused),
        (2, Some(7), refused),
        (0, None, Ok(())),
        (0, Some(7), Ok(())),
        (0, Some(7), Ok(())),
        (0, Some(8), refused),
        (1, Some(8), Ok(())),
    ] {
        assert_eq!(commit(&mut world, partition, producer), want);
    }
    assert_eq!(commit(&mut other, 0, None), refused);

    end(&mut world, 7, Outcome::Commit);
    end(&mut world, 8, Outcome::Abort);
    assert_eq!(commit(&mut world, 1, Some(9)), Ok(()));
    let both = [("t", 0), ("t", 1)];
    (world.step(|shard, image, step| shard.delete_offsets(GROUP, &both, image, step))).unwrap();
    assert!(memory.has_room(OFFSET_MEMORY));
    assert_eq!(commit(&mut other, 0, None), Ok(()));
    drop(other);
    assert!(memory.has_room(OFFSET_MEMORY));
}

#[test]
fn a_node_that_takes_over_keeps_and_moves_offsets_that_it_has_no_room_for() {
    let mut world = World::new(&[]);
    (0..3).for_each(|partition| commit(&mut world, partition, None).unwrap());
    world.shard.rules.offset_memory = Allowance::new("offsets", 1);
    world.restart();
    assert_eq!(world.shard.all_offsets(GROUP)[0].partitions.len(), 3);
    assert_eq!(commit(&mut world, 2, None), Ok(()));
    assert_eq!(commit(&mut world, 2, Some(7)), Ok(()));
    assert_eq!(commit(&mut world, 3, None), Err(PolicyViolation));
}
