//! Policies, drains and replica counts, case by case.

use super::model::{Model, nodes};
use super::operator::policy;
use crate::controller::Outlook;
use crate::controller::core::*;
use crate::metadata::Replicas::{All, Count, Nodes};
use crate::metadata::{Image, Pattern, Policy, Syncing};
use crate::types::ErrorCode::*;
use crate::types::{NodeId, OFFSETS_TOPIC};

fn set(model: &mut Model, policy: Policy) {
    model.order(Order::SetPolicy(policy)).unwrap();
}

/// Once the planner is done.
fn counts(model: &mut Model) -> Vec<usize> {
    model.settle();
    (model.image.topics().map(|it| it.replication_factor())).collect()
}

/// What the operator would be asked.
fn question(model: &Model, order: Order) -> Option<String> {
    let may_lower = false;
    let request = Request::Arrange(Arrangement { order, may_lower });
    let refusal = decide(&request, &model.image, &model.settings, uuid::Uuid::nil()).err()?;
    assert_eq!(refusal.code, Arrangement::LOWERS);
    refusal.message.map(String::from)
}

fn outlook(model: &Model) -> Outlook {
    Outlook::new(&model.image, &model.settings)
}

fn lose(model: &mut Model, node: i32) {
    model.configure(ConfigResource::Cluster, "klamm.node.lost.ms", "10000");
    model.kill(&[node]);
    model.wait(10.5);
}

#[test]
fn the_strongest_match_decides_for_old_and_new_topics_but_not_internal_ones() {
    let mut model = Model::of(4);
    model.create("amp-old", 4, Some(1));
    model.create("camp", 4, None);
    model.create(OFFSETS_TOPIC, 4, None);
    set(&mut model, policy("pairs", "^amp", Count(2)));
    model.create("amp-new", 4, Some(9));
    assert_eq!(model.sets("amp-new")[0].len(), 2);
    assert_eq!(counts(&mut model), [3, 2, 2, 3]);

    let ranked = |name, pattern, replicas, priority| Policy {
        priority,
        ..policy(name, pattern, replicas)
    };
    set(&mut model, ranked("rest", "", Count(1), -1));
    set(&mut model, ranked("strong", "old", All, 5));
    set(&mut model, ranked("tied", "old", Count(3), 5));
    assert_eq!(counts(&mut model), [3, 2, 4, 1]);
    let stored = postcard::to_stdvec(&model.image).unwrap();
    assert_eq!(postcard::from_bytes::<Image>(&stored).unwrap(), model.image);

    for (name, want) in [
        ("strong", [3, 2, 3, 1]),
        ("tied", [3, 2, 2, 1]),
        ("rest", [3, 2, 2, 3]),
        ("pairs", [3, 4, 1, 3]),
    ] {
        model.order(Order::ClearPolicy(name.into())).unwrap();
        assert_eq!(counts(&mut model), want, "without {name}");
    }
}

#[test]
fn all_follows_the_size_of_the_cluster() {
    let mut model = Model::of(1);
    set(&mut model, policy("p", "t", All));
    model.create("t", 2, None);
    (2..=5).for_each(|node| model.start(node));
    assert_eq!(counts(&mut model), [5]);
    lose(&mut model, 5);
    assert_eq!(counts(&mut model), [5]);
    model.ask(Request::Unregister(NodeId(5))).unwrap();
    model.order(Order::Drain(NodeId(1))).unwrap();
    model.settle();
    assert_eq!(model.sets("t"), [[2, 3, 4]; 2]);
}

#[test]
fn named_nodes_hold_the_replicas_even_when_they_are_lost_or_drained() {
    let mut model = Model::of(4);
    model.create("t", 4, None);
    set(&mut model, policy("p", "t", Nodes(nodes(&[4, 2]))));
    model.create("t2", 2, None);
    model.settle();
    assert_eq!(
        [2, 4].map(|it| model.image.load(NodeId(it)).leaders),
        [3, 3]
    );
    lose(&mut model, 4);
    model.order(Order::Drain(NodeId(2))).unwrap();
    model.settle();
    assert_eq!([model.sets("t"), model.sets("t2")].concat(), [[2, 4]; 6]);
    assert!(outlook(&model).draining[0].reasons[0].contains("names the node"));
}

#[test]
fn a_manual_policy_copies_only_after_each_sync() {
    let mut model = Model::of(3);
    model.create("t", 60, Some(1));
    let sync = Syncing::Manual;
    set(
        &mut model,
        Policy {
            sync,
            ..policy("p", "t", All)
        },
    );
    for count in [3, 4] {
        assert_eq!((model.settle(), outlook(&model).waiting), (0, 60));
        model.order(Order::Sync("p".into())).unwrap();
        assert_eq!(counts(&mut model), [count]);
        model.start(count as i32 + 1);
    }

    model.order(Order::Sync("p".into())).unwrap();
    model.planned().into_iter().for_each(|it| _ = model.ask(it));
    let late = model.planned();
    assert!(matches!(late[..], [Request::EndSync(..)]));
    model.start(6);
    model.order(Order::Sync("p".into())).unwrap();
    late.into_iter().for_each(|it| _ = model.ask(it));
    assert_eq!(
        counts(&mut model),
        [6],
        "the end of one sync is not that of the next"
    );
}

#[test]
fn a_replica_is_replaced_once_its_node_has_stayed_down() {
    let mut model = Model::of(3);
    model.create("t", 6, Some(2));
    model.configure(ConfigResource::Cluster, "klamm.node.lost.ms", "10000");
    let before = model.sets("t");
    for _ in 0..2 {
        model.kill(&[3]);
        model.wait(9.0);
        model.start(3);
        model.wait(1.0);
        assert_eq!((model.settle(), model.sets("t")), (0, before.clone()));
    }
    lose(&mut model, 3);
    assert_eq!((model.settle(), model.sets("t")), (4, vec![vec![1, 2]; 6]));
    model.beating.insert(3);
    model.wait(0.25);
    assert_eq!((model.settle(), model.unevenness()), (4, None));
}

#[test]
fn a_copy_to_a_node_that_is_lost_is_given_up_until_it_returns() {
    let mut model = Model::of(2);
    model.create("t", 2, None);
    model.start(3);
    model.wait(1.0);
    assert_eq!(outlook(&model).moving, 2);
    lose(&mut model, 3);
    model.settle();
    assert_eq!(outlook(&model).moving, 0);
    assert_eq!(model.sets("t"), [[1, 2]; 2]);
    model.start(3);
    assert_eq!(counts(&mut model), [3]);
}

#[test]
fn whatever_lowers_the_number_of_copies_asks_first() {
    let mut model = Model::of(3);
    model.create("a", 2, None);
    model.create("b", 2, Some(1));
    let count = |topic: &str, replicas| Order::SetReplicas {
        topic: topic.into(),
        replicas,
    };
    let pairs = || Order::SetPolicy(policy("p", ".", Count(2)));
    for order in [pairs(), count("a", 2), Order::Drain(NodeId(1))] {
        let want = "lower the number of copies of 1 topic (a from 3 to 2)";
        assert_eq!(question(&model, order).as_deref(), Some(want));
    }
    assert_eq!(question(&model, count("b", 2)), None);

    model.order(pairs()).unwrap();
    assert_eq!(question(&model, pairs()), None, "it has been agreed to");
    model.settle();
    let cleared = question(&model, Order::ClearPolicy("p".into()));
    assert!(cleared.unwrap().ends_with("(b from 2 to 1)"));
}

#[test]
fn a_removal_does_not_make_a_drain_drop_copies_unasked() {
    let mut model = Model::of(4);
    model.create("t", 4, None);
    assert_eq!(question(&model, Order::Drain(NodeId(4))), None);
    model.order(Order::Drain(NodeId(4))).unwrap();
    model.settle();
    model.kill(&[3]);
    let remove = || Request::Unregister(NodeId(3));
    assert_eq!(model.ask(remove()), Err(InvalidRequest));

    let asked = question(&model, Order::Drain(NodeId(3)));
    assert!(asked.unwrap().ends_with("(t from 3 to 2)"));
    model.order(Order::Drain(NodeId(3))).unwrap();
    model.ask(remove()).unwrap();
    assert_eq!(counts(&mut model), [2]);
}

#[test]
fn a_lower_default_takes_no_copy_away() {
    let mut model = Model::of(1).with_topic(&[]);
    (2..=3).for_each(|node| model.start(node));
    model.settle();
    model.settings.default_replication_factor = Some(1);
    model.start(4);
    assert_eq!(counts(&mut model), [3]);
}

#[test]
fn an_explicit_assignment_stands_until_the_topic_is_given_a_count() {
    let mut model = Model::of(4);
    model.assign("t", &vec![vec![1, 2]; 3]);
    let grown = NewPartitions {
        topic: "t".into(),
        total: 4,
        assignment: Some(vec![nodes(&[1, 2])]),
    };
    model.ask(Request::AddPartitions(grown)).unwrap();
    set(&mut model, policy("p", "t", Count(3)));
    model.order(Order::Drain(NodeId(1))).unwrap();
    lose(&mut model, 2);
    assert_eq!((model.settle(), model.sets("t")), (0, vec![vec![1, 2]; 4]));
    assert_eq!(outlook(&model).draining[0].staying, 4);

    model.start(2);
    assert_eq!(model.set_replicas("t", 2), Err(InvalidRequest));
    model.set_replicas("t", 3).unwrap();
    let stale = model.planned();
    model.reassign(Some(&[1, 2])).unwrap();
    stale.into_iter().for_each(|it| _ = model.ask(it));
    model.settle();
    assert_eq!(model.sets("t")[..2], [vec![1, 2], vec![2, 3, 4]]);
}

#[test]
fn new_partitions_have_as_many_replicas_as_a_topic_was_reassigned() {
    let mut model = Model::of(3);
    model.create("t", 1, Some(1));
    model.reassign(Some(&[1, 2])).unwrap();
    let grown = NewPartitions {
        topic: "t".into(),
        total: 2,
        assignment: None,
    };
    model.ask(Request::AddPartitions(grown)).unwrap();
    model.settle();
    assert_eq!(model.sets("t")[1].len(), 2);
}

#[test]
fn without_balancing_only_what_must_move_does() {
    let mut model = Model::of(3);
    model.create("t", 12, Some(2));
    model.configure(ConfigResource::Cluster, "klamm.balance.enable", "false");
    model.start(4);
    assert_eq!(model.planned(), []);
    model.order(Order::Drain(NodeId(1))).unwrap();
    assert_eq!(
        (model.settle(), outlook(&model).draining[0].replicas),
        (8, 0)
    );
}

#[test]
fn in_a_large_cluster_only_topics_that_come_and_go_wait_for_a_plan() {
    let mut model = Model::of(2);
    model.create("large", 10_000, Some(2));
    model.create("t", 1, Some(1));
    model.wait(2.5);
    model.assign("uneven", &vec![vec![1]; 4]);
    model.set_replicas("uneven", 1).unwrap();
    assert_eq!(model.planned(), []);
    model.wait(2.0);
    assert_eq!(outlook(&model).moving, 2);

    model.settle();
    model.set_replicas("t", 2).unwrap();
    assert_eq!(model.planned().len(), 1);
}

#[test]
fn a_drain_outlasts_a_restart_and_can_be_cancelled() {
    let mut model = Model::of(4);
    model.order(Order::Drain(NodeId(1))).unwrap();
    model.start(1);
    model.create("t", 8, None);
    assert_eq!(model.sets("t"), [[2, 3, 4]; 8]);
    model.order(Order::CancelDrain(NodeId(1))).unwrap();
    assert_eq!((model.settle(), model.unevenness()), (6, None));
}

#[test]
fn a_drain_names_a_move_that_waits_for_a_lost_node() {
    // The move lacks a second copy in sync, or a leader.
    for from in [vec![1, 2, 3], vec![2, 3]] {
        let mut model = Model::of(3).with_topic(&from);
        model.kill(&[2, 3]);
        model.reassign(Some(&[1, 2])).unwrap();
        model.order(Order::Drain(NodeId(3))).unwrap();
        let drain = outlook(&model).draining.remove(0);
        assert_eq!((drain.replicas, drain.staying), (1, 0), "it may restart");

        lose(&mut model, 2);
        let drain = outlook(&model).draining.remove(0);
        assert_eq!((drain.replicas, drain.staying), (1, 1));
        assert!(drain.reasons[0].contains("is lost"));

        model.start(2);
        model.settle();
        assert_eq!(outlook(&model).draining[0].replicas, 0);
    }
}

#[test]
fn a_move_that_cannot_end_is_named_with_its_remedy() {
    let reasons = |model: &mut Model| {
        model.settle();
        let outlook = outlook(model);
        assert!(outlook.is_at_rest());
        assert_eq!(outlook.stalled, outlook.moving);
        outlook.reasons.concat()
    };
    let mut model = Model::of(2).with_topic(&[1]);
    model.reassign(Some(&[1, 2])).unwrap();
    model.kill(&[2]);
    assert!(!outlook(&model).is_at_rest(), "it may restart");
    lose(&mut model, 2);
    assert_eq!(
        reasons(&mut model),
        "Waiting for node 2, which is lost (start it, or else remove it and have a spare node \
         take its place): t-0."
    );
    model.ask(Request::Unregister(NodeId(2))).unwrap();
    assert!(reasons(&mut model).contains("node 2, which was removed (add a node"));
    model.start(3);
    assert!(!outlook(&model).is_at_rest());
    assert_eq!(reasons(&mut model), "");
    assert_eq!(model.sets("t"), [[1, 3]]);

    let mut model = Model::of(2).with_topic(&[2]);
    model.reassign(Some(&[1])).unwrap();
    lose(&mut model, 2);
    assert!(reasons(&mut model).contains("`klamm cluster elect`"));
    model.start(2);
    assert_eq!(reasons(&mut model), "");
}

#[test]
fn bad_orders_are_refused() {
    let mut model = Model::of(2).with_topic(&[]);
    model.order(Order::Drain(NodeId(2))).unwrap();
    let set = |name, replicas| Order::SetPolicy(policy(name, "", replicas));
    for (order, want) in [
        (set("", All), InvalidRequest),
        (set("a b", All), InvalidRequest),
        (set("p", Count(0)), InvalidRequest),
        (set("p", Nodes(nodes(&[]))), InvalidRequest),
        (set("p", Nodes(nodes(&[1, 1]))), InvalidRequest),
        (set("p", Nodes(nodes(&[2]))), InvalidRequest),
        (set("p", Nodes(nodes(&[3]))), BrokerIdNotRegistered),
        (Order::ClearPolicy("p".into()), ResourceNotFound),
        (Order::Sync("p".into()), ResourceNotFound),
        (Order::Drain(NodeId(1)), InvalidRequest),
        (Order::Drain(NodeId(3)), BrokerIdNotRegistered),
    ] {
        assert_eq!(model.order(order.clone()), Err(want), "{order:?}");
    }
    assert_eq!(model.set_replicas("t", 0), Err(InvalidReplicationFactor));
    assert_eq!(model.set_replicas("t", 2), Err(InvalidReplicationFactor));
    assert_eq!(model.set_replicas("u", 1), Err(UnknownTopicOrPartition));
    let many = (0..101).map(|it| Order::SetPolicy(policy(&it.to_string(), "x", All)));
    assert_eq!(many.filter_map(|it| model.order(it).ok()).count(), 100);
    for pattern in ["(".into(), "(a{999}){999}".into(), "a".repeat(1001)] {
        assert!(Pattern::try_from(pattern).is_err());
    }
}
