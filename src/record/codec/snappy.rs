//! Snappy, in the two forms that clients send: one raw block (librdkafka), or the stream of the
//! xerial library (Java), which is a header and then raw blocks, each after its length.

use std::io;

use snap::raw::{Decoder, Encoder, decompress_len};

use super::{Failure, Output, require, take, take_array};

const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The stream's version and the oldest that can read it.
const XERIAL_VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
const XERIAL_BLOCK_BYTES: usize = 32 << 10;

/// Snappy's densest element spends 3 bytes on 64.
const EXPANSION_MAX: usize = 22;

pub fn unpack(packed: &[u8], output: &mut Output<'_>) -> Result<(), Failure> {
    let Some(mut rest) = packed.strip_prefix(XERIAL_MAGIC) else {
        return unpack_block(packed, output);
    };
    // Of the two versions, Java's reader checks only that the first is at least 1.
    require(i32::from_be_bytes(take_array(&mut rest)?) >= 1)?;
    take(&mut rest, 4)?;
    while !rest.is_empty() {
        let length = u32::from_be_bytes(take_array(&mut rest)?);
        unpack_block(take(&mut rest, length as usize)?, output)?;
    }
    Ok(())
}

fn unpack_block(block: &[u8], output: &mut Output<'_>) -> Result<(), Failure> {
    let declared = decompress_len(block).map_err(|_| Failure::Malformed)?;
    require(declared / EXPANSION_MAX <= block.len())?;
    require(
        Decoder::new()
            .decompress(block, output.claim(declared)?)
            .is_ok(),
    )
}

pub fn pack(records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    out.extend_from_slice(XERIAL_MAGIC);
    out.extend_from_slice(&XERIAL_VERSIONS);
    let mut encoder = Encoder::new();
    for chunk in records.chunks(XERIAL_BLOCK_BYTES) {
        let block = encoder.compress_vec(chunk)?;
        out.extend_from_slice(&(block.len() as u32).to_be_bytes());
        out.extend_from_slice(&block);
    }
    Ok(())
}
