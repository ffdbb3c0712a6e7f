use std::collections::BTreeSet;

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;

use super::*;

/// Members with these topics each, and nothing from before.
fn demand(topics: &[usize], members: &[&[usize]]) -> Demand {
    let mut demand = Demand {
        topics: topics.to_vec(),
        ..Demand::default()
    };
    members.iter().for_each(|topics| join(&mut demand, topics));
    demand
}

fn join(demand: &mut Demand, topics: &[usize]) {
    let known = demand.subscriptions.iter().position(|it| it == topics);
    let subscription = known.unwrap_or_else(|| {
        demand.subscriptions.push(topics.to_vec());
        demand.subscriptions.len() - 1
    });
    demand.members.push(Member {
        subscription,
        previous: Vec::new(),
    });
}

fn remember(demand: &mut Demand, shares: &Shares) {
    for (member, share) in demand.members.iter_mut().zip(shares) {
        member.previous = share.clone();
    }
}

fn sorted(assignor: Assignor, demand: &Demand) -> Shares {
    let mut shares = assign(assignor, demand);
    shares.iter_mut().for_each(|share| share.sort_unstable());
    shares
}

/// As `a0 b0 | a1`, where `a` is the first topic.
fn shown(assignor: Assignor, demand: &Demand) -> String {
    let show = |(topic, index)| format!("{}{index}", char::from(b'a' + topic as u8));
    let shares = sorted(assignor, demand).into_iter();
    let shares = shares.map(|share| Vec::from_iter(share.into_iter().map(show)).join(" "));
    Vec::from_iter(shares).join(" | ")
}

fn subscribes(demand: &Demand, member: usize, topic: usize) -> bool {
    demand.subscriptions[demand.members[member].subscription].contains(&topic)
}

fn wanted(demand: &Demand) -> Vec<Partition> {
    let topics = BTreeSet::from_iter(demand.subscriptions.iter().flatten());
    let partitions = |&topic| (0..demand.topics[topic]).map(move |index| (topic, index));
    topics.into_iter().flat_map(partitions).collect()
}

fn moves(demand: &Demand, shares: &Shares) -> usize {
    let lost = |(member, share): (&Member, &Vec<Partition>)| {
        let previous = member.previous.iter();
        previous.filter(|it| !share.contains(it)).count()
    };
    demand.members.iter().zip(shares).map(lost).sum()
}

/// The least sum of squared loads, from trying every way to give out the partitions.
fn most_even(demand: &Demand) -> usize {
    let mut outcomes = BTreeSet::from([vec![0; demand.members.len()]]);
    for (topic, _) in wanted(demand) {
        let takers = || (0..demand.members.len()).filter(|&it| subscribes(demand, it, topic));
        let next = outcomes.iter().flat_map(|loads| {
            takers().map(move |taker| {
                let mut loads = loads.clone();
                loads[taker] += 1;
                loads
            })
        });
        outcomes = next.collect();
    }
    let squares = |loads: &Vec<usize>| loads.iter().map(|load| load * load).sum();
    outcomes.iter().map(squares).min().unwrap()
}

/// The last shares overlap, and name partitions that are unwanted or do not exist.
fn any_demand(topics: usize, partitions: usize, members: usize) -> impl Strategy<Value = Demand> {
    let previous = vec((0..topics, 0..=partitions), 0..3 * partitions);
    let member = (btree_set(0..topics, 0..=topics.min(3)), previous);
    (vec(1..=partitions, topics), vec(member, 1..=members)).prop_map(|(topics, members)| {
        let mut demand = demand(&topics, &[]);
        for (index, (topics, previous)) in members.into_iter().enumerate() {
            join(&mut demand, &Vec::from_iter(topics));
            demand.members[index].previous = previous;
        }
        demand
    })
}

#[test]
fn each_assignor_deals_as_its_name_says() {
    use Assignor::*;
    let equal = demand(&[3, 3], &[&[0, 1], &[0, 1]]);
    // The example of skew in the documentation of Kafka's round-robin assignor.
    let nested = demand(&[1, 2, 3], &[&[0], &[0, 1], &[0, 1, 2]]);
    for (assignor, demand, want) in [
        (Range, &equal, "a0 a1 b0 b1 | a2 b2"),
        (RoundRobin, &equal, "a0 a2 b1 | a1 b0 b2"),
        (Uniform, &equal, "a0 a2 b1 | a1 b0 b2"),
        (Range, &nested, "a0 | b0 | b1 c0 c1 c2"),
        (RoundRobin, &nested, "a0 | b0 | b1 c0 c1 c2"),
        (Uniform, &nested, "a0 | b0 b1 | c0 c1 c2"),
    ] {
        assert_eq!(shown(assignor, demand), want, "{assignor:?}");
    }
}

#[test]
fn uniform_sheds_from_every_topic_and_passes_partitions_along_a_chain() {
    let mut spread = demand(&[2, 2], &[&[0, 1], &[0, 1]]);
    spread.members[0].previous = wanted(&spread);
    assert_eq!(shown(Assignor::Uniform, &spread), "a0 b0 | a1 b1");

    let mut chain = demand(&[2, 1], &[&[0], &[0, 1], &[1]]);
    remember(&mut chain, &vec![vec![(0, 0), (0, 1)], vec![(1, 0)]]);
    assert_eq!(shown(Assignor::Uniform, &chain), "a0 | a1 | b0");
}

proptest! {
    #[test]
    fn every_wanted_partition_goes_to_exactly_one_subscriber(demand in any_demand(8, 12, 16)) {
        for assignor in Assignor::ALL {
            let shares = assign(assignor, &demand);
            for (member, share) in shares.iter().enumerate() {
                prop_assert!(share.iter().all(|&(topic, _)| subscribes(&demand, member, topic)));
            }
            let mut given = shares.concat();
            given.sort_unstable();
            prop_assert_eq!(given, wanted(&demand));
        }
    }

    /// A load relies on this to tell whether anything has changed.
    #[test]
    fn assigning_again_changes_nothing(mut demand in any_demand(8, 12, 16)) {
        for assignor in Assignor::ALL {
            let shares = sorted(assignor, &demand);
            remember(&mut demand, &shares);
            prop_assert_eq!(sorted(assignor, &demand), shares);
        }
    }

    #[test]
    fn no_assignment_is_more_even_than_uniform(demand in any_demand(4, 4, 5)) {
        let shares = assign(Assignor::Uniform, &demand);
        let squares: usize = shares.iter().map(|share| share.len().pow(2)).sum();
        prop_assert_eq!(squares, most_even(&demand));
    }

    #[test]
    fn equal_subscriptions_get_even_shares(topics in vec(1..30usize, 1..5), members in 1..20usize) {
        let all = Vec::from_iter(0..topics.len());
        let demand = demand(&topics, &vec![&all[..]; members]);
        for (assignor, slack) in [
            (Assignor::Uniform, 1),
            (Assignor::RoundRobin, 1),
            (Assignor::Range, topics.len()),
        ] {
            let loads = BTreeSet::from_iter(assign(assignor, &demand).iter().map(Vec::len));
            prop_assert!(loads.last().unwrap() - loads.first().unwrap() <= slack);
        }
    }

    #[test]
    fn range_cuts_topics_of_one_size_alike(partitions in 1..40usize, members in 1..20usize) {
        let demand = demand(&[partitions; 2], &vec![&[0, 1][..]; members]);
        for share in sorted(Assignor::Range, &demand) {
            let (first, second) = share.split_at(share.len() / 2);
            prop_assert!(first.iter().map(|&(_, index)| (1, index)).eq(second.iter().copied()));
        }
    }

    #[test]
    fn under_uniform_only_the_share_of_a_newcomer_or_a_leaver_moves(
        topics in vec(1..30usize, 1..5),
        members in 1..20usize,
        leaver: prop::sample::Index,
    ) {
        let all = Vec::from_iter(0..topics.len());
        let mut demand = demand(&topics, &vec![&all[..]; members]);
        let shares = assign(Assignor::Uniform, &demand);
        remember(&mut demand, &shares);

        join(&mut demand, &all);
        let shares = assign(Assignor::Uniform, &demand);
        prop_assert_eq!(moves(&demand, &shares), wanted(&demand).len() / (members + 1));

        remember(&mut demand, &shares);
        demand.members.remove(leaver.index(members + 1));
        prop_assert_eq!(moves(&demand, &assign(Assignor::Uniform, &demand)), 0);
    }
}
