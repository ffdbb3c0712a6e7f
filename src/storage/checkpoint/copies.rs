//! A checkpoint's file holds it twice, since no log on the node can be opened without it.
//!
//! ```text
//! copy  length: u64   CRC-32C: u32   that many bytes of postcard   zeros up to a block's end
//! ```
//!
//! Numbers are little-endian, and the CRC starts from the checkpoint's number. The second copy
//! begins at the file's middle, so the two share no block and neither is needed to find the other.
//! The file gets its name only once it is synced, so a bad copy is damaged, never torn.

use std::io;

use bytes::{Buf, BufMut};

use super::Checkpoint;
use crate::env::{BLOCK_BYTES, Disk, File, Mode, replace_file_with};
use crate::storage::error::{Fault, OpenError, if_present};
use crate::storage::layout::{CHECKPOINTS, numbered};

const HEADER_BYTES: usize = 12;

pub struct Stored {
    pub checkpoint: Checkpoint,
    /// The size of one copy.
    pub bytes: u64,
    pub has_both_copies: bool,
}

/// Stores checkpoint `number` durably, and returns the size of one copy.
pub fn write(disk: &dyn Disk, number: u64, checkpoint: &Checkpoint) -> Result<u64, Fault> {
    let mut copy = postcard::to_extend(checkpoint, vec![0; HEADER_BYTES]).expect("a Vec grows");
    let (mut header, content) = copy.split_at_mut(HEADER_BYTES);
    header.put_u64_le(content.len() as u64);
    header.put_u32_le(checksum(number, content));
    copy.resize(copy.len().next_multiple_of(BLOCK_BYTES as usize), 0);
    replace_file_with(disk, &numbered(CHECKPOINTS, number), &[&copy, &copy])?;
    Ok(copy.len() as u64)
}

pub fn read(disk: &dyn Disk, number: u64) -> Result<Stored, OpenError> {
    let path = numbered(CHECKPOINTS, number);
    let damaged = |problem| OpenError::Damaged(format!("{} {problem}", path.display()));
    let file = if_present(disk.open(&path, Mode::Read))?.ok_or_else(|| damaged("is missing"))?;
    let bytes = file.size()? / 2;
    let (mut checkpoint, mut good_copies, mut read_error) = (None, 0, None);
    for position in [0, bytes] {
        match read_copy(&*file, position, number) {
            Ok(Some(content)) => {
                good_copies += 1;
                checkpoint = checkpoint.or_else(|| postcard::from_bytes(&content).ok());
            }
            Ok(None) => {}
            // A bad sector is damage like any other, if the other copy can be read.
            Err(error) => read_error = Some(error),
        }
    }
    let Some(checkpoint) = checkpoint else {
        let otherwise = damaged("fails its checksum, in both its copies");
        return Err(read_error.map_or(otherwise, OpenError::from));
    };
    let has_both_copies = good_copies == 2;
    if !has_both_copies {
        tracing::warn!(path = %path.display(), "a checkpoint is damaged: using its other copy");
    }
    Ok(Stored {
        checkpoint,
        bytes,
        has_both_copies,
    })
}

fn read_copy(file: &dyn File, position: u64, number: u64) -> io::Result<Option<Vec<u8>>> {
    let mut header = [0; HEADER_BYTES];
    file.read_at(&mut header, position)?;
    let mut fields = &header[..];
    let (length, crc) = (fields.get_u64_le(), fields.get_u32_le());
    let start = position + HEADER_BYTES as u64;
    if length > file.size()?.saturating_sub(start) {
        return Ok(None);
    }
    let mut content = vec![0; length as usize];
    file.read_at(&mut content, start)?;
    Ok((checksum(number, &content) == crc).then_some(content))
}

fn checksum(number: u64, content: &[u8]) -> u32 {
    crc32c::crc32c_append(number as u32, content)
}
