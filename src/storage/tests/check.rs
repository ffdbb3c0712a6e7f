//! Checks and salvages: the report is exact, the rest is kept, and a power cut changes neither.

use std::path::Path;

use super::damage::{FIRST_SEGMENT, checkpointed, cut_short, flip, journaled, round, served, zero};
use super::model::Workload;
use super::*;
use crate::env::{Cut, Disk, Mode};
use crate::storage::check::{self, Partitions, Report};

const LEAP: u64 = 1 << 32;

/// Lost offsets, first and last, by topic.
type Losses = Vec<(String, u64, Option<u64>)>;

pub fn shared(disk: &SimDisk) -> Arc<dyn Disk> {
    Arc::new(disk.clone())
}

/// `c` never gets a record.
fn partitions() -> Partitions {
    let topics = (1..).zip(["a", "b", "c"]);
    topics
        .map(|(id, name)| (partition(id), name.into()))
        .collect()
}

fn check(disk: &SimDisk) -> Report {
    let steps = disk.steps();
    let report = check::check(&shared(disk), &partitions(), NOW).unwrap();
    assert_eq!(disk.steps(), steps, "a check writes nothing");
    report
}

fn salvage(disk: &SimDisk) -> Losses {
    let report = check(disk);
    if !report.is_sound() {
        let salt = fastrand::u64(..);
        check::salvage(&shared(disk), &partitions(), &report, salt, NOW).unwrap();
    }
    let mut losses = Losses::new();
    for damaged in &report.damaged {
        for lost in &damaged.lost {
            let topic = damaged.topic.as_deref().unwrap().to_owned();
            losses.push((topic, lost.first.0, lost.last.map(|last| last.0)));
        }
    }
    losses
}

/// The offsets in each log after a restart, one more record, and a power cut.
fn offsets_with_one_more(disk: &SimDisk) -> Vec<Vec<u64>> {
    let storage = open(disk).unwrap();
    for log in storage.logs() {
        let end = log.offsets().end;
        let last = storage.scan(&log, Offset(end.0 - 1), end).unwrap();
        assert_eq!(last.len(), 1, "a consumer can reach the end");
        let epoch = log.epoch_at(end).unwrap_or(TERMS.epoch);
        (storage.append(&log, &batch(1), &AppendTerms { epoch, ..TERMS }, NOW)).unwrap();
    }
    storage.commit().unwrap();
    let disk = disk.cut_after(disk.steps(), Cut::LoseAll);
    assert!(check(&disk).is_sound());
    let storage = open(&disk).unwrap();
    let offsets = |log: &Arc<Log>| {
        let rows = rows(&storage, log).unwrap();
        rows.iter().map(|row| row.offset.0).collect()
    };
    storage.logs().iter().map(offsets).collect()
}

/// Salvages `disk`, also with a cut after each step and a second salvage.
fn assert_salvages(case: &str, disk: &SimDisk, lost: &[(&str, u64, Option<u64>)], kept: &[&[u64]]) {
    // The harm itself is durable.
    sync_all(disk, Path::new(""));
    assert!(!check(disk).is_sound(), "{case}");
    let began = disk.steps();
    let lost: Losses = (lost.iter().map(|l| (l.0.to_owned(), l.1, l.2))).collect();
    assert_eq!(salvage(disk), lost, "{case}");
    let ended = disk.steps();
    assert!(check(disk).is_sound(), "{case}");
    for step in began..=ended {
        let cuts = [Cut::Scramble(step as u64), Cut::LoseAll, Cut::Kill];
        let tried = if disk.syncs_next(step) || step == ended {
            3
        } else {
            1
        };
        for cut in &cuts[..tried] {
            let disk = disk.cut_after(step, *cut);
            let again = salvage(&disk);
            let case = format!("{case}, {cut:?} after step {step} of {began}..{ended}");
            assert!(again.is_empty() || again == lost, "{case}: {again:?}");
            assert_eq!(offsets_with_one_more(&disk), kept, "{case}");
        }
    }
}

pub fn sync_all(disk: &SimDisk, path: &Path) {
    disk.sync_paths(&[path.to_owned()]).unwrap();
    for name in disk.list(path).unwrap_or_default() {
        sync_all(disk, &path.join(name));
    }
}

fn remove(disk: &SimDisk, path: &str) {
    disk.remove_file(Path::new(path)).unwrap();
}

fn batch_bytes() -> usize {
    batch(10_000).bytes().len()
}

#[test]
fn what_a_crash_leaves_is_not_damage() {
    let disk = SimDisk::default();
    let storage = open(&disk).unwrap();
    let mut workload = Workload::new(&disk, &storage, 1);
    for _ in 0..60 {
        workload.step();
        workload.act();
    }
    storage.checkpoint(false).unwrap();
    workload.compact();
    storage.checkpoint(true).unwrap();
    for step in 0..=disk.steps() {
        let report = check(&disk.cut_after(step, Cut::Scramble(step as u64)));
        assert!(report.is_sound(), "after step {step}: {report:?}");
    }
    assert_eq!(check(&journaled()).good_batches, 3);
}

#[test]
fn a_flipped_bit_costs_one_batch_at_most() {
    let size = batch_bytes();
    for position in (0..70).chain([size - 1]) {
        let disk = checkpointed();
        flip(&disk, FIRST_SEGMENT, 3 * size + position);
        let damaged = disk.read(Path::new(FIRST_SEGMENT)).unwrap();
        let in_epoch = (12..16).contains(&position);
        let lost = Vec::from_iter((!in_epoch).then(|| ("a".to_owned(), 3, Some(3))));
        assert_eq!(salvage(&disk), lost, "byte {position}");
        let kept = Vec::from_iter((0..10).filter(|offset| in_epoch || *offset != 3));
        assert_eq!(offsets_with_one_more(&disk), [kept, vec![0, 1]]);
        let copy = disk.read(&Path::new("damaged/1").join(FIRST_SEGMENT));
        assert!(copy.unwrap() == damaged, "byte {position}");
    }
}

#[test]
fn damaged_segments_are_salvaged_whenever_the_power_fails() {
    let size = batch_bytes();
    let disk = checkpointed();
    flip(&disk, FIRST_SEGMENT, 500);
    flip(&disk, FIRST_SEGMENT, 4 * size + 16);
    cut_short(&disk, FIRST_SEGMENT, 7 * size + 100);
    let lost = [("a", 0, Some(0)), ("a", 4, Some(4)), ("a", 7, Some(8))];
    assert_salvages("three flaws", &disk, &lost, &[&[1, 2, 3, 5, 6, 9], &[0, 1]]);

    let disk = checkpointed();
    remove(&disk, FIRST_SEGMENT);
    assert_salvages("missing", &disk, &[("a", 0, Some(8))], &[&[9], &[0, 1]]);
}

#[test]
fn a_damaged_journal_is_salvaged_whenever_the_power_fails() {
    let disk = journaled();
    flip(&disk, "journal/0", round(2) + 600);
    let lost = [("a", 1, Some(1))];
    assert_salvages("a last record", &disk, &lost, &[&[0, 2], &[0, 1]]);

    let disk = journaled();
    flip(&disk, "journal/0", round(2) + 3);
    assert_eq!(served(&disk), [None, Some(1)]);
    let (lost, kept) = ([("a", 1, None)], [0, 1 + LEAP]);
    assert_salvages(
        "a last round, then a start",
        &disk,
        &lost,
        &[&kept, &[0, 1]],
    );

    let disk = journaled();
    flip(&disk, "journal/0", round(0) + 3);
    flip(&disk, "journal/0", round(1) + 3);
    let lost = [("a", 0, Some(0)), ("b", 0, None), ("c", 0, None)];
    assert_salvages("two rounds", &disk, &lost, &[&[1, 2], &[LEAP], &[LEAP]]);

    let disk = journaled();
    remove(&disk, "journal/0");
    let lost = [("a", 0, None), ("b", 0, None), ("c", 0, None)];
    assert_salvages("a file", &disk, &lost, &[&[LEAP], &[LEAP], &[LEAP]]);

    let disk = checkpointed();
    remove(&disk, "journal/0");
    let kept = Vec::from_iter(0..10);
    assert_salvages("a file, after a clean stop", &disk, &[], &[&kept, &[0, 1]]);
}

#[test]
fn a_journal_file_that_is_cut_short_is_salvaged_whenever_the_power_fails() {
    let disk = journaled();
    cut_short(&disk, "journal/0", round(2));
    let lost = [("a", 1, None), ("b", 1, None), ("c", 0, None)];
    let kept = [0, 1 + LEAP];
    assert_salvages("after a crash", &disk, &lost, &[&kept, &kept, &[LEAP]]);

    let disk = checkpointed();
    cut_short(&disk, "journal/0", 0);
    let kept = Vec::from_iter(0..10);
    assert_salvages("after a clean stop", &disk, &[], &[&kept, &[0, 1]]);
}

#[test]
fn a_zeroed_journal_file_is_salvaged_whenever_the_power_fails() {
    let disk = journaled();
    zero(&disk, "journal/0", round(2)..usize::MAX);
    let lost = [("a", 1, None), ("b", 1, None), ("c", 0, None)];
    let kept = [0, 1 + LEAP];
    assert_salvages("its last rounds", &disk, &lost, &[&kept, &kept, &[LEAP]]);

    let disk = journaled();
    zero(&disk, "journal/0", 0..usize::MAX);
    let lost = [("a", 0, None), ("b", 0, None), ("c", 0, None)];
    assert_salvages("all of it", &disk, &lost, &[&[LEAP], &[LEAP], &[LEAP]]);
}

#[test]
fn a_journal_whose_folder_is_gone_is_salvaged() {
    let disk = journaled();
    (disk.rename(Path::new("journal"), Path::new("elsewhere"))).unwrap();
    let lost = ["a", "b", "c"].map(|topic| (topic.to_owned(), 0, None));
    assert_eq!(salvage(&disk), lost);
    assert_eq!(offsets_with_one_more(&disk), [[LEAP]; 3]);
}

#[test]
fn the_good_batches_of_a_damaged_run_are_kept() {
    let disk = checkpointed();
    let storage = open(&disk).unwrap();
    let log = &storage.logs()[1];
    for _ in 0..4 {
        storage.append(log, &batch(10_000), &TERMS, NOW).unwrap();
    }
    storage.commit().unwrap();
    storage.seal().unwrap();
    flip(
        &disk,
        "b-0/00000000000000000000.log",
        2 * batch_bytes() + 500,
    );
    let problems = check(&disk).damaged[0].problems.concat();
    assert!(
        problems.contains("in b-0/00000000000000000000.log"),
        "{problems}"
    );
    let (lost, whole) = ([("b", 2, Some(2))], Vec::from_iter(0..10));
    assert_salvages("a run", &disk, &lost, &[&whole, &[0, 1, 3, 4, 5]]);
}

#[test]
fn a_batch_inside_a_damaged_record_is_not_taken_for_the_next() {
    let disk = SimDisk::default();
    let storage = open(&disk).unwrap();
    let log = storage.log(partition(1), &"a".into());
    let inner = batch(5).placed(Offset(1), TERMS.epoch);
    let mut outer = BatchBuilder::new(Codec::None);
    outer.push(NOW, None, Some(inner.bytes()), &[]);
    for batch in [outer.finish(), batch(7)] {
        storage.append(&log, &batch, &TERMS, NOW).unwrap();
    }
    storage.commit_all().unwrap();
    storage.checkpoint(true).unwrap();
    flip(&disk, FIRST_SEGMENT, 30);
    assert_eq!(salvage(&disk), [("a".to_owned(), 0, Some(0))]);
    let storage = open(&disk).unwrap();
    let rows = rows(&storage, &storage.logs()[0]).unwrap();
    assert_eq!(rows[0].value.as_ref().map(Vec::len), Some(7));
}

#[test]
fn no_flipped_bit_moves_a_batch_of_a_compacted_segment_or_changes_its_epoch() {
    let original = SimDisk::default();
    let storage = open(&original).unwrap();
    let log = storage.log(partition(1), &"a".into());
    // Offsets 8 and 23 stay, with room to move. An epoch begins in the gap between them.
    for offset in 0..=24 {
        let mut builder = BatchBuilder::new(Codec::None);
        builder.push(NOW, Some(&[u8::from(offset == 8)]), Some(b"v"), &[]);
        let terms = AppendTerms {
            epoch: LeaderEpoch(offset / 12),
            segment_bytes: if offset == 24 { 1 } else { 1 << 20 },
            ..TERMS
        };
        (storage.append(&log, &builder.finish(), &terms, NOW)).unwrap();
    }
    storage.commit().unwrap();
    storage.checkpoint(false).unwrap();
    (storage.compact(&log, &COMPACTION, Offset::MAX, NOW, &|| false)).unwrap();
    storage.checkpoint(true).unwrap();
    let batches = storage.scan(&log, Offset::ZERO, Offset::MAX).unwrap();
    let bases = batches.iter().map(|batch| batch.header().base_offset().0);
    assert_eq!(Vec::from_iter(bases), [0, 8, 9, 12, 23]);

    let mut start = 0;
    for batch in &batches {
        let base = batch.header().base_offset().0;
        // The last bytes of the offset and of the epoch.
        for (position, bit) in [7, 15].into_iter().flat_map(|at| [(at, 1), (at, 4)]) {
            let disk = original.cut_after(original.steps(), Cut::Kill);
            let file = disk.open(Path::new(FIRST_SEGMENT), Mode::Write).unwrap();
            let byte = batch.bytes()[position] ^ bit;
            file.write_at(&[byte], (start + position) as u64).unwrap();
            let case = format!("byte {position} of the batch at {base}");
            assert_eq!(served(&disk), [None], "{case}");
            salvage(&disk);
            let mut kept = vec![8, 23, 24, 25];
            kept.retain(|offset| position == 15 || *offset != base);
            assert_eq!(offsets_with_one_more(&disk), [kept], "{case}");
        }
        start += batch.bytes().len();
    }
}

#[test]
fn after_a_bad_batch_an_offset_that_the_next_does_not_bear_out_is_not_believed() {
    for (moved, kept) in [(5, &[0, 6, 7, 8, 9][..]), (8, &[0, 9])] {
        let disk = checkpointed();
        (1..moved).for_each(|at| flip(&disk, FIRST_SEGMENT, at * batch_bytes() + 500));
        let file = disk.open(Path::new(FIRST_SEGMENT), Mode::Write).unwrap();
        (file.write_at(&[1], (moved * batch_bytes() + 7) as u64)).unwrap();
        assert_eq!(salvage(&disk), [("a".to_owned(), 1, Some(moved as u64))]);
        assert_eq!(offsets_with_one_more(&disk)[0], kept);
    }
}

#[test]
fn lost_checkpoints_are_beyond_salvage() {
    let disk = checkpointed();
    flip(&disk, "checkpoints/2", 20);
    assert!(check(&disk).is_sound());
    flip(&disk, "checkpoints/2", 4096 + 20);
    let (report, steps) = (check(&disk), disk.steps());
    let problem = "checkpoints/2 fails its checksum, in both its copies";
    assert_eq!(report.beyond_salvage, [problem]);
    assert!(check::salvage(&shared(&disk), &partitions(), &report, 1, NOW).is_err());
    assert_eq!(disk.steps(), steps);
}

#[test]
fn a_file_that_is_missing_or_short_is_not_extended_in_silence() {
    const SMALL: &str = "b-0/00000000000000000000.log";
    let appended = || {
        let disk = checkpointed();
        let storage = open(&disk).unwrap();
        let log = storage.logs().remove(1);
        storage.append(&log, &batch(1), &TERMS, NOW).unwrap();
        storage.commit().unwrap();
        (disk, storage, log)
    };

    let (disk, storage, log) = appended();
    cut_short(&disk, SMALL, 100);
    storage.checkpoint(false).unwrap();
    let error = log.usable().unwrap_err().to_string();
    assert!(error.contains("cut short"), "{error}");
    assert_eq!(salvage(&disk), [("b".to_owned(), 0, Some(0))]);

    let (disk, ..) = appended();
    let original = disk.read(Path::new(SMALL)).unwrap();
    remove(&disk, SMALL);
    disk.remove_dir(Path::new("b-0")).unwrap();
    assert!(open(&disk).unwrap().logs()[1].usable().is_err());
    assert!(disk.read(Path::new(SMALL)).is_err());
    let restored = disk.open(Path::new(SMALL), Mode::Write).unwrap();
    restored.write_at(&original, 0).unwrap();
    assert_eq!(served(&disk), [Some(9), Some(2)]);
}
