//! Elections, in-sync sets and moves.

use std::collections::BTreeSet;

use super::model::{Model, ids};
use crate::controller::core::*;
use crate::metadata::{BrokerEpoch, Image};
use crate::types::ErrorCode::*;
use crate::types::{LeaderEpoch, NodeId, Offset};

fn three() -> Model {
    Model::of(3).with_topic(&[1, 2, 3])
}

fn topic() -> ConfigResource {
    ConfigResource::Topic("t".into())
}

fn answered(mut survey: Survey, ends: &[Option<(i32, u64)>]) -> Request {
    assert_eq!(survey.answers.len(), ends.len());
    for ((.., answer), end) in survey.answers.iter_mut().zip(ends) {
        *answer = end.map(|(epoch, end)| LogEnd {
            epoch: Some(LeaderEpoch(epoch)),
            end: Offset(end),
        });
    }
    Request::ElectSurveyed(survey)
}

#[test]
fn only_a_replica_that_is_complete_is_elected() {
    let mut model = three();
    model.kill(&[1]);
    assert_eq!(model.state(), (Some(2), vec![2, 3], vec![]));
    model.kill(&[3]);
    assert_eq!(model.state(), (Some(2), vec![2], vec![3]));
    model.kill(&[2]);
    model.start(1);
    assert_eq!(model.state(), (None, vec![], vec![2, 3]));
    model.start(3);
    assert_eq!(model.state(), (Some(3), vec![3], vec![2]));
    assert_eq!(model.partition().leader_epoch, LeaderEpoch(3));
    model.in_sync(&[1, 3]);
    assert_eq!(model.state(), (Some(3), vec![1, 3], vec![]));
}

#[test]
fn a_node_is_ready_once_it_is_in_sync_wherever_there_is_a_leader() {
    let ready = |model: &Model| [1, 2, 3].map(|node| model.image.is_in_sync(NodeId(node)));
    let mut model = three();
    model.kill(&[3]);
    model.start(3);
    assert_eq!(ready(&model), [true, true, false]);
    model.kill(&[1, 2]);
    assert_eq!(ready(&model), [false, false, true], "it cannot catch up");
    model.start(1);
    assert_eq!(ready(&model), [true, false, false]);
    model.in_sync(&[1, 3]);
    assert_eq!(ready(&model), [true, false, true]);
}

#[test]
fn nodes_that_fail_together_all_stay_eligible() {
    let mut model = Model::of(3).with_topic(&[1, 2]);
    model.kill(&[1, 2]);
    model.start(2);
    assert_eq!(model.state(), (Some(2), vec![2], vec![]));
}

#[test]
fn a_lower_minimum_ends_eligibility_since_writes_go_on() {
    for resource in [topic(), ConfigResource::Cluster] {
        let mut model = three();
        model.in_sync(&[1]);
        assert_eq!(model.state(), (Some(1), vec![1], vec![2, 3]));
        model.configure(resource, "min.insync.replicas", "1");
        model.kill(&[1]);
        assert_eq!(model.state(), (None, vec![], vec![1]));
    }
}

#[test]
fn the_highest_minimum_of_any_node_holds_up_to_the_replica_count() {
    let mut model = Model::of(3).with_topic(&[1, 2]);
    assert_eq!(model.partition().min_isr, 1);
    let demanding = [("min.insync.replicas".into(), "3".into())];
    model.start_with(3, |it| it.registration.topic_defaults = demanding.into());
    assert_eq!(model.partition().min_isr, 2);
    model.configure(
        ConfigResource::Broker(NodeId(3)),
        "min.insync.replicas",
        "1",
    );
    assert_eq!(model.partition().min_isr, 1);
}

#[test]
fn a_proposal_is_fenced_by_every_epoch() {
    let mut model = three();
    model.in_sync(&[1, 2]);
    let held_up = model.proposal(&[1, 2, 3]);
    model.start(3);
    for (edit, want) in [
        (
            (|it| it.partition_epoch -= 1) as fn(&mut IsrChange),
            InvalidUpdateVersion,
        ),
        (|it| it.leader_epoch.0 += 1, FencedLeaderEpoch),
        (|it| it.leader = NodeId(2), FencedLeaderEpoch),
    ] {
        let mut stale = held_up.clone();
        edit(&mut stale);
        assert_eq!(model.ask(Request::AlterPartition(stale)), Err(want));
    }
    model.ask(Request::AlterPartition(held_up)).unwrap();
    assert_eq!(
        model.state().1,
        [1, 2],
        "node 3 caught up in an earlier run"
    );

    model.kill(&[3]);
    let twice = Request::AlterPartition(model.proposal(&[1, 2, 3]));
    model.ask(twice.clone()).unwrap();
    model.beating.insert(3);
    model.wait(0.25);
    assert_eq!(model.ask(twice), Err(InvalidUpdateVersion));
    model.in_sync(&[2]);
    let handed_over = (Some(2), vec![2], vec![1]);
    assert_eq!(model.state(), handed_over, "a leader can give up");
}

#[test]
fn a_new_restored_or_damaged_disk_is_not_elected_without_the_operator() {
    let losses: [fn(&mut Model); 3] = [
        |model| model.start_wiped(2),
        |model| model.start_with(2, |it| it.last_epoch = Some(BrokerEpoch(1))),
        |model| {
            let id = model.id();
            model.start_with(2, |it| it.losses.damaged = vec![id]);
        },
    ];
    for lose in losses {
        let mut model = three();
        model.kill(&[3]);
        model.kill(&[1, 2]);
        model.start(3);
        lose(&mut model);
        assert_eq!(model.state(), (None, vec![], vec![1]));
        assert_eq!(surveys_due(&model.image), []);

        let survey = Survey::of(&model.image, model.id()).unwrap();
        let none = answered(survey.clone(), &[None, None]);
        assert_eq!(model.ask(none), Err(EligibleLeadersNotAvailable));
        model
            .ask(answered(survey, &[Some((0, 9)), Some((1, 4))]))
            .unwrap();
        model.start(1);
        assert_eq!(model.state(), (Some(3), vec![3], vec![]));
    }
}

#[test]
fn a_node_that_died_before_it_saw_its_registration_has_lost_nothing() {
    let mut model = three();
    let on_disk = Some(model.epoch(1));
    for _ in 0..3 {
        model.start_with(1, |it| it.last_epoch = on_disk);
    }
    assert_eq!(model.state(), (Some(1), vec![1, 2, 3], vec![]));
}

#[test]
fn damage_ends_the_leaders_epoch_even_outside_the_in_sync_set() {
    let mut model = three();
    model.in_sync(&[1, 2]);
    let (node, epoch, partitions) = (NodeId(3), model.epoch(3), vec![model.id()]);
    let report = Request::ReportDamage(Damage {
        node,
        epoch,
        partitions,
    });
    model.ask(report.clone()).unwrap();
    assert_eq!(model.partition().leader_epoch, LeaderEpoch(1));
    model.start(3);
    assert_eq!(model.ask(report), Err(StaleBrokerEpoch));
}

#[test]
fn after_a_crash_of_all_an_async_topic_takes_the_longest_log() {
    let crash = |model: &mut Model, node| model.start_with(node, |it| it.losses.crashed = true);
    let mut model = three();
    (1..=3).for_each(|node| crash(&mut model, node));
    assert_eq!(model.state().1, [1, 2, 3], "fsync loses nothing");

    model.configure(topic(), "klamm.durability", "async");
    model.kill(&[1, 2, 3]);
    crash(&mut model, 1);
    crash(&mut model, 2);
    assert_eq!(surveys_due(&model.image), [], "node 3 may be complete");
    crash(&mut model, 3);
    let ends = [Some((3, 5)), Some((3, 7)), Some((2, 9))];
    let outdated = answered(surveys_due(&model.image).remove(0), &ends);
    model.start(2);
    assert_eq!(model.ask(outdated), Err(EligibleLeadersNotAvailable));
    let survey = surveys_due(&model.image).remove(0);
    model.ask(answered(survey, &ends)).unwrap();
    assert_eq!(model.state(), (Some(2), vec![2], vec![]));
}

#[test]
fn a_sole_replica_returns_with_its_node_unless_that_is_empty() {
    let mut model = Model::of(3).with_topic(&[2]);
    model.configure(topic(), "klamm.durability", "async");
    model.kill(&[2]);
    let damaged = vec![model.id()];
    model.start_with(2, |it| {
        it.losses = Losses {
            crashed: true,
            damaged,
        }
    });
    assert_eq!(model.state().0, Some(2));
    model.kill(&[2]);
    model.start_wiped(2);
    assert_eq!((model.state().0, surveys_due(&model.image)), (None, vec![]));
}

#[test]
fn a_move_ends_once_it_loses_no_copy_and_can_be_turned_back() {
    let mut model = Model::of(4).with_topic(&[1, 2]);
    assert_eq!(model.reassign(None), Err(NoReassignmentInProgress));
    assert_eq!(model.reassign(Some(&[3, 3])), Err(InvalidReplicaAssignment));
    model.reassign(Some(&[3, 4])).unwrap();
    model.in_sync(&[1, 2, 3]);
    let moving = model.partition();
    assert_eq!(
        (ids(&moving.replicas), moving.min_isr),
        (vec![3, 4, 1, 2], 1)
    );
    model.reassign(None).unwrap();
    assert_eq!(ids(&model.partition().replicas), [1, 2]);
    assert_eq!(model.partition().leader_epoch, LeaderEpoch(1));

    model.reassign(Some(&[3, 2])).unwrap();
    model.in_sync(&[1, 3]);
    model.in_sync(&[1, 2, 3]);
    assert_eq!(model.state(), (Some(3), vec![3, 2], vec![]));

    model.in_sync(&[3]);
    model.reassign(Some(&[2])).unwrap();
    assert_eq!(model.state().0, Some(3), "node 2 is behind");
    model.in_sync(&[2, 3]);
    assert_eq!(ids(&model.partition().replicas), [2]);
}

#[test]
fn a_complete_replica_that_is_down_is_not_dropped_for_one_that_is_behind() {
    let mut model = three();
    model.in_sync(&[1, 3]);
    model.kill(&[3]);
    model.reassign(Some(&[1, 2])).unwrap();
    assert_eq!(ids(&model.partition().replicas), [1, 2, 3]);
    model.in_sync(&[1, 2]);
    assert_eq!(ids(&model.partition().replicas), [1, 2]);
}

#[test]
fn a_node_that_was_removed_backs_nothing_up() {
    let mut model = three();
    model.kill(&[2, 3]);
    model.reassign(Some(&[1, 2])).unwrap();
    assert_eq!(ids(&model.partition().replicas), [1, 2, 3]);
    model.ask(Request::Unregister(NodeId(3))).unwrap();
    assert_eq!(ids(&model.partition().replicas), [1, 2]);
}

#[test]
fn a_default_topic_grows_to_three_and_then_needs_two() {
    let mut model = Model::of(1).with_topic(&[]);
    for (node, min_isr) in [(2, 1), (3, 2)] {
        model.start(node);
        model.wait(1.5);
        assert_eq!(ids(&model.partition().adding), [node]);
        assert_eq!(model.partition().min_isr, 1);
        model.in_sync(&Vec::from_iter(1..=node));
        assert_eq!(model.partition().min_isr, min_isr);
    }
    model.start(4);
    model.kill(&[2, 3]);
    model.wait(10.0);
    let partition = model.partition();
    assert_eq!(
        (ids(&partition.replicas), partition.min_isr),
        (vec![1, 2, 3], 2)
    );

    model.reassign(Some(&[1])).unwrap();
    model.wait(2.0);
    assert_eq!(
        ids(&model.partition().replicas),
        [1],
        "the operator's word stands"
    );
}

#[test]
fn a_removed_node_is_replaced_once_there_is_one_to_spare() {
    let mut model = three();
    model.kill(&[2]);
    model.ask(Request::Unregister(NodeId(2))).unwrap();
    model.wait(2.0);
    assert_eq!(ids(&model.partition().replicas), [1, 2, 3]);
    for newcomer in [4, 5] {
        model.start(newcomer);
        model.wait(1.5);
        assert_eq!(ids(&model.partition().target()), [1, newcomer, 3]);
        if newcomer == 4 {
            model.kill(&[4]);
            model.ask(Request::Unregister(NodeId(4))).unwrap();
            model.wait(1.5);
        }
    }
    model.in_sync(&[1, 3, 5]);
    assert_eq!(ids(&model.partition().replicas), [1, 5, 3]);
}

#[test]
fn a_partition_whose_nodes_were_all_removed_can_be_started_again_by_the_operator() {
    let mut model = Model::of(3).with_topic(&[2, 3]);
    model.kill(&[2, 3]);
    model.ask(Request::Unregister(NodeId(2))).unwrap();
    model.wait(1.0);
    assert!(!model.partition().is_moving(), "node 3 may return");
    model.ask(Request::Unregister(NodeId(3))).unwrap();
    model.wait(1.0);
    assert_eq!((model.state().0, surveys_due(&model.image)), (None, vec![]));

    let survey = Survey::of(&model.image, model.id()).unwrap();
    model.ask(answered(survey, &[Some((0, 0))])).unwrap();
    assert_eq!(model.state(), (Some(1), vec![1], vec![]));
    assert!(!model.partition().is_moving());
}

#[test]
fn replicas_go_to_different_racks_and_leaders_to_running_nodes() {
    let mut model = Model::of(0);
    for (node, rack) in (1..).zip(["a", "a", "b", "b", "c", "c"]) {
        model.start_with(node, |it| it.registration.rack = Some(rack.into()));
    }
    model.kill(&[6]);
    let topic = NewTopic {
        partitions: Some(50),
        ..NewTopic::named("t")
    };
    model.ask(Request::CreateTopic(topic)).unwrap();
    let mut led = [0; 6];
    for (_, partition) in model.image.partitions() {
        let racks = BTreeSet::from_iter(partition.replicas.iter().map(|node| (node.0 - 1) / 2));
        assert_eq!((racks.len(), partition.isr.len()), (3, 3));
        led[partition.leader.unwrap().0 as usize - 1] += 1;
    }
    assert_eq!(led, [10, 10, 10, 10, 10, 0]);
}

/// Follows which replicas have every committed record, through any order of events.
#[test]
fn whatever_happens_the_leader_has_every_committed_record() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut model = Model::of(4).with_topic(&[1, 2, 3]);
        let mut complete = BTreeSet::from([1, 2, 3]);
        for _ in 0..60 {
            let (node, before) = (random.i32(1..=4), model.partition());
            let mut some = vec![1, 2, 3, 4];
            random.shuffle(&mut some);
            some.truncate(random.usize(1..=4));
            match (random.u8(..12), before.leader) {
                (0, _) => model.kill(&some),
                (1..=3, _) => model.start(node),
                (4, _) if !model.active().contains(&node) => {
                    complete.remove(&node);
                    model.start_wiped(node);
                }
                (5, _) => drop(model.reassign(random.bool().then_some(&some))),
                (6, _) => model.configure(topic(), "min.insync.replicas", &node.to_string()),
                (7..=9, Some(leader)) => {
                    some.retain(|it| before.replicas.contains(&NodeId(*it)) && *it != leader.0);
                    some.push(leader.0);
                    complete.extend(&some);
                    model.in_sync(&some);
                }
                _ if before.isr.len() >= before.min_isr.into() => {
                    complete = ids(&before.isr).into_iter().collect();
                }
                _ => {}
            }
            let after = model.partition();
            complete.retain(|it| after.replicas.contains(&NodeId(*it)));
            let (leader, isr, eligible) = model.state();
            assert!(
                isr.iter().chain(&eligible).all(|it| complete.contains(it)),
                "seed {seed}"
            );
            assert!(
                isr.iter().all(|it| model.active().contains(it)),
                "seed {seed}"
            );
            assert!(
                leader.map_or(isr.is_empty(), |it| isr.contains(&it)),
                "seed {seed}"
            );
            assert!(after.leader == before.leader || after.leader_epoch > before.leader_epoch);
            assert!(after == before || after.partition_epoch > before.partition_epoch);
        }
        let stored = postcard::to_stdvec(&model.image).unwrap();
        assert_eq!(postcard::from_bytes::<Image>(&stored).unwrap(), model.image);
    }
}
