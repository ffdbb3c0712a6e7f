//! The node's one journal: numbered rounds in a few recycled files.

mod files;
mod round;
mod scan;

use bytes::Bytes;

pub use files::{Files, provide};
pub use round::{Append, Change, Entry, extend_digest};
pub use scan::{StoredRound, scan};

use super::error::Fault;
use super::log::LogId;
use crate::env::{BLOCK_BYTES, Disk, File, Page, PagePool};

/// A round is copied to the disk through a buffer of at most this size.
const BUFFER_BYTES_MAX: usize = 2 << 20;

/// The rounds of one run of the process. Those of earlier runs fail its random salt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Generation(pub u64);

struct OpenFile {
    slot: u64,
    file: Box<dyn File>,
    position: u64,
}

/// The writing end.
pub struct Journal {
    generation: Generation,
    next_round: u64,
    current: Option<OpenFile>,
    /// Chosen before the round that fills `current`, so that this round vouches for it.
    next: Option<OpenFile>,
    /// The logs in the last round.
    previous: Vec<LogId>,
    /// The newest checkpoint, so that recovery notices if it has gone missing.
    pub checkpoint: u64,
    /// The one that the last round names.
    vouched_for: u64,
}

/// A round that is on disk, and that the next must not overwrite.
pub struct Written {
    bytes: u64,
    logs: Vec<LogId>,
}

impl Journal {
    pub fn new(generation: Generation, checkpoint: u64) -> Self {
        Self {
            generation,
            next_round: 0,
            current: None,
            next: None,
            previous: Vec::new(),
            checkpoint,
            vouched_for: checkpoint,
        }
    }

    pub fn generation(&self) -> Generation {
        self.generation
    }

    pub fn next_round(&self) -> u64 {
        self.next_round
    }

    /// Whether a round follows the last change and the last checkpoint, so that the loss of
    /// either cannot pass for a crash before it was written.
    pub fn is_sealed(&self) -> bool {
        self.previous.is_empty() && self.vouched_for == self.checkpoint
    }

    /// Writes and syncs a round. Until [`Journal::advance`], another can take its place.
    pub fn write(
        &mut self,
        disk: &dyn Disk,
        files: &Files,
        pool: &PagePool,
        entries: &[Entry],
        payload: &[Bytes],
    ) -> Result<Written, Fault> {
        let current = match &mut self.current {
            Some(current) => current,
            none => none.insert(OpenFile::take(disk, files)?),
        };
        let payload_bytes: usize = payload.iter().map(Bytes::len).sum();
        let encode = || {
            let place = round::Place {
                generation: self.generation,
                number: self.next_round,
                checkpoint: self.checkpoint,
            };
            let head = round::encode(place, &files.sizes(), &self.previous, entries);
            let bytes = (head.len() + payload_bytes) as u64;
            (head, bytes.next_multiple_of(BLOCK_BYTES))
        };
        let (mut head, mut bytes) = encode();
        if self.next.is_none() && current.position + bytes >= files.size_of(current.slot) {
            self.next = Some(OpenFile::take(disk, files)?);
            (head, bytes) = encode();
        }

        // One of two sizes, so that the buffer is in the cache and a quiet node needs no large one.
        let buffer = pool.take(if bytes > BLOCK_BYTES {
            BUFFER_BYTES_MAX
        } else {
            0
        });
        let pieces = [&head[..]]
            .into_iter()
            .chain(payload.iter().map(|p| &p[..]));
        current.write(buffer, pieces)?;
        current.file.sync().map_err(Fault::Sync)?;

        let mut logs: Vec<LogId> = entries.iter().map(|entry| entry.log).collect();
        logs.dedup();
        Ok(Written { bytes, logs })
    }

    /// Moves past a round, and returns its size.
    pub fn advance(&mut self, files: &Files, written: Written) -> u64 {
        let current = self.current.as_mut().expect("a round was written");
        current.position += written.bytes;
        if let Some(next) = self.next.take() {
            files.retire(std::mem::replace(current, next).slot, self.next_round);
        }
        self.next_round += 1;
        self.previous = written.logs;
        self.vouched_for = self.checkpoint;
        written.bytes
    }
}

impl OpenFile {
    fn take(disk: &dyn Disk, files: &Files) -> Result<Self, Fault> {
        let (slot, file) = files.take(disk)?;
        Ok(Self {
            slot,
            file,
            position: 0,
        })
    }

    /// Writes `pieces` end to end, padded to a block.
    fn write<'a>(
        &self,
        mut buffer: Page,
        pieces: impl Iterator<Item = &'a [u8]>,
    ) -> std::io::Result<()> {
        let (mut position, mut filled) = (self.position, 0);
        for mut piece in pieces {
            while !piece.is_empty() {
                if filled == buffer.len() {
                    self.file.write_at(&buffer, position)?;
                    (position, filled) = (position + filled as u64, 0);
                }
                let (fits, rest) = piece.split_at(piece.len().min(buffer.len() - filled));
                buffer[filled..filled + fits.len()].copy_from_slice(fits);
                (filled, piece) = (filled + fits.len(), rest);
            }
        }
        let padded = filled.next_multiple_of(BLOCK_BYTES as usize);
        buffer[filled..padded].fill(0);
        self.file.write_at(&buffer[..padded], position)
    }
}
