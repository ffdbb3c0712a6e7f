//! A disk that fills: with records, or because another program takes every byte that comes free.

use std::path::Path;

use futures_util::FutureExt;

use super::*;
use crate::env::{Cut, Disk, Mode};
use crate::metrics::Metrics;
use crate::storage::layout::{RESERVE, TRASH};
use crate::storage::{Error, Threads};

const CAPACITY: u64 = 4 << 20;
const BALLAST: &str = "ballast";

fn small_disk() -> SimDisk {
    let disk = SimDisk::default();
    disk.set_capacity(CAPACITY);
    disk
}

fn start(disk: &SimDisk) -> Storage {
    let options = Options {
        keeps_reserve: true,
        ..OPTIONS
    };
    let storage = Storage::open(Arc::new(disk.clone()), options, fastrand::u64(..), NOW).unwrap();
    storage.keep_reserve().unwrap();
    storage
}

fn after(disk: &SimDisk, cut: Cut) -> SimDisk {
    let disk = disk.cut_after(disk.steps(), cut);
    disk.set_capacity(CAPACITY);
    disk
}

fn take_every_byte(disk: &SimDisk) {
    let file = disk.open(Path::new(BALLAST), Mode::Write).unwrap();
    let size = file.size().unwrap() + disk.space().unwrap().free_bytes;
    file.allocate(size).unwrap();
}

fn reserve_bytes(disk: &SimDisk) -> u64 {
    disk.read(Path::new(RESERVE)).unwrap().len() as u64
}

fn admits(storage: &Storage) -> bool {
    match storage.admit().now_or_never().expect("memory has room") {
        Ok(()) => true,
        Err(Error::DiskFull) => false,
        Err(error) => panic!("{error}"),
    }
}

fn log(storage: &Storage, topic: u128) -> Arc<Log> {
    storage.log(partition(topic), &format!("topic{topic}").into())
}

fn write(storage: &Storage, log: &Arc<Log>, bytes: usize) {
    storage.append(log, &batch(bytes), &TERMS, NOW).unwrap();
    storage.with_reserve(|| storage.commit_all()).unwrap();
}

/// What the threads do within a second on a full disk.
fn settle(storage: &Storage) {
    storage.with_reserve(|| storage.commit_all()).unwrap();
    storage.with_reserve(|| storage.checkpoint(false)).unwrap();
    storage.empty_trash(&mut || true).unwrap();
    storage.release_idle();
    storage.keep_reserve().unwrap();
}

fn counts(storage: &Storage) -> Vec<usize> {
    let count = |log: &Arc<Log>| rows(storage, log).unwrap().len();
    storage.logs().iter().map(count).collect()
}

/// Log 1 is large and checkpointed. Log 2 is only in the journal and in memory.
fn busy(disk: &SimDisk) -> Storage {
    let storage = start(disk);
    let (large, fresh) = (log(&storage, 1), log(&storage, 2));
    for _ in 0..20 {
        write(&storage, &large, 60_000);
        settle(&storage);
    }
    (0..15).for_each(|_| write(&storage, &fresh, 10_000));
    storage
}

#[test]
fn records_are_refused_before_the_reserve_is_needed() {
    let disk = small_disk();
    let storage = start(&disk);
    let (log, whole) = (log(&storage, 1), reserve_bytes(&disk));
    while admits(&storage) {
        write(&storage, &log, 50_000);
        settle(&storage);
    }
    assert!(log.bytes() > CAPACITY / 10 * 7, "{}", log.bytes());
    assert!(whole + storage.journal_files.bytes() <= CAPACITY / 4);
    assert_eq!(reserve_bytes(&disk), whole);
    storage.admit_own().unwrap();

    (storage.trim(&log, log.offsets().end, Duration::ZERO)).unwrap();
    settle(&storage);
    assert!(admits(&storage));
}

#[test]
fn a_reserve_that_someone_removes_is_no_room_for_records_and_is_made_again() {
    let disk = small_disk();
    let storage = start(&disk);
    let whole = reserve_bytes(&disk);
    take_every_byte(&disk);
    disk.remove_file(Path::new(RESERVE)).unwrap();
    storage.keep_reserve().unwrap();
    assert!(!admits(&storage));

    disk.remove_file(Path::new(BALLAST)).unwrap();
    storage.keep_reserve().unwrap();
    assert!(admits(&storage));
    assert_eq!(reserve_bytes(&disk), whole);
}

#[test]
fn a_deletion_frees_its_space_though_someone_has_removed_the_trash() {
    let disk = small_disk();
    let storage = busy(&disk);
    settle(&storage);
    let (doomed, free_bytes) = (log(&storage, 1), disk.space().unwrap().free_bytes);
    let bytes = doomed.bytes();
    disk.remove_dir(Path::new(TRASH)).unwrap();
    storage.delete(&doomed, Duration::ZERO);
    settle(&storage);
    assert!(disk.list(Path::new("topic1-0")).is_err());
    assert!(disk.space().unwrap().free_bytes > free_bytes + bytes / 2);
}

#[test]
fn a_deletion_frees_a_disk_that_another_program_filled() {
    let disk = small_disk();
    let storage = busy(&disk);
    let whole = reserve_bytes(&disk);
    for _ in 0..2 {
        take_every_byte(&disk);
        write(&storage, &log(&storage, 2), 100);
        settle(&storage);
        assert!(!admits(&storage) && reserve_bytes(&disk) < whole);
        storage.admit_own().unwrap();
    }

    take_every_byte(&disk);
    storage.delete(&log(&storage, 1), Duration::ZERO);
    settle(&storage);
    assert!(admits(&storage));
    assert_eq!(reserve_bytes(&disk), whole);
    assert_eq!(counts(&start(&after(&disk, Cut::LoseAll))), [17]);
}

#[test]
fn commits_stop_while_a_deletion_still_has_room() {
    let disk = small_disk();
    let storage = busy(&disk);
    take_every_byte(&disk);
    while storage.admit_own().is_ok() {
        write(&storage, &log(&storage, 2), 10_000);
        settle(&storage);
    }
    take_every_byte(&disk);
    storage.delete(&log(&storage, 1), Duration::ZERO);
    settle(&storage);
    storage.admit_own().unwrap();
}

#[test]
fn recovery_draws_on_the_reserve() {
    for cut in [Cut::Kill, Cut::LoseAll] {
        let disk = small_disk();
        drop(busy(&disk));
        // The reserve has no sync of its own: a file system commits it within seconds.
        disk.sync_paths(&[RESERVE.into(), "journal".into()])
            .unwrap();
        let disk = after(&disk, cut);
        take_every_byte(&disk);
        let storage = start(&disk);
        assert!(!admits(&storage));
        storage.admit_own().unwrap();
        write(&storage, &log(&storage, 2), 100);
        assert_eq!(counts(&start(&after(&disk, Cut::LoseAll))), [20, 16]);
    }
}

#[test]
fn recovery_with_no_room_at_all_serves_reads_and_finishes_later() {
    let disk = small_disk();
    let storage = busy(&disk);
    write(&storage, &log(&storage, 1), 30_000);
    // Every step of that last round, whose run a kill leaves in the cache.
    for steps in (disk.steps() - 8)..=disk.steps() {
        let disk = disk.cut_after(steps, Cut::Kill);
        disk.set_capacity(CAPACITY);
        disk.remove_file(Path::new(RESERVE)).unwrap();
        take_every_byte(&disk);
        let storage = start(&disk);
        let served = counts(&storage);
        assert!(served[0] >= 20 && served[1] >= 14, "{served:?}");
        assert!(!admits(&storage) && storage.admit_own().is_err());
        assert_eq!(counts(&start(&after(&disk, Cut::LoseAll))), served);

        // Recovery would not read a round that came before the first checkpoint.
        storage.delete(&log(&storage, 2), Duration::ZERO);
        assert!(storage.commit().unwrap_err().is_out_of_space());

        disk.remove_file(Path::new(BALLAST)).unwrap();
        storage.checkpoint(false).unwrap();
        settle(&storage);
        assert!(admits(&storage));
        write(&storage, &log(&storage, 1), 100);
        assert_eq!(counts(&start(&after(&disk, Cut::LoseAll))), [served[0] + 1]);
    }
}

#[tokio::test]
async fn the_threads_commit_and_stop_on_a_full_disk() {
    let disk = small_disk();
    let storage = Arc::new(busy(&disk));
    take_every_byte(&disk);
    let threads = Threads::start(storage.clone(), Metrics::new().journal).unwrap();
    for _ in 0..100 {
        (storage.append(&log(&storage, 2), &batch(100), &TERMS, NOW)).unwrap();
        storage.synced().await;
        // This disk syncs in no time, so the rounds could outrun the checkpoint that frees them.
        while storage.is_journal_half_full() {
            std::thread::yield_now();
        }
    }
    assert!(!admits(&storage));
    threads.stop().unwrap();
    assert_eq!(counts(&start(&after(&disk, Cut::LoseAll))), [20, 115]);
}
