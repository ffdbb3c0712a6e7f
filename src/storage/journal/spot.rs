//! Where the next round goes, and what must be found there even if that round was never written.
//!
//! No later round vouches for the last one, so its loss looks like a crash before it. But a crash
//! leaves each sector as it was or as it was being written. So the round before, or the checkpoint,
//! says what the spot already held, durably, and anything that is neither is damage:
//!
//! - No block of a round is blank, and nor is one of a filled file. A file system shows zeros after
//!   a power cut only where nothing was ever synced, and nothing is claimed of such a block.
//! - A file's first round names a checkpoint, and a later one each time the file is used again.

use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::round::{HEADER_BYTES, Header};
use crate::env::{BLOCK_BYTES, File};

/// The least that a disk writes whole or not at all.
const SECTOR_BYTES: usize = 512;

/// What one of the journal's files holds, durably.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    /// No block before this is blank.
    pub filled_bytes: u64,
    /// The checkpoint that its first round names. Zero if it starts with none.
    pub opened_after: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spot {
    pub slot: u64,
    pub position: u64,
    pub held: Held,
}

impl Spot {
    /// What no crash could have left here, in `file`, or in the round of `behind_bytes` that ends here.
    pub fn flaw(&self, file: &dyn File, behind_bytes: u64) -> io::Result<Option<String>> {
        let Self {
            slot,
            position,
            held,
        } = *self;
        let header = Header::at(file, position)?;
        // A round that cannot be read may have lost its table to zeros.
        let ahead_bytes = HEADER_BYTES + header.as_ref().map_or(0, |header| header.table_bytes);
        let end = (held.filled_bytes).min(position.saturating_add(ahead_bytes as u64));
        if let Some(at) = first_blank(file, position.saturating_sub(behind_bytes)..end)? {
            return Ok(Some(format!("journal/{slot} is zeroed at byte {at}")));
        }
        let opened_after = header.map_or(0, |header| header.place.checkpoint);
        Ok((position == 0 && opened_after < held.opened_after).then(|| outdated(slot)))
    }
}

pub fn outdated(slot: u64) -> String {
    format!("journal/{slot} is an older copy, or has been written over")
}

/// Whether the block that `bytes` start with is blank. Its first sector decides, since a torn
/// write can join the zeros of one sector to those that another had before.
pub fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().take(SECTOR_BYTES).all(|byte| *byte == 0)
}

/// A block past the file's end counts as blank.
pub fn first_blank(file: &dyn File, blocks: Range<u64>) -> io::Result<Option<u64>> {
    let mut sector = [0; SECTOR_BYTES];
    for position in blocks.step_by(BLOCK_BYTES as usize) {
        let read = file.read_at(&mut sector, position)?;
        if is_blank(&sector[..read]) {
            return Ok(Some(position));
        }
    }
    Ok(None)
}
