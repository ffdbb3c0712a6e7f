use super::*;
use crate::env::monotonic;
use crate::types::LeaderEpoch;

const LAG_MAX: Duration = Duration::from_secs(5);

/// Node 1 leads three replicas, of which two must be in sync.
fn placement(isr: &[i32], partition_epoch: i32) -> metadata::Partition {
    metadata::Partition {
        leader: Some(NodeId(1)),
        leader_epoch: LeaderEpoch(0),
        partition_epoch,
        replicas: [1, 2, 3].map(NodeId).into(),
        isr: isr.iter().copied().map(NodeId).collect(),
        eligible: [].into(),
        crashed: [].into(),
        adding: [].into(),
        removing: [].into(),
        min_isr: 2,
        had_three: true,
        is_pinned: false,
    }
}

struct Case {
    leader: Leader,
    now: Instant,
}

impl Case {
    fn new(isr: &[i32]) -> Self {
        let mut leader = Leader::new(&placement(isr, 0), LogOffsets::default(), Offset::ZERO);
        for node in [2, 3] {
            leader.handle_attachment(NodeId(node), Some(BrokerEpoch(7)));
        }
        let now = monotonic();
        Self { leader, now }
    }

    fn write(&mut self, end: u64) {
        self.leader.handle_appended(Offset(end), true);
        self.leader.handle_synced(Offset(end));
    }

    fn report(&mut self, node: i32, synced: u64, appended: u64, keeps_up: bool) -> u64 {
        let progress = Progress {
            start: Offset::ZERO,
            synced: Offset(synced),
            appended: Offset(appended),
        };
        (self.leader).handle_progress(NodeId(node), progress, keeps_up);
        self.leader.high_watermark().0
    }

    fn wait(&mut self, millis: u64) -> Option<Vec<i32>> {
        self.now += Duration::from_millis(millis);
        let proposal = self.leader.handle_timeout(self.now, LAG_MAX, |_, _| true)?;
        Some(proposal.iter().map(|(node, _)| node.0).collect())
    }
}

#[test]
fn the_watermark_is_the_lowest_synced_offset_in_the_set_with_the_leaders_own() {
    let mut case = Case::new(&[1, 2, 3]);
    case.leader.handle_appended(Offset(9), true);
    case.report(2, 9, 9, false);
    assert_eq!(case.report(3, 4, 9, false), 0);
    case.leader.handle_synced(Offset(9));
    assert_eq!(case.leader.high_watermark(), Offset(4));
}

#[test]
fn async_records_count_from_memory_but_not_past_one_that_must_be_synced() {
    let mut case = Case::new(&[1, 2]);
    case.leader.handle_appended(Offset(3), false);
    assert_eq!(case.report(2, 0, 3, false), 3);
    case.leader.handle_appended(Offset(4), true);
    case.leader.handle_synced(Offset(4));
    case.leader.handle_appended(Offset(8), false);
    assert_eq!(case.report(2, 3, 8, false), 3);
    assert_eq!(case.report(2, 4, 8, false), 8);
}

#[test]
fn a_laggard_is_waited_for_until_an_image_drops_it_and_below_the_minimum_nothing_commits() {
    let mut case = Case::new(&[1, 2, 3]);
    assert_eq!(case.wait(60_000), None, "an idle follower holds nothing up");
    case.write(5);
    case.report(2, 5, 5, false);
    let proposals = [0, 4999, 1, 499, 1].map(|millis| case.wait(millis));
    assert_eq!(
        proposals,
        [None, None, Some(vec![1, 2]), None, Some(vec![1, 2])]
    );
    assert_eq!(case.leader.high_watermark(), Offset::ZERO);

    case.leader.handle_placement(&placement(&[1, 2], 1));
    assert_eq!(case.leader.high_watermark(), Offset(5));
    assert!(case.leader.is_at_rest());
    case.leader.handle_placement(&placement(&[1], 2));
    case.write(6);
    assert_eq!(
        case.report(2, 6, 6, false),
        5,
        "a proposed member does not count"
    );
}

#[test]
fn a_proposed_member_is_waited_for_until_the_partition_epoch_rises() {
    let mut case = Case::new(&[1, 2]);
    case.report(3, 0, 0, false);
    assert_eq!(case.wait(0), Some(vec![1, 2, 3]));
    case.leader.handle_attachment(NodeId(3), None);
    case.write(5);
    assert_eq!(case.report(2, 5, 5, false), 0);

    assert_eq!(case.wait(500), Some(vec![1, 2]), "which voids the first");
    assert_eq!(case.leader.high_watermark(), Offset::ZERO);
    case.leader.handle_placement(&placement(&[1, 2], 1));
    assert_eq!(case.leader.high_watermark(), Offset(5));
}

#[test]
fn a_follower_that_is_always_a_moment_behind_joins_and_one_that_stalls_is_let_go() {
    for (stalls, proposal) in [(false, Some(vec![1, 2, 3])), (true, None)] {
        let mut case = Case::new(&[1, 2]);
        case.write(5);
        case.report(2, 5, 5, false);
        case.report(3, 4, 4, true);
        case.write(9);
        assert_eq!(case.report(2, 9, 9, false), 5);
        assert_eq!(case.wait(0), None, "it lacks a committed record");
        if !stalls {
            case.report(3, 9, 9, true);
        }
        assert_eq!(case.wait(500), proposal);
        assert_eq!(case.leader.high_watermark(), Offset(9));
    }
}

#[test]
fn a_follower_that_is_dropped_after_its_last_report_joins_again_only_if_it_has_everything() {
    for (synced, proposal) in [(5, Some(vec![1, 2])), (4, None)] {
        let mut case = Case::new(&[1, 2]);
        case.write(5);
        case.report(2, synced, synced, false);
        case.leader.handle_placement(&placement(&[1], 1));
        assert_eq!(case.leader.is_at_rest(), proposal.is_none());
        assert_eq!(case.wait(0), proposal);
    }
}

#[test]
fn a_new_leader_admits_nobody_short_of_its_epochs_start() {
    let (start, synced, end) = (Offset::ZERO, Offset(9), Offset(9));
    let mut case = Case::new(&[1, 2]);
    case.leader = Leader::new(
        &placement(&[1, 2], 0),
        LogOffsets { start, synced, end },
        Offset(2),
    );
    case.leader
        .handle_attachment(NodeId(3), Some(BrokerEpoch(7)));
    case.report(3, 8, 8, false);
    assert_eq!(
        (case.wait(0), case.leader.knows_high_watermark()),
        (None, false)
    );
    case.report(2, 9, 9, false);
    case.report(3, 9, 9, false);
    assert_eq!(
        (case.wait(0), case.leader.knows_high_watermark()),
        (Some(vec![1, 2, 3]), true)
    );
}

#[test]
fn a_leader_whose_own_disk_holds_writes_up_makes_way_for_a_follower_that_has_them() {
    for (synced, proposal) in [(5, vec![2]), (0, vec![1])] {
        let mut case = Case::new(&[1, 2]);
        case.leader.handle_appended(Offset(5), true);
        case.report(2, synced, 5, false);
        assert_eq!(
            [0, 5000].map(|millis| case.wait(millis)),
            [None, Some(proposal)]
        );
    }
}
