//! One LZ4 frame of independent blocks. Numbers are little-endian, and checksums are XXH32.
//!
//! ```text
//! magic, flags, block size code, [content size], descriptor checksum,
//! for each block: length, data, [checksum]; then length 0, [content checksum]
//! ```
//!
//! The frame is walked here because the library's reader allocates buffers of the declared block
//! size, up to 4 MiB, for every frame, and copies each block in and out of them.

use std::io::{self, Write};

use lz4_flex::block::{DecompressError, decompress_into};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use super::{Failure, Output, require, take, take_array};

const MAGIC: u32 = 0x184d_2204;

/// Version 1, independent blocks, no dictionary: Java's consumer reads nothing else.
const REQUIRED_FLAGS: u8 = 0x60;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;

/// Set in the length of a block that is not compressed.
const STORED: u32 = 1 << 31;

pub fn unpack(mut rest: &[u8], output: &mut Output<'_>) -> Result<(), Failure> {
    require(take_u32(&mut rest)? == MAGIC)?;
    let descriptor = rest;
    let [flags, size_code] = take_array(&mut rest)?;
    require(flags & !(BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM) == REQUIRED_FLAGS)?;
    require(matches!(size_code, 0x40 | 0x50 | 0x60 | 0x70))?;
    let block_bytes_max = 1 << (8 + 2 * (size_code >> 4));
    let content_size = (flags & CONTENT_SIZE != 0)
        .then(|| take_array(&mut rest).map(u64::from_le_bytes))
        .transpose()?;
    let descriptor = &descriptor[..descriptor.len() - rest.len()];
    require(take_array(&mut rest)? == [(checksum(descriptor) >> 8) as u8])?;

    loop {
        let length = take_u32(&mut rest)?;
        if length == 0 {
            break;
        }
        let block = take(&mut rest, (length & !STORED) as usize)?;
        // Java would take an empty stored block for the end of the frame.
        require((1..=block_bytes_max).contains(&block.len()))?;
        if flags & BLOCK_CHECKSUMS != 0 {
            require(take_u32(&mut rest)? == checksum(block))?;
        }
        if length & STORED != 0 {
            output.claim(block.len())?.copy_from_slice(block);
        } else {
            unpack_block(block, block_bytes_max, output)?;
        }
    }

    if flags & CONTENT_CHECKSUM != 0 {
        require(take_u32(&mut rest)? == checksum(output.filled()))?;
    }
    require(content_size.is_none_or(|size| size == output.filled().len() as u64))?;
    require(rest.is_empty())
}

fn unpack_block(block: &[u8], bytes_max: usize, output: &mut Output<'_>) -> Result<(), Failure> {
    loop {
        let room = output.room();
        let usable = room.len().min(bytes_max);
        match decompress_into(block, &mut room[..usable]) {
            Ok(bytes) => {
                output.advance(bytes);
                return Ok(());
            }
            Err(DecompressError::OutputTooSmall { .. }) if usable < bytes_max => output.grow()?,
            Err(_) => return Err(Failure::Malformed),
        }
    }
}

fn take_u32(input: &mut &[u8]) -> Result<u32, Failure> {
    take_array(input).map(u32::from_le_bytes)
}

fn checksum(bytes: &[u8]) -> u32 {
    XxHash32::oneshot(0, bytes)
}

pub fn pack(records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let frame = FrameInfo::new()
        .block_size(BlockSize::Max64KB)
        .block_mode(BlockMode::Independent);
    let mut encoder = FrameEncoder::with_frame_info(frame, out);
    encoder.write_all(records)?;
    Ok(encoder.try_finish()?)
}
