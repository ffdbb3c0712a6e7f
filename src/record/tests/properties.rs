use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

fn field() -> impl Strategy<Value = Field> {
    prop::option::of(prop_oneof![
        vec(any::<u8>(), 0..4),
        vec(Just(b'x'), 60..200)
    ])
}

fn records() -> impl Strategy<Value = Vec<Owned>> {
    let timestamp = prop_oneof![NOW.0 - 100..NOW.0 + 100, any::<i64>()].prop_map(Timestamp);
    let headers = vec((vec(any::<u8>(), 0..3), field()), 0..3);
    vec((timestamp, field(), field(), headers), 1..6).prop_map(|records| {
        let own = |(offset, (timestamp, key, value, headers))| Owned {
            offset,
            timestamp,
            key,
            value,
            headers,
        };
        (0..).zip(records).map(own).collect()
    })
}

/// Nothing panics, and whatever is admitted can be read and compacted.
fn exercise(bytes: Bytes) {
    for batch in batches(bytes.clone()).flatten() {
        assert_eq!(
            batch.retain(|_| true, Some(NOW)).is_ok(),
            read(&batch).is_ok()
        );
    }
    let rules = Rules {
        timestamp_after_max: Duration::MAX,
        ..rules()
    };
    if let Ok(batch) = validate(Some(bytes), &rules, NOW) {
        let header = verify(batch.bytes()).unwrap();
        let records = read(&batch).unwrap();
        assert!(
            records
                .iter()
                .map(|record| record.offset)
                .eq(0..header.offset_count())
        );
        let timestamps = records.iter().map(|record| record.timestamp);
        assert_eq!(
            timestamps.fold(Timestamp::NONE, Ord::max),
            header.max_timestamp()
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn varints_round_trip(bits: i64, shift in 0..64u32) {
        let value = bits >> shift;
        let mut bytes = Vec::new();
        varint::write(&mut bytes, value);
        prop_assert_eq!(bytes.len(), varint::size(value));
        prop_assert_eq!(varint::read_i64(&mut &bytes[..]), Some(value));
        prop_assert_eq!(varint::read_i32(&mut &bytes[..]), i32::try_from(value).ok());
        prop_assert_eq!(varint::read_i64(&mut &bytes[..bytes.len() - 1]), None);
    }

    #[test]
    fn what_is_built_is_read_back(codec in select(&CODECS), records in records()) {
        let batch = build(BatchBuilder::new(codec), &records);
        prop_assert_eq!(read(&batch), Ok(records));
    }

    #[test]
    fn random_payloads_are_survived(
        codec in select(&CODECS),
        count in 0..3u32,
        payload in vec(prop_oneof![0..16u8, any::<u8>()], 0..80),
    ) {
        exercise(wrap(codec, count, &payload).bytes().clone());
        exercise(payload.into());
    }

    #[test]
    fn mutated_batches_are_survived(
        codec in select(&CODECS),
        records in records(),
        mutations in vec((any::<Index>(), any::<u8>()), 1..8),
    ) {
        let batch = build(BatchBuilder::new(codec), &records);
        for (place, byte) in mutations {
            exercise(patched(&batch, place.index(batch.bytes().len()), &[byte]));
        }
    }
}
