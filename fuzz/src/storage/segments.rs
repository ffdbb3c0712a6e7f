//! Reading after damage to a stopped node's segments, indexes and checkpoints: each read gives
//! what it gave before, or an error.

use std::time::Duration;

use klamm::record::{HEADER_BYTES, Header};
use klamm::storage::{Compaction, Error, Found, Log, Patience, Storage, Wanted};
use klamm::types::{Offset, Timestamp};

use super::{Run, consume, open};
use crate::batches::{NOW, Row, repair, rows};
use crate::harm::{self, Files};
use crate::{Input, Target};

pub const TARGET: Target = Target {
    run,
    seeds,
    heap_bytes: 96 << 20,
};

const COMPACTION: Compaction = Compaction {
    segment_bytes: 160 << 10,
    dirty_ratio: 0.0,
    lag_min: Duration::ZERO,
    lag_max: Duration::MAX,
    tombstone_age: Duration::from_secs(1),
    keys_bytes: 1 << 10,
    file_delay: Duration::ZERO,
};

fn run(mut input: Input<'_>) {
    let run = play(Input(input.bytes()));
    let before = harm::read(&run.disk, |f| f == "checkpoints" || f.ends_with("-0"));
    let held = |log: &Log| {
        let mut rows = Vec::new();
        consume(&run.storage, log, &mut rows).unwrap();
        let written = &run.models[&log.partition()].eras.last().unwrap().rows;
        assert!(rows.iter().all(|row| written.contains(row)));
        (log.partition(), rows)
    };
    let held: Vec<_> = run.storage.logs().iter().map(|log| held(log)).collect();

    let mut after = before.clone();
    let forged = input.flag();
    if forged {
        forge(&mut after, &mut input);
    } else {
        harm::damage(&mut after, &mut input);
    }
    harm::write(&run.disk, &before, &after);
    let intact = before == after;

    let storage = match open(&run.disk, 2) {
        Ok(storage) => storage,
        Err(error) => return assert!(!intact, "{error}"),
    };
    let logs = storage.logs();
    assert!(
        logs.iter()
            .map(|log| log.partition())
            .eq(held.iter().map(|(id, _)| *id))
    );
    for (log, (_, held)) in logs.iter().zip(&held) {
        let outcome = read(&storage, log, held, intact || !forged);
        assert!(outcome.is_ok() || !intact, "{outcome:?}");
        let _ = storage.compact(log, &COMPACTION, Offset::MAX, NOW, &|| false);
    }
}

/// Returns a run that has stopped cleanly.
fn play(mut script: Input<'_>) -> Run {
    let mut run = Run::new();
    for _ in 0..24 {
        if script.0.is_empty() {
            break;
        }
        let choice = script.byte();
        if choice & 15 < 14 {
            run.change(choice, &mut script);
            continue;
        }
        run.storage.commit().unwrap();
        run.storage.checkpoint(false).unwrap();
        for log in run.logs.iter().filter(|_| choice & 15 == 15) {
            let pass = run
                .storage
                .compact(log, &COMPACTION, Offset::MAX, NOW, &|| false);
            pass.unwrap();
        }
    }
    run.storage.commit().unwrap();
    run.storage.checkpoint(true).unwrap();
    run
}

/// Looks records up by time and by offset, then reads them all.
fn read(storage: &Storage, log: &Log, held: &[Row], compare: bool) -> Result<(), Error> {
    let first_from = |time: Timestamp| {
        let Row {
            offset, timestamp, ..
        } = *held.iter().find(|row| row.timestamp >= time)?;
        Some(Found { offset, timestamp })
    };
    let time = Timestamp(NOW.0 + 8);
    let found = match storage.find_time(log, time, Offset::MAX, Patience::AtOnce) {
        Err(Error::WouldWait) => storage.find_time(log, time, Offset::MAX, Patience::Waits),
        found => found,
    }?;
    assert!(!compare || found == first_from(time), "{found:?}");
    let found = storage.find_latest(log, Offset::MAX)?;
    let latest = held.iter().map(|row| row.timestamp).max();
    assert!(
        !compare || found == latest.and_then(first_from),
        "{found:?}"
    );

    if let Some(row) = held.last() {
        let wanted = Wanted {
            from: row.offset,
            until: Offset::MAX,
            bytes_max: 1,
            at_least_one: true,
        };
        let batches = storage.read(log, &wanted)?.into_batches()?;
        let first = batches.first().map(rows).transpose()?;
        assert!(!compare || first.is_some_and(|rows| rows.contains(row)));
    }
    let mut served = Vec::new();
    let outcome = consume(storage, log, &mut served);
    assert!(
        !compare || held.starts_with(&served),
        "it serves what was not written"
    );
    outcome?;
    assert!(
        !compare || served.len() == held.len(),
        "it has lost records"
    );
    Ok(())
}

/// The places of the batches in the undamaged segments of `files`.
fn batches(files: &Files) -> Vec<(std::path::PathBuf, std::ops::Range<usize>)> {
    let mut places = Vec::new();
    for (path, file) in files
        .iter()
        .filter(|(path, _)| path.extension() == Some("log".as_ref()))
    {
        let mut position = 0;
        while let Ok(header) = Header::parse(&file[position..]) {
            places.push((path.clone(), position..position + header.size()));
            position += header.size();
        }
    }
    places
}

/// Overwrites the starts of some batches, and gives each its checksum.
fn forge(files: &mut Files, input: &mut Input<'_>) {
    let places = batches(files);
    while !input.0.is_empty() && !places.is_empty() {
        let (path, range) = &places[input.below(places.len())];
        let batch = &mut files.get_mut(path).unwrap()[range.clone()];
        let from = batch.iter_mut().skip(input.below(2 * HEADER_BYTES));
        from.zip(input.bytes()).for_each(|(old, new)| *old = *new);
        repair(batch);
    }
}

fn seeds() -> Vec<Vec<u8>> {
    harm::seeds(&[
        // Two small logs, one with a roll and a trim.
        &[2, 3, 0x12, 0x23, 2, 0xc4, 2, 0x2a, 1, 1],
        // A segment with an index.
        &[2, 0x27, 2, 0x0f, 2, 0x27, 2, 3],
        // A truncation in a segment with an index, and a copy after a gap.
        &[2, 0x27, 2, 0x27, 2, 3, 14, 6, 4, 8, 3, 3],
        // Compaction, with a tombstone.
        &[2, 3, 2, 0x0b, 2, 0x23, 2, 0x10, 2, 0xc3, 15, 2, 2],
    ])
}
