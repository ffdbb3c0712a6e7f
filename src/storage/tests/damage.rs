//! Damage, full disks and failed syncs: nothing bad is served, and nothing is dropped in silence.

use std::path::Path;

use futures_util::FutureExt;

use super::*;
use crate::env::{Cut, Disk, Mode, halts};
use crate::storage::Error;
use crate::storage::error::Fault;

pub const FIRST_SEGMENT: &str = "a-0/00000000000000000000.log";

pub fn flip(disk: &SimDisk, path: &str, position: usize) {
    let byte = disk.read(Path::new(path)).unwrap()[position];
    let file = disk.open(Path::new(path), Mode::Write).unwrap();
    file.write_at(&[byte ^ 4], position as u64).unwrap();
}

/// Overwrites these bytes of a file with zeros, as far as it reaches.
pub fn zero(disk: &SimDisk, path: &str, bytes: std::ops::Range<usize>) {
    let file = disk.open(Path::new(path), Mode::Write).unwrap();
    let end = bytes.end.min(file.size().unwrap() as usize);
    (file.write_at(&vec![0; end - bytes.start], bytes.start as u64)).unwrap();
}

pub fn cut_short(disk: &SimDisk, path: &str, bytes: usize) {
    let file = disk.open(Path::new(path), Mode::Write).unwrap();
    file.set_size(bytes as u64).unwrap();
}

/// Where the `n`th round after a node's start lies in its journal, if each takes one block. The
/// seal of recovery's checkpoint comes before them.
pub const fn round(n: usize) -> usize {
    (n + 1) * 4096
}

/// A killed node whose journal has a round for log `a`, one for `b`, another for `a`, and a seal.
pub fn journaled() -> SimDisk {
    let disk = SimDisk::default();
    let options = Options::default();
    let storage = Storage::open(Arc::new(disk.clone()), options, 1, NOW).unwrap();
    let [a, b] = [(1, "a"), (2, "b")].map(|(id, name)| storage.log(partition(id), &name.into()));
    for log in [&a, &b, &a] {
        storage.append(log, &batch(1000), &TERMS, NOW).unwrap();
        storage.commit().unwrap();
    }
    storage.seal().unwrap();
    disk
}

/// A stopped node whose log `a` has an index, and whose log `b` is small.
pub fn checkpointed() -> SimDisk {
    let disk = SimDisk::default();
    let storage = open(&disk).unwrap();
    for (id, name, batches) in [(1, "a", 9), (2, "b", 1)] {
        let log = storage.log(partition(id), &name.into());
        for _ in 0..batches {
            storage.append(&log, &batch(10_000), &TERMS, NOW).unwrap();
        }
    }
    storage.commit_all().unwrap();
    storage.checkpoint(true).unwrap();
    disk
}

/// How many records each log serves after a restart; `None` if it is offline.
pub fn served(disk: &SimDisk) -> Vec<Option<usize>> {
    let storage = open(disk).unwrap();
    let count = |log: &Arc<Log>| match rows(&storage, log) {
        Ok(rows) => Some(rows.len()),
        Err(Error::Damaged(_)) => {
            assert!(storage.append(log, &batch(1), &TERMS, NOW).is_err());
            None
        }
        Err(error) => panic!("{error}"),
    };
    storage.logs().iter().map(count).collect()
}

#[test]
fn damage_in_the_journal_takes_only_its_log_offline_and_for_good() {
    for (case, position, want) in [
        ("a header", round(0) + 3, [None, Some(1)]),
        ("a table", round(1) + 50, [Some(2), None]),
        ("a record", round(1) + 600, [Some(2), None]),
        (
            "the last round before the seal",
            round(2) + 600,
            [None, Some(1)],
        ),
        ("padding", round(0) + 4000, [Some(2), Some(1)]),
        ("the seal", round(3) + 3, [Some(2), Some(1)]),
    ] {
        let disk = journaled();
        flip(&disk, "journal/0", position);
        assert_eq!(served(&disk), want, "{case}");
        assert_eq!(served(&disk), want, "{case}, after another restart");
    }
}

#[test]
fn a_misplaced_round_does_not_hide_those_in_its_span() {
    let disk = SimDisk::default();
    let storage = Storage::open(Arc::new(disk.clone()), Options::default(), 1, NOW).unwrap();
    // Rounds in blocks 1 to 3, 4 and 5, and the seal in block 6.
    for (id, name, bytes) in [(1, "a", 10_000), (1, "a", 10), (2, "b", 10)] {
        let log = storage.log(partition(id), &name.into());
        storage.append(&log, &batch(bytes), &TERMS, NOW).unwrap();
        storage.commit().unwrap();
    }
    storage.seal().unwrap();
    let path = Path::new("journal/0");
    let first_block = &disk.read(path).unwrap()[4096..2 * 4096];
    let file = disk.open(path, Mode::Write).unwrap();
    file.write_at(first_block, 5 * 4096).unwrap();
    assert_eq!(served(&disk), [None, None]);
}

#[test]
fn damage_in_a_segment_takes_only_its_log_offline() {
    for (case, position) in [
        ("offset", 7),
        ("length", 10),
        ("leader epoch", 15),
        ("magic", 16),
        ("record", 50_000),
    ] {
        let disk = checkpointed();
        flip(&disk, FIRST_SEGMENT, position);
        assert_eq!(served(&disk), [None, Some(1)], "{case}");
        flip(&disk, FIRST_SEGMENT, position);
        assert_eq!(served(&disk), [Some(9), Some(1)], "{case}, restored");
    }
    let disk = checkpointed();
    let segment = disk.open(Path::new(FIRST_SEGMENT), Mode::Write).unwrap();
    segment.set_size(segment.size().unwrap() - 1).unwrap();
    assert_eq!(served(&disk), [None, Some(1)], "cut short");
    disk.remove_file(Path::new(FIRST_SEGMENT)).unwrap();
    assert_eq!(served(&disk), [None, Some(1)], "missing");
}

#[test]
fn an_index_is_rebuilt() {
    const INDEX: &str = "a-0/00000000000000000000.0.marks";
    let harms: [fn(&SimDisk); 2] = [
        |disk| flip(disk, INDEX, 17),
        |disk| disk.remove_file(Path::new(INDEX)).unwrap(),
    ];
    for harm in harms {
        let disk = checkpointed();
        let intact = disk.read(Path::new(INDEX)).unwrap();
        harm(&disk);
        assert_eq!(served(&disk), [Some(9), Some(1)]);
        assert_eq!(disk.read(Path::new(INDEX)).unwrap(), intact);
    }
}

#[test]
fn a_directory_that_cannot_be_trusted_is_refused_with_the_reason() {
    let remove = |disk: &SimDisk, path| disk.remove_file(Path::new(path)).unwrap();
    let write = |disk: &SimDisk, path, text: &str| {
        let file = disk.open(Path::new(path), Mode::Write).unwrap();
        file.write_at(text.as_bytes(), 0).unwrap();
    };
    type Harm<'a> = &'a dyn Fn(&SimDisk);
    let restarted = || {
        let disk = checkpointed();
        let storage = open(&disk).unwrap();
        storage
            .append(&storage.logs()[1], &batch(1), &TERMS, NOW)
            .unwrap();
        storage.commit().unwrap();
        disk
    };
    let cases: [(SimDisk, Harm, &str); 13] = [
        (
            journaled(),
            &|d| remove(d, "journal/0"),
            "journal/0 is missing",
        ),
        (
            journaled(),
            &|d| cut_short(d, "journal/0", 0),
            "journal/0 is cut short, to 0 of its 1048576 bytes",
        ),
        (
            checkpointed(),
            &|d| remove(d, "format"),
            "put the line \"klamm 1\" in that file",
        ),
        (
            checkpointed(),
            &|d| cut_short(d, "format", 0),
            "format is missing or damaged",
        ),
        (
            SimDisk::default(),
            &|d| write(d, "format", "A4"),
            "\"format\", which is not Klamm's",
        ),
        (
            journaled(),
            &|d| remove(d, "checkpoints/1"),
            "checkpoints/1 is missing",
        ),
        (
            journaled(),
            &|d| (0..2).for_each(|n| flip(d, "journal/0", round(n) + 3)),
            "rounds 1 to 2",
        ),
        (
            checkpointed(),
            &|d| (0..2).for_each(|copy| flip(d, "checkpoints/2", copy * 4096 + 20)),
            "checkpoints/2 fails its checksum",
        ),
        (
            checkpointed(),
            &|d| remove(d, "checkpoints/1"),
            "checkpoints/1 is missing",
        ),
        (
            restarted(),
            &|d| remove(d, "checkpoints/3"),
            "checkpoints/3 is missing",
        ),
        (
            checkpointed(),
            &|d| write(d, "format", "klamm 2\n"),
            "its format is \"klamm 2\"",
        ),
        (
            SimDisk::default(),
            &|d| write(d, "meta.properties", ""),
            "Apache Kafka's data",
        ),
        (
            SimDisk::default(),
            &|d| write(d, "photos-2026", ""),
            "\"photos-2026\"",
        ),
    ];
    for (disk, harm, want) in cases {
        harm(&disk);
        let names = disk.list(Path::new("")).unwrap();
        let error = open(&disk).err().expect(want).to_string();
        assert!(error.contains(want), "{error}");
        assert_eq!(disk.list(Path::new("")).unwrap(), names, "{want}");
    }
}

#[test]
fn a_checkpoint_with_one_good_copy_costs_nothing_and_is_replaced() {
    let original = checkpointed();
    for path in ["checkpoints/1", "checkpoints/2"] {
        let assert_mended = |case: &str, harm: &dyn Fn(&SimDisk)| {
            let disk = original.cut_after(original.steps(), Cut::LoseAll);
            harm(&disk);
            assert_eq!(served(&disk), [Some(9), Some(1)], "{path}, {case}");
            assert_eq!(disk.list(Path::new("checkpoints")).unwrap(), ["3"]);
            assert_eq!(served(&disk), [Some(9), Some(1)], "{path}, {case}");
        };
        for start in [0, 4096] {
            for at in start..start + 32 {
                assert_mended(&format!("byte {at}"), &|disk| flip(disk, path, at));
            }
            assert_mended("a block", &|disk| zero(disk, path, start..start + 4096));
        }
        for bytes in [1000, 4096, 4100, 8000] {
            assert_mended("cut short", &|disk| cut_short(disk, path, bytes));
        }
    }
}

#[test]
fn one_checkpoint_does_not_pass_for_another() {
    let disk = checkpointed();
    let older = disk.read(Path::new("checkpoints/1")).unwrap();
    let file = disk.open(Path::new("checkpoints/2"), Mode::Write).unwrap();
    file.write_at(&older, 0).unwrap();
    let error = open(&disk).err().unwrap().to_string();
    assert!(error.contains("checkpoints/2 fails"), "{error}");
}

/// Most of these files are made after the last checkpoint, as spares or by a round that needs one.
#[test]
fn a_journal_file_that_is_cut_short_anywhere_is_refused() {
    for spares in [false, true] {
        let original = SimDisk::default();
        let storage = open(&original).unwrap();
        let (log, files) = (
            storage.log(partition(1), &"a".into()),
            &storage.journal_files,
        );
        for _ in 0..13 {
            if spares && files.wants_spare() {
                files.add_spare(&original, &storage.memory.pool).unwrap();
            }
            storage.append(&log, &batch(100), &TERMS, NOW).unwrap();
            storage.commit().unwrap();
        }
        assert!(files.sizes().len() >= 4);
        let crashed = || original.cut_after(original.steps(), Cut::LoseAll);
        assert_eq!(served(&crashed()), [Some(13)]);
        for (slot, size) in files.sizes().iter().enumerate() {
            for bytes in (0..*size as usize).step_by(2048) {
                let (disk, path) = (crashed(), format!("journal/{slot}"));
                cut_short(&disk, &path, bytes);
                let error = open(&disk).err().expect(&path).to_string();
                assert!(error.contains(&format!("{path} is cut short")), "{error}");
            }
        }
    }
}

#[test]
fn a_journal_keeps_its_rounds_within_its_files_when_its_size_is_changed() {
    let disk = SimDisk::default();
    for (records, journal_bytes) in [(1, 256 << 10), (20, 4 << 20), (40, 128 << 10)] {
        let options = Options {
            journal_bytes,
            ..OPTIONS
        };
        let storage = Storage::open(Arc::new(disk.clone()), options, records, NOW).unwrap();
        let log = storage.log(partition(1), &"a".into());
        while log.offsets().end < Offset(records) {
            storage.append(&log, &batch(100), &TERMS, NOW).unwrap();
            storage.commit().unwrap();
        }
        let first = disk.read(Path::new("journal/0")).unwrap();
        assert_eq!(first.len() as u64, storage.journal_files.sizes()[0]);
        let crashed = disk.cut_after(disk.steps(), Cut::LoseAll);
        assert_eq!(served(&crashed), [Some(records as usize)]);
    }
}

/// Recovery would else start from the checkpoint before, whose files may be gone or replaced, and
/// take a damaged run in the last round for one that a crash had torn.
#[test]
fn the_loss_of_the_newest_checkpoint_is_noticed_though_nothing_was_written_after_it() {
    for (case, appends, stopping) in [
        ("a clean stop", true, true),
        ("a kill while idle", true, false),
        ("a start, then a stop", false, true),
    ] {
        let disk = checkpointed();
        let storage = open(&disk).unwrap();
        if appends {
            (storage.append(&storage.logs()[1], &batch(30_000), &TERMS, NOW)).unwrap();
            storage.commit().unwrap();
        }
        storage.checkpoint(stopping).unwrap();
        let segment = disk.open(Path::new("b-0/00000000000000000000.log"), Mode::Write);
        segment.unwrap().set_size(20_000).unwrap();
        for missing in ["checkpoints/4", "checkpoints/3"] {
            disk.remove_file(Path::new(missing)).unwrap();
            let error = open(&disk).err().expect(case).to_string();
            assert!(error.contains("is missing"), "{case}: {error}");
        }
    }
}

#[test]
fn a_failed_sync_is_never_acknowledged() {
    for bytes in [10, 50_000] {
        let disk = checkpointed();
        let storage = open(&disk).unwrap();
        let log = &storage.logs()[1];
        storage.append(log, &batch(bytes), &TERMS, NOW).unwrap();
        let mut synced = Box::pin(storage.synced());
        assert!(synced.as_mut().now_or_never().is_none());
        disk.fail_syncs_after(0);
        assert!(matches!(storage.commit(), Err(Fault::Sync(_))));
        assert_eq!(log.offsets().synced, Offset(1));
        assert!(synced.now_or_never().is_none());
    }
}

/// A second try could succeed though the kernel has dropped the data.
#[test]
fn no_failed_sync_of_a_checkpoint_passes_for_a_write_that_can_be_tried_again() {
    let failed = (0..).take_while(|good_syncs| {
        let disk = checkpointed();
        let storage = open(&disk).unwrap();
        let log = storage.log(partition(3), &"c".into());
        storage.append(&log, &batch(10), &TERMS, NOW).unwrap();
        disk.fail_syncs_after(*good_syncs);
        let fault = storage.checkpoint(false).err();
        assert!(!matches!(fault, Some(Fault::Write(_))), "{good_syncs}");
        fault.is_some()
    });
    assert!(failed.count() >= 6);
}

#[test]
fn a_failed_sync_of_a_compaction_stops_the_process() {
    for (case, good_syncs) in [("the segment", 0), ("its index", 1), ("that one's name", 2)] {
        let halts = halts(case, || {
            let disk = SimDisk::default();
            let storage = open(&disk).unwrap();
            let log = storage.log(partition(1), &"a".into());
            for key in 0..12 {
                let mut builder = BatchBuilder::new(Codec::None);
                builder.push(NOW, Some(&[key]), Some(&[0; 10_000]), &[]);
                (storage.append(&log, &builder.finish(), &TERMS, NOW)).unwrap();
            }
            storage.commit().unwrap();
            storage.checkpoint(false).unwrap();
            disk.fail_syncs_after(good_syncs);
            let _ = storage.compact(&log, &COMPACTION, Offset::MAX, NOW, &|| false);
        });
        assert!(halts, "{case}");
    }
}

#[test]
fn work_that_finds_the_disk_full_is_finished_once_there_is_room() {
    let disk = checkpointed();
    let storage = open(&disk).unwrap();
    let log = &storage.logs()[1];
    disk.set_capacity(1);
    storage.check_space().unwrap();
    assert!(matches!(
        storage.admit().now_or_never(),
        Some(Err(Error::DiskFull))
    ));

    storage.append(log, &batch(500_000), &TERMS, NOW).unwrap();
    assert!(matches!(storage.commit(), Err(Fault::Write(_))));
    assert!(matches!(storage.checkpoint(false), Err(Fault::Write(_))));
    assert_eq!(log.offsets().synced, Offset(1));
    storage.append(log, &batch(1), &TERMS, NOW).unwrap();

    disk.set_capacity(1 << 30);
    storage.commit_all().unwrap();
    assert_eq!(log.offsets().synced, Offset(3));
    assert_eq!(
        served(&disk.cut_after(disk.steps(), Cut::LoseAll)),
        [Some(9), Some(3)]
    );
    storage.checkpoint(false).unwrap();
    storage.check_space().unwrap();
    assert!(matches!(storage.admit().now_or_never(), Some(Ok(()))));
    assert_eq!(
        served(&disk.cut_after(disk.steps(), Cut::LoseAll)),
        [Some(9), Some(3)]
    );
}

#[test]
fn a_folder_removed_under_a_running_node_stops_only_its_own_log() {
    let disk = checkpointed();
    let storage = open(&disk).unwrap();
    disk.rename(Path::new("a-0"), Path::new("elsewhere"))
        .unwrap();
    for log in storage.logs() {
        storage.append(&log, &batch(1), &TERMS, NOW).unwrap();
    }
    storage.commit().unwrap();
    storage.checkpoint(false).unwrap();
    let usable = storage.logs().into_iter().map(|log| log.usable().is_ok());
    assert_eq!(Vec::from_iter(usable), [false, true]);
    assert_eq!(served(&disk), [None, Some(2)]);
}

#[test]
fn a_new_log_and_a_checkpoint_each_keep_the_version_of_the_metadata() {
    let disk = SimDisk::default();
    let storage = open(&disk).unwrap();
    storage.vouch_for_metadata(3);
    let log = storage.log(partition(1), &"t".into());
    storage.append(&log, &batch(10), &TERMS, NOW).unwrap();
    storage.commit().unwrap();
    drop(storage);

    let storage = open(&disk).unwrap();
    assert_eq!(storage.metadata_version(), 3);
    storage.vouch_for_metadata(5);
    storage.checkpoint(true).unwrap();
    drop(storage);
    assert_eq!(open(&disk).unwrap().metadata_version(), 5);
}
