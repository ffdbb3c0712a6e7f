//! The fixed part of a batch. Numbers are big-endian.
//!
//! ```text
//!  0  base offset        i64     27  base timestamp   i64
//!  8  length of the rest i32     35  max timestamp    i64
//! 12  leader epoch       i32     43  producer id      i64
//! 16  magic, 2           i8      51  producer epoch   i16
//! 17  CRC-32C from 21 on u32     53  first sequence   i32
//! 21  attributes         u16     57  record count     i32
//! 23  last offset delta  i32     61  records, compressed as one
//! ```

use super::Corrupt;
use crate::types::{Codec, LeaderEpoch, Offset, ProducerId, ProducerIdAndEpoch, Timestamp};

pub const HEADER_BYTES: usize = 61;

/// Base offset, length and leader epoch: what a leader writes anew, all outside the CRC.
pub const PREFIX_BYTES: usize = MAGIC;

pub(super) const BASE_OFFSET: usize = 0;
const LENGTH: usize = 8;
pub(super) const LEADER_EPOCH: usize = 12;
const MAGIC: usize = 16;
const CRC: usize = 17;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const BASE_TIMESTAMP: usize = 27;
const MAX_TIMESTAMP: usize = 35;
const PRODUCER_ID: usize = 43;
const PRODUCER_EPOCH: usize = 51;
const FIRST_SEQUENCE: usize = 53;
const RECORD_COUNT: usize = 57;

/// The length counts from the end of its own field.
const UNCOUNTED_BYTES: usize = LEADER_EPOCH;
const FORMAT: u8 = 2;

const CODEC_BITS: u16 = 0x07;
const LOG_APPEND_TIME: u16 = 0x08;
const TRANSACTIONAL: u16 = 0x10;
const CONTROL: u16 = 0x20;
/// The base timestamp doubles as the time after which tombstones may go (KIP-534).
const DELETE_HORIZON: u16 = 0x40;

pub(super) const CODECS: [Codec; 5] = [
    Codec::None,
    Codec::Gzip,
    Codec::Snappy,
    Codec::Lz4,
    Codec::Zstd,
];

/// Who wrote a batch, and its place among what they wrote to the partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: i16,
    pub first_sequence: i32,
    pub last_sequence: i32,
}

impl Producer {
    pub fn id_and_epoch(self) -> ProducerIdAndEpoch {
        let Self { id, epoch, .. } = self;
        ProducerIdAndEpoch { id, epoch }
    }

    /// The first sequence of the batch that follows this one.
    pub fn next_sequence(self) -> i32 {
        advance(self.last_sequence, 1)
    }
}

/// Sequences wrap from `i32::MAX` to zero.
fn advance(sequence: i32, records: i32) -> i32 {
    sequence.wrapping_add(records) & i32::MAX
}

/// A batch's header, read in place. It says nothing of the bytes after it.
#[derive(Clone, Copy, Debug)]
pub struct Header<'a>(&'a [u8; HEADER_BYTES]);

impl<'a> Header<'a> {
    /// Reads the header at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Corrupt> {
        // Older formats keep their magic at the same place, and may be shorter than this header.
        if let Some(&magic) = bytes.get(MAGIC).filter(|&&magic| magic != FORMAT) {
            return Err(Corrupt::Magic(magic as i8));
        }
        let header = Self(bytes.first_chunk().ok_or(Corrupt::Truncated)?);
        let require = |holds: bool, field| holds.then_some(()).ok_or(Corrupt::Field(field));
        let lengths = (HEADER_BYTES - UNCOUNTED_BYTES) as i32..=i32::MAX - UNCOUNTED_BYTES as i32;
        require(lengths.contains(&header.i32(LENGTH)), "length")?;
        require(header.i64(BASE_OFFSET) >= 0, "base offset")?;
        require(
            header.i32(LAST_OFFSET_DELTA) >= 0 && header.next_offset() <= Offset::MAX,
            "last offset",
        )?;
        require(header.i32(RECORD_COUNT) >= 0, "record count")?;
        require(header.codec_index() < CODECS.len(), "codec")?;
        Ok(header)
    }

    /// For bytes that have been through `parse`, or that this module wrote.
    pub(super) fn trusted(batch: &'a [u8]) -> Self {
        Self(batch.first_chunk().expect("a batch starts with a header"))
    }

    pub fn base_offset(self) -> Offset {
        Offset(self.i64(BASE_OFFSET) as u64)
    }

    /// The offset after the batch's last.
    pub fn next_offset(self) -> Offset {
        self.base_offset() + self.offset_count()
    }

    /// How many offsets the batch spans. After compaction it holds fewer records than that.
    pub fn offset_count(self) -> u64 {
        self.i32(LAST_OFFSET_DELTA) as u64 + 1
    }

    /// The size of the whole batch, header included.
    pub fn size(self) -> usize {
        UNCOUNTED_BYTES + self.i32(LENGTH) as usize
    }

    pub fn leader_epoch(self) -> Option<LeaderEpoch> {
        LeaderEpoch::from_wire(self.i32(LEADER_EPOCH))
    }

    pub fn crc(self) -> u32 {
        u32::from_be_bytes(self.field(CRC))
    }

    pub fn record_count(self) -> u32 {
        self.i32(RECORD_COUNT) as u32
    }

    pub fn max_timestamp(self) -> Timestamp {
        Timestamp(self.i64(MAX_TIMESTAMP))
    }

    /// The time that the broker gave to all the records, if it replaced their own.
    pub fn log_append_time(self) -> Option<Timestamp> {
        self.has(LOG_APPEND_TIME).then(|| self.max_timestamp())
    }

    /// When the batch's tombstones may go, once compaction has seen them.
    pub fn delete_horizon(self) -> Option<Timestamp> {
        self.has(DELETE_HORIZON).then(|| self.base_timestamp())
    }

    pub fn producer(self) -> Option<Producer> {
        let id = ProducerId::from_wire(self.i64(PRODUCER_ID))?;
        let first_sequence = self.i32(FIRST_SEQUENCE);
        // A transaction marker has a producer and no sequence.
        let last_sequence = match first_sequence {
            ..0 => first_sequence,
            _ => advance(first_sequence, self.i32(LAST_OFFSET_DELTA)),
        };
        Some(Producer {
            id,
            epoch: i16::from_be_bytes(self.field(PRODUCER_EPOCH)),
            first_sequence,
            last_sequence,
        })
    }

    /// Its producer, if it is part of a transaction or ends one.
    pub fn transactional_producer(self) -> Option<Producer> {
        self.producer().filter(|_| self.is_transactional())
    }

    /// It has neither records nor a producer, and only stands for offsets that are gone.
    pub fn is_blank(self) -> bool {
        self.record_count() == 0 && self.producer().is_none()
    }

    pub fn is_transactional(self) -> bool {
        self.has(TRANSACTIONAL)
    }

    pub fn is_control(self) -> bool {
        self.has(CONTROL)
    }

    pub fn codec(self) -> Codec {
        CODECS[self.codec_index()]
    }

    /// What the records' timestamp deltas count from.
    pub(super) fn base_timestamp(self) -> Timestamp {
        Timestamp(self.i64(BASE_TIMESTAMP))
    }

    pub(super) fn to_draft(self) -> Draft {
        Draft(*self.0)
    }

    fn codec_index(self) -> usize {
        usize::from(self.attributes() & CODEC_BITS)
    }

    fn has(self, attribute: u16) -> bool {
        self.attributes() & attribute != 0
    }

    fn attributes(self) -> u16 {
        u16::from_be_bytes(self.field(ATTRIBUTES))
    }

    fn i32(self, at: usize) -> i32 {
        i32::from_be_bytes(self.field(at))
    }

    fn i64(self, at: usize) -> i64 {
        i64::from_be_bytes(self.field(at))
    }

    #[inline]
    fn field<const N: usize>(self, at: usize) -> [u8; N] {
        *self.0[at..]
            .first_chunk()
            .expect("a field lies within the header")
    }
}

/// The CRC that a whole batch should carry.
pub(super) fn checksum(batch: &[u8]) -> u32 {
    // Several times as fast as `crc32c` where the processor has wide carry-less multiplication.
    crc_fast::crc32_iscsi(&batch[ATTRIBUTES..])
}

/// Gives a whole batch of simultaneous records another time, producer, epoch and first sequence.
/// `crc` makes its CRC from the header's part in it, so that the records need not be read.
pub fn restamp(
    batch: &mut [u8],
    time: Timestamp,
    producer: (ProducerId, i16, i32),
    crc: impl FnOnce(&[u8]) -> u32,
) {
    let mut draft = Header::trusted(batch).to_draft();
    draft.set_base_timestamp(time);
    draft.set_max_timestamp(time);
    draft.set_producer(Some(producer));
    draft.set(CRC, crc(&draft.0[ATTRIBUTES..]).to_be_bytes());
    batch[..HEADER_BYTES].copy_from_slice(&draft.0);
}

/// A header being written. Its length and CRC mean nothing until it is sealed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Draft([u8; HEADER_BYTES]);

impl Draft {
    /// The header of a batch with no records, timestamps, producer or leader epoch.
    pub fn new() -> Self {
        let mut draft = Self([0; HEADER_BYTES]);
        draft.0[MAGIC] = FORMAT;
        draft.set(LEADER_EPOCH, LeaderEpoch::to_wire(None).to_be_bytes());
        draft.set_base_timestamp(Timestamp::NONE);
        draft.set_max_timestamp(Timestamp::NONE);
        draft.set_producer(None);
        draft
    }

    pub fn header(&self) -> Header<'_> {
        Header(&self.0)
    }

    pub fn set_codec(&mut self, codec: Codec) {
        self.set_attribute(CODEC_BITS, false);
        self.set_attribute(codec as u16, true);
    }

    pub fn set_last_offset_delta(&mut self, delta: u32) {
        self.set(LAST_OFFSET_DELTA, delta.to_be_bytes());
    }

    pub fn set_record_count(&mut self, count: u32) {
        self.set(RECORD_COUNT, count.to_be_bytes());
    }

    pub fn set_base_timestamp(&mut self, timestamp: Timestamp) {
        self.set(BASE_TIMESTAMP, timestamp.0.to_be_bytes());
    }

    pub fn set_max_timestamp(&mut self, timestamp: Timestamp) {
        self.set(MAX_TIMESTAMP, timestamp.0.to_be_bytes());
    }

    /// Says whether the max timestamp stands for the timestamp of every record.
    pub fn mark_log_append_time(&mut self, on: bool) {
        self.set_attribute(LOG_APPEND_TIME, on);
    }

    /// Says whether the base timestamp is also the delete horizon.
    pub fn mark_delete_horizon(&mut self, on: bool) {
        self.set_attribute(DELETE_HORIZON, on);
    }

    pub fn mark_transactional(&mut self, on: bool) {
        self.set_attribute(TRANSACTIONAL, on);
    }

    pub fn mark_control(&mut self) {
        self.set_attribute(CONTROL, true);
    }

    /// Takes the producer's id, epoch and first sequence.
    pub fn set_producer(&mut self, producer: Option<(ProducerId, i16, i32)>) {
        let (id, epoch, first_sequence) =
            producer.map_or((-1, -1, -1), |(id, epoch, first)| (id.0, epoch, first));
        self.set(PRODUCER_ID, id.to_be_bytes());
        self.set(PRODUCER_EPOCH, epoch.to_be_bytes());
        self.set(FIRST_SEQUENCE, first_sequence.to_be_bytes());
    }

    /// Writes this header over the start of `batch`, with the length and CRC that fit the rest.
    pub fn seal(mut self, batch: &mut [u8]) {
        let size = i32::try_from(batch.len()).expect("a batch is smaller than 2 GiB");
        self.set(LENGTH, (size - UNCOUNTED_BYTES as i32).to_be_bytes());
        batch[..HEADER_BYTES].copy_from_slice(&self.0);
        let crc = checksum(batch);
        batch[CRC..ATTRIBUTES].copy_from_slice(&crc.to_be_bytes());
    }

    fn set_attribute(&mut self, bits: u16, on: bool) {
        let others = self.header().attributes() & !bits;
        let attributes = if on { others | bits } else { others };
        self.set(ATTRIBUTES, attributes.to_be_bytes());
    }

    fn set<const N: usize>(&mut self, at: usize, value: [u8; N]) {
        self.0[at..at + N].copy_from_slice(&value);
    }
}
