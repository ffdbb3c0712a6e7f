mod codecs;
mod compaction;
mod format;
mod properties;
mod validation;

use std::time::Duration;

use bytes::Bytes;

use super::header::{CODECS, Draft};
use super::*;
use crate::types::{ErrorCode, LeaderEpoch, Offset, ProducerId, Timestamp};

const NOW: Timestamp = Timestamp(1_700_000_000_000);

fn rules() -> Rules {
    Rules {
        max_bytes: 1_048_588,
        memory_bytes: usize::MAX,
        compression: None,
        log_append_time: false,
        timestamp_before_max: Duration::MAX,
        timestamp_after_max: Duration::from_secs(3600),
        require_keys: false,
        zstd_allowed: true,
    }
}

fn at(millis_from_now: i64) -> Timestamp {
    Timestamp(NOW.0 + millis_from_now)
}

fn hex(text: &str) -> Bytes {
    let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
    (0..text.len()).step_by(2).map(byte).collect()
}

/// Keyed records with these timestamps.
fn batch_at(codec: Codec, timestamps: &[Timestamp]) -> Batch {
    let mut builder = BatchBuilder::new(codec).producer(ProducerId(7), 3, 40);
    for (index, &timestamp) in timestamps.iter().enumerate() {
        builder.push(timestamp, Some(&[index as u8]), Some(b"value"), &[]);
    }
    builder.finish()
}

/// A batch that declares `count` records, around any payload.
fn wrap(codec: Codec, count: u32, payload: &[u8]) -> Batch {
    let mut draft = Draft::new();
    draft.set_codec(codec);
    draft.set_record_count(count);
    draft.set_last_offset_delta(count.saturating_sub(1));
    draft.set_base_timestamp(NOW);
    draft.set_max_timestamp(NOW);
    Batch::seal(draft, [&[0; HEADER_BYTES], payload].concat())
}

/// The batch with `field` written at `place`, and the CRC made to match.
fn patched(batch: &Batch, place: usize, field: &[u8]) -> Bytes {
    let mut bytes = batch.bytes().to_vec();
    bytes[place..place + field.len()].copy_from_slice(field);
    let crc = header::checksum(&bytes);
    bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    bytes.into()
}

/// The batch as a log holds it.
fn placed(batch: &Batch, base: u64) -> Batch {
    Batch::checked(patched(
        batch,
        0,
        &batch.prefix(Offset(base), LeaderEpoch(0)),
    ))
    .unwrap()
}

type Field = Option<Vec<u8>>;

#[derive(Clone, Debug, PartialEq)]
struct Owned {
    offset: u64,
    timestamp: Timestamp,
    key: Field,
    value: Field,
    headers: Vec<(Vec<u8>, Field)>,
}

fn read(batch: &Batch) -> Result<Vec<Owned>, Corrupt> {
    let own = |field: Option<&[u8]>| field.map(<[u8]>::to_vec);
    let own_record = |record: Record<'_>| Owned {
        offset: record.offset.0,
        timestamp: record.timestamp,
        key: own(record.key),
        value: own(record.value),
        headers: record
            .headers()
            .map(|header| (header.key.to_vec(), own(header.value)))
            .collect(),
    };
    batch
        .records()?
        .iter()
        .map(|record| record.map(own_record))
        .collect()
}

fn build(mut builder: BatchBuilder, records: &[Owned]) -> Batch {
    for record in records {
        let headers: Vec<_> = record
            .headers
            .iter()
            .map(|(key, value)| RecordHeader {
                key,
                value: value.as_deref(),
            })
            .collect();
        builder.push(
            record.timestamp,
            record.key.as_deref(),
            record.value.as_deref(),
            &headers,
        );
    }
    builder.finish()
}

fn admit(batch: &Batch, rules: &Rules) -> Result<Batch, Invalid> {
    validate(Some(batch.bytes().clone()), rules, NOW)
}

fn is_same_memory(one: &Batch, other: &Batch) -> bool {
    std::ptr::eq(&one.bytes()[..], &other.bytes()[..])
}
