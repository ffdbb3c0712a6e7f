//! Committing offsets, and the ways in which they go.

use ErrorCode::*;

use super::*;

const MINUTE_MS: u64 = 60_000;

/// Keeps offsets for ten minutes, and checks every second.
fn short_lived() -> World {
    World::new(&[
        ("offsets.retention.minutes", "10"),
        ("offsets.retention.check.interval.ms", "1000"),
    ])
}

/// Member `a` joins with this protocol type and metadata, and commits in both topics.
fn occupied(mut world: World, protocol_type: &str, metadata: &[u8]) -> World {
    world.form([Join {
        protocol_type,
        protocols: vec![("range", metadata)],
        ..newcomer("a")
    }]);
    world.commit_as(&id("a"), 1, "t").unwrap();
    world.commit_as(&id("a"), 1, "u").unwrap();
    world
}

#[test]
fn an_outsider_may_commit_only_while_there_are_no_members() {
    let mut world = World::new(&[]);
    assert_eq!(world.commit_as("", -1, "t"), Ok(()));
    assert_eq!(world.state(), Some(GroupState::Empty));
    world.form([newcomer("a")]);
    assert_eq!(world.commit_as("", -1, "u"), Err(UnknownMemberId));
    assert_eq!(world.offsets(), "t:0=7");
    world.leave(dynamic(&id("a"))).unwrap();
    assert_eq!(world.commit_as(&id("a"), 1, "u"), Err(UnknownMemberId));
    assert_eq!(world.commit_as("", -1, "u"), Ok(()));
}

#[test]
fn each_partition_of_a_commit_stands_alone() {
    let mut world = World::new(&[]);
    assert_eq!(
        world.commit_as("", -1, "missing"),
        Err(UnknownTopicOrPartition)
    );
    assert_eq!(world.state(), None);

    let (fits, too_long) = ("é".repeat(4096), "e".repeat(4097));
    let noted = |partition, metadata| PartitionCommit {
        metadata,
        ..entry("t", partition, 9)
    };
    let by_id = |id| PartitionCommit {
        topic: TopicRef::Id(TopicId(Uuid::from_u128(id))),
        ..entry("", 3, 5)
    };
    let (entries, want): (_, Vec<_>) = [
        (entry("t", 0, 100), Ok(())),
        (entry("t", 0, -5), Ok(())),
        (entry("t", 4, 1), Err(UnknownTopicOrPartition)),
        (entry("t", -1, 1), Err(UnknownTopicOrPartition)),
        (noted(1, &fits), Ok(())),
        (noted(2, &too_long), Err(OffsetMetadataTooLarge)),
        (by_id(2), Ok(())),
        (by_id(9), Err(UnknownTopicId)),
    ]
    .into_iter()
    .unzip();
    assert_eq!(world.commit(standalone(entries)), want);
    assert_eq!(world.offsets(), "t:0=-5 t:1=9 u:3=5");
}

#[test]
fn a_standalone_offset_expires_from_its_own_commit_and_the_group_with_the_last() {
    let mut world = short_lived();
    world.commit_as("", -1, "t").unwrap();
    world.pass(MINUTE_MS);
    world.commit_as("", -1, "u").unwrap();
    world.pass(9 * MINUTE_MS - 1);
    assert_eq!(world.offsets(), "t:0=7 u:0=7");
    world.pass(1);
    assert_eq!(world.offsets(), "u:0=7");
    world.pass(MINUTE_MS);
    assert_eq!((world.state(), world.shard.next_deadline()), (None, None));
}

#[test]
fn a_live_group_loses_only_the_topics_that_it_is_known_not_to_read() {
    for (protocol_type, metadata, want) in [
        ("consumer", subscription(&["t"]), "t:0=7"),
        ("consumer", subscription(&["u", "t"]), "t:0=7 u:0=7"),
        ("consumer", b"\0\0\x7f\xff\xff\xff".to_vec(), "t:0=7 u:0=7"),
        ("connect", subscription(&["t"]), "t:0=7 u:0=7"),
    ] {
        let mut world = occupied(short_lived(), protocol_type, &metadata);
        world.pass_alive(11 * MINUTE_MS, &[&id("a")], 1);
        assert_eq!(world.offsets(), want, "{protocol_type} {metadata:?}");
    }
}

#[test]
fn an_empty_groups_offsets_last_from_when_it_emptied_or_a_later_commit() {
    let mut world = occupied(short_lived(), "consumer", &subscription(&["t", "u"]));
    world.pass_alive(20 * MINUTE_MS, &[&id("a")], 1);
    world.leave(dynamic(&id("a"))).unwrap();
    world.pass(9 * MINUTE_MS);
    world.restart();
    world.commit_as("", -1, "u").unwrap();
    world.pass(MINUTE_MS - 1);
    assert_eq!(world.offsets(), "t:0=7 u:0=7");
    world.pass(1);
    assert_eq!(world.offsets(), "u:0=7");
}

#[test]
fn a_clients_own_retention_holds_across_a_restart() {
    let mut world = short_lived();
    for (partition, retention_ms) in [(0, 1000), (1, i64::MAX as u64)] {
        let commit = Commit {
            retention: Some(Duration::from_millis(retention_ms)),
            ..standalone(vec![entry("t", partition, 7)])
        };
        assert_eq!(world.commit(commit), [Ok(())]);
    }
    world.restart();
    for millis in [1000, 20 * MINUTE_MS] {
        world.pass(millis);
        assert_eq!(world.offsets(), "t:1=7");
    }
}

#[test]
fn offsets_die_with_their_topic_even_when_nobody_saw_it_go() {
    for seen in [true, false] {
        let mut world = occupied(World::new(&[]), "consumer", SUBSCRIPTION);
        if seen {
            world.change_image(|world| world.recreate_topic("t"));
        } else {
            world.recreate_topic("t");
            world.restart();
        }
        assert_eq!(world.offsets(), "u:0=7");
        assert_eq!(world.log.last().unwrap().1, None, "a tombstone");
        world.commit_as(&id("a"), 1, "t").unwrap();
        world.restart();
        assert_eq!(world.offsets(), "t:0=7 u:0=7");
    }
}

#[test]
fn offsets_that_members_may_be_using_cannot_be_deleted() {
    let delete = |world: &mut World| {
        let partitions = [("t", 0), ("u", 0), ("u", 0), ("u", 1), ("u", 4)];
        world.step(|shard, image, step| shard.delete_offsets(GROUP, &partitions, image, step))
    };
    assert_eq!(delete(&mut World::new(&[])), Err(GroupIdNotFound));
    let mut connect = occupied(World::new(&[]), "connect", SUBSCRIPTION);
    assert_eq!(delete(&mut connect), Err(NonEmptyGroup));

    let (subscribed, unknown) = (Err(GroupSubscribedToTopic), Err(UnknownTopicOrPartition));
    let mut unreadable = occupied(World::new(&[]), "consumer", b"?");
    assert_eq!(delete(&mut unreadable).unwrap()[..4], [subscribed; 4]);

    let mut world = occupied(World::new(&[]), "consumer", SUBSCRIPTION);
    let records = world.log.len();
    assert_eq!(
        delete(&mut world),
        Ok(vec![subscribed, Ok(()), Ok(()), Ok(()), unknown])
    );
    assert_eq!(
        (world.offsets().as_str(), world.log.len()),
        ("t:0=7", records + 1)
    );
    world.leave(dynamic(&id("a"))).unwrap();
    assert_eq!(delete(&mut world).unwrap()[0], Ok(()));
    assert_eq!(world.offsets(), "");
}

#[test]
fn deleting_a_group_leaves_a_tombstone_for_every_key() {
    let delete = |world: &mut World| world.step(|shard, _, step| shard.delete(GROUP, step));
    let mut world = occupied(World::new(&[]), "consumer", SUBSCRIPTION);
    assert_eq!(delete(&mut world), Err(NonEmptyGroup));
    world.leave(dynamic(&id("a"))).unwrap();
    assert_eq!(delete(&mut world), Ok(()));
    assert_eq!(delete(&mut world), Err(GroupIdNotFound));
    let latest: BTreeMap<_, _> = world.records().collect();
    assert_eq!(latest.into_values().collect::<Vec<_>>(), [None; 3]);
}
