use clap::ValueEnum;

use super::*;

/// What the clients in `clients.hex` were given to send.
fn sent() -> Vec<Owned> {
    let bytes = |text: &str| Some(text.as_bytes().to_vec());
    let record = |offset, timestamp, key, value| Owned {
        offset,
        timestamp,
        key,
        value,
        headers: vec![],
    };
    let headers = [("h", bytes("1")), ("h", None), ("e", bytes(""))];
    vec![
        Owned {
            headers: headers.map(|(key, value)| (key.into(), value)).into(),
            ..record(0, NOW, bytes("k"), bytes(&"ab".repeat(100)))
        },
        record(1, at(70_000), None, bytes("")),
        record(2, at(-5), bytes(""), None),
    ]
}

fn captured() -> Vec<(&'static str, Codec, Batch)> {
    let parse = |line: &'static str| {
        let [client, codec, bytes] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        (
            client,
            Codec::from_str(codec, true).unwrap(),
            Batch::checked(hex(bytes)).unwrap(),
        )
    };
    include_str!("clients.hex")
        .lines()
        .skip(1)
        .map(parse)
        .collect()
}

#[test]
fn real_clients_batches_are_read_and_admitted_untouched() {
    assert_eq!(captured().len(), 2 * CODECS.len());
    for (client, codec, batch) in captured() {
        assert_eq!(batch.header().codec(), codec, "{client}");
        assert_eq!(read(&batch), Ok(sent()), "{client} {codec:?}");
        assert!(
            is_same_memory(&admit(&batch, &rules()).unwrap(), &batch),
            "{client} {codec:?}"
        );
    }
}

#[test]
fn the_builder_writes_what_the_java_client_does() {
    // The other codecs' frames have optional fields, which each library fills in its own way.
    let comparable = [Codec::None, Codec::Snappy];
    for (client, codec, theirs) in captured() {
        if client == "java" && comparable.contains(&codec) {
            let id = theirs.header().producer().unwrap().id;
            let ours = build(BatchBuilder::new(codec).producer(id, 0, 0), &sent());
            assert_eq!(placed(&ours, 0), theirs, "{codec:?}");
        }
    }
}

#[test]
fn a_prefix_places_a_batch_without_touching_its_checksum() {
    let batch = batch_at(Codec::None, &[NOW, at(9), at(4)]);
    assert_eq!(batch.header().leader_epoch(), None);
    let prefix = batch.prefix(Offset(100), LeaderEpoch(5));
    let stored = [&prefix[..], &batch.bytes()[PREFIX_BYTES..]].concat();
    let header = verify(&stored).unwrap();
    assert_eq!(
        (header.base_offset(), header.next_offset()),
        (Offset(100), Offset(103))
    );
    assert_eq!((header.offset_count(), header.record_count()), (3, 3));
    assert_eq!(header.leader_epoch(), Some(LeaderEpoch(5)));
    assert_eq!(header.max_timestamp(), at(9));
    assert_eq!(header.size(), stored.len());
}

#[test]
fn impossible_headers_are_corrupt() {
    let batch = batch_at(Codec::None, &[NOW]);
    let minus_one = &[0xff; 4][..];
    for (place, field, want) in [
        (0, minus_one, Corrupt::Field("base offset")),
        (0, &i64::MAX.to_be_bytes(), Corrupt::Field("last offset")),
        (8, &48i32.to_be_bytes(), Corrupt::Field("length")),
        (8, minus_one, Corrupt::Field("length")),
        (16, &[1], Corrupt::Magic(1)),
        (22, &[5], Corrupt::Field("codec")),
        (23, minus_one, Corrupt::Field("last offset")),
        (57, minus_one, Corrupt::Field("record count")),
    ] {
        assert_eq!(
            Header::parse(&patched(&batch, place, field)).unwrap_err(),
            want
        );
    }
    assert!(Header::parse(&batch.bytes()[..HEADER_BYTES]).is_ok());
    assert_eq!(
        Header::parse(&batch.bytes()[..HEADER_BYTES - 1]).unwrap_err(),
        Corrupt::Truncated
    );
}

#[test]
fn sequences_wrap_inside_a_batch() {
    for (first, last, next) in [(0, 2, 3), (i32::MAX - 2, i32::MAX, 0), (i32::MAX, 1, 2)] {
        let batch = build(
            BatchBuilder::new(Codec::None).producer(ProducerId(1), 2, first),
            &sent(),
        );
        let producer = batch.header().producer().unwrap();
        let got = (
            producer.first_sequence,
            producer.last_sequence,
            producer.next_sequence(),
        );
        assert_eq!(got, (first, last, next));
    }
}

#[test]
fn a_stretch_of_log_may_end_anywhere() {
    let batch = batch_at(Codec::None, &[NOW]);
    let size = batch.bytes().len();
    let log = Bytes::from(batch.bytes().repeat(3));
    for end in 0..=log.len() {
        let found: Vec<_> = batches(log.slice(..end)).collect();
        assert_eq!(found, vec![Ok(batch.clone()); end / size], "cut at {end}");
    }
}

#[test]
fn damage_ends_a_stretch_of_log_with_an_error() {
    let batch = batch_at(Codec::None, &[NOW]);
    let mut log = batch.bytes().repeat(3);
    log[2 * batch.bytes().len() - 1] ^= 1;
    let found: Vec<_> = batches(log.into()).collect();
    assert_eq!(found, [Ok(batch), Err(Corrupt::Checksum)]);
}
