//! Decodes frames at a bounded cost.
//!
//! A list item may take one byte in a frame and a hundred in memory, so a limit on the frame's size
//! is not enough. Each number or length that is read also counts against a budget, and no list may
//! claim more items than the budget has left. The contents of strings and records are free, since
//! they stay slices of the frame.

use std::ops::Range;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{self, ResponseHeader};
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};
use kafka_protocol::protocol::{Decodable, HeaderVersion, StrBytes};

use super::{Api, Error, LENGTH_BYTES};

/// Enough to produce to, fetch from or commit 100,000 partitions at once.
pub(super) const REQUEST_FIELDS_MAX: usize = 1 << 20;
/// Metadata spends some 16 fields on each partition of the whole cluster.
const RESPONSE_FIELDS_MAX: usize = 1 << 23;
/// Headers have a handful of fields, and no tagged ones have been defined.
const HEADER_FIELDS_MAX: usize = 1 << 10;

/// Checks the length that precedes a frame, before anything is allocated for it.
pub fn frame_length(prefix: [u8; LENGTH_BYTES], bytes_max: usize) -> Result<usize, Error> {
    let length = i32::from_be_bytes(prefix);
    usize::try_from(length)
        .ok()
        .filter(|&length| length <= bytes_max)
        .ok_or(Error::FrameLength { length, bytes_max })
}

/// The header of a request for a version of an API that is served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestHeader {
    pub api: Api,
    pub version: i16,
    pub correlation_id: i32,
    /// Empty if the client sent none. A slice of the frame: copy it to keep it.
    pub client_id: StrBytes,
}

/// Takes the header off a request frame, whose length is already gone.
pub fn decode_request_header(frame: &mut Bytes) -> Result<RequestHeader, Error> {
    // These three come first in every version of the header, so they say which one this is.
    let Some(mut start) = frame.get(..8) else {
        return Err(Error::Malformed(anyhow::anyhow!(
            "the frame is shorter than a header"
        )));
    };
    let (key, version, correlation_id) = (start.get_i16(), start.get_i16(), start.get_i32());
    let api = Api::from_key(key).ok_or(Error::UnknownApi(key))?;
    if !api.versions().contains(&version) {
        return Err(Error::UnsupportedVersion {
            api,
            version,
            correlation_id,
        });
    }
    let header_version = api.api_key().request_header_version(version);
    let (header, _): (messages::RequestHeader, _) =
        decode_within(frame, header_version, HEADER_FIELDS_MAX)?;
    Ok(RequestHeader {
        api,
        version,
        correlation_id,
        client_id: header.client_id.unwrap_or_default(),
    })
}

/// Decodes the body of a request, or a structure that a client nested in one. Like Kafka, it
/// ignores any bytes that are left over.
pub fn decode<T: Decodable>(body: &mut Bytes, version: i16) -> Result<T, Error> {
    Ok(decode_within(body, version, REQUEST_FIELDS_MAX)?.0)
}

/// As [`decode`], within `fields_max` too, and with the number of fields that it read.
pub fn decode_counted<T: Decodable>(
    body: &mut Bytes,
    version: i16,
    fields_max: usize,
) -> Result<(T, usize), Error> {
    decode_within(body, version, fields_max.min(REQUEST_FIELDS_MAX))
}

/// Decodes a response frame, whose length is already gone, into its correlation id and its body.
pub fn decode_response<T: Decodable + HeaderVersion>(
    mut frame: Bytes,
    version: i16,
) -> Result<(i32, T), Error> {
    let (header, _): (ResponseHeader, _) =
        decode_within(&mut frame, T::header_version(version), HEADER_FIELDS_MAX)?;
    let (body, _) = decode_within(&mut frame, version, RESPONSE_FIELDS_MAX)?;
    Ok((header.correlation_id, body))
}

fn decode_within<T: Decodable>(
    bytes: &mut Bytes,
    version: i16,
    fields_max: usize,
) -> Result<(T, usize), Error> {
    let mut budgeted = Budgeted {
        bytes,
        fields_left: fields_max,
    };
    let decoded = T::decode(&mut budgeted, version).map_err(|error| {
        if budgeted.fields_left < size_of::<u128>().min(budgeted.bytes.len()) {
            Error::TooManyFields(fields_max)
        } else {
            Error::Malformed(error)
        }
    })?;
    Ok((decoded, fields_max - budgeted.fields_left))
}

/// Looks no longer than its budget. kafka-protocol checks each read, and each list's length before
/// it reserves room, against `remaining`.
struct Budgeted<'a> {
    bytes: &'a mut Bytes,
    fields_left: usize,
}

impl Buf for Budgeted<'_> {
    #[inline]
    fn remaining(&self) -> usize {
        self.bytes.len().min(self.fields_left)
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        &self.bytes[..self.remaining()]
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        self.fields_left = self.fields_left.saturating_sub(1);
        self.bytes.advance(count);
    }
}

impl ByteBuf for Budgeted<'_> {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.peek_bytes(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.get_bytes(size)
    }

    #[inline]
    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        self.bytes.try_get_bytes(size)
    }
}
