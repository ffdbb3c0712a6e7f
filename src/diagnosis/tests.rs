//! Groups whose traffic and commits are functions of time, observed as a driver would.

use std::time::Duration;

use super::*;
use crate::types::{Offset, Timestamp};

const WINDOW: Duration = Duration::from_secs(12);
/// When the observation begins, in seconds. The traffic begins at zero.
const NOW: f64 = 1000.0;

type Curve = Box<dyn Fn(f64) -> f64>;

/// A partition: how many records were produced, and how many committed, by each time.
struct Flow {
    produced: Curve,
    committed: Curve,
    /// Added to each record's time of arrival to give its timestamp.
    skew: f64,
}

fn flow(produced: impl Fn(f64) -> f64 + 'static, committed: impl Fn(f64) -> f64 + 'static) -> Flow {
    Flow {
        produced: Box::new(produced),
        committed: Box::new(committed),
        skew: 0.0,
    }
}

/// The time of the last tick of a timer with this period.
fn tick(time: f64, period: f64) -> f64 {
    (time / period).floor() * period
}

fn keeping_up(commit_interval: f64) -> Flow {
    flow(|t| 100.0 * t, move |t| 100.0 * tick(t, commit_interval))
}

fn halted_at(time: f64) -> Flow {
    flow(|t| 100.0 * t, move |_| 100.0 * time)
}

fn id(partition: i32) -> TopicPartition {
    TopicPartition::new(&"orders".into(), partition)
}

fn member(name: &str, partitions: &[i32]) -> Member {
    Member {
        process: Process {
            member_id: format!("{name}-1").into(),
            instance_id: None,
            client_id: name.into(),
            host: "10.0.0.1".into(),
        },
        topics: ["orders".to_owned()].into(),
        partitions: partitions.iter().copied().map(id).collect(),
    }
}

fn group(members: Vec<Member>) -> Group {
    Group {
        state: if members.is_empty() {
            "Empty"
        } else {
            "Stable"
        }
        .into(),
        protocol_type: "consumer".into(),
        assignor: "roundrobin".into(),
        members,
        notes: None,
    }
}

impl Flow {
    fn at(&self, time: f64) -> Partition {
        let (end, committed) = ((self.produced)(time) as u64, (self.committed)(time) as u64);
        let arrival = |offset: u64| {
            let tenths = (0..).find(|&t| (self.produced)(f64::from(t) / 10.0) as u64 > offset);
            f64::from(tenths.unwrap()) / 10.0 + self.skew
        };
        Partition {
            start: Offset::ZERO,
            end: Offset(end),
            committed: Some(Offset(committed)),
            oldest: match committed < end {
                true => Oldest::Found {
                    timestamp: timestamp(arrival(committed)),
                    bytes_per_offset: 100.0,
                },
                false => Oldest::Absent,
            },
            has_recent: end > 0 && arrival(end - 1) > time - RECENT.as_secs_f64(),
            retention: Retention::default(),
        }
    }
}

fn timestamp(seconds: f64) -> Timestamp {
    Timestamp(1_000_000_000 + (seconds * 1000.0) as i64)
}

/// The findings, and how long they took. `adjust` may change each snapshot, given its time.
fn observe_from(
    start: f64,
    group: &Group,
    flows: &[Flow],
    adjust: impl Fn(f64, &mut Snapshot),
) -> (Vec<Finding>, Duration) {
    let snapshot = |elapsed: Duration| {
        let time = start + elapsed.as_secs_f64();
        let partitions = (0..).zip(flows).map(|(n, flow)| (id(n), flow.at(time)));
        let mut snapshot = Snapshot {
            at: timestamp(time),
            group: group.clone(),
            partitions: partitions.collect(),
            offline: [].into(),
        };
        adjust(time, &mut snapshot);
        snapshot
    };
    let mut now = snapshot(Duration::ZERO);
    let mut watch = Watch::new(&now, WINDOW);
    while let Some(pause) = watch.pause() {
        let elapsed = watch.elapsed() + pause;
        now = snapshot(elapsed);
        watch.record(elapsed, |id| {
            now.partitions.get(id).map(|p| (p.committed, p.end))
        });
    }
    (findings(&now, &watch), watch.elapsed())
}

fn observe(group: &Group, flows: &[Flow]) -> Vec<Finding> {
    observe_from(NOW, group, flows, |_, _| {}).0
}

fn observe_each(group: &Group, flows: &[Flow], adjust: impl Fn(&mut Partition)) -> Vec<Finding> {
    let adjust = |_, now: &mut Snapshot| now.partitions.values_mut().for_each(&adjust);
    observe_from(NOW, group, flows, adjust).0
}

fn said(findings: &[Finding]) -> String {
    Vec::from_iter(findings.iter().map(Finding::to_string)).join("\n")
}

fn alone() -> Group {
    group(vec![member("a", &[0])])
}

#[test]
fn healthy_groups_show_nothing_whenever_one_looks() {
    let burst = |t| 10_000.0 * tick(t, 30.0) / 30.0;
    let drained = move |t| burst(t) - 1000.0 * (10.0 - (t - tick(t, 30.0))).max(0.0);
    let skewed = |skew| Flow {
        skew,
        ..keeping_up(5.0)
    };
    for (case, flow, wait_max) in [
        ("idle", flow(|_| 50.0, |_| 50.0), 0),
        ("auto-commit", keeping_up(5.0), 0),
        ("commits as Kafka Streams does", keeping_up(30.0), 12),
        ("bursts", flow(burst, move |t| drained(tick(t, 5.0))), 0),
        ("timestamps from the past", skewed(-86_400.0), 5),
        ("timestamps from the future", skewed(86_400.0), 5),
    ] {
        let flows = [flow];
        for second in 0..30 {
            let start = NOW + f64::from(second);
            let (findings, waited) = observe_from(start, &alone(), &flows, |_, _| {});
            assert_eq!(findings, [], "{case} at {start}");
            assert!(waited.as_secs() <= wait_max, "{case}: {waited:?}");
        }
    }
}

#[test]
fn arrivals_without_a_member_are_reported_after_a_second() {
    let (findings, waited) = observe_from(NOW, &group(vec![]), &[halted_at(NOW - 1.0)], |_, _| {});
    assert_eq!(findings, [Finding::NoMembers { lag: 200 }]);
    assert_eq!(waited, Duration::from_secs(1));

    let backdated = Flow {
        skew: -86_400.0,
        ..halted_at(NOW - 1.0)
    };
    assert_eq!(observe(&group(vec![]), &[backdated]), findings);
    let dormant = flow(|t| t.min(10.0), |_| 0.0);
    assert_eq!(observe(&group(vec![]), &[dormant]), []);
}

#[test]
fn consumers_that_commit_without_joining_count_as_readers() {
    let standalone = Group {
        protocol_type: String::new(),
        ..group(vec![])
    };
    assert_eq!(observe(&standalone, &[keeping_up(5.0)]), []);
    let findings = observe(&standalone, &[halted_at(900.0)]);
    assert!(matches!(findings[..], [Finding::NoMembers { .. }]));
}

#[test]
fn members_beyond_the_partitions_are_named() {
    let crowd = group(vec![member("a", &[0]), member("b", &[])]);
    assert_eq!(
        said(&observe(&crowd, &[keeping_up(5.0)])),
        "Members outnumber partitions, 2 to 1, which leaves nothing to read for \"b\" on 10.0.0.1 \
         (member \"b-1\")."
    );
    // Between the two rounds of a cooperative rebalance, a partition has no owner.
    assert_eq!(observe(&crowd, &[keeping_up(5.0), keeping_up(5.0)]), []);
}

#[test]
fn rates_do_not_depend_on_where_the_commits_fall() {
    let slow = [flow(|t| 100.0 * t, |t| 90.0 * tick(t, 5.0))];
    let fast = [flow(|t| 100.0 * t, |t| 110.0 * tick(t, 5.0) - 20_000.0)];
    for start in (0..5).map(|second| NOW + f64::from(second)) {
        assert_eq!(
            said(&observe_from(start, &alone(), &slow, |_, _| {}).0),
            "Consumption is slower than production in orders/0: 100.0 records a second arrive and \
             90.0 are consumed."
        );
        let findings = observe_from(start, &alone(), &fast, |_, _| {}).0;
        let about_right = matches!(findings[..], [Finding::CatchingUp { seconds, .. }]
            if (950..1050).contains(&seconds));
        assert!(about_right, "{findings:?}");
    }
}

#[test]
fn one_burst_does_not_make_a_recovering_group_slow() {
    let produced = |t: f64| 10.0 * t.min(900.0) + if t > NOW + 6.0 { 2000.0 } else { 0.0 };
    let findings = observe(&alone(), &[flow(produced, |t| 100.0 * (t - NOW))]);
    assert!(matches!(findings[..], [Finding::CatchingUp { .. }]));
}

#[test]
fn a_fast_member_does_not_hide_a_slow_one() {
    let flows = [
        flow(|t| 100.0 * t, |t| 1000.0 * (t - NOW)),
        flow(|t| 100.0 * t, |t| 50.0 * t),
    ];
    let findings = observe(&group(vec![member("a", &[0]), member("b", &[1])]), &flows);
    assert!(
        matches!(&findings[..], [Finding::FallingBehind { partitions, .. }] if *partitions == [id(1)])
    );
}

#[test]
fn a_partition_is_stuck_unless_its_owner_is_busy_with_another_backlog() {
    let both = group(vec![member("a", &[0, 1])]);
    assert_eq!(
        said(&observe(&both, &[keeping_up(5.0), halted_at(980.0)])),
        "Partition orders/1 is stuck at offset 98000: the owner, \"a\" on 10.0.0.1 (member \
         \"a-1\"), is alive and commits its other partitions."
    );
    let working = flow(|t| 100.0 * t, |t| 1000.0 * (t - NOW));
    let findings = observe(&both, &[working, halted_at(980.0)]);
    assert!(matches!(findings[..], [Finding::CatchingUp { .. }]));
}

#[test]
fn a_partition_can_be_stuck_before_its_first_commit() {
    let both = group(vec![member("a", &[0, 1])]);
    let uncommitted = |_, now: &mut Snapshot| {
        let partition = now.partitions.get_mut(&id(1)).unwrap();
        (partition.committed, partition.oldest) = (None, Oldest::Unknown);
    };
    let findings = observe_from(NOW, &both, &[keeping_up(5.0), halted_at(0.0)], uncommitted).0;
    assert!(matches!(
        findings[..],
        [Finding::Stuck { offset: None, .. }]
    ));
    // A consumer that began at the end has nothing to commit until a record comes.
    let quiet = flow(|t| t.min(990.0), |_| 0.0);
    assert_eq!(
        observe_from(NOW, &both, &[keeping_up(5.0), quiet], uncommitted).0,
        []
    );
}

#[test]
fn a_static_member_that_is_restarting_is_not_stuck() {
    for (case, silence_ms, halted, returns, stuck) in [
        ("down", Some(60_000), 940.0, false, false),
        ("back during the watch", Some(100), 940.0, true, false),
        ("alive", Some(100), 940.0, false, true),
        ("perhaps down, on Kafka", None, 940.0, false, false),
        ("too long for a restart, on Kafka", None, 600.0, false, true),
    ] {
        let mut group = alone();
        group.members[0].process.instance_id = Some("pod-0".into());
        group.notes = silence_ms.map(|silence| Notes {
            silence_ms: [("a-1".into(), silence), ("a-2".into(), silence)].into(),
            ..Notes::default()
        });
        let restart = |time, now: &mut Snapshot| {
            if returns && time > NOW + 10.0 {
                now.group.members[0].process.member_id = "a-2".into();
            }
        };
        let findings = observe_from(NOW, &group, &[halted_at(halted)], restart).0;
        assert_eq!(findings.len(), usize::from(stuck), "{case}");
    }
}

#[test]
fn a_commit_past_the_end_does_not_pass_for_caught_up() {
    let partitions = vec![id(0)];
    assert_eq!(
        observe(&alone(), &[flow(|_| 10.0, |_| 11.0)]),
        [Finding::CommitPastEnd { partitions }]
    );
}

#[test]
fn nobody_is_blamed_without_a_window() {
    let standalone = Group {
        protocol_type: String::new(),
        ..group(vec![])
    };
    for group in [alone(), standalone] {
        let now = Snapshot {
            at: timestamp(NOW),
            group,
            partitions: [(id(0), keeping_up(7.0).at(NOW))].into(),
            offline: [].into(),
        };
        let watch = Watch::new(&now, Duration::ZERO);
        assert_eq!((watch.pause(), findings(&now, &watch)), (None, vec![]));
    }
}

#[test]
fn transaction_markers_are_no_backlog() {
    let marker_left = [flow(|_| 10.0, |_| 9.0)];
    assert_eq!(
        observe_each(&alone(), &marker_left, |p| p.oldest = Oldest::Absent),
        []
    );
}

#[test]
fn retention_is_reported_in_the_last_fifth_of_a_limit() {
    // 100 records of 100 bytes, the oldest 1,000 s old.
    let dormant = [flow(|t| (t * 100.0).min(100.0), |_| 0.0)];
    for (seconds, bytes, want) in [
        (None, None, ""),
        (Some(1300), Some(13_000), ""),
        (Some(1200), None, "the oldest reach retention.ms in 3m 19s."),
        (Some(900), None, "the oldest are already past retention.ms."),
        (
            None,
            Some(12_000),
            "the backlog takes up most of retention.bytes.",
        ),
    ] {
        let time = seconds.map(Duration::from_secs);
        let limit = |partition: &mut Partition| partition.retention = Retention { time, bytes };
        let said = said(&observe_each(&group(vec![]), &dormant, limit));
        assert_eq!(said.split_once(": ").unwrap_or_default().1, want);
    }
    assert_eq!(
        said(&observe_each(&group(vec![]), &dormant, |p| p.start = Offset(30))),
        "The group lost 30 records in orders/0, deleted before it got there."
    );
}

#[test]
fn a_split_names_the_odd_member_and_the_odd_topic_first() {
    let mut members = vec![member("a", &[0]), member("b", &[1]), member("c\n", &[2])];
    members[2].topics.insert("refunds".into());
    let flows = [(); 3].map(|()| keeping_up(5.0));
    let mut group = group(members);
    assert_eq!(
        said(&observe(&group, &flows)),
        r#"Members subscribe to different topics: "c\n" on 10.0.0.1 (member "c\n-1") to "refunds", "orders"; "a" on 10.0.0.1 (member "a-1"), "b" on 10.0.0.1 (member "b-1") to "orders"."#
    );
    group.state = "PreparingRebalance".into();
    assert_eq!(observe(&group, &flows), []);
}

#[test]
fn a_duel_comes_from_the_coordinators_notes() {
    let duel = Duel {
        holder: member("a", &[]).process,
        fenced: member("b", &[]).process,
        fencings: 3,
    };
    let sent = Notes {
        duels: vec![duel.clone()],
        ..Notes::default()
    };
    let group = Group {
        notes: Notes::from_tagged_fields(&[(Notes::TAG, sent.encode())].into()),
        ..alone()
    };
    assert_eq!(
        observe(&group, &[keeping_up(5.0)]),
        [Finding::InstanceFenced(duel)]
    );
}

#[test]
fn long_lists_and_times_are_shortened() {
    assert_eq!(words::listed(1..8, ", "), "1, 2, 3, 4, 5 and 2 more");
    let spans = [59, 61, 3725, 90_000].map(|seconds| words::span(Duration::from_secs(seconds)));
    assert_eq!(spans, ["59s", "1m 1s", "1h 2m", "1d 1h"]);
}
