//! Zstandard frames, which need not declare their content size.
//!
//! A frame is decoded in one call, straight into the output. The streaming decoder would allocate
//! a window of the sender's choosing and copy everything through it.

use std::cell::RefCell;
use std::io;

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{self, DCtx};

use super::{Failure, Output, require, take};

/// The library returns its error codes negated.
const NO_ROOM: usize = (ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();

const SINGLE_SEGMENT: u8 = 0x20;
/// The descriptor of a 128 MiB window. Consumers decode as a stream, and refuse a larger one.
const WINDOW_MAX: u8 = 17 << 3;

thread_local! {
    static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub fn unpack(mut rest: &[u8], output: &mut Output<'_>) -> Result<(), Failure> {
    while !rest.is_empty() {
        let size = zstd_safe::find_frame_compressed_size(rest).map_err(|_| Failure::Malformed)?;
        let frame = take(&mut rest, size)?;
        if let [0x28, 0xb5, 0x2f, 0xfd, flags, window, ..] = *frame {
            require(flags & SINGLE_SEGMENT != 0 || window <= WINDOW_MAX)?;
        }
        unpack_frame(frame, output)?;
    }
    Ok(())
}

fn unpack_frame(frame: &[u8], output: &mut Output<'_>) -> Result<(), Failure> {
    loop {
        match CONTEXT.with_borrow_mut(|context| context.decompress(output.room(), frame)) {
            Ok(bytes) => {
                output.advance(bytes);
                return Ok(());
            }
            Err(NO_ROOM) => output.grow()?,
            Err(_) => return Err(Failure::Malformed),
        }
    }
}

pub fn pack(records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    out.extend_from_slice(&zstd::bulk::compress(
        records,
        zstd::DEFAULT_COMPRESSION_LEVEL,
    )?);
    Ok(())
}
