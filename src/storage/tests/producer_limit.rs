//! The bound on producers over all logs, which is 16 here.

use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::env::Cut;
use crate::storage::Error;
use crate::types::ProducerId;

fn minutes(count: u64) -> Timestamp {
    NOW + Duration::from_secs(60 * count)
}

/// Producers take turns over two logs. Producer 0 is in a transaction.
fn write(storage: &Storage, id: i64, sequence: i32, now: Timestamp) -> Result<bool, Error> {
    let mut builder = BatchBuilder::new(Codec::None).producer(ProducerId(id), 0, sequence);
    if id == 0 {
        builder = builder.transactional();
    }
    builder.push(now, None, None, &[]);
    let log = storage.log(partition(id as u128 % 2), &format!("t{}", id % 2).into());
    Ok(storage
        .append(&log, &builder.finish(), &TERMS, now)?
        .duplicate)
}

/// Producer `n` has written at minute `n`.
fn full(disk: &SimDisk) -> Storage {
    let storage = open(disk).unwrap();
    for id in 0..16 {
        write(&storage, id, 0, minutes(id as u64)).unwrap();
    }
    storage
}

fn known(storage: &Storage) -> Vec<i64> {
    let logs = storage.logs();
    let mut ids = Vec::from_iter(
        logs.iter()
            .flat_map(|log| log.producers())
            .map(|it| it.id.0),
    );
    assert_eq!(storage.producers.load(Relaxed), ids.len());
    ids.sort_unstable();
    ids
}

#[test]
fn at_the_bound_only_new_producers_are_refused() {
    let storage = full(&SimDisk::default());
    storage.shed_producers(minutes(10));
    let refused = write(&storage, 16, 0, NOW);
    assert!(matches!(
        refused,
        Err(Error::TooManyProducers { limit: 16 })
    ));
    assert!(write(&storage, 1, 0, NOW).unwrap() && !write(&storage, 1, 1, NOW).unwrap());
    (storage.append(&storage.logs()[0], &batch(1), &TERMS, NOW)).unwrap();
}

#[test]
fn near_the_bound_the_longest_silent_go_but_none_that_may_retry_or_is_in_a_transaction() {
    for (minute, first_kept) in [(10, 1), (12, 3), (60, 5)] {
        let storage = full(&SimDisk::default());
        storage.shed_producers(minutes(minute));
        assert_eq!(
            known(&storage),
            Vec::from_iter([0].into_iter().chain(first_kept..16))
        );
        assert_eq!(write(&storage, 16, 0, NOW).is_ok(), first_kept > 1);
    }
}

#[test]
fn the_count_follows_restarts_truncations_and_deletions() {
    let disk = SimDisk::default();
    let mut storage = full(&disk);
    storage.commit().unwrap();
    // From the journal, then from a checkpoint.
    for _ in 0..2 {
        storage = open(&disk).unwrap();
        assert_eq!(known(&storage).len(), 16);
    }
    let logs = storage.logs();
    storage.truncate(&logs[0], Offset(2)).unwrap();
    storage.delete(&logs[1], Duration::ZERO);
    assert_eq!(known(&storage), [0, 2]);
    storage.commit().unwrap();
    assert_eq!(
        known(&open(&disk.cut_after(disk.steps(), Cut::LoseAll)).unwrap()),
        [0, 2]
    );
    storage.reset(&logs[0], Offset::ZERO).unwrap();
    assert!(known(&storage).is_empty());
}
