//! The journal's last rounds, which no later one vouches for: zeros and older copies in their place
//! are noticed, and what a power cut leaves there is not taken for either.

use std::path::Path;

use super::damage::{checkpointed, journaled, round, served, zero};
use super::logs::fresh;
use super::*;
use crate::env::{Cut, Disk, Mode};
use crate::metrics::Metrics;
use crate::storage::Threads;

const BLOCK: usize = 4096;

fn refusal(disk: &SimDisk) -> String {
    open(disk).err().expect("a refusal").to_string()
}

fn crashed(disk: &SimDisk) -> SimDisk {
    disk.cut_after(disk.steps(), Cut::LoseAll)
}

/// A round with one record of zeros, and then the spare file that upkeep would make.
fn write(storage: &Storage, log: &Arc<Log>, bytes: usize, spares: bool) {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(NOW, None, Some(&vec![0; bytes]), &[]);
    (storage.append(log, &builder.finish(), &TERMS, NOW)).unwrap();
    storage.commit().unwrap();
    let files = &storage.journal_files;
    if spares && files.wants_spare() {
        (files.add_spare(&*storage.disk, &storage.memory.pool)).unwrap();
    }
}

/// Each of the journal's files, with its content.
fn copies(disk: &SimDisk) -> Vec<(String, Vec<u8>)> {
    let copy = |name| {
        let path = format!("journal/{name}");
        let content = disk.read(Path::new(&path)).unwrap();
        (path, content)
    };
    let names = disk.list(Path::new("journal")).unwrap();
    names.into_iter().map(copy).collect()
}

fn put_back(disk: &SimDisk, path: &str, content: &[u8]) {
    let file = disk.open(Path::new(path), Mode::Write).unwrap();
    file.write_at(content, 0).unwrap();
    file.set_size(content.len() as u64).unwrap();
}

/// Either all `records` are served, or a message says otherwise. Returns whether one did.
fn is_noticed(disk: &SimDisk, records: usize) -> bool {
    match open(disk) {
        Err(OpenError::Damaged(_)) => return true,
        opened => drop(opened.unwrap()),
    }
    let served = served(disk);
    assert!(served == [None] || served == [Some(records)], "{served:?}");
    served == [None]
}

#[test]
fn zeros_from_any_round_on_are_refused() {
    for from in [0, round(0), round(1), round(2), round(3)] {
        for to in [round(4), usize::MAX] {
            let disk = journaled();
            zero(&disk, "journal/0", from..to);
            let (said, want) = (refusal(&disk), format!("0 is zeroed at byte {from};"));
            assert!(said.contains(&want), "{said}");
        }
    }
    let disk = journaled();
    zero(&disk, "journal/0", round(5)..usize::MAX);
    assert_eq!(served(&disk), [Some(2), Some(1)], "no round got that far");
}

/// The files here are new, recycled and left by an earlier run, and no seal follows the last round.
#[test]
fn no_zeroed_file_or_block_loses_a_record_in_silence() {
    for spares in [true, false] {
        let (mut disk, mut storage, mut log) = fresh();
        for records in 1..=24 {
            write(&storage, &log, [10, 7000][records % 2], spares);
            if records % 7 == 0 {
                storage.checkpoint(records == 14).unwrap();
            }
            if records % 14 == 0 || records == 19 {
                disk = crashed(&disk);
                storage = open(&disk).unwrap();
                log = storage.logs().remove(0);
            }
            for (slot, size) in storage.journal_files.sizes().iter().enumerate() {
                let blocks = (0..*size as usize).step_by(BLOCK).filter(|_| spares);
                let harms = blocks.flat_map(|at| [(at, at + BLOCK), (at, usize::MAX)]);
                for (from, to) in harms.chain([(0, usize::MAX)]) {
                    let disk = crashed(&disk);
                    zero(&disk, &format!("journal/{slot}"), from..to);
                    is_noticed(&disk, records);
                }
            }
        }
    }
}

/// Spare files are filled, and records of zeros are written over by later rounds.
#[test]
fn no_cut_passes_for_zeros_or_for_an_older_copy() {
    for spares in [true, false] {
        let (disk, storage, log) = fresh();
        for turn in 1..=24 {
            write(&storage, &log, [10, 11_000, 4050][turn % 3], spares);
            if turn % 5 == 0 {
                storage.checkpoint(false).unwrap();
            }
        }
        for step in 0..=disk.steps() {
            let seeds = (0..4).map(|seed| Cut::Scramble(step as u64 * 4 + seed));
            for cut in seeds.chain([Cut::LoseAll]) {
                // What the cut has left of a file is believed by the next run, which is cut too.
                let disk = disk.cut_after(step, cut);
                let storage = open(&disk).unwrap_or_else(|e| panic!("{cut:?} after {step}: {e}"));
                let log = storage.log(partition(1), &"t".into());
                for _ in 0..3 {
                    write(&storage, &log, 10, false);
                    let served = served(&crashed(&disk));
                    assert_eq!(served, [Some(log.offsets().end.0 as usize)]);
                }
            }
        }
    }
}

#[test]
fn a_file_that_is_zeroed_after_a_clean_stop_costs_nothing_then_or_later() {
    for from in [0, 2 * BLOCK] {
        let disk = checkpointed();
        for (path, _) in copies(&disk) {
            zero(&disk, &path, from..usize::MAX);
        }
        let storage = open(&disk).unwrap();
        for records in 2..6 {
            write(&storage, &storage.logs()[1], 10, false);
            assert_eq!(served(&crashed(&disk)), [Some(9), Some(records)]);
        }
    }
}

#[test]
fn a_copy_from_before_the_last_checkpoint_is_refused() {
    let disk = SimDisk::default();
    let start = |salt| Storage::open(Arc::new(disk.clone()), Options::default(), salt, NOW);
    start(1).unwrap().checkpoint(true).unwrap();
    let of_last_run = copies(&disk);

    let storage = start(2).unwrap();
    storage.checkpoint(false).unwrap();
    let log = storage.log(partition(1), &"t".into());
    write(&storage, &log, 10, false);
    let (early, of_this_run) = (crashed(&disk), copies(&disk));
    write(&storage, &log, 10, false);
    storage.checkpoint(false).unwrap();
    write(&storage, &log, 10, false);

    for (disk, copies) in [(early, of_last_run), (disk, of_this_run)] {
        put_back(&disk, &copies[0].0, &copies[0].1);
        let said = refusal(&disk);
        assert!(said.contains("journal/0 is an older copy"), "{said}");
    }
}

#[test]
fn the_threads_begin_with_a_checkpoint_that_vouches_for_the_first_round() {
    let disk = SimDisk::default();
    let storage = Arc::new(open(&disk).unwrap());
    let threads = Threads::start(storage.clone(), Metrics::new().journal).unwrap();
    while storage.journal.lock().checkpoint < 2 {
        std::thread::yield_now();
    }
    let disk = crashed(&disk);
    threads.stop().unwrap();
    put_back(&disk, "journal/0", &[1; 4 * BLOCK]);
    let said = refusal(&disk);
    assert!(said.contains("journal/0 is an older copy"), "{said}");
}

#[test]
fn a_copy_from_before_a_file_was_last_used_loses_no_record_in_silence() {
    let (disk, storage, log) = fresh();
    let mut turns = (1_usize..).inspect(|records| {
        write(&storage, &log, 10, true);
        if records.is_multiple_of(9) {
            storage.checkpoint(false).unwrap();
        }
    });
    turns.nth(20);
    let copies = copies(&disk);
    let mut noticed = 0;
    for records in turns.skip(60).take(18) {
        for (path, content) in &copies {
            let disk = crashed(&disk);
            put_back(&disk, path, content);
            noticed += usize::from(is_noticed(&disk, records));
        }
    }
    assert!(noticed >= 16, "{noticed}");
}

#[test]
fn a_round_that_takes_several_writes_is_read_back_and_has_no_blank_block() {
    let disk = SimDisk::default();
    let storage = Storage::open(Arc::new(disk.clone()), Options::default(), 1, NOW).unwrap();
    write(
        &storage,
        &storage.log(partition(1), &"t".into()),
        5 << 20,
        false,
    );
    let content = disk.read(Path::new("journal/0")).unwrap();
    assert!(content.len() > 5 << 20);
    assert!(content.chunks(BLOCK).all(|block| block[..512] != [0; 512]));
    assert_eq!(served(&crashed(&disk)), [Some(1)]);
}
