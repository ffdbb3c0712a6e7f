//! The four compression codecs, framed as Kafka's clients frame them.
//!
//! Each thread unpacks into one buffer that it keeps. The buffer grows as output is produced, up to
//! a limit, and never to a size that the input merely declares.

mod gzip;
mod lz4;
mod snappy;
mod zstd;

use std::cell::RefCell;

use parking_lot::{Mutex, MutexGuard};

use super::Corrupt;
use crate::types::Codec;

/// The most that any batch's records may unpack to.
pub const UNPACKED_BYTES_MAX: usize = 128 << 20;

const BUFFER_BYTES_MIN: usize = 64 << 10;

/// A buffer that has grown beyond this is freed after use.
const BUFFER_BYTES_KEPT: usize = 4 << 20;

/// Held while a buffer is larger than that, so that one thread at a time has such a buffer.
static LARGE: Mutex<()> = Mutex::new(());

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Calls `read` with the uncompressed form of `packed`. It must not unpack anything itself.
pub fn unpack<T>(
    codec: Codec,
    packed: &[u8],
    limit_bytes: usize,
    read: impl FnOnce(&[u8]) -> T,
) -> Result<T, Corrupt> {
    let decode = match codec {
        Codec::None => return Ok(read(packed)),
        Codec::Gzip => gzip::unpack,
        Codec::Snappy => snappy::unpack,
        Codec::Lz4 => lz4::unpack,
        Codec::Zstd => zstd::unpack,
    };
    BUFFER.with_borrow_mut(|buffer| {
        let mut output = Output {
            buffer,
            filled: 0,
            limit_bytes,
            large: None,
        };
        let outcome = match decode(packed, &mut output) {
            Ok(()) => Ok(read(output.filled())),
            Err(Failure::Malformed) => Err(Corrupt::Compression(codec)),
            Err(Failure::Oversized) => Err(Corrupt::Oversized { limit_bytes }),
        };
        if output.large.is_some() {
            *output.buffer = Vec::new();
        }
        outcome
    })
}

/// Appends the compressed form of `records` to `out`.
pub fn pack(codec: Codec, records: &[u8], out: &mut Vec<u8>) {
    match codec {
        Codec::None => return out.extend_from_slice(records),
        Codec::Gzip => gzip::pack(records, out),
        Codec::Snappy => snappy::pack(records, out),
        Codec::Lz4 => lz4::pack(records, out),
        Codec::Zstd => zstd::pack(records, out),
    }
    .expect("compressing into memory does not fail");
}

enum Failure {
    Malformed,
    Oversized,
}

/// Where a decoder writes. The buffer stays initialised to its full length, so reuse costs nothing.
struct Output<'a> {
    buffer: &'a mut Vec<u8>,
    filled: usize,
    limit_bytes: usize,
    large: Option<MutexGuard<'static, ()>>,
}

impl Output<'_> {
    fn filled(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }

    fn room(&mut self) -> &mut [u8] {
        let end = self.buffer.len().min(self.limit_bytes);
        &mut self.buffer[self.filled..end]
    }

    fn advance(&mut self, bytes: usize) {
        self.filled += bytes;
    }

    /// Doubles the buffer, so that a decoder that starts over each time still does linear work.
    fn grow(&mut self) -> Result<(), Failure> {
        let size = self.buffer.len();
        if size >= self.limit_bytes {
            return Err(Failure::Oversized);
        }
        let grown = (size * 2).max(BUFFER_BYTES_MIN).min(self.limit_bytes);
        if grown > BUFFER_BYTES_KEPT {
            self.large.get_or_insert_with(|| LARGE.lock());
        }
        self.buffer.reserve_exact(grown - size);
        self.buffer.resize(grown, 0);
        Ok(())
    }

    /// The next `bytes` of room, counted as filled.
    fn claim(&mut self, bytes: usize) -> Result<&mut [u8], Failure> {
        if bytes > self.limit_bytes - self.filled {
            return Err(Failure::Oversized);
        }
        while self.room().len() < bytes {
            self.grow()?;
        }
        self.advance(bytes);
        Ok(&mut self.buffer[self.filled - bytes..self.filled])
    }
}

fn take<'a>(input: &mut &'a [u8], bytes: usize) -> Result<&'a [u8], Failure> {
    input.split_off(..bytes).ok_or(Failure::Malformed)
}

fn take_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Failure> {
    let (array, rest) = input.split_first_chunk().ok_or(Failure::Malformed)?;
    *input = rest;
    Ok(*array)
}

fn require(holds: bool) -> Result<(), Failure> {
    holds.then_some(()).ok_or(Failure::Malformed)
}
