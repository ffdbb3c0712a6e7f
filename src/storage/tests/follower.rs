//! What a follower does to its log: copied batches, truncations and resets.

use std::path::Path;
use std::sync::Weak;
use std::task::Waker;

use parking_lot::Mutex;

use super::cuts::extra_seeds;
use super::damage::{FIRST_SEGMENT, checkpointed, flip, round, served};
use super::logs::{fresh, keyed, offsets, restart, settle};
use super::model::Workload;
use super::*;
use crate::env::{Cut, Disk};
use crate::metrics::Metrics;
use crate::record::{Marker, Outcome};
use crate::storage::{Error, SyncListener, Threads, Wanted};
use crate::types::{ProducerId, ProducerIdAndEpoch};

const SEGMENT_EACH: AppendTerms = AppendTerms {
    segment_bytes: 1,
    ..TERMS
};

#[test]
fn a_running_log_agrees_with_the_model_after_every_change() {
    for seed in 0..8 + extra_seeds() {
        let disk = SimDisk::default();
        let storage = open(&disk).unwrap();
        let mut workload = Workload::new(&disk, &storage, seed);
        for turn in 0..80 {
            if seed % 2 == 0 {
                workload.act();
                workload.follow();
            } else {
                (0..8).for_each(|_| workload.transact());
                workload.truncate_transactions();
            }
            workload.step();
            let checked = workload.check();
            checked.unwrap_or_else(|fault| panic!("seed {seed}, turn {turn}: {fault}"));
        }
        settle(&storage);
        (0..2).for_each(|_| storage.release_idle());
        assert_eq!(storage.memory_bytes(), 0, "seed {seed}");
    }
}

#[test]
fn a_copy_is_taken_if_it_follows_from_the_log() {
    let two = |base, epoch| {
        let batch = keyed(&[("a", Some("1")), ("b", Some("1"))]);
        batch.placed(Offset(base), LeaderEpoch(epoch))
    };
    let blank = |from, to, epoch| {
        let mut blanks = Batch::blanks(Offset(from)..Offset(to), LeaderEpoch(epoch));
        blanks.next().unwrap()
    };
    let (disk, storage, log) = fresh();
    let terms = AppendTerms {
        epoch: LeaderEpoch(5),
        ..TERMS
    };
    for (case, batch, want) in [
        ("the first", two(0, 1), Some(2)),
        ("the same again", two(0, 1), Some(2)),
        ("after a gap", two(5, 3), Some(7)),
        ("across the end", two(6, 3), None),
        ("an earlier epoch", two(7, 2), None),
        ("no epoch", two(7, -1), None),
        ("an epoch after the fetch's", two(7, 6), Some(7)),
        ("a blank across the end", blank(3, 9, 1), Some(9)),
        ("an impossible gap", two(1 << 60, 3), None),
        ("a salvage's leap", two(1 << 33, 5), Some((1 << 33) + 2)),
    ] {
        let end = match storage.append_copies(&log, &[batch], &terms, NOW) {
            Err(Error::Diverged { .. }) => None,
            end => Some(end.unwrap().0),
        };
        assert_eq!(end, want, "{case}");
    }
    let stale = storage.append(&log, &batch(1), &TERMS, NOW);
    assert!(matches!(stale, Err(Error::Diverged { .. })));
    settle(&storage);
    let (storage, log) = restart(&disk);
    assert_eq!(
        offsets(&storage, &log),
        [0, 1, 5, 6, 1 << 33, (1 << 33) + 1]
    );
    assert_eq!(
        log.end_of_epoch(LeaderEpoch(2)),
        (LeaderEpoch(1), Offset(5))
    );
    assert_eq!(log.thinned_to(), Offset(1 << 33));

    // A reader gets blanks alone only if it may read nothing after them.
    for (until, next) in [(Offset::MAX, (1 << 33) + 2), (Offset(9), 9)] {
        let wanted = Wanted {
            from: Offset(7),
            until,
            bytes_max: 1,
            at_least_one: true,
        };
        assert_eq!(storage.read(&log, &wanted).unwrap().next, Offset(next));
    }
}

#[test]
fn a_marker_that_compaction_has_emptied_opens_no_transaction() {
    let (_, storage, log) = fresh();
    let id = ProducerId(1);
    let marker = Marker {
        producer: ProducerIdAndEpoch { id, epoch: 1 },
        outcome: Outcome::Commit,
        coordinator_epoch: 0,
    };
    let emptied = marker.to_batch(NOW).retain(|_| false, None).unwrap();
    let copies = [emptied.placed(Offset(3), TERMS.epoch)];
    let end = storage.append_copies(&log, &copies, &TERMS, NOW).unwrap();
    assert_eq!(log.offsets_at(end).1.last_stable, Offset(4));
}

#[test]
fn files_are_cut_only_once_a_checkpoint_holds_the_truncation() {
    let disk = checkpointed();
    let size = || disk.read(Path::new(FIRST_SEGMENT)).unwrap().len() / batch(10_000).bytes().len();
    let storage = open(&disk).unwrap();
    let log = &storage.logs()[0];
    storage.truncate(log, Offset(4)).unwrap();
    storage.append(log, &batch(50_000), &TERMS, NOW).unwrap();
    storage.commit().unwrap();
    assert_eq!(size(), 9);
    settle(&storage);
    assert_eq!(size(), 4);
    let names = disk.list(Path::new("a-0")).unwrap();
    assert_eq!(names.last().unwrap(), "00000000000000000004.e1.log");

    storage.reset(log, Offset(2)).unwrap();
    settle(&storage);
    assert_eq!(disk.list(Path::new("a-0")).unwrap(), [""; 0]);
}

#[test]
fn a_reset_puts_a_damaged_log_back_in_service() {
    let in_the_journal = super::damage::journaled();
    flip(&in_the_journal, "journal/0", round(0) + 600);
    let in_a_segment = checkpointed();
    flip(&in_a_segment, FIRST_SEGMENT, 500);
    for disk in [in_the_journal, in_a_segment] {
        let storage = open(&disk).unwrap();
        let log = &storage.logs()[0];
        assert!(rows(&storage, log).is_err() && storage.truncate(log, Offset(1)).is_err());
        storage.reset(log, Offset(1)).unwrap();
        storage.append(log, &batch(1), &TERMS, NOW).unwrap();
        storage.commit().unwrap();
        let disk = disk.cut_after(disk.steps(), Cut::LoseAll);
        assert_eq!(served(&disk), [Some(1), Some(1)]);
    }
}

#[test]
fn a_truncation_that_finds_no_room_changes_nothing() {
    let disk = checkpointed();
    let storage = open(&disk).unwrap();
    let log = &storage.logs()[0];
    disk.set_capacity(1);
    storage.append(log, &batch(500_000), &TERMS, NOW).unwrap();
    assert!(storage.commit().is_err());
    assert!(matches!(
        storage.truncate(log, Offset(3)),
        Err(Error::DiskFull)
    ));
    assert_eq!(log.offsets().end, Offset(10));
    disk.set_capacity(1 << 30);
    storage.truncate(log, Offset(3)).unwrap();
    storage.commit_all().unwrap();
    assert_eq!(log.offsets().synced, Offset(3));
}

#[test]
fn a_pass_of_compaction_that_a_truncation_overtakes_is_dropped() {
    for checks_before in 0..6 {
        let (_, storage, log) = fresh();
        for key in ["k", "other", "k", "last"] {
            let batch = keyed(&[(key, Some("v"))]);
            storage.append(&log, &batch, &SEGMENT_EACH, NOW).unwrap();
        }
        settle(&storage);
        let checks = std::cell::Cell::new(0);
        let overtake = || {
            if checks.replace(checks.get() + 1) == checks_before {
                storage.truncate(&log, Offset(2)).unwrap();
                for _ in 0..2 {
                    let batch = keyed(&[("new", Some("v"))]);
                    storage.append(&log, &batch, &SEGMENT_EACH, NOW).unwrap();
                }
            }
            false
        };
        let pass = storage.compact(&log, &COMPACTION, Offset::MAX, NOW, &overtake);
        assert_eq!(pass.unwrap(), None);
        assert_eq!(offsets(&storage, &log), [0, 1, 2, 3]);
    }
}

#[test]
fn a_truncation_is_replayed_on_segments_from_before_or_after_a_compaction() {
    let (disk, storage, log) = fresh();
    for key in ["k", "k", "a", "k", "b", "last"] {
        let batch = keyed(&[(key, Some("v"))]);
        storage.append(&log, &batch, &SEGMENT_EACH, NOW).unwrap();
    }
    settle(&storage);
    (storage.compact(&log, &COMPACTION, Offset::MAX, NOW, &|| false)).unwrap();
    assert_eq!(storage.truncate(&log, Offset(4)).unwrap(), Offset(4));
    storage.append(&log, &batch(1), &TERMS, NOW).unwrap();
    storage.commit().unwrap();
    let began = disk.steps();
    settle(&storage);
    for step in began..=disk.steps() {
        let (storage, log) = restart(&disk.cut_after(step, Cut::Scramble(step as u64)));
        let found = offsets(&storage, &log);
        assert!(found == [0, 1, 2, 3, 4] || found == [2, 3, 4], "{found:?}");
        assert_eq!(rows(&storage, &log).unwrap().last().unwrap().key, None);
    }
}

#[test]
fn what_was_read_ahead_is_not_served_after_a_truncation() {
    let (_, storage, log) = fresh();
    for _ in 0..4 {
        storage.append(&log, &batch(1), &SEGMENT_EACH, NOW).unwrap();
    }
    settle(&storage);
    let read = |from| {
        let wanted = Wanted {
            from: Offset(from),
            until: Offset(4),
            bytes_max: 1 << 20,
            at_least_one: true,
        };
        storage.read(&log, &wanted).unwrap().bytes as usize
    };
    (0..2).for_each(|from| assert!(read(from) > 0));
    assert!(storage.read_ahead());
    storage.truncate(&log, Offset(2)).unwrap();
    storage.append(&log, &batch(50), &TERMS, NOW).unwrap();
    settle(&storage);
    assert_eq!(read(2), batch(50).bytes().len());
}

#[derive(Default)]
struct Highest(Mutex<Offset>);

impl SyncListener for Highest {
    fn synced(&self, end: Offset, _: &mut Vec<Waker>) {
        let mut highest = self.0.lock();
        *highest = end.max(*highest);
    }
}

#[tokio::test]
async fn no_round_reports_an_offset_that_a_truncation_has_taken_away() {
    let (_, storage, log) = fresh();
    let (storage, highest) = (Arc::new(storage), Arc::new(Highest::default()));
    let listener: Weak<Highest> = Arc::downgrade(&highest);
    log.listen(listener);
    let threads = Threads::start(storage.clone(), Metrics::new().journal).unwrap();
    for turn in 0..200 {
        for _ in 0..2 {
            storage.append(&log, &batch(100), &TERMS, NOW).unwrap();
            storage.start_round();
        }
        (0..turn % 4).for_each(|_| std::thread::yield_now());
        let end = storage.truncate(&log, Offset(turn + 1)).unwrap();
        *highest.0.lock() = Offset::ZERO;
        assert!(log.offsets().synced <= end);
        storage.synced().await;
        assert!(*highest.0.lock() <= end && log.offsets().synced == end);
    }
    threads.stop().unwrap();
}
