//! Share groups: their members, and the ledgers that partitions' leaders post to.

use super::*;
use crate::coordinator::group::consumer::Standing;
use crate::coordinator::group::share::{
    Act, Change, Posting, Progress, ShareHeartbeat, Stored, Unfinished, Wait,
};
use crate::types::{LeaderEpoch, Offset, PartitionId};

const AT_ONCE: (&str, &str) = ("group.share.assignment.interval.ms", "0");

fn finished(start: u64, end: u64) -> Change {
    (Offset(start)..Offset(end), None)
}

impl World {
    fn with_share_member() -> Self {
        let mut world = Self::new(&[AT_ONCE]);
        world.share_beat("a", 0).unwrap();
        world
    }

    /// A join subscribes to `t`.
    fn share_beat(&mut self, member_id: &str, epoch: i32) -> Result<Standing, ErrorCode> {
        let beat = ShareHeartbeat {
            member_id,
            epoch,
            client_id: "c",
            client_host: Ipv4Addr::LOCALHOST.into(),
            rack: None,
            topics: (epoch == 0).then(|| vec!["t"]),
        };
        let outcome = self.step(|shard, _, step| shard.share_heartbeat(GROUP, &beat, step));
        outcome.map_err(|refusal| refusal.code)
    }

    fn t0(&self) -> PartitionId {
        let topic = self.image.topic("t").unwrap().id;
        PartitionId { topic, index: 0 }
    }

    fn post(&mut self, holder: u64, number: u64, act: Act) -> Result<Option<Stored>, ErrorCode> {
        let partition = self.t0();
        let posting = [Posting {
            partition,
            holder,
            act,
        }];
        let mut posted = self.step(|shard, _, step| shard.post(GROUP, number, &posting, step));
        posted.outcomes.remove(0).map_err(|refusal| refusal.code)
    }

    /// A new ledger begins at 10.
    fn open(&mut self, holder: u64, epoch: i32) -> Result<Stored, ErrorCode> {
        let open = Act::Open {
            leader_epoch: LeaderEpoch(epoch),
            start: Offset(10),
            now: Timestamp(0),
        };
        self.post(holder, 1, open).map(Option::unwrap)
    }

    fn write(&mut self, holder: u64, number: u64, changes: Vec<Change>) -> Result<(), ErrorCode> {
        let redriven = None;
        self.post(holder, number, Act::Write { changes, redriven })
            .map(drop)
    }

    fn starts(&self) -> Vec<u64> {
        let ledgers = self.shard.ledgers(GROUP, Timestamp(0));
        ledgers.iter().map(|it| it.start.0).collect()
    }
}

#[test]
fn every_member_has_a_partition_and_every_partition_members_alike() {
    let (mut world, mut epochs) = (World::new(&[AT_ONCE]), Vec::new());
    for count in 1..=13_usize {
        epochs.push(0);
        for (member, epoch) in epochs.iter_mut().enumerate().rev() {
            *epoch = world.share_beat(&member.to_string(), *epoch).unwrap().epoch;
        }
        let members = world.shard.describe_share(GROUP).unwrap().members;
        let shares = Vec::from_iter(members.iter().map(|it| &it.assignment[0].partitions));
        for index in 0..4 {
            let sharers = shares.iter().filter(|it| it.contains(&index)).count();
            assert!(
                (count / 4).max(1) <= sharers + 1 && sharers >= 1,
                "{shares:?}"
            );
            assert!(sharers <= count.div_ceil(4), "{shares:?}");
        }
    }
}

#[test]
fn members_survive_a_restart_and_hear_an_assignment_until_they_have_it() {
    let mut world = World::new(&[AT_ONCE]);
    let first = world.share_beat("a", 0).unwrap().epoch;
    world.share_beat("b", 0).unwrap();
    world.restart();
    let listing = world.shard.list().next().unwrap();
    assert_eq!(
        (listing.group_type, listing.state, listing.members),
        ("share", GroupState::Stable, 2)
    );

    let standing = world.share_beat("a", first).unwrap();
    assert_eq!(standing.assignment.as_ref().map(Share::len), Some(2));
    assert_eq!(
        world.share_beat("a", first).as_ref(),
        Ok(&standing),
        "the answer was lost"
    );
    assert_eq!(
        world.share_beat("a", standing.epoch).unwrap().assignment,
        None
    );
    assert_eq!(
        world.share_beat("a", standing.epoch + 1),
        Err(ErrorCode::FencedMemberEpoch)
    );
    world.pass(45_000);
    assert_eq!(
        world.share_beat("a", standing.epoch),
        Err(ErrorCode::UnknownMemberId)
    );
}

#[test]
fn a_group_is_of_one_sort() {
    let mut world = World::with_share_member();
    world.share_beat("a", -1).unwrap();
    assert_eq!(
        world.join(newcomer("c")).error(),
        JoinRefusal::Error(ErrorCode::InconsistentGroupProtocol)
    );
    assert_eq!(
        world.commit_as("", -1, "t"),
        Err(ErrorCode::GroupIdNotFound)
    );
    assert!(world.shard.describe_consumer(GROUP).is_err() && world.state().is_none());

    let mut world = World::stable(&["c"]);
    assert_eq!(world.share_beat("a", 0), Err(ErrorCode::GroupIdNotFound));
    assert_eq!(world.open(1, 0), Err(ErrorCode::GroupIdNotFound));
}

#[test]
fn only_the_last_to_open_a_ledger_writes_and_a_repeat_changes_nothing() {
    let (mut world, fenced) = (World::with_share_member(), ErrorCode::NotLeaderOrFollower);
    assert_eq!(world.open(1, 5).unwrap().end, Offset(10));
    let failed = vec![(
        Offset(10)..Offset(12),
        Some(Unfinished {
            deliveries: 1,
            wait: Wait::Member,
        }),
    )];
    world.write(1, 2, failed.clone()).unwrap();
    world.write(1, 3, vec![finished(10, 11)]).unwrap();
    world.restart();
    world.write(1, 2, failed).unwrap();
    assert_eq!(world.starts(), [11]);

    assert_eq!(world.open(2, 4), Err(fenced));
    assert_eq!(world.open(2, 6).unwrap().leader_epoch, Some(LeaderEpoch(5)));
    assert_eq!(world.write(1, 4, vec![finished(11, 20)]), Err(fenced));

    let starts = [(world.t0(), Some(Offset(3)))];
    let reset =
        |world: &mut World| world.step(|shard, _, step| shard.reset_starts(GROUP, &starts, step));
    assert_eq!(
        reset(&mut world).unwrap_err().code,
        ErrorCode::NonEmptyGroup
    );
    world.share_beat("a", -1).unwrap();
    assert_eq!(reset(&mut world), Ok(vec![Ok(())]));
    assert_eq!(world.write(2, 2, Vec::new()), Err(fenced));
    assert_eq!(world.starts(), [3]);
}

#[test]
fn a_ledger_names_the_epoch_of_its_offsets_until_a_later_leader_writes() {
    let mut world = World::with_share_member();
    world.open(1, 5).unwrap();
    world.write(1, 2, vec![finished(10, 20)]).unwrap();
    for (case, holder, epoch) in [
        ("a new leader", 2, 6),
        ("its answer was lost", 2, 6),
        ("it gave up, and begins again", 3, 6),
        ("it failed before it wrote", 4, 7),
    ] {
        let stored = world.open(holder, epoch).unwrap();
        assert_eq!(stored.leader_epoch, Some(LeaderEpoch(5)), "{case}");
        world.restart();
    }
    world.write(4, 2, vec![finished(20, 21)]).unwrap();
    assert_eq!(world.open(5, 8).unwrap().leader_epoch, Some(LeaderEpoch(7)));
}

#[test]
fn a_ledger_is_the_same_after_any_compaction_and_costs_what_changes() {
    let (mut world, mut random) = (World::with_share_member(), fastrand::Rng::with_seed(1));
    world.open(1, 0).unwrap();
    let (mut want, records_before) = (Progress::starting_at(Offset(10)), world.log.len());
    for number in 2..3000 {
        let (start, deliveries) = (random.u64(10..10 * number), random.u16(..3));
        let wait = Wait::Time(Timestamp(number as i64));
        let change = (
            Offset(start)..Offset(start + 2),
            (deliveries > 0).then_some(Unfinished { deliveries, wait }),
        );
        want.apply(&change);
        world.write(1, number, vec![change]).unwrap();
        if number % 499 == 0 {
            world.shard = world.replayed(world.compacted());
            world.step(GroupShard::handle_loaded);
        }
    }
    let bytes: usize = world
        .records()
        .skip(records_before)
        .map(|(_, value)| value.unwrap().len())
        .sum();
    assert!(
        want.unfinished.len() > 2000 && bytes < 3000 * 300,
        "{bytes} bytes"
    );
    world.restart();
    let stored = world.open(2, 0).unwrap();
    assert_eq!((stored.end, stored.unfinished), (want.end, want.changes()));

    world.share_beat("a", -1).unwrap();
    world
        .step(|shard, _, step| shard.delete(GROUP, step))
        .unwrap();
    assert_eq!(world.compacted().count(), 0);
}

#[test]
fn a_ledger_goes_with_its_topic_and_keeps_its_group_until_then() {
    for is_seen in [true, false] {
        let mut world = World::with_share_member();
        world.open(1, 0).unwrap();
        world.pass(700_000);
        assert_eq!(world.starts(), [10]);
        match is_seen {
            true => world.change_image(|world| world.recreate_topic("t")),
            false => {
                world.recreate_topic("t");
                world.restart();
            }
        }
        assert_eq!(world.starts(), [] as [u64; 0]);
        assert_eq!(world.open(1, 0), Err(ErrorCode::UnknownMemberId));
        world.pass(700_000);
        assert_eq!(world.compacted().count(), 0);
    }
}
