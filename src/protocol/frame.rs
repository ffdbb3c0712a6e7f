//! Encoded messages, ready for a socket.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::iter;

use anyhow::Context;
use bytes::{Buf, Bytes};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request, StrBytes};

use super::{Error, LENGTH_BYTES};

/// A piece of this size is a whole page of a tail, or a fair part of a read from a file.
const PINNING_BYTES_MAX: usize = 256 << 10;

/// A message with its length and header, to be written through [`Buf`].
///
/// Most are one piece. A fetch response is many, so that its records need not be copied.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// Empty only once everything is written.
    current: Bytes,
    later: VecDeque<Bytes>,
    remaining: usize,
}

impl Frame {
    /// Copies the short pieces, each of which may keep a far larger buffer alive.
    pub fn unpin(&mut self) {
        let pieces = iter::once(&mut self.current).chain(&mut self.later);
        for piece in pieces.filter(|piece| piece.len() < PINNING_BYTES_MAX) {
            *piece = Bytes::copy_from_slice(piece);
        }
    }

    /// Adds a piece at the end.
    pub(super) fn push(&mut self, piece: Bytes) {
        self.remaining += piece.len();
        if self.current.is_empty() {
            self.current = piece;
        } else if !piece.is_empty() {
            self.later.push_back(piece);
        }
    }
}

impl Buf for Frame {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        &self.current
    }

    fn chunks_vectored<'a>(&'a self, slots: &mut [IoSlice<'a>]) -> usize {
        let pieces = iter::once(&self.current).chain(&self.later);
        let mut filled = 0;
        for (slot, piece) in slots
            .iter_mut()
            .zip(pieces.filter(|piece| !piece.is_empty()))
        {
            *slot = IoSlice::new(piece);
            filled += 1;
        }
        filled
    }

    fn advance(&mut self, mut count: usize) {
        self.remaining = self
            .remaining
            .checked_sub(count)
            .expect("advanced past the frame's end");
        while count >= self.current.len() {
            count -= self.current.len();
            self.current = self.later.pop_front().unwrap_or_default();
            if self.current.is_empty() {
                return;
            }
        }
        self.current.advance(count);
    }
}

pub fn encode_response<T: Encodable + HeaderVersion>(
    correlation_id: i32,
    version: i16,
    response: &T,
) -> Result<Frame, Error> {
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    encode(&header, T::header_version(version), response, version).map_err(Error::Unencodable)
}

pub fn encode_request<T: Request>(
    correlation_id: i32,
    version: i16,
    client_id: &StrBytes,
    request: &T,
) -> Result<Frame, Error> {
    let header = RequestHeader::default()
        .with_request_api_key(T::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(client_id.clone()));
    encode(&header, T::header_version(version), request, version).map_err(Error::Unencodable)
}

/// A SASL token with its length and no header, as it travels after a handshake in v0.
pub fn encode_token(token: &[u8]) -> Result<Frame, Error> {
    let prefix = length_prefix(token.len()).map_err(Error::Unencodable)?;
    let mut frame = Frame::default();
    frame.push([&prefix[..], token].concat().into());
    Ok(frame)
}

fn encode(
    header: &impl Encodable,
    header_version: i16,
    body: &impl Encodable,
    version: i16,
) -> anyhow::Result<Frame> {
    let length = header.compute_size(header_version)? + body.compute_size(version)?;
    let prefix = length_prefix(length)?;
    // A vector that is exactly full becomes `Bytes` without a second allocation.
    let mut bytes = Vec::with_capacity(LENGTH_BYTES + length);
    bytes.extend_from_slice(&prefix);
    header.encode(&mut bytes, header_version)?;
    body.encode(&mut bytes, version)?;
    let mut frame = Frame::default();
    frame.push(bytes.into());
    Ok(frame)
}

pub(super) fn length_prefix(length: usize) -> anyhow::Result<[u8; LENGTH_BYTES]> {
    Ok(i32::try_from(length)
        .context("a frame must be smaller than 2 GiB")?
        .to_be_bytes())
}
