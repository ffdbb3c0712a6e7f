//! Properties of the planner, on clusters that are drawn from seeds.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::model::{Model, ids, nodes};
use super::operator::policy;
use crate::controller::Outlook;
use crate::controller::core::*;
use crate::controller::planner::{Goal, plan};
use crate::metadata::{Image, Policy, Replicas, Syncing};
use crate::types::{NodeId, Offset};

/// `SEEDS=100` runs a hundred times as many.
fn seeds(count: u64) -> impl Iterator<Item = (u64, Rng)> {
    let times = std::env::var("SEEDS").map_or(1, |it| it.parse().unwrap_or(1));
    (0..count * times).map(|seed| (seed, Rng::with_seed(seed)))
}

fn cluster(size: i32, racks: u8, random: &mut Rng) -> Model {
    let mut model = Model::of(0);
    (1..=size).for_each(|node| model.start_in(node, random.choice(0..racks)));
    model
}

fn some_of(size: i32, count: usize, random: &mut Rng) -> Vec<i32> {
    let mut all = Vec::from_iter(1..=size);
    random.shuffle(&mut all);
    all.truncate(count);
    all
}

/// A topic that lies anywhere, and is the planner's to move.
fn scatter(model: &mut Model, name: &str, (partitions, copies): (usize, usize), random: &mut Rng) {
    let size = random.i32(copies as i32..=model.image.brokers().count() as i32);
    let lists = Vec::from_iter((0..partitions).map(|_| some_of(size, copies, random)));
    model.assign(name, &lists);
    model.set_replicas(name, copies as u16).unwrap();
}

/// Carries out some of the plan and finishes some copies, and checks each step on the way.
fn stumble(model: &mut Model, random: &mut Rng) {
    let check = |before: &Image, model: &Model, id| {
        let (old, new) = (
            before.partition(id).unwrap(),
            model.image.partition(id).unwrap(),
        );
        let topic = model.image.topic_by_id(id.topic).unwrap();
        let goal = Goal::of(topic, &model.image, &model.settings).count;
        // A move that was agreed to earlier may end after the goal has risen again.
        let wanted = if old.is_moving() || old.is_pinned {
            new.target().len()
        } else {
            goal
        };
        assert!(
            new.isr.len() >= old.isr.len().min(wanted),
            "{old:?} became {new:?}"
        );
    };
    for request in model.planned() {
        let before = model.image.clone();
        if random.bool()
            && model.ask(request.clone()).is_ok()
            && let Request::Move(to) = request
        {
            check(&before, model, to.partition);
        }
    }
    for id in model.behind().into_iter().filter(|_| random.bool()) {
        let before = model.image.clone();
        model.catch_up(id);
        check(&before, model, id);
    }
}

#[test]
fn a_node_that_joins_gets_its_share_in_as_many_copies_and_all_ends_even() {
    for (seed, mut random) in seeds(100) {
        let size = random.i32(3..=7);
        let (mut model, copies) = (cluster(size, 0, &mut random), random.i16(1..=3));
        for topic in 0..random.u8(1..8) {
            let most = [1, 5, 30][random.usize(..3)];
            model.create(&format!("t{topic}"), random.i32(1..=most), Some(copies));
            assert_eq!(
                model.settle(),
                0,
                "seed {seed}: a new topic is where it belongs"
            );
        }
        assert_eq!(model.unevenness(), None, "seed {seed}");

        model.start(size + 1);
        let planned = plan(&model.image, &model.settings)
            .into_iter()
            .map(|it| it.to);
        let new = |to: Move| {
            let old = &model.image.partition(to.partition).unwrap().replicas;
            to.replicas.iter().filter(|it| !old.contains(it)).count()
        };
        let planned: usize = planned.map(new).sum();
        assert_eq!(model.settle(), planned, "seed {seed}");
        // With several topics, an old node may have to give up one and take another.
        if model.image.topic_count() == 1 {
            let share = model.image.load(NodeId(size + 1)).replicas;
            assert_eq!(planned as i64, share, "seed {seed}");
        }
        assert_eq!(model.unevenness(), None, "seed {seed}");

        model
            .order(Order::Drain(NodeId(random.i32(1..=size))))
            .unwrap();
        model.settle();
        assert_eq!(model.unevenness(), None, "seed {seed}");
    }
}

#[test]
fn topics_with_different_replica_counts_end_even_from_anywhere() {
    for (seed, mut random) in seeds(100) {
        let mut model = cluster(random.i32(3..=7), 0, &mut random);
        let most = [1, 3, 20][random.usize(..3)];
        for topic in 0..random.u8(1..20) {
            let shape = (random.usize(1..=most), random.usize(1..=3));
            scatter(&mut model, &format!("t{topic}"), shape, &mut random);
        }
        model.settle();
        assert_eq!(model.unevenness(), None, "seed {seed}");
    }
}

/// Lower is better: shared racks, unevenness within topics and over all, and then copies.
fn score(image: &Image, lists: &[&[NodeId]]) -> [usize; 4] {
    let mut tallies = [(); 3].map(|()| BTreeMap::new());
    let mut copies = 0;
    for (at, ((id, partition), list)) in image.partitions().zip(lists).enumerate() {
        for node in *list {
            let rack = image.broker(*node).unwrap().rack();
            let keys = [
                (at, None, rack, None),
                (0, Some(id.topic), None, Some(node)),
                (0, None, None, Some(node)),
            ];
            (tallies.iter_mut().zip(keys)).for_each(|(it, key)| *it.entry(key).or_insert(0) += 1);
            copies += usize::from(!partition.replicas.contains(node));
        }
    }
    let [racks, topics, all] = tallies.map(|it| it.values().map(|count| count * count).sum());
    [racks, topics, all, copies]
}

/// The best score of all the ways to place the partitions that `chosen` lacks.
fn search<'a>(image: &Image, ways: &'a [Vec<Vec<NodeId>>], chosen: &[&'a [NodeId]]) -> [usize; 4] {
    let Some(lists) = ways.get(chosen.len()) else {
        return score(image, chosen);
    };
    let scores = lists
        .iter()
        .map(|list| search(image, ways, &[chosen, &[list]].concat()));
    scores.min().unwrap()
}

#[test]
fn no_placement_is_more_even_or_as_even_in_fewer_copies() {
    for (seed, mut random) in seeds(100) {
        let mut model = cluster(5, random.u8(..4), &mut random);
        let mut left = 4;
        while left > 0 {
            let shape = (random.usize(1..=left), random.usize(1..=3));
            scatter(&mut model, &format!("t{left}"), shape, &mut random);
            left -= shape.0;
        }
        model.set_replicas("t4", random.u16(1..=3)).unwrap();
        let drained = NodeId(random.i32(1..=5));
        model.order(Order::Drain(drained)).unwrap();

        let image = model.image.clone();
        let subsets =
            (0..32).map(|bits| Vec::from_iter((1..=5).filter(|it| bits >> (it - 1) & 1 == 1)));
        let subsets = subsets
            .map(|it| nodes(&it))
            .filter(|it| !it.contains(&drained));
        let ways = Vec::from_iter(image.partitions().map(|(id, _)| {
            let count = usize::from(image.topic_by_id(id.topic).unwrap().replicas);
            Vec::from_iter(subsets.clone().filter(|it| it.len() == count))
        }));
        // It is planned afresh after each move, up to where replicas are traded for leaders' sake.
        let mut reached = score(
            &image,
            &Vec::from_iter(image.partitions().map(|it| &*it.1.replicas)),
        );
        let best = search(&image, &ways, &[]);
        let mut copies = 0;
        loop {
            let due = plan(&model.image, &model.settings)
                .into_iter()
                .map(|it| it.to);
            let is_empty = model.image.load(drained).replicas == 0;
            let has_counts = model.image.topics().all(|it| {
                it.partitions
                    .iter()
                    .all(|p| p.replicas.len() == usize::from(it.replicas))
            });
            if is_empty && has_counts && reached[..3] == best[..3] {
                break;
            }
            let to = random
                .choice(Vec::from_iter(due))
                .expect("it has further to go");
            model.ask(Request::Move(to.clone())).unwrap();
            copies += model.image.partition(to.partition).unwrap().adding.len();
            model.catch_up(to.partition);
            reached = score(
                &image,
                &Vec::from_iter(model.image.partitions().map(|it| &*it.1.replicas)),
            );
        }
        assert_eq!(copies, best[3], "seed {seed}");
    }
}

/// Four nodes with topics that lie anywhere, and the nodes of one that is assigned explicitly.
fn untidy(racks: u8, random: &mut Rng) -> (Model, Vec<i32>) {
    let mut model = cluster(4, racks, random);
    model.configure(ConfigResource::Cluster, "klamm.node.lost.ms", "1000");
    for name in ["a", "ab", "b"] {
        let shape = (random.usize(1..8), random.usize(1..=3));
        scatter(&mut model, name, shape, random);
    }
    let pinned = some_of(4, 2, random);
    model.assign("pinned-a", std::slice::from_ref(&pinned));
    (model, pinned)
}

fn registered(model: &Model) -> Vec<i32> {
    model.image.brokers().map(|it| it.id().0).collect()
}

fn bring_all_back(model: &mut Model) {
    for node in registered(model) {
        model.start(node);
        model.order(Order::CancelDrain(NodeId(node))).unwrap();
    }
}

fn assert_at_goals(model: &Model, seed: u64) {
    let image = &model.image;
    let all_racks = BTreeSet::from_iter(image.brokers().map(|it| it.rack()));
    for topic in image.topics().filter(|it| &*it.name != "pinned-a") {
        let goal = Goal::of(topic, image, &model.settings);
        for it in &topic.partitions {
            assert_eq!(
                [it.replicas.len(), it.isr.len()],
                [goal.count; 2],
                "seed {seed}: {it:?}"
            );
            assert!(
                it.replicas.iter().all(|node| goal.allows(*node)),
                "seed {seed}"
            );
            let racks = it
                .replicas
                .iter()
                .map(|it| image.broker(*it).unwrap().rack());
            let is_spread = BTreeSet::from_iter(racks).len() == goal.count.min(all_racks.len());
            assert!(is_spread || goal.nodes.is_some(), "seed {seed}");
        }
    }
    let stored = postcard::to_stdvec(image).unwrap();
    assert_eq!(postcard::from_bytes::<Image>(&stored).unwrap(), *image);
}

#[test]
fn whatever_happens_it_ends_at_its_goals_and_lowers_no_in_sync_set_on_the_way() {
    for (seed, mut random) in seeds(100) {
        let racks = random.u8(..4);
        let (mut model, pinned) = untidy(racks, &mut random);
        for _ in 0..20 {
            disturb(&mut model, racks, &mut random);
            stumble(&mut model, &mut random);
        }
        bring_all_back(&mut model);
        for name in ["a", "b"] {
            let _ = model.order(Order::Sync(name.into()));
        }
        model.settle();
        let partition = &model.image.topic("pinned-a").unwrap().partitions[0];
        assert_eq!(ids(&partition.replicas), pinned);
        assert_at_goals(&model, seed);
    }
}

#[test]
fn nodes_may_be_removed_at_any_step_and_what_cannot_go_on_is_named() {
    for (seed, mut random) in seeds(100) {
        let racks = random.u8(..4);
        let (mut model, mut pinned) = untidy(racks, &mut random);
        for _ in 0..20 {
            let node = random.choice(registered(&model)).unwrap();
            if random.u8(..5) > 0 {
                disturb(&mut model, racks, &mut random);
            } else {
                model.kill(&[node]);
                if model.ask(Request::Unregister(NodeId(node))).is_ok() {
                    pinned.retain(|it| *it != node);
                }
            }
            stumble(&mut model, &mut random);
        }
        model.wait(2.0);
        model.settle();
        let outlook = Outlook::new(&model.image, &model.settings);
        assert!(outlook.is_at_rest(), "seed {seed}: {outlook:?}");

        bring_all_back(&mut model);
        while registered(&model).len() < 4 {
            model.start_in(next_id(&model), random.choice(0..racks));
        }
        for name in ["a", "b"] {
            let _ = model.order(Order::ClearPolicy(name.into()));
        }
        model.settle();
        elect_uncleanly(&mut model);
        model.settle();
        let partition = &model.image.topic("pinned-a").unwrap().partitions[0];
        assert_eq!(
            [partition.replicas.len(), partition.isr.len()],
            [2; 2],
            "seed {seed}"
        );
        let is_kept = |node: &i32| partition.replicas.contains(&NodeId(*node));
        assert!(pinned.iter().all(is_kept), "seed {seed}");
        assert_at_goals(&model, seed);
    }
}

/// For the partitions whose complete replicas have all been removed.
fn elect_uncleanly(model: &mut Model) {
    let image = model.image.clone();
    let (epoch, end) = (None, Offset::ZERO);
    for (id, _) in image.partitions().filter(|(_, it)| it.leader.is_none()) {
        let mut survey = Survey::of(&image, id).unwrap();
        (survey.answers.iter_mut()).for_each(|it| it.2 = Some(LogEnd { epoch, end }));
        model.ask(Request::ElectSurveyed(survey)).unwrap();
    }
}

/// It may be that of a node that was removed.
fn next_id(model: &Model) -> i32 {
    registered(model).last().unwrap() + 1
}

fn disturb(model: &mut Model, racks: u8, random: &mut Rng) {
    let all = registered(model);
    let size = all.len() as i32;
    let nth = |place: i32| all[place as usize - 1];
    let (node, name) = (nth(random.i32(1..=size)), ["a", "b"][random.usize(..2)]);
    let replicas = match random.u8(..4) {
        0 => Replicas::All,
        1 => {
            let places = some_of(size, 2, random).into_iter();
            Replicas::Nodes(places.map(nth).map(NodeId).collect())
        }
        _ => Replicas::Count(random.u16(1..=4)),
    };
    let policy = Policy {
        sync: [Syncing::Automatic, Syncing::Manual][random.usize(..2)],
        priority: random.i32(0..2),
        ..policy(name, name, replicas)
    };
    let _ = match random.u8(..12) {
        0 if size < 7 => return model.start_in(next_id(model), random.choice(0..racks)),
        1 => return model.kill(&[node]),
        2 | 3 => return model.start(node),
        4 => return model.wait(1.0),
        5 => model.order(Order::Drain(NodeId(node))),
        6 => model.order(Order::CancelDrain(NodeId(node))),
        7 | 8 => model.order(Order::SetPolicy(policy)),
        9 => model.order(Order::ClearPolicy(name.into())),
        10 => model.order(Order::Sync(name.into())),
        _ => model.set_replicas(name, random.u16(1..=4)),
    };
}
