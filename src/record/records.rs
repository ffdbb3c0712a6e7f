//! The records inside a batch. Every number is a varint, and a length of -1 means null.
//!
//! ```text
//! length of the rest, attributes (one unused byte), timestamp delta, offset delta,
//! key length, key, value length, value,
//! header count, and for each header: key length, key, value length, value
//! ```

use std::iter;

use super::codec::{self, UNPACKED_BYTES_MAX};
use super::{Batch, Corrupt, Header, varint};
use crate::types::{Codec, Offset, Timestamp};

/// One record, borrowed from its batch.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    headers: &'a [u8],
    pub(super) content: &'a [u8],
}

impl<'a> Record<'a> {
    /// The headers in the producer's order. A key may repeat.
    pub fn headers(&self) -> impl Iterator<Item = RecordHeader<'a>> + Clone + use<'a> {
        let mut rest = self.headers;
        iter::from_fn(move || read_header(&mut rest))
    }

    /// The size of its key, its value and its headers, with their lengths.
    pub fn size(&self) -> usize {
        self.content.len()
    }
}

/// A key and value that an application attached to a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordHeader<'a> {
    /// Meant to be UTF-8, which Kafka does not check.
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

/// A batch's records, uncompressed.
#[derive(Debug)]
pub struct Records {
    batch: Batch,
    unpacked: Option<Vec<u8>>,
}

impl Batch {
    pub fn records(&self) -> Result<Records, Corrupt> {
        let header = self.header();
        // Like Kafka, do not look for a compressed stream in a batch with no records.
        let unpacked = (header.codec() != Codec::None && header.record_count() > 0)
            .then(|| {
                codec::unpack(
                    header.codec(),
                    self.payload(),
                    UNPACKED_BYTES_MAX,
                    <[u8]>::to_vec,
                )
            })
            .transpose()?;
        Ok(Records {
            batch: self.clone(),
            unpacked,
        })
    }
}

impl Records {
    pub fn size(&self) -> usize {
        self.unpacked
            .as_deref()
            .unwrap_or(self.batch.payload())
            .len()
    }

    /// The records in order, up to and including the first error.
    pub fn iter(&self) -> impl Iterator<Item = Result<Record<'_>, Corrupt>> {
        let header = self.batch.header();
        let mut left = header.record_count();
        let mut rest = match left {
            0 => &[],
            _ => self.unpacked.as_deref().unwrap_or(self.batch.payload()),
        };
        iter::from_fn(move || {
            if left == 0 && rest.is_empty() {
                return None;
            }
            let record = Encoded::read(&mut rest).and_then(|record| record.resolve(header));
            match record {
                Some(record) if left > 0 => {
                    left -= 1;
                    Some(Ok(record))
                }
                _ => {
                    (left, rest) = (0, &[]);
                    Some(Err(Corrupt::Records))
                }
            }
        })
    }
}

/// A well-formed record, with its offset and timestamp still relative to its batch.
pub(super) struct Encoded<'a> {
    pub timestamp_delta: i64,
    pub offset_delta: i32,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    headers: &'a [u8],
    /// Everything from the key's length on, which is the same in any batch.
    pub content: &'a [u8],
}

impl<'a> Encoded<'a> {
    /// Takes one record off `input`. Always inlined, so that each caller computes only the fields
    /// that it uses and keeps them in registers.
    #[inline(always)]
    pub fn read(input: &mut &'a [u8]) -> Option<Self> {
        let (_attributes, mut rest) = read_nullable(input)??.split_first()?;
        let timestamp_delta = varint::read_i64(&mut rest)?;
        let offset_delta = varint::read_i32(&mut rest)?;
        let content = rest;
        let key = read_nullable(&mut rest)?;
        let value = read_nullable(&mut rest)?;
        let header_count = u32::try_from(varint::read_i32(&mut rest)?).ok()?;
        let headers = rest;
        for _ in 0..header_count {
            read_header(&mut rest)?;
        }
        rest.is_empty().then_some(Self {
            timestamp_delta,
            offset_delta,
            key,
            value,
            headers,
            content,
        })
    }

    /// The size of its key, its value and its headers, without their lengths.
    pub fn data_bytes(&self) -> usize {
        let (length, mut rest) = (
            |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len),
            self.headers,
        );
        let headers = iter::from_fn(|| read_header(&mut rest));
        let header_bytes: usize = headers.map(|it| it.key.len() + length(it.value)).sum();
        length(self.key) + length(self.value) + header_bytes
    }

    /// The producer's timestamp. It wraps as it does in the consumers that will compute it.
    #[inline(always)]
    pub fn timestamp(&self, base: Timestamp) -> Timestamp {
        Timestamp(base.0.wrapping_add(self.timestamp_delta))
    }

    #[inline]
    fn resolve(self, header: Header<'_>) -> Option<Record<'a>> {
        let delta = u64::try_from(self.offset_delta).ok()?;
        (delta < header.offset_count()).then(|| Record {
            offset: header.base_offset() + delta,
            timestamp: header
                .log_append_time()
                .unwrap_or(self.timestamp(header.base_timestamp())),
            key: self.key,
            value: self.value,
            headers: self.headers,
            content: self.content,
        })
    }
}

#[inline(always)]
fn read_header<'a>(input: &mut &'a [u8]) -> Option<RecordHeader<'a>> {
    Some(RecordHeader {
        key: read_nullable(input)??,
        value: read_nullable(input)?,
    })
}

/// The outer `None` is malformed input and the inner one is null.
#[inline(always)]
fn read_nullable<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match varint::read_i32(input)? {
        -1 => Some(None),
        length => input.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

/// Writes a record up to its content, of which `content_bytes` must follow.
pub(super) fn write_start(
    out: &mut Vec<u8>,
    timestamp_delta: i64,
    offset_delta: u32,
    content_bytes: usize,
) {
    let offset_delta = i64::from(offset_delta);
    let length = 1 + varint::size(timestamp_delta) + varint::size(offset_delta) + content_bytes;
    out.reserve(varint::size(length as i64) + length);
    varint::write(out, length as i64);
    out.push(0);
    varint::write(out, timestamp_delta);
    varint::write(out, offset_delta);
}

/// Writes a record with the content of an existing one.
pub(super) fn write_copy(
    out: &mut Vec<u8>,
    timestamp_delta: i64,
    offset_delta: u32,
    content: &[u8],
) {
    write_start(out, timestamp_delta, offset_delta, content.len());
    out.extend_from_slice(content);
}
