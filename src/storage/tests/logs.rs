//! What a log does while nothing fails.

use std::path::Path;
use std::time::Duration;

use super::*;
use crate::env::{Cut, Disk};
use crate::storage::{Error, Found, Patience, Retention, Wanted};
use crate::types::ProducerId;

pub fn fresh() -> (SimDisk, Storage, Arc<Log>) {
    let disk = SimDisk::default();
    let storage = open(&disk).unwrap();
    let log = storage.log(partition(1), &"t".into());
    (disk, storage, log)
}

pub fn restart(disk: &SimDisk) -> (Storage, Arc<Log>) {
    let storage = open(&disk.cut_after(disk.steps(), Cut::LoseAll)).unwrap();
    let log = storage.log(partition(1), &"t".into());
    (storage, log)
}

pub fn settle(storage: &Storage) {
    storage.commit().unwrap();
    storage.checkpoint(false).unwrap();
    storage.empty_trash(&mut || true).unwrap();
}

pub fn keyed(records: &[(&str, Option<&str>)]) -> Batch {
    let mut builder = BatchBuilder::new(Codec::Lz4);
    for (key, value) in records {
        builder.push(NOW, Some(key.as_bytes()), value.map(str::as_bytes), &[]);
    }
    builder.finish()
}

pub fn offsets(storage: &Storage, log: &Log) -> Vec<u64> {
    let rows = rows(storage, log).unwrap();
    rows.iter().map(|row| row.offset.0).collect()
}

/// Appends batches of every size with wandering timestamps, and checks reads and lookups at random
/// against a list, wherever the batches happen to be: in a tail, in a file, or both.
#[test]
fn reads_and_lookups_agree_with_a_list() {
    for seed in 0..6 {
        let (_, storage, log) = fresh();
        let mut random = fastrand::Rng::with_seed(seed);
        let terms = AppendTerms {
            segment_bytes: 400 << 10,
            ..TERMS
        };
        let mut batches: Vec<(Offset, u64)> = Vec::new();
        let mut times: Vec<Timestamp> = Vec::new();
        for turn in 0..150 {
            let mut builder = BatchBuilder::new(Codec::None);
            for _ in 0..random.u8(1..5) {
                times.push(Timestamp(turn * 10 + random.i64(0..60)));
                let value = vec![0; random.usize(..2 << (turn % 15))];
                builder.push(times[times.len() - 1], None, Some(&value), &[]);
            }
            let batch = builder.finish();
            let end = storage.append(&log, &batch, &terms, NOW).unwrap().end;
            batches.push((end, batch.bytes().len() as u64));
            storage.commit().unwrap();
            match random.u8(..20) {
                0 => storage.checkpoint(false).unwrap(),
                1 => storage.release_idle(),
                2 => drop(storage.trim(&log, Offset(random.u64(..=end.0 / 2)), Duration::ZERO)),
                3 if batches.len() > 4 => {
                    let to = batches[batches.len() - random.usize(2..5)].0;
                    if to > log.offsets().start {
                        assert_eq!(storage.truncate(&log, to).unwrap(), to);
                        batches.retain(|(end, _)| *end <= to);
                        times.truncate(to.0 as usize);
                    }
                }
                _ => storage.write_back().unwrap(),
            }
            let end = log.offsets().end;

            let start = log.offsets().start;
            let wanted = Wanted {
                from: Offset(random.u64(start.0..=end.0)),
                until: batches[random.usize(..batches.len())].0.max(start),
                bytes_max: random.u64(..100_000),
                at_least_one: random.bool(),
            };
            let read = match storage.read_from_memory(&log, &wanted).unwrap() {
                Some(read) => read,
                None => storage.read(&log, &wanted).unwrap(),
            };
            let eligible = |(end, _): &&(Offset, u64)| *end > wanted.from && *end <= wanted.until;
            let eligible: Vec<_> = batches.iter().filter(eligible).copied().collect();
            let (bytes, next) = (read.bytes, read.next);
            let got = read.into_batches().unwrap();
            let got = got
                .iter()
                .map(|b| (b.header().next_offset(), b.bytes().len() as u64));
            let got: Vec<_> = got.collect();
            let case = format!("seed {seed}, turn {turn}, {wanted:?}");
            assert_eq!(got, eligible[..got.len()], "{case}");
            assert_eq!(
                next,
                got.last().map_or(wanted.from, |last| last.0),
                "{case}"
            );
            let owed = |first: &(Offset, u64)| wanted.at_least_one || first.1 <= wanted.bytes_max;
            assert_eq!(
                !got.is_empty(),
                eligible.first().is_some_and(owed),
                "{case}"
            );
            assert!(bytes <= wanted.bytes_max || got.len() == 1, "{case}");

            let readable = || {
                let found = (start.0..wanted.until.0).map(|at| (at, times[at as usize]));
                found.map(|(at, timestamp)| Found {
                    offset: Offset(at),
                    timestamp,
                })
            };
            let time = Timestamp(random.i64(0..turn * 10 + 80));
            let first = readable().find(|found| found.timestamp >= time);
            for patience in [Patience::AtOnce, Patience::Waits] {
                match storage.find_time(&log, time, wanted.until, patience) {
                    Err(Error::WouldWait) if patience == Patience::AtOnce => {}
                    found => assert_eq!(found.unwrap(), first, "{case}, {time:?}, {patience:?}"),
                }
            }
            let latest = readable().rev().max_by_key(|found| found.timestamp);
            assert_eq!(
                storage.find_latest(&log, wanted.until).unwrap(),
                latest,
                "{case}"
            );
        }
    }
}

#[test]
fn a_lookup_that_may_not_wait_takes_only_small_plain_batches_that_are_in_memory() {
    let (disk, storage, log) = fresh();
    let terms = AppendTerms {
        segment_bytes: 1 << 30,
        ..TERMS
    };
    let append = |time, bytes, codec| {
        let mut builder = BatchBuilder::new(codec);
        builder.push(Timestamp(time), None, Some(&vec![0; bytes]), &[]);
        (storage.append(&log, &builder.finish(), &terms, NOW)).unwrap();
    };
    let find =
        |time, patience| match storage.find_time(&log, Timestamp(time), Offset::MAX, patience) {
            Err(Error::WouldWait) => None,
            found => Some(found.unwrap().unwrap().offset.0),
        };
    (0..40).for_each(|time| append(time, 10_000, Codec::None));
    append(40, 600_000, Codec::None);
    (41..60).for_each(|time| append(time, 10_000, Codec::None));
    append(60, 600_000, Codec::Zstd);
    assert_eq!(find(59, Patience::AtOnce), Some(59));
    assert_eq!(find(60, Patience::AtOnce), None, "compressed");
    assert_eq!(find(60, Patience::Waits), Some(60));
    assert_eq!(find(20, Patience::AtOnce), Some(20), "in the tail");
    assert_eq!(find(40, Patience::AtOnce), None, "large, in the tail");
    settle(&storage);
    assert_eq!(find(20, Patience::AtOnce), Some(20), "in the page cache");
    assert_eq!(find(40, Patience::AtOnce), None, "large, in the page cache");
    assert_eq!(find(40, Patience::Waits), Some(40));

    disk.set_cold(true);
    assert_eq!(find(20, Patience::AtOnce), None, "on the disk");
    assert_eq!(find(20, Patience::Waits), Some(20));

    disk.set_cold(false);
    let index = Path::new("t-0/00000000000000000000.0.marks");
    disk.remove_file(index).unwrap();
    assert_eq!(find(20, Patience::AtOnce), None, "without an index");
    assert_eq!(find(20, Patience::Waits), Some(20));
    assert_eq!(find(20, Patience::AtOnce), Some(20), "with a rebuilt index");
}

#[test]
fn sequences_follow_kafkas_rules_across_a_restart() {
    let from = |id, epoch, sequence| {
        let mut builder = BatchBuilder::new(Codec::None).producer(ProducerId(id), epoch, sequence);
        (0..2).for_each(|_| builder.push(NOW, None, None, &[]));
        builder.finish()
    };
    let (mut disk, mut storage, mut log) = fresh();
    for (case, batch, want) in [
        ("the first batch", from(1, 0, 0), "0"),
        ("the next", from(1, 0, 2), "2"),
        ("a retry", from(1, 0, 0), "0 again"),
        ("a gap", from(1, 0, 6), "sequence"),
        (
            "an unknown producer starts anywhere",
            from(2, 3, i32::MAX),
            "4",
        ),
        ("sequences wrap", from(2, 3, 1), "6"),
        ("an older epoch", from(2, 2, 3), "epoch"),
        ("a new epoch starts at zero", from(2, 4, 3), "sequence"),
        ("a new epoch", from(2, 4, 0), "8"),
        ("third", from(1, 0, 4), "10"),
        ("fourth", from(1, 0, 6), "12"),
        ("fifth", from(1, 0, 8), "14"),
        ("a retry from five back", from(1, 0, 0), "0 again"),
        ("sixth", from(1, 0, 10), "16"),
        ("a retry from six back", from(1, 0, 0), "sequence"),
    ] {
        let got = match storage.append(&log, &batch, &TERMS, NOW) {
            Ok(appended) if appended.duplicate => format!("{} again", appended.base),
            Ok(appended) => appended.base.to_string(),
            Err(Error::OutOfSequence { .. }) => "sequence".into(),
            Err(Error::OldProducerEpoch { .. }) => "epoch".into(),
            Err(error) => panic!("{case}: {error}"),
        };
        assert_eq!(got, want, "{case}");
        storage.commit().unwrap();
        disk = disk.cut_after(disk.steps(), Cut::LoseAll);
        storage = open(&disk).unwrap();
        log = storage.log(partition(1), &"t".into());
    }
}

#[test]
fn retention_drops_whole_segments_and_offsets_go_on() {
    let hours = |hours: u64| Duration::from_secs(hours * 3600);
    let segment = batch(60_000).bytes().len() as u64;
    for (case, age, bytes, until, want) in [
        ("nothing is due", Some(hours(2)), Some(4 * segment), 4, 0),
        (
            "the rest must still reach the size",
            None,
            Some(2 * segment + 1),
            4,
            1,
        ),
        ("by size", None, Some(2 * segment), 4, 2),
        ("never past the watermark", Some(Duration::ZERO), None, 3, 3),
        (
            "the active segment expires too",
            Some(Duration::ZERO),
            None,
            4,
            4,
        ),
    ] {
        let (disk, storage, log) = fresh();
        for _ in 0..4 {
            storage.append(&log, &batch(60_000), &TERMS, NOW).unwrap();
        }
        settle(&storage);
        let retention = Retention {
            age,
            bytes,
            file_delay: Duration::ZERO,
            producer_age: Duration::MAX,
        };
        storage.expire(&log, &retention, Offset(until), NOW + hours(1));
        settle(&storage);
        assert_eq!(
            disk.list(Path::new("t-0")).unwrap().len() as u64,
            4 - want,
            "{case}"
        );
        assert!(disk.list(Path::new("trash")).unwrap().is_empty(), "{case}");

        let (storage, log) = restart(&disk);
        storage.append(&log, &batch(1), &TERMS, NOW).unwrap();
        assert_eq!(offsets(&storage, &log), Vec::from_iter(want..=4), "{case}");
    }
}

#[test]
fn compaction_keeps_last_values_and_tombstones_for_their_time() {
    let (disk, storage, log) = fresh();
    let terms = AppendTerms {
        segment_bytes: 1,
        ..TERMS
    };
    for records in [
        &[("a", Some("1")), ("b", Some("1")), ("c", Some("1"))][..],
        &[("a", Some("2"))],
        &[("b", None), ("a", Some("3"))],
        &[("c", Some("in the active segment"))],
    ] {
        storage.append(&log, &keyed(records), &terms, NOW).unwrap();
    }
    let compact = |after_ms, policy: &Compaction| {
        settle(&storage);
        let now = NOW + Duration::from_millis(after_ms);
        let pass = storage.compact(&log, policy, Offset::MAX, now, &|| false);
        (pass.unwrap().is_some(), offsets(&storage, &log))
    };
    let lagging = Compaction {
        lag_min: Duration::from_secs(60),
        ..COMPACTION
    };
    assert_eq!(compact(0, &lagging), (false, Vec::from_iter(0..7)));
    assert_eq!(compact(5000, &COMPACTION), (true, vec![2, 4, 5, 6]));
    assert_eq!(compact(5999, &COMPACTION), (false, vec![2, 4, 5, 6]));
    assert_eq!(log.thinned_to(), Offset::ZERO);
    assert_eq!(compact(6000, &COMPACTION), (true, vec![2, 5, 6]));
    assert_eq!(log.thinned_to(), Offset(6));
    assert_eq!(compact(9000, &COMPACTION), (false, vec![2, 5, 6]));
    let names = disk.list(Path::new("t-0")).unwrap();
    assert_eq!(names, [0, 6].map(|base| format!("{base:020}.log")));
}

/// Three records of one key, each in a segment of its own.
fn superseded() -> (SimDisk, Storage, Arc<Log>) {
    let (disk, storage, log) = fresh();
    let terms = AppendTerms {
        segment_bytes: 1,
        ..TERMS
    };
    for _ in 0..3 {
        let batch = keyed(&[("k", Some("v"))]);
        storage.append(&log, &batch, &terms, NOW).unwrap();
    }
    settle(&storage);
    (disk, storage, log)
}

#[test]
fn the_greatest_lag_starts_a_pass_whatever_the_ratio() {
    let (_, storage, log) = superseded();
    let policy = Compaction {
        dirty_ratio: 1.0,
        lag_max: Duration::from_secs(60),
        ..COMPACTION
    };
    for (seconds, kept) in [(60, &[0, 1, 2][..]), (61, &[1, 2])] {
        let now = NOW + Duration::from_secs(seconds);
        (storage.compact(&log, &policy, Offset::MAX, now, &|| false)).unwrap();
        assert_eq!(offsets(&storage, &log), kept);
    }
}

#[test]
fn a_pass_that_finds_no_room_leaves_nothing_behind_and_the_next_succeeds() {
    let (disk, storage, log) = superseded();
    let compact = || storage.compact(&log, &COMPACTION, Offset::MAX, NOW, &|| false);
    let names = disk.list(Path::new("t-0")).unwrap();
    disk.set_capacity(1);
    assert!(matches!(compact(), Err(Error::Io(_))));
    assert_eq!(disk.list(Path::new("t-0")).unwrap(), names);
    disk.set_capacity(1 << 30);
    compact().unwrap();
    assert_eq!(offsets(&storage, &log), [1, 2]);
}

#[test]
fn compaction_takes_more_passes_when_keys_outgrow_its_memory() {
    let (_, storage, log) = fresh();
    let keys: Vec<String> = (0..100).map(|key| key.to_string()).collect();
    let records: Vec<_> = keys.iter().map(|key| (&key[..], Some("v"))).collect();
    let terms = AppendTerms {
        segment_bytes: 1,
        ..TERMS
    };
    for _ in 0..3 {
        storage.append(&log, &keyed(&records), &terms, NOW).unwrap();
    }
    let policy = Compaction {
        keys_bytes: 512,
        ..COMPACTION
    };
    let passes = std::iter::from_fn(|| {
        settle(&storage);
        (storage.compact(&log, &policy, Offset::MAX, NOW, &|| false)).unwrap()
    });
    let partial: Vec<bool> = passes.map(|pass| pass.is_partial).collect();
    assert_eq!(partial, [&[true; 7][..], &[false]].concat());
    assert_eq!(offsets(&storage, &log), Vec::from_iter(100..300));
}

#[test]
fn a_large_run_is_written_once_and_an_idle_log_holds_no_memory() {
    let (disk, storage, log) = fresh();
    storage.append(&log, &batch(1), &TERMS, NOW).unwrap();
    settle(&storage);
    storage.append(&log, &batch(80_000), &TERMS, NOW).unwrap();
    storage.commit().unwrap();
    let journal = disk.list(Path::new("journal")).unwrap();
    let read = |name| disk.read(&Path::new("journal").join(name)).unwrap();
    let journaled = journal.iter().flat_map(read).filter(|byte| *byte == b'v');
    assert!(journaled.count() < 4200);
    settle(&storage);
    assert_eq!(storage.memory_bytes(), 0);
}

#[test]
fn folders_that_a_file_system_could_confuse_are_named_by_id() {
    let (disk, storage, _) = fresh();
    let long = "n".repeat(249);
    for (topic, name, index) in [(1, "Orders", 0), (2, "orders", 0), (3, &long, 100_000)] {
        let id = PartitionId {
            index,
            ..partition(topic)
        };
        let log = storage.log(id, &name.into());
        storage.append(&log, &batch(1), &TERMS, NOW).unwrap();
    }
    settle(&storage);
    let names = disk.list(Path::new("")).unwrap();
    let by_id = |topic: u128, index| format!("{topic:032x}-{index}");
    assert_eq!(
        names[..3],
        [by_id(2, 0), by_id(3, 100_000), "Orders-0".into()]
    );
}

#[test]
fn a_consumer_in_sequence_is_read_ahead_for_and_gets_every_batch_once() {
    let disk = SimDisk::default();
    let storage = Storage::open(Arc::new(disk), Options::default(), 1, NOW).unwrap();
    let log = storage.log(partition(1), &"t".into());
    let terms = AppendTerms {
        segment_bytes: 1 << 20,
        ..TERMS
    };
    for _ in 0..200 {
        storage.append(&log, &batch(20_000), &terms, NOW).unwrap();
    }
    settle(&storage);

    let mut random = fastrand::Rng::with_seed(1);
    let (mut from, mut read_ahead) = (Offset::ZERO, 0);
    while from < Offset(200) {
        let wanted = Wanted {
            from,
            until: Offset(200),
            bytes_max: random.u64(10_000..300_000),
            at_least_one: random.bool(),
        };
        let ready = storage.read_from_memory(&log, &wanted).unwrap();
        read_ahead += ready.as_ref().map_or(0, |read| read.bytes);
        let read = ready.unwrap_or_else(|| storage.read(&log, &wanted).unwrap());
        assert!(read.bytes <= wanted.bytes_max.max(21_000));
        let next = read.next;
        for batch in read.into_batches().unwrap() {
            assert_eq!(batch.header().base_offset(), from);
            from = from + 1;
        }
        assert_eq!(next, from);
        // Sometimes the consumer is back before its wish has been seen to.
        if random.u8(..4) > 0 {
            storage.read_ahead();
        }
    }
    assert!(read_ahead > 500_000, "{read_ahead}");
    storage.release_read_ahead();
    assert_eq!(storage.memory_bytes(), 0);
}

#[test]
fn a_producer_goes_on_in_a_topic_that_was_made_again() {
    let (_, storage, log) = fresh();
    let mut builder = BatchBuilder::new(Codec::None).producer(ProducerId(1), 0, 2);
    builder.push(NOW, None, None, &[]);
    let appended = storage.append(&log, &builder.finish(), &TERMS, NOW);
    assert_eq!(appended.unwrap().base, Offset::ZERO);
}

#[test]
fn compaction_keeps_up_with_a_log_that_rolls_before_every_pass() {
    let (_, storage, log) = fresh();
    let terms = AppendTerms {
        segment_bytes: 1,
        ..TERMS
    };
    for _ in 0..20 {
        settle(&storage);
        for _ in 0..2 {
            storage
                .append(&log, &keyed(&[("k", Some("v"))]), &terms, NOW)
                .unwrap();
        }
        storage.commit().unwrap();
        (storage.compact(&log, &COMPACTION, Offset::MAX, NOW, &|| false)).unwrap();
    }
    assert_eq!(offsets(&storage, &log), [37, 38, 39]);
}

#[test]
fn past_its_bound_a_log_forgets_the_producers_that_wrote_longest_ago() {
    let batch = |id: i64| {
        let mut builder = BatchBuilder::new(Codec::None).producer(ProducerId(id), 0, 0);
        builder.push(NOW, None, None, &[]);
        // A batch's checksum leaves out its offset.
        let bytes = [&id.to_be_bytes()[..], &builder.finish().bytes()[8..]].concat();
        crate::record::batches(bytes.into())
            .next()
            .unwrap()
            .unwrap()
    };
    let mut producers = crate::storage::producers::Producers::default();
    (0..=100_000).for_each(|id| producers.record(batch(id).header(), NOW));
    let known = [0, 12_499, 12_500, 100_000].map(|id| producers.is_last(batch(id).header()));
    assert_eq!(known, [false, false, true, true]);
}

#[test]
fn what_was_read_ahead_before_a_compaction_is_not_served_after_it() {
    let (_, storage, log) = fresh();
    let terms = AppendTerms {
        segment_bytes: 1,
        ..TERMS
    };
    for _ in 0..6 {
        let batch = keyed(&[("k", Some("v"))]);
        storage.append(&log, &batch, &terms, NOW).unwrap();
    }
    settle(&storage);
    let read = |from| {
        let wanted = Wanted {
            from: Offset(from),
            until: Offset(6),
            bytes_max: 1 << 20,
            at_least_one: true,
        };
        storage.read(&log, &wanted).unwrap().next
    };
    assert_eq!([read(0), read(1)], [Offset(1), Offset(2)]);
    assert!(storage.read_ahead());
    let pass = storage.compact(&log, &COMPACTION, Offset::MAX, NOW, &|| false);
    assert!(pass.unwrap().is_some());
    assert_eq!(read(2), Offset(5));
}

#[test]
fn a_large_batch_is_read_once_and_only_if_it_can_be_sent() {
    let (disk, storage, log) = fresh();
    let (large, terms) = (
        batch(600_000),
        AppendTerms {
            segment_bytes: 1 << 30,
            ..TERMS
        },
    );
    for _ in 0..3 {
        storage.append(&log, &large, &terms, NOW).unwrap();
        settle(&storage);
    }
    let size = large.bytes().len();
    for (at_least_one, sent) in [(false, 0), (true, size)] {
        let wanted = Wanted {
            from: Offset(1),
            until: Offset(3),
            bytes_max: 200_000,
            at_least_one,
        };
        let before = disk.read_bytes();
        assert_eq!(storage.read(&log, &wanted).unwrap().bytes, sent as u64);
        let read = disk.read_bytes() - before;
        assert!((sent..sent + (20 << 10)).contains(&read), "{read} bytes");
    }
}
