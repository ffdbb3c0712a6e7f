//! The node's one journal: numbered rounds in a few recycled files.

mod files;
mod round;
mod scan;
mod spot;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use files::{Files, provide};
pub use round::{Append, Change, Entry, extend_digest};
pub use scan::{StoredRound, scan};
use spot::Spot;

use super::error::Fault;
use super::log::LogId;
use crate::env::{BLOCK_BYTES, Disk, File, Page, PagePool};

/// A round is copied to the disk through a buffer of at most this size.
const BUFFER_BYTES_MAX: usize = 2 << 20;

/// The rounds of one run of the process. Those of earlier runs fail its random salt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generation(pub u64);

/// What a checkpoint records of the journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    generation: Generation,
    /// Replay starts at this round.
    pub first_round: u64,
    /// Where that goes.
    spot: Spot,
    /// The node stopped cleanly, so there is nothing to replay.
    pub stopped: bool,
    /// The size that each file has, at least.
    files: Vec<u64>,
    /// How much of each is filled.
    filled_bytes: Vec<u64>,
}

struct OpenFile {
    file: Box<dyn File>,
    spot: Spot,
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

    /// Where replay would start, if a checkpoint held all the rounds so far.
    pub fn start(&mut self, disk: &dyn Disk, files: &Files, stopped: bool) -> Result<Start, Fault> {
        Ok(Start {
            generation: self.generation,
            first_round: self.next_round,
            spot: OpenFile::or_take(&mut self.current, disk, files)?.spot,
            stopped,
            files: files.sizes().to_vec(),
            filled_bytes: files.filled_bytes(),
        })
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
        let current = OpenFile::or_take(&mut self.current, disk, files)?;
        let spot = current.spot;
        let payload_bytes: usize = payload.iter().map(Bytes::len).sum();
        let encode = |next: &Option<OpenFile>| {
            let place = round::Place {
                generation: self.generation,
                number: self.next_round,
                checkpoint: self.checkpoint,
            };
            let table = round::TableRef {
                files: &files.sizes(),
                filled_bytes: spot.held.filled_bytes,
                next: next.as_ref().map(|next| next.spot),
                previous: &self.previous,
                entries,
            };
            let head = round::encode(place, &table);
            let bytes = (head.len() + payload_bytes) as u64;
            (head, bytes.next_multiple_of(BLOCK_BYTES))
        };
        let (mut head, mut bytes) = encode(&self.next);
        if self.next.is_none() && spot.position + bytes >= files.size_of(spot.slot) {
            OpenFile::or_take(&mut self.next, disk, files)?;
            (head, bytes) = encode(&self.next);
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
        current.write(self.generation, buffer, pieces)?;
        current.file.sync().map_err(Fault::Sync)?;

        let mut logs: Vec<LogId> = entries.iter().map(|entry| entry.log).collect();
        logs.dedup();
        Ok(Written { bytes, logs })
    }

    /// Moves past a round, and returns its size.
    pub fn advance(&mut self, files: &Files, written: Written) -> u64 {
        let current = self.current.as_mut().expect("a round was written");
        let Spot { position, held, .. } = &mut current.spot;
        if *position == 0 {
            held.opened_after = self.checkpoint;
        }
        *position += written.bytes;
        held.filled_bytes = held.filled_bytes.max(*position);
        if let Some(next) = self.next.take() {
            files.retire(std::mem::replace(current, next).spot, self.next_round);
        }
        self.next_round += 1;
        self.previous = written.logs;
        self.vouched_for = self.checkpoint;
        written.bytes
    }
}

impl OpenFile {
    fn or_take<'a>(
        open: &'a mut Option<Self>,
        disk: &dyn Disk,
        files: &Files,
    ) -> Result<&'a mut Self, Fault> {
        match open {
            Some(open) => Ok(open),
            none => {
                let (spot, file) = files.take(disk)?;
                Ok(none.insert(Self { file, spot }))
            }
        }
    }

    /// Writes `pieces` end to end, padded to a block.
    fn write<'a>(
        &self,
        generation: Generation,
        mut buffer: Page,
        pieces: impl Iterator<Item = &'a [u8]>,
    ) -> std::io::Result<()> {
        let write_blocks = |blocks: &mut [u8], start: usize| {
            round::mask(generation, blocks, start);
            (self.file).write_at(blocks, self.spot.position + start as u64)
        };
        let (mut start, mut filled) = (0, 0);
        for mut piece in pieces {
            while !piece.is_empty() {
                if filled == buffer.len() {
                    write_blocks(&mut buffer[..filled], start)?;
                    (start, filled) = (start + filled, 0);
                }
                let (fits, rest) = piece.split_at(piece.len().min(buffer.len() - filled));
                buffer[filled..filled + fits.len()].copy_from_slice(fits);
                (filled, piece) = (filled + fits.len(), rest);
            }
        }
        let padded = filled.next_multiple_of(BLOCK_BYTES as usize);
        buffer[filled..padded].fill(0);
        write_blocks(&mut buffer[..padded], start)
    }
}
