//! After a salvage no aborted record is shown and no transaction hangs, whatever was lost.

use std::path::Path;

use super::check::{shared, sync_all};
use super::damage::flip;
use super::transactions::World;
use super::*;
use crate::env::{Cut, Disk};
use crate::record::Outcome::{Abort, Commit};
use crate::storage::check::{self, Fate, Partitions, Report};
use crate::types::{ProducerId, TRANSACTIONS_TOPIC};

fn partitions() -> Partitions {
    let topics = [(1, "t"), (2, TRANSACTIONS_TOPIC)];
    topics.map(|(id, name)| (partition(id), name.into())).into()
}

fn check(disk: &SimDisk) -> Report {
    check::check(&shared(disk), &partitions(), NOW).unwrap()
}

fn salvage(disk: &SimDisk) -> Report {
    let report = check(disk);
    if !report.is_sound() {
        check::salvage(
            &shared(disk),
            &partitions(),
            &report,
            fastrand::u64(..),
            NOW,
        )
        .unwrap();
    }
    report
}

/// A round for each batch. Producer 1 aborts at 1 and 5, and commits at 3 and 8. Producer 2 aborts
/// at 9 and 11, and is open from 12. Markers keep the epoch, as in the older protocol.
fn history() -> World {
    let world = World::on(SimDisk::default());
    let mut sequences = [0; 3];
    for (id, outcome) in [
        (1, None),
        (1, Some(Abort)),
        (1, None),
        (1, Some(Commit)),
        (1, None),
        (1, Some(Abort)),
        (1, None),
        (2, None),
        (1, Some(Commit)),
        (2, Some(Abort)),
        (2, None),
        (2, Some(Abort)),
        (2, None),
    ] {
        if let Some(outcome) = outcome {
            world.end(id, 0, outcome);
        } else {
            world.write(id, 0, sequences[id as usize], 0).unwrap();
            sequences[id as usize] += 1;
        }
        world.storage.commit().unwrap();
    }
    world.storage.seal().unwrap();
    world
}

fn stopped() -> SimDisk {
    let world = history();
    world.storage.checkpoint(true).unwrap();
    world.disk
}

fn segment(base: usize) -> String {
    format!("t-0/{base:020}.log")
}

const ABORTS: &str = "t-0/00000000000000000009.aborts";

/// What a reader of committed records gets once the producers have gone on and committed.
fn committed(disk: &SimDisk) -> Vec<u64> {
    assert!(check(disk).is_sound());
    let world = World::on(disk.clone());
    let end = world.log.offsets().end.0;
    let producers = world.log.producers();
    for producer in &producers {
        if producer.transaction_start.is_some() {
            assert_eq!(producer.id, ProducerId(2), "a transaction hangs");
        }
    }
    world.write(1, 1, 0, 0).unwrap();
    (1..=2).for_each(|id| world.end(id, 1, Commit));
    let mut offsets = world.committed().unwrap();
    assert_eq!(offsets.pop(), Some(end));
    offsets
}

fn fates(report: &Report) -> Vec<(u64, Fate)> {
    let all = report.damaged.iter().flat_map(|it| &it.transactions);
    all.map(|it| (it.first.0, it.outcome)).collect()
}

#[test]
fn a_batch_lost_from_a_segment_costs_no_other_committed_record() {
    for lost in 0..13 {
        let disk = stopped();
        flip(&disk, &segment(lost), 65);
        let report = salvage(&disk);
        let mut kept = vec![2, 6, 12];
        kept.retain(|offset| *offset != lost as u64);
        assert_eq!(committed(&disk), kept, "offset {lost}");
        match lost {
            1 => assert_eq!(fates(&report), [(0, Fate::Aborted)]),
            8 => assert_eq!(fates(&report), [(6, Fate::Committed)]),
            _ => assert!(fates(&report).iter().all(|(_, it)| *it != Fate::Unknown)),
        }
    }
}

#[test]
fn a_transaction_whose_marker_the_journal_may_have_lost_is_given_up() {
    for lost in 0..13 {
        let disk = history().disk;
        // A file holds four rounds here, and the first is recovery's seal.
        let (file, block) = ((lost + 1) / 4, (lost + 1) % 4);
        flip(&disk, &format!("journal/{file}"), block * 4096 + 3);
        let report = salvage(&disk);
        let given_up = Vec::from_iter(fates(&report).into_iter().map(|(first, _)| first));
        let mut kept = vec![2, 6, 12];
        kept.retain(|offset| *offset != lost as u64 && !given_up.contains(offset));
        assert_eq!(committed(&disk), kept, "offset {lost}");
        if lost == 8 {
            assert_eq!(fates(&report), [(6, Fate::Unknown), (7, Fate::Unknown)]);
        }
    }
}

#[test]
fn a_file_of_aborts_is_checked_and_made_again() {
    for (missing, problem) in [(false, "fails its checksum"), (true, "is missing")] {
        let disk = stopped();
        flip(&disk, ABORTS, 2);
        if missing {
            disk.remove_file(Path::new(ABORTS)).unwrap();
        }
        let report = salvage(&disk);
        assert_eq!(report.damaged[0].problems, [format!("{ABORTS} {problem}")]);
        assert!(report.damaged[0].lost.is_empty() && fates(&report).is_empty());
        assert_eq!(
            disk.read(&Path::new("damaged/1").join(ABORTS)).is_err(),
            missing
        );
        assert_eq!(committed(&disk), [2, 6, 12]);
    }
}

#[test]
fn open_transactions_are_given_up_if_their_coordinator_has_lost_records() {
    let world = history();
    let states = world.storage.log(partition(2), &TRANSACTIONS_TOPIC.into());
    world
        .storage
        .append(&states, &batch(9), &TERMS, NOW)
        .unwrap();
    world.storage.commit().unwrap();
    world.storage.checkpoint(true).unwrap();
    flip(
        &world.disk,
        &format!("{TRANSACTIONS_TOPIC}-0/{:020}.log", 0),
        65,
    );
    assert_eq!(fates(&salvage(&world.disk)), [(12, Fate::Unknown)]);
    assert_eq!(World::on(world.disk.clone()).stable(13), 13);
    assert_eq!(committed(&world.disk), [2, 6]);
}

#[test]
fn transactions_are_salvaged_whenever_the_power_fails() {
    for (aborts_too, kept) in [(false, &[2, 6, 12][..]), (true, &[6, 12])] {
        let disk = stopped();
        [1, 3]
            .iter()
            .for_each(|lost| flip(&disk, &segment(*lost), 65));
        if aborts_too {
            flip(&disk, ABORTS, 2);
        }
        sync_all(&disk, Path::new(""));
        let began = disk.steps();
        salvage(&disk);
        for step in began..=disk.steps() {
            let disk = disk.cut_after(step, Cut::Scramble(step as u64));
            salvage(&disk);
            assert_eq!(committed(&disk), kept, "after step {step}");
        }
    }
}
