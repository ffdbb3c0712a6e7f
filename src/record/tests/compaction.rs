use super::*;

const HORIZON: Timestamp = Timestamp(NOW.0 + 86_400_000);

/// At offsets 10 to 12: a value, a tombstone and an empty value.
fn stored(codec: Codec) -> Batch {
    let mut builder = BatchBuilder::new(codec).producer(ProducerId(7), 3, 40);
    builder.push(
        NOW,
        Some(b"a"),
        Some(b"1"),
        &[RecordHeader {
            key: b"h",
            value: None,
        }],
    );
    builder.push(at(5), Some(b"b"), None, &[]);
    builder.push(at(9), Some(b"c"), Some(b""), &[]);
    placed(&builder.finish(), 10)
}

fn thin(batch: &Batch, offsets: &[u64], horizon: Option<Timestamp>) -> Batch {
    let thinned = batch
        .retain(|record| offsets.contains(&record.offset.0), horizon)
        .unwrap();
    Batch::checked(thinned.bytes().clone()).unwrap()
}

#[test]
fn a_thinned_batch_keeps_its_span_and_its_producer() {
    for codec in CODECS {
        let batch = stored(codec);
        for (kept, max_timestamp, horizon) in [
            (&[10][..], NOW, None),
            (&[11], at(5), Some(HORIZON)),
            (&[10, 12], at(9), None),
            (&[10, 11, 12], at(9), Some(HORIZON)),
            (&[], at(9), None),
        ] {
            let thinned = thin(&batch, kept, Some(HORIZON));
            let mut want = read(&batch).unwrap();
            want.retain(|record| kept.contains(&record.offset));
            assert_eq!(read(&thinned), Ok(want));

            let header = thinned.header();
            assert_eq!(
                (header.base_offset(), header.next_offset()),
                (Offset(10), Offset(13))
            );
            assert_eq!(header.producer(), batch.header().producer());
            assert_eq!(header.max_timestamp(), max_timestamp, "{kept:?}");
            assert_eq!(header.delete_horizon(), horizon, "{kept:?}");
            assert_eq!(
                header.codec(),
                if kept.is_empty() { Codec::None } else { codec }
            );
        }
    }
}

#[test]
fn an_unchanged_batch_is_not_rebuilt() {
    let batch = stored(Codec::Gzip);
    assert!(is_same_memory(&thin(&batch, &[10, 11, 12], None), &batch));
    let empty = thin(&batch, &[], None);
    assert!(is_same_memory(&thin(&empty, &[], Some(HORIZON)), &empty));
}

#[test]
fn the_first_delete_horizon_stands() {
    let marked = thin(&stored(Codec::None), &[10, 11], Some(HORIZON));
    let later = Some(HORIZON + Duration::from_secs(1));
    assert!(is_same_memory(&thin(&marked, &[10, 11], later), &marked));
    let thinner = thin(&marked, &[11], later);
    assert_eq!(thinner.header().delete_horizon(), Some(HORIZON));
    assert_eq!(read(&thinner).unwrap()[0].timestamp, at(5));
}

#[test]
fn log_append_time_survives() {
    let rules = Rules {
        log_append_time: true,
        ..rules()
    };
    let batch = admit(&placed(&stored(Codec::None), 0), &rules).unwrap();
    let thinned = thin(&batch, &[1], Some(HORIZON));
    assert_eq!(thinned.header().log_append_time(), Some(NOW));
    assert_eq!(read(&thinned).unwrap()[0].timestamp, NOW);
}

#[test]
fn the_result_is_what_kafkas_cleaner_wrote() {
    // Two batches before and after Kafka 4.4 compacted them: one keeps a tombstone, one nothing.
    for (before, base, kept, after) in [
        (
            "00000000000000000000004bffffffff02a167a1d60000000000020000018bcfe568000000018bcf\
             e56809ffffffffffffffffffffffffffff000000031000000002610231000e000a02026201001000\
             12040263023100",
            0,
            &[0, 1][..],
            "00000000000000000000004c0000000002be06ff02004000000002000001a2db44c8d00000018bcf\
             e56805ffffffffffffffffffffffffffff000000021a009f83fbb5e10500026102310018009583fb\
             b5e1050202620100",
        ),
        (
            "00000000000000000000003affffffff02cf3e15a70000000000000000018bcfe568000000018bcf\
             e56800000000000000004d00000000000000000001100000000263023200",
            3,
            &[],
            "00000000000000030000003100000000028eeed00f000000000000ffffffffffffffff0000018bcf\
             e56800000000000000004d00000000000000000000",
        ),
    ] {
        let before = placed(&Batch::checked(hex(before)).unwrap(), base);
        let after = Batch::checked(hex(after)).unwrap();
        assert_eq!(thin(&before, kept, after.header().delete_horizon()), after);
    }
}
