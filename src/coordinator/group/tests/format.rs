//! The stored bytes. Those below were written by Kafka 4.4's own classes from the same values.

use super::*;
use crate::coordinator::group::record::{OffsetKey, StoredGroup, StoredMember};
use crate::types::LeaderEpoch;

const OFFSET_KEY: &str = "000100016700017400000005";
const GROUP_KEY: &str = "0002000167";

fn offset(committed: Option<Committed>) -> Record<'static> {
    let key = OffsetKey {
        group: "g",
        topic: "t",
        partition: 5,
    };
    Record::Offset(key, committed)
}

fn committed(expires_at: Option<Timestamp>) -> Option<Committed> {
    Some(Committed {
        offset: 42,
        leader_epoch: Some(LeaderEpoch(3)),
        metadata: "m".into(),
        committed_at: Timestamp(1000),
        expires_at,
        topic_id: TopicId(Uuid::from_u128(7)),
    })
}

fn cases() -> [(Record<'static>, &'static str, Option<&'static str>); 6] {
    let empty = || StoredGroup {
        protocol_type: "c",
        generation: 3,
        protocol: None,
        leader: None,
        changed_at: Timestamp(1000),
        members: vec![],
    };
    let stable = StoredGroup {
        generation: 2,
        protocol: Some("r"),
        leader: Some("a"),
        members: vec![StoredMember {
            id: "a",
            instance_id: None,
            client_id: "i",
            client_host: "h",
            rebalance_timeout: Duration::from_millis(300),
            session_timeout: Duration::from_millis(200),
            metadata: &[1],
            assignment: &[2, 3],
        }],
        ..empty()
    };
    [
        (
            offset(committed(None)),
            OFFSET_KEY,
            Some(
                "0004000000000000002a00000003026d00000000000003e8\
                 01001000000000000000000000000000000007",
            ),
        ),
        (
            offset(committed(Some(Timestamp(2000)))),
            OFFSET_KEY,
            Some(
                "0004000000000000002a00000003026d00000000000003e8\
                 02001000000000000000000000000000000007a09c010800000000000007d0",
            ),
        ),
        (offset(None), OFFSET_KEY, None),
        (
            Record::Group("g", Some(stable)),
            GROUP_KEY,
            Some(
                "00030001630000000200017200016100000000000003e800000001\
                 000161ffff0001690001680000012c000000c80000000101000000020203",
            ),
        ),
        (
            Record::Group("g", Some(empty())),
            GROUP_KEY,
            Some("000300016300000003ffffffff00000000000003e800000000"),
        ),
        (Record::Group("g", None), GROUP_KEY, None),
    ]
}

fn unhex(hex: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    (0..hex.len()).step_by(2).map(byte).collect()
}

#[test]
fn stored_bytes_are_kafkas() {
    for (record, key, value) in cases() {
        let (key, value) = (unhex(key), value.map(unhex));
        let mut records = Records::default();
        record.write(&mut records);
        assert_eq!(
            records.iter().collect::<Vec<_>>(),
            [(&key[..], value.as_deref())]
        );
        assert_eq!(Record::decode(&key, value.as_deref()), Ok(Some(record)));
    }
}

#[test]
fn a_record_cut_short_or_of_a_later_version_is_an_error() {
    for (_, key, value) in cases() {
        let (key, mut value) = (unhex(key), unhex(value.unwrap_or_default()));
        for length in 0..key.len() {
            assert_eq!(Record::decode(&key[..length], None), Err(Malformed));
        }
        for length in 0..value.len() {
            assert_eq!(Record::decode(&key, Some(&value[..length])), Err(Malformed));
        }
        if let Some(version) = value.get_mut(1) {
            *version += 1;
            assert_eq!(Record::decode(&key, Some(&value)), Err(Malformed));
        }
    }
}

#[test]
fn a_record_of_an_unknown_type_is_skipped() {
    assert_eq!(Record::decode(b"\0\x63 key", Some(b"value")), Ok(None));
}
