use uuid::Uuid;

use super::*;
use crate::types::{ErrorCode, TopicId};

/// Partition `n` has `unread[n]`. Returns the ages in milliseconds, and the partitions read.
fn scrape(
    ages: &mut Ages,
    unread: &[(u64, u64)],
    now: i64,
    reads_max: usize,
    oldest: fn(Offset) -> Oldest,
) -> (Vec<Option<u128>>, Vec<usize>) {
    let backlog = |(index, &(start, end))| Backlog {
        group: "billing".into(),
        partition: PartitionId {
            topic: TopicId(Uuid::from_u128(1)),
            index,
        },
        unread: Offset(start)..Offset(end),
    };
    let backlogs: Vec<Backlog> = (0..).zip(unread).map(backlog).collect();
    let mut read = Vec::new();
    let found = ages.measure(&Vec::from_iter(&backlogs), Timestamp(now), |index| {
        (read.len() < reads_max).then(|| {
            read.push(index);
            oldest(backlogs[index].unread.start)
        })
    });
    let millis = found.into_iter().map(|age| age.map(|age| age.as_millis()));
    (millis.collect(), read)
}

/// A log in which each record's timestamp is its offset.
fn steady(offset: Offset) -> Oldest {
    Ok(Some(Timestamp(offset.to_wire())))
}

#[test]
fn a_record_is_read_only_when_the_position_has_moved() {
    let mut ages = Ages::default();
    for (case, unread, now, age, reads) in [
        ("caught up", (10, 10), 100, 0, 0),
        ("a record arrives", (10, 11), 200, 190, 1),
        ("nobody reads", (10, 90), 300, 290, 0),
        ("a commit", (50, 90), 400, 350, 1),
        ("a rewind", (20, 90), 500, 480, 1),
        ("a commit past the end", (99, 90), 600, 0, 0),
        ("a timestamp in the future", (800, 900), 700, 0, 1),
    ] {
        let (found, read) = scrape(&mut ages, &[unread], now, 9, steady);
        assert_eq!((found[0], read.len()), (Some(age), reads), "{case}");
    }
}

#[test]
fn backlogs_take_turns_and_keep_their_last_age_meanwhile() {
    let mut ages = Ages::default();
    for (position, now, wanted, read) in [
        (1, 100, [Some(99), Some(99), None], [0, 1]),
        (2, 200, [Some(198), Some(99), Some(198)], [2, 0]),
        (3, 300, [Some(297), Some(297), Some(198)], [1, 0]),
        (4, 400, [Some(396), Some(297), Some(396)], [2, 0]),
    ] {
        let found = scrape(&mut ages, &[(position, 9); 3], now, 2, steady);
        assert_eq!(found, (wanted.to_vec(), read.to_vec()), "at {now}");
    }
}

#[test]
fn offsets_without_a_record_are_no_lag_until_the_log_grows() {
    let mut ages = Ages::default();
    let mut at = |end, oldest| scrape(&mut ages, &[(5, end)], 100, 9, oldest);
    assert_eq!(at(6, |_| Ok(None)), (vec![Some(0)], vec![0]));
    assert_eq!(at(6, steady), (vec![Some(0)], vec![]));
    assert_eq!(at(7, steady), (vec![Some(95)], vec![0]));
}

#[test]
fn a_failed_read_is_tried_again_and_a_record_without_a_time_has_no_age() {
    let mut ages = Ages::default();
    let mut with = |oldest| scrape(&mut ages, &[(5, 6)], 100, 9, oldest);
    assert_eq!(
        with(|_| Err(ErrorCode::KafkaStorageError.into())),
        (vec![None], vec![0])
    );
    assert_eq!(with(|_| Ok(Some(Timestamp::NONE))), (vec![None], vec![0]));
    assert_eq!(with(steady), (vec![None], vec![]));
}

#[test]
fn a_backlog_that_is_gone_is_forgotten() {
    let mut ages = Ages::default();
    scrape(&mut ages, &[(1, 9); 3], 100, 9, steady);
    scrape(&mut ages, &[(1, 9)], 200, 9, steady);
    assert_eq!(ages.0.len(), 1);
}
