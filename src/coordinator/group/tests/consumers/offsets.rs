//! Who may commit, read and delete the offsets of a consumer group, and when they expire.

use ErrorCode::*;

use super::*;
use crate::types::{ProducerId, ProducerIdAndEpoch};

#[test]
fn an_older_epoch_commits_only_in_partitions_held_since_then() {
    let (mut world, [mut a]) = World::with_consumers([joining("a")]);
    let first = a.epoch;
    let mut b = Consumer::join(&mut world, joining("b"));
    assert_eq!(world.settle([&mut a, &mut b]), ["t0 t1", "t2 t3"]);
    world.restart();
    let producer = ProducerIdAndEpoch {
        id: ProducerId(1),
        epoch: 0,
    };
    for (member, generation, partition, want) in [
        ("a", a.epoch, 0, Ok(())),
        ("a", first, 0, Ok(())),
        ("a", first, 2, Err(StaleMemberEpoch)),
        ("a", first - 1, 0, Err(StaleMemberEpoch)),
        ("a", a.epoch + 1, 0, Err(StaleMemberEpoch)),
        ("b", first, 2, Err(StaleMemberEpoch)),
        ("c", a.epoch, 0, Err(UnknownMemberId)),
    ] {
        let commit = Commit {
            identity: dynamic(member),
            generation,
            ..standalone(vec![entry("t", partition, 7)])
        };
        let in_transaction = world.step(|shard, image, step| {
            shard.commit_in_transaction(GROUP, &commit, producer, image, step)
        });
        assert_eq!([in_transaction, world.commit(commit)], [[want]; 2]);
    }

    let old_version = Commit {
        identity: dynamic("a"),
        generation: a.epoch,
        knows_member_epochs: false,
        ..standalone(vec![entry("t", 0, 7)])
    };
    assert_eq!(world.commit(old_version), [Err(UnsupportedVersion)]);
    assert_eq!(world.commit_as("", -1, "t"), Err(UnknownMemberId));
}

#[test]
fn offsets_are_kept_while_subscribed_and_expire_from_when_the_group_emptied() {
    let retention = [
        ("offsets.retention.minutes", "1"),
        ("offsets.retention.check.interval.ms", "1000"),
    ];
    let mut world = World::new(&retention);
    let join = Heartbeat {
        topics: None,
        pattern: Some("t"),
        ..joining("a")
    };
    let mut a = Consumer::join(&mut world, join);
    for topic in ["t", "u"] {
        world.commit_as("a", a.epoch, topic).unwrap();
    }
    for _ in 0..3 {
        world.pass(30_000);
        a.beat(&mut world);
    }
    assert_eq!(world.offsets(), "t:0=7");

    world.beat(bare("a", Heartbeat::LEAVE)).unwrap();
    world.restart();
    world.pass(59_000);
    assert_eq!(world.offsets(), "t:0=7");
    world.pass(1000);
    world.restart();
    assert_eq!(
        (world.shard.list().count(), world.compacted().count()),
        (0, 0)
    );
}

#[test]
fn an_operator_deletes_only_what_no_member_uses() {
    let (mut world, [a]) = World::with_consumers([joining("a")]);
    for topic in ["t", "u"] {
        world.commit_as("a", a.epoch, topic).unwrap();
    }
    world.step(|shard, image, step| {
        let outcomes = shard.delete_offsets(GROUP, &[("t", 0), ("u", 0)], image, step);
        assert_eq!(outcomes.unwrap(), [Err(GroupSubscribedToTopic), Ok(())]);
        assert_eq!(shard.delete(GROUP, step), Err(NonEmptyGroup));
    });
    world.beat(bare("a", Heartbeat::LEAVE)).unwrap();
    assert_eq!(world.commit_as("", -1, "u"), Ok(()));
    world
        .step(|shard, _, step| shard.delete(GROUP, step))
        .unwrap();
    world.restart();
    assert_eq!(
        (world.shard.list().count(), world.compacted().count()),
        (0, 0)
    );
}
