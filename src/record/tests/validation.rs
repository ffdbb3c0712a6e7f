use super::*;
use crate::record::validate::BAD_RECORDS_MAX;

/// Key `k` and value `v`, with no headers.
const CONTENT: &[u8] = b"\x02k\x02v\0";

fn record(offset_delta: u32, content: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    records::write_copy(&mut bytes, 0, offset_delta, content);
    bytes
}

fn outcome(result: Result<Batch, Invalid>) -> Result<(), ErrorCode> {
    result.map(drop).map_err(|invalid| invalid.refusal.code)
}

#[test]
fn malformed_batches_are_invalid_records() {
    let one = record(0, CONTENT);
    let good = wrap(Codec::None, 1, &one);
    let plain = |count, payload: &[u8]| wrap(Codec::None, count, payload).bytes().clone();
    assert_eq!(outcome(admit(&good, &rules())), Ok(()));
    assert_eq!(
        outcome(validate(None, &rules(), NOW)),
        Err(ErrorCode::InvalidRecord)
    );
    for (case, bytes) in [
        ("no batch", Bytes::new()),
        ("cut short", good.bytes().slice(..good.bytes().len() - 1)),
        ("two batches", good.bytes().repeat(2).into()),
        (
            "part of a second batch",
            [good.bytes(), &b"abc"[..]].concat().into(),
        ),
        ("format 1", patched(&good, 16, &[1])),
        ("base offset 1", patched(&good, 7, &[1])),
        ("unknown codec", patched(&good, 22, &[5])),
        ("control batch", patched(&good, 22, &[0x20])),
        (
            "transaction without a producer",
            patched(&good, 22, &[0x10]),
        ),
        ("last offset beyond the count", patched(&good, 26, &[1])),
        ("producer without a sequence", patched(&good, 43, &[0; 8])),
        ("no records", plain(0, &[])),
        ("fewer records than declared", plain(2, &one)),
        ("two billion records declared", plain(i32::MAX as u32, &one)),
        ("more records than declared", plain(1, &one.repeat(2))),
        (
            "record runs past the batch",
            plain(1, &one[..one.len() - 1]),
        ),
        ("null record", plain(1, &[1])),
        (
            "bytes left in a record",
            plain(1, &record(0, b"\x02k\x02v\0\0")),
        ),
        ("key length -2", plain(1, &record(0, b"\x03\x02v\0"))),
        (
            "value runs past the record",
            plain(1, &record(0, b"\x02k\x08v\0")),
        ),
        ("header count -1", plain(1, &record(0, b"\x02k\x02v\x01"))),
        (
            "null header key",
            plain(1, &record(0, b"\x02k\x02v\x02\x01\x01")),
        ),
        (
            "six-byte length",
            plain(1, &record(0, b"\x80\x80\x80\x80\x80\0\x02v\0")),
        ),
    ] {
        let got = outcome(validate(Some(bytes), &rules(), NOW));
        assert_eq!(got, Err(ErrorCode::InvalidRecord), "{case}");
    }
}

#[test]
fn only_a_bad_checksum_invites_a_retry() {
    let mut bytes = batch_at(Codec::None, &[NOW]).bytes().to_vec();
    *bytes.last_mut().unwrap() ^= 1;
    assert_eq!(
        outcome(validate(Some(bytes.into()), &rules(), NOW)),
        Err(ErrorCode::CorruptMessage)
    );
}

#[test]
fn zstd_needs_a_recent_request_unless_the_topic_chose_it() {
    let old = Rules {
        zstd_allowed: false,
        compression: Some(Codec::Zstd),
        ..rules()
    };
    let got = outcome(admit(&batch_at(Codec::Zstd, &[NOW]), &old));
    assert_eq!(got, Err(ErrorCode::UnsupportedCompressionType));
    assert_eq!(outcome(admit(&batch_at(Codec::Lz4, &[NOW]), &old)), Ok(()));
}

#[test]
fn the_size_limit_holds_as_sent_and_as_stored() {
    let batch = batch_at(Codec::Gzip, &[NOW; 100]);
    let size = batch.bytes().len();
    for (max_bytes, compression, want) in [
        (size, None, Ok(())),
        (size - 1, None, Err(ErrorCode::MessageTooLarge)),
        (size, Some(Codec::None), Err(ErrorCode::MessageTooLarge)),
    ] {
        let rules = Rules {
            max_bytes,
            compression,
            ..rules()
        };
        assert_eq!(outcome(admit(&batch, &rules)), want, "{rules:?}");
    }
}

#[test]
fn timestamps_must_be_near_the_brokers_clock() {
    let strict = Rules {
        timestamp_before_max: Duration::from_millis(20),
        timestamp_after_max: Duration::from_millis(10),
        ..rules()
    };
    let replaced = Rules {
        log_append_time: true,
        ..strict.clone()
    };
    for (timestamp, rules, allowed) in [
        (at(-20), &strict, true),
        (at(-21), &strict, false),
        (at(10), &strict, true),
        (at(11), &strict, false),
        (Timestamp::NONE, &strict, true),
        (Timestamp(i64::MIN), &strict, false),
        (Timestamp(i64::MAX), &strict, false),
        (Timestamp(-7), &rules(), true),
        (at(11), &replaced, true),
    ] {
        let got = admit(&batch_at(Codec::None, &[NOW, timestamp]), rules);
        let blamed = got
            .err()
            .map(|invalid| (invalid.refusal.code, invalid.records[0].0));
        assert_eq!(
            blamed,
            (!allowed).then_some((ErrorCode::InvalidTimestamp, 1)),
            "{timestamp:?}"
        );
    }
}

#[test]
fn a_compacted_topic_names_a_bounded_number_of_keyless_records() {
    let mut builder = BatchBuilder::new(Codec::Lz4);
    builder.push(NOW, Some(b""), None, &[]);
    for _ in 0..500 {
        builder.push(NOW, None, None, &[]);
    }
    let batch = builder.finish();
    assert_eq!(outcome(admit(&batch, &rules())), Ok(()));

    let invalid = admit(
        &batch,
        &Rules {
            require_keys: true,
            ..rules()
        },
    )
    .unwrap_err();
    assert_eq!(invalid.refusal.code, ErrorCode::InvalidRecord);
    assert!(invalid.refusal.message.unwrap().contains("500"));
    assert!(
        invalid
            .records
            .iter()
            .map(|(index, _)| *index)
            .eq(1..=BAD_RECORDS_MAX as i32)
    );
}

#[test]
fn header_fields_that_a_client_may_not_decide_are_corrected() {
    for codec in CODECS {
        let batch = batch_at(codec, &[NOW, at(9), at(4)]);
        for (case, place, field) in [
            ("max timestamp unset", 35, &[0xff; 8][..]),
            ("max timestamp too late", 35, &at(99).0.to_be_bytes()),
            ("log append time", 22, &[codec as u8 | 0x08]),
            ("delete horizon", 22, &[codec as u8 | 0x40]),
        ] {
            let got = validate(Some(patched(&batch, place, field)), &rules(), NOW);
            assert_eq!(got.as_ref(), Ok(&batch), "{case}, {codec:?}");
        }
    }
}

#[test]
fn log_append_time_replaces_every_timestamp() {
    let rules = Rules {
        log_append_time: true,
        ..rules()
    };
    for codec in CODECS {
        let stored = admit(&batch_at(codec, &[at(-50), at(50)]), &rules).unwrap();
        assert_eq!(verify(stored.bytes()).unwrap().log_append_time(), Some(NOW));
        let timestamps: Vec<_> = read(&stored)
            .unwrap()
            .iter()
            .map(|record| record.timestamp)
            .collect();
        assert_eq!(timestamps, [NOW, NOW]);
        assert_eq!(
            outcome(admit(&stored, &rules)),
            Err(ErrorCode::InvalidTimestamp)
        );
    }
}

#[test]
fn misnumbered_records_are_renumbered() {
    for codec in CODECS {
        let numbered = |deltas: [u32; 3]| {
            let mut payload = Vec::new();
            codec::pack(
                codec,
                &deltas.map(|delta| record(delta, CONTENT)).concat(),
                &mut payload,
            );
            wrap(codec, 3, &payload)
        };
        for deltas in [[0, 0, 0], [2, 1, 0], [0, 1, 70_000]] {
            assert_eq!(
                admit(&numbered(deltas), &rules()),
                Ok(numbered([0, 1, 2])),
                "{codec:?}"
            );
        }
    }
}

#[test]
fn recompression_changes_nothing_but_the_codec() {
    let transactional = |codec| {
        let batch = batch_at(codec, &[NOW, at(-3)]);
        Batch::checked(patched(&batch, 22, &[codec as u8 | 0x10])).unwrap()
    };
    for from in CODECS {
        for to in CODECS {
            let sent = transactional(from);
            let stored = admit(
                &sent,
                &Rules {
                    compression: Some(to),
                    ..rules()
                },
            )
            .unwrap();
            assert_eq!(stored, transactional(to), "{from:?} to {to:?}");
            assert_eq!(is_same_memory(&stored, &sent), from == to);
        }
    }
}
