//! A producer's batch, with its length and CRC made right: if it is accepted, it obeys the topic's
//! rules, reads back as the records that were sent, and survives compaction.

use std::time::Duration;

use bytes::Bytes;
use klamm::record::{self, Batch, BatchBuilder, HEADER_BYTES, RecordHeader, Rules};
use klamm::types::{Codec, Offset, ProducerId, Timestamp};

use crate::{Input, Target};

pub const TARGET: Target = Target {
    run,
    seeds,
    heap_bytes: 96 << 20,
};

pub const NOW: Timestamp = Timestamp(1_000_000);
pub const CODECS: [Codec; 5] = [
    Codec::None,
    Codec::Gzip,
    Codec::Snappy,
    Codec::Lz4,
    Codec::Zstd,
];

/// A topic that changes nothing and lets a batch expand to 16 MiB.
pub const LENIENT: Rules = Rules {
    max_bytes: 256 << 10,
    compression: None,
    log_append_time: false,
    timestamp_before_max: Duration::MAX,
    timestamp_after_max: Duration::MAX,
    require_keys: false,
    zstd_allowed: true,
    memory_bytes: usize::MAX,
};

type Field = Option<Vec<u8>>;

/// A record that owns its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Field,
    pub value: Field,
    pub headers: Vec<(Vec<u8>, Field)>,
}

pub fn rows(batch: &Batch) -> Result<Vec<Row>, record::Corrupt> {
    let own = |field: Option<&[u8]>| field.map(<[u8]>::to_vec);
    let row = |record: record::Record<'_>| Row {
        offset: record.offset,
        timestamp: record.timestamp,
        key: own(record.key),
        value: own(record.value),
        headers: record
            .headers()
            .map(|h| (h.key.to_vec(), own(h.value)))
            .collect(),
    };
    batch
        .records()?
        .iter()
        .map(|record| record.map(row))
        .collect()
}

/// Gives a whole batch the length and CRC that fit its bytes.
pub fn repair(batch: &mut [u8]) {
    if batch.len() >= HEADER_BYTES {
        let (length, crc) = (batch.len() as u32 - 12, crc32c::crc32c(&batch[21..]));
        batch[8..12].copy_from_slice(&length.to_be_bytes());
        batch[17..21].copy_from_slice(&crc.to_be_bytes());
    }
}

fn run(mut input: Input<'_>) {
    let skew = [Duration::MAX, Duration::from_secs(1)];
    let rules = Rules {
        max_bytes: [LENIENT.max_bytes, 200][input.below(2)],
        compression: input.below(6).checked_sub(1).map(|codec| CODECS[codec]),
        log_append_time: input.flag(),
        timestamp_before_max: skew[input.below(2)],
        timestamp_after_max: skew[input.below(2)],
        require_keys: input.flag(),
        zstd_allowed: !input.flag(),
        memory_bytes: usize::MAX,
    };
    let dropped = input.byte();
    let unrepaired = record::batches(Bytes::copy_from_slice(input.0)).flatten();
    assert!(unrepaired.map(|batch| batch.bytes().len()).sum::<usize>() <= input.0.len());

    let mut bytes = input.0.to_vec();
    repair(&mut bytes);
    let bytes = Bytes::from(bytes);
    if let Ok(stored) = record::validate(Some(bytes.clone()), &rules, NOW) {
        let rows = rows(&stored).expect("an accepted batch can be read");
        check_rules(&stored, &rows, &rules);
        check_same_records(&Batch::checked(bytes).unwrap(), &stored, &rows);
        check_compaction(&stored, rows, dropped);
    }
}

fn check_rules(stored: &Batch, rows: &[Row], rules: &Rules) {
    let header = stored.header();
    assert_eq!(Batch::checked(stored.bytes().clone()).as_ref(), Ok(stored));
    assert!(header.size() <= rules.max_bytes && !header.is_control());
    assert!(
        rules
            .compression
            .is_none_or(|codec| codec == header.codec())
    );
    assert_eq!(header.delete_horizon(), None);
    assert_eq!(
        header.log_append_time(),
        rules.log_append_time.then_some(NOW)
    );
    assert!(
        rows.iter()
            .map(|row| row.offset.0)
            .eq(0..header.offset_count())
    );
    let times = rows.iter().map(|row| row.timestamp);
    assert_eq!(
        header.max_timestamp(),
        times.fold(Timestamp::NONE, Ord::max)
    );
    for row in rows {
        assert!(row.key.is_some() || !rules.require_keys);
        assert!(row.timestamp.since(NOW) <= rules.timestamp_after_max);
        assert!(
            NOW.since(row.timestamp) <= rules.timestamp_before_max
                || row.timestamp == Timestamp::NONE
        );
    }
}

fn check_same_records(sent: &Batch, stored: &Batch, stored_rows: &[Row]) {
    assert_eq!(sent.header().producer(), stored.header().producer());
    // Offsets past the batch's last are renumbered when it is stored, but cannot be read as sent.
    let Ok(mut sent_rows) = rows(sent) else {
        return;
    };
    let restamped = [sent, stored]
        .iter()
        .any(|batch| batch.header().log_append_time().is_some());
    for (sent, stored) in sent_rows.iter_mut().zip(stored_rows) {
        sent.offset = stored.offset;
        if restamped {
            sent.timestamp = stored.timestamp;
        }
    }
    assert_eq!(sent_rows, stored_rows);
}

/// Drops the records whose offset, modulo 8, has its bit set in `dropped`.
fn check_compaction(stored: &Batch, mut kept: Vec<Row>, dropped: u8) {
    let keeps = |offset: Offset| dropped >> (offset.0 % 8) & 1 == 0;
    let thinned = stored
        .retain(|record| keeps(record.offset), Some(NOW))
        .unwrap();
    let thinned = Batch::checked(thinned.bytes().clone()).unwrap();
    kept.retain(|row| keeps(row.offset));
    assert_eq!(rows(&thinned), Ok(kept));
    assert_eq!(
        thinned.header().next_offset(),
        stored.header().next_offset()
    );
    assert_eq!(thinned.header().producer(), stored.header().producer());
}

/// Three records that between them have every kind of field.
pub fn sample(codec: Codec) -> Batch {
    let mut builder = BatchBuilder::new(codec).producer(ProducerId(7), 1, 20);
    let header = RecordHeader {
        key: b"h",
        value: None,
    };
    builder.push(NOW, Some(b"key"), Some(&b"value ".repeat(30)), &[]);
    builder.push(Timestamp(NOW.0 - 5), Some(b""), None, &[header, header]);
    builder.push(Timestamp(NOW.0 + 5), None, Some(b"v"), &[]);
    builder.finish()
}

fn seeds() -> Vec<Vec<u8>> {
    let seed = |codec| [&[0, 0, 0, 0, 0, 0, 0, 1], &sample(codec).bytes()[..]].concat();
    CODECS.map(seed).into()
}
