//! What stays in memory, and those who wait for room there.

use std::pin::pin;

use futures_util::FutureExt;

use super::*;
use crate::storage::Wanted;

#[test]
fn a_producer_that_waits_for_memory_rests_until_some_is_freed() {
    let storage = open(&SimDisk::default()).unwrap();
    for topic in 0..64 {
        let log = storage.log(partition(topic), &format!("t{topic}").into());
        storage.append(&log, &batch(100), &TERMS, NOW).unwrap();
    }
    let mut admitted = pin!(storage.admit());
    let mut poll = || admitted.as_mut().now_or_never().is_some();
    assert!(!poll() && storage.signals.upkeep.take() > 0);
    storage.write_back().unwrap();
    assert_eq!((poll(), storage.signals.upkeep.take()), (false, 0));

    storage.signals.commit.take();
    storage.commit().unwrap();
    assert_eq!((poll(), storage.signals.commit.take()), (false, 1));
    storage.commit().unwrap();
    assert_eq!((poll(), storage.signals.commit.take()), (false, 0));
    storage.write_back().unwrap();
    assert!(poll());
}

#[test]
fn written_records_stay_in_memory_only_until_the_consumer_has_read_them() {
    let storage = open(&SimDisk::default()).unwrap();
    let log = storage.log(partition(1), &"t".into());
    let read = |from| {
        let wanted = Wanted {
            from: Offset(from),
            until: log.offsets().synced,
            bytes_max: u64::MAX,
            at_least_one: true,
        };
        let records = storage.read_from_memory(&log, &wanted).unwrap();
        records.map(|records| records.next.0)
    };
    let write = || {
        storage.append(&log, &batch(8000), &TERMS, NOW).unwrap();
        storage.commit().unwrap();
        storage.checkpoint(false).unwrap();
    };
    assert_eq!(read(0), Some(0));
    (0..3).for_each(|_| write());
    assert_eq!(read(0), Some(3));
    write();
    assert_eq!((read(3), read(2)), (Some(4), None));
}
