//! How long a new group waits for its members.

use super::*;

const DELAY: &str = "group.initial.rebalance.delay.ms";

/// Consumers arrive at these times, sync when they are answered, and join again as soon as there
/// is a rebalance. Returns when each generation was formed, and with how many members.
fn generations(settings: &[(&str, &str)], arrivals: &[u64]) -> Vec<(u64, usize)> {
    let mut world = World::new(settings);
    let (mut joining, mut settled, mut formed) = (Vec::new(), Vec::new(), Vec::new());
    for now in (0..=arrivals.last().unwrap() + 70_000).step_by(50) {
        formed.extend(settle(&mut world, &mut joining, &mut settled).map(|size| (now, size)));
        for index in (0..arrivals.len()).filter(|&index| arrivals[index] == now) {
            joining.push(world.join(newcomer(&format!("c{index:02}"))));
        }
        if world.state() == Some(GroupState::PreparingRebalance) {
            joining.extend(
                settled
                    .drain(..)
                    .map(|member| world.join(known(&member.member_id))),
            );
        }
        for member in settled.iter().filter(|_| now % 3000 == 0) {
            world
                .heartbeat(&member.member_id, member.generation)
                .unwrap();
        }
        formed.extend(settle(&mut world, &mut joining, &mut settled).map(|size| (now, size)));
        world.pass(50);
    }
    assert_eq!(world.state(), Some(GroupState::Stable));
    let counted = format!("klamm_group_rebalances_total {}\n", formed.len());
    assert!(world.metrics.render().finish().contains(&counted));
    formed
}

/// If the joins have been answered, syncs those members and says how many they are.
fn settle(
    world: &mut World,
    joins: &mut Vec<JoinCall>,
    settled: &mut Vec<Joined>,
) -> Option<usize> {
    let first = joins.first_mut()?.poll()?.unwrap();
    settled.push(first);
    settled.extend(joins.drain(..).skip(1).map(Call::ok));
    for member in settled.iter() {
        world.sync(&member.member_id, member.generation);
    }
    Some(settled.len())
}

#[test]
fn a_group_starts_at_once_and_gathers_a_fleet_afterwards() {
    for (case, arrivals, want) in [
        ("alone", &[0][..], &[(100, 1)][..]),
        ("together", &[0, 50, 100], &[(200, 3)]),
        ("one just behind", &[0, 150], &[(100, 1), (3150, 2)]),
        (
            "each in time for the last",
            &[0, 9000, 11_500, 14_000],
            &[(100, 1), (17_000, 4)],
        ),
        (
            "twice while young",
            &[0, 1000, 5000],
            &[(100, 1), (4000, 2), (8000, 3)],
        ),
        (
            "once it is no longer young",
            &[0, 10_100],
            &[(100, 1), (10_100, 2)],
        ),
    ] {
        assert_eq!(generations(&[], arrivals), want, "{case}");
    }
}

#[test]
fn twenty_joiners_cause_at_most_two_rebalances() {
    for gap in [0, 50, 100, 150, 500, 2950] {
        let arrivals: Vec<_> = (0..20).map(|index| index * gap).collect();
        let formed = generations(&[], &arrivals);
        assert!(formed.len() <= 2, "{gap} ms apart: {formed:?}");
        assert_eq!(formed.last().unwrap().1, 20);
    }
}

#[test]
fn an_explicit_delay_gives_kafkas_rule() {
    for (delay, arrivals, want) in [
        ("3000", &[0][..], &[(3000, 1)][..]),
        ("3000", &[0, 100], &[(6000, 2)]),
        ("3000", &[0, 100, 5950], &[(9000, 3)]),
        ("3000", &[0, 3050], &[(3000, 1), (3050, 2)]),
        ("100", &[0, 500], &[(100, 1), (500, 2)]),
        ("0", &[0, 500], &[(50, 1), (500, 2)]),
        // Beyond the rebalance timeout, the first wait is still served but never extended.
        ("65000", &[0, 100], &[(65_000, 2)]),
    ] {
        assert_eq!(
            generations(&[(DELAY, delay)], arrivals),
            want,
            "{delay} {arrivals:?}"
        );
    }
}

#[test]
fn a_stream_of_newcomers_cannot_hold_a_rebalance_past_its_timeout() {
    let arrivals: Vec<_> = (0..40).map(|index| index * 2000).collect();
    assert_eq!(generations(&[], &arrivals)[1], (2000 + REBALANCE_MS, 31));
    assert_eq!(
        generations(&[(DELAY, "3000")], &arrivals)[0],
        (REBALANCE_MS, 30)
    );
}

#[test]
fn a_young_group_does_not_hold_a_rebalance_that_no_newcomer_started() {
    let mut world = World::new(&[]);
    world.join(newcomer("a"));
    world.pass(100);
    world.sync(&id("a"), 1).ok();
    assert_eq!(world.join(known(&id("a"))).ok().generation, 2);
}

#[test]
fn a_group_that_emptied_starts_afresh() {
    let mut world = World::stable(&["a"]);
    world.leave(dynamic(&id("a"))).unwrap();
    let mut join = world.join(newcomer("b"));
    world.pass(99);
    assert!(join.is_parked());
    world.pass(1);
    assert_eq!(join.ok().generation, 3);
}
