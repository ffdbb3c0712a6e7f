//! Decides whether a producer's batch may enter a log, and in what form.
//!
//! Every record is walked, compressed or not: one that consumers cannot parse would stop them all
//! at its offset. A batch that needs no change, as nearly all do, is neither copied nor allocated
//! for.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;

use super::codec::{self, UNPACKED_BYTES_MAX};
use super::records::{self, Encoded};
use super::{Batch, Corrupt, Header};
use crate::types::{Codec, ErrorCode, Offset, Refusal, Timestamp};

/// How many bad records of a batch are named in its refusal.
pub(super) const BAD_RECORDS_MAX: usize = 100;

/// What a topic, and the version of the request, demand of a batch.
#[derive(Clone, Debug)]
pub struct Rules {
    /// The most that a batch may take, as sent and as stored.
    pub max_bytes: usize,
    /// The most that the node can spare for unpacking it.
    pub memory_bytes: usize,
    /// The codec to store it in; `None` keeps the producer's.
    pub compression: Option<Codec>,
    pub log_append_time: bool,
    pub timestamp_before_max: Duration,
    pub timestamp_after_max: Duration,
    /// Set for compacted topics.
    pub require_keys: bool,
    /// Set from Produce v7 on.
    pub zstd_allowed: bool,
}

impl Rules {
    /// How far a batch may expand: 64 MiB under the default `max.message.bytes`.
    pub(super) fn unpacked_bytes_max(&self) -> usize {
        self.max_bytes
            .saturating_mul(64)
            .clamp(16 << 20, UNPACKED_BYTES_MAX)
            .min(self.memory_bytes)
    }

    fn timestamps(&self, now: Timestamp) -> RangeInclusive<Timestamp> {
        if self.log_append_time {
            return Timestamp(i64::MIN)..=Timestamp(i64::MAX);
        }
        let before = i64::try_from(self.timestamp_before_max.as_millis()).unwrap_or(i64::MAX);
        Timestamp(now.0.saturating_sub(before))..=now + self.timestamp_after_max
    }

    fn check_size(&self, size: usize) -> Result<(), Invalid> {
        if size <= self.max_bytes {
            return Ok(());
        }
        let limit = self.max_bytes;
        let reason = format!("the batch takes {size} bytes, and max.message.bytes is {limit}");
        Err(Refusal::new(ErrorCode::MessageTooLarge, reason).into())
    }
}

/// Why a batch was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid {
    pub refusal: Refusal,
    /// The first records to blame, if any are: each one's index in the batch, and its fault.
    pub records: Vec<(i32, String)>,
}

impl From<Refusal> for Invalid {
    fn from(refusal: Refusal) -> Self {
        Self {
            refusal,
            records: Vec::new(),
        }
    }
}

impl From<Corrupt> for Invalid {
    fn from(corrupt: Corrupt) -> Self {
        let code = match corrupt {
            // Clients retry this one, which helps only if the bytes changed on their way.
            Corrupt::Checksum => ErrorCode::CorruptMessage,
            Corrupt::Oversized { .. } => ErrorCode::MessageTooLarge,
            _ => ErrorCode::InvalidRecord,
        };
        Refusal::new(code, corrupt.to_string()).into()
    }
}

/// Checks the records of one partition of a Produce request, and returns the batch to append.
pub fn validate(records: Option<Bytes>, rules: &Rules, now: Timestamp) -> Result<Batch, Invalid> {
    let Some(bytes) = records.filter(|bytes| !bytes.is_empty()) else {
        return Err(Refusal::new(ErrorCode::InvalidRecord, "the partition has no batch").into());
    };
    let batch = Batch::checked(bytes)?;
    let header = batch.header();
    rules.check_size(header.size())?;
    check_header(header, rules)?;

    let limit_bytes = rules.unpacked_bytes_max();
    let rewritten = codec::unpack(header.codec(), batch.payload(), limit_bytes, |records| {
        let findings = walk(header, records, rules, now)?;
        rewrite(&batch, records, &findings, rules, now)
    })??;
    match rewritten {
        Some(rewritten) => rules
            .check_size(rewritten.header().size())
            .map(|()| rewritten),
        None => Ok(batch),
    }
}

fn check_header(header: Header<'_>, rules: &Rules) -> Result<(), Refusal> {
    let invalid = |reason| Err(Refusal::new(ErrorCode::InvalidRecord, reason));
    if header.codec() == Codec::Zstd && !rules.zstd_allowed {
        let reason = "zstd needs Produce version 7 or later";
        return Err(Refusal::new(ErrorCode::UnsupportedCompressionType, reason));
    }
    if header.base_offset() != Offset::ZERO {
        return invalid("the batch's base offset must be 0");
    }
    if u64::from(header.record_count()) != header.offset_count() {
        return invalid("the batch's record count does not match its last offset");
    }
    if header.is_control() {
        return invalid("clients may not write control batches");
    }
    if rules.log_append_time && header.log_append_time().is_some() {
        let reason = "only the broker may set the timestamp type to LogAppendTime";
        return Err(Refusal::new(ErrorCode::InvalidTimestamp, reason));
    }
    match header.producer() {
        Some(producer) if producer.first_sequence < 0 => {
            invalid("a batch with a producer id needs a sequence")
        }
        None if header.is_transactional() => invalid("a transactional batch needs a producer id"),
        _ => Ok(()),
    }
}

/// What the records say, which the header may not.
struct Findings {
    max_timestamp: Timestamp,
    /// The offset deltas are not 0, 1, 2 and so on.
    misnumbered: bool,
}

fn walk(
    header: Header<'_>,
    mut rest: &[u8],
    rules: &Rules,
    now: Timestamp,
) -> Result<Findings, Invalid> {
    let base_timestamp = header.base_timestamp();
    let (earliest, latest) = rules.timestamps(now).into_inner();
    let mut findings = Findings {
        max_timestamp: Timestamp::NONE,
        misnumbered: false,
    };
    let mut faults = Faults::default();
    for index in 0..header.record_count() as i32 {
        let Some(record) = Encoded::read(&mut rest) else {
            return Err(Corrupt::Records.into());
        };
        let timestamp = record.timestamp(base_timestamp);
        findings.max_timestamp = findings.max_timestamp.max(timestamp);
        findings.misnumbered |= record.offset_delta != index;
        if rules.require_keys && record.key.is_none() {
            faults.missing_key(index);
        } else if (timestamp < earliest || timestamp > latest) && timestamp != Timestamp::NONE {
            faults.bad_timestamp(index, timestamp, earliest, latest);
        }
    }
    if !rest.is_empty() {
        return Err(Corrupt::Records.into());
    }
    faults.into_result().map(|()| findings)
}

/// The records that break a topic's rules. One is enough to refuse the batch.
#[derive(Default)]
struct Faults {
    count: usize,
    any_timestamp: bool,
    named: Vec<(i32, String)>,
}

impl Faults {
    #[cold]
    fn missing_key(&mut self, index: i32) {
        self.add(index, || {
            "a compacted topic needs a key on every record".to_owned()
        });
    }

    #[cold]
    fn bad_timestamp(
        &mut self,
        index: i32,
        found: Timestamp,
        earliest: Timestamp,
        latest: Timestamp,
    ) {
        self.any_timestamp = true;
        self.add(index, || {
            format!(
                "timestamp {} is not between {} and {}",
                found.0, earliest.0, latest.0
            )
        });
    }

    fn add(&mut self, index: i32, reason: impl FnOnce() -> String) {
        self.count += 1;
        if self.named.len() < BAD_RECORDS_MAX {
            self.named.push((index, reason()));
        }
    }

    fn into_result(self) -> Result<(), Invalid> {
        let Some((index, reason)) = self.named.first() else {
            return Ok(());
        };
        let code = if self.any_timestamp {
            ErrorCode::InvalidTimestamp
        } else {
            ErrorCode::InvalidRecord
        };
        let message = format!(
            "record {index}: {reason} (bad records in the batch: {})",
            self.count
        );
        Err(Invalid {
            refusal: Refusal::new(code, message),
            records: self.named,
        })
    }
}

/// The batch as it must be stored, or `None` if it is that already.
fn rewrite(
    batch: &Batch,
    records: &[u8],
    findings: &Findings,
    rules: &Rules,
    now: Timestamp,
) -> Result<Option<Batch>, Invalid> {
    let header = batch.header();
    let codec = rules.compression.unwrap_or(header.codec());
    let mut draft = header.to_draft();
    draft.set_codec(codec);
    // Some clients leave the max timestamp unset, and time lookups and retention go by it.
    draft.set_max_timestamp(if rules.log_append_time {
        now
    } else {
        findings.max_timestamp
    });
    draft.mark_log_append_time(rules.log_append_time);
    // A horizon of the client's choosing would let tombstones go before consumers had seen them.
    draft.mark_delete_horizon(false);

    if codec == header.codec() && !findings.misnumbered {
        let changed = draft != header.to_draft();
        return Ok(changed.then(|| Batch::seal(draft, batch.bytes().to_vec())));
    }
    let renumbered = findings.misnumbered.then(|| renumber(records));
    let records = renumbered.as_deref().unwrap_or(records);
    if codec != Codec::None && records.len() > UNPACKED_BYTES_MAX {
        return Err(Corrupt::Oversized {
            limit_bytes: UNPACKED_BYTES_MAX,
        }
        .into());
    }
    Ok(Some(Batch::pack(draft, records)))
}

fn renumber(mut rest: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(rest.len());
    for (index, record) in (0..).zip(std::iter::from_fn(|| Encoded::read(&mut rest))) {
        records::write_copy(&mut out, record.timestamp_delta, index, record.content);
    }
    out
}
