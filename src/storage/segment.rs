//! One file's worth of a log: what it holds, and what its file still lacks.
//!
//! A batch's checksum leaves out its offset, so within a segment each batch begins where the last
//! one ended, and an empty batch stands for those that are gone. Gaps lie only between segments.

use std::io::{self, IoSlice};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::index;
use super::layout::{Era, SegmentFile, Stem};
use super::tail::{Tail, TailMemory};
use crate::env::{BLOCK_BYTES, Disk, Mode};
use crate::record::Header;
use crate::types::{Offset, Timestamp};

/// What a checkpoint records of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub base: Offset,
    /// The offset after its last batch.
    pub end: Offset,
    pub bytes: u64,
    /// How often it has been rewritten.
    pub version: u32,
    /// The log's when the segment was opened.
    pub era: Era,
    /// A truncation has cut it, and its file may still be longer.
    pub shortened: bool,
    /// The time of its first batch, from which its age counts.
    pub opened: Timestamp,
    pub max_timestamp: Timestamp,
    /// The wall clock at its last append.
    pub modified: Timestamp,
    pub index_entries: u32,
    last_indexed_position: u64,
}

impl Summary {
    pub fn empty(stem: Stem, version: u32) -> Self {
        Self {
            base: stem.offset,
            end: stem.offset,
            bytes: 0,
            version,
            era: stem.era,
            shortened: false,
            opened: Timestamp::NONE,
            max_timestamp: Timestamp::NONE,
            modified: Timestamp::NONE,
            index_entries: 0,
            last_indexed_position: 0,
        }
    }

    /// Counts one more batch, and returns its index entry if it gets one.
    pub fn add(&mut self, header: Header<'_>, now: Timestamp) -> Option<index::Entry> {
        let due = self.bytes - self.last_indexed_position >= index::INTERVAL_BYTES;
        let entry = due.then_some(index::Entry {
            offset: self.end,
            latest_before: self.max_timestamp,
            position: self.bytes,
            number: self.index_entries + 1,
        });
        if due {
            self.index_entries += 1;
            self.last_indexed_position = self.bytes;
        }
        if self.bytes == 0 {
            self.opened = time_of(header, now);
        }
        self.end = header.next_offset();
        self.bytes += header.size() as u64;
        self.max_timestamp = self.max_timestamp.max(header.max_timestamp());
        self.modified = now;
        entry
    }

    /// What is left of it up to `end`, where a batch begins at `bytes`. `entry` is the last before
    /// that in its index.
    pub fn shortened(self, end: Offset, bytes: u64, entry: index::Entry) -> Self {
        Self {
            end,
            bytes,
            shortened: true,
            max_timestamp: entry.latest_before,
            index_entries: entry.number,
            last_indexed_position: entry.position,
            ..self
        }
    }

    /// Whether it may be appended to. One that was rewritten or truncated may not.
    pub fn is_open_in(&self, era: Era) -> bool {
        self.era == era && self.version == 0
    }

    pub fn stem(&self) -> Stem {
        let (offset, era) = (self.base, self.era);
        Stem { offset, era }
    }

    /// The time that retention and the compaction lag go by.
    pub fn latest(&self) -> Timestamp {
        if self.max_timestamp > Timestamp::NONE {
            self.max_timestamp
        } else {
            self.modified
        }
    }

    pub fn log_path(&self, folder: &str) -> PathBuf {
        SegmentFile::Log.path(folder, self.stem())
    }

    pub fn index_path(&self, folder: &str) -> PathBuf {
        let version = self.version;
        SegmentFile::Index { version }.path(folder, self.stem())
    }

    pub fn compacted_path(&self, folder: &str) -> PathBuf {
        let version = self.version;
        SegmentFile::Compacted { version }.path(folder, self.stem())
    }
}

/// A batch's greatest timestamp, or `now` if it has none.
pub fn time_of(header: Header<'_>, now: Timestamp) -> Timestamp {
    Some(header.max_timestamp())
        .filter(|time| *time > Timestamp::NONE)
        .unwrap_or(now)
}

pub struct Segment {
    pub summary: Summary,
    pub tail: Option<Box<Tail>>,
    /// The newest index entries, which a checkpoint has yet to write.
    pub new_index: Vec<index::Entry>,
    /// It has grown since the last checkpoint.
    pub grown: bool,
    /// Its file's directory entry is durable.
    pub linked: bool,
    /// A checkpoint holds it as it stands.
    pub settled: bool,
    /// It is fresh from compaction, and its file may still have that name.
    pub staged: bool,
}

impl Segment {
    pub fn new(stem: Stem, version: u32) -> Self {
        Self {
            linked: false,
            settled: false,
            ..Self::checkpointed(Summary::empty(stem, version))
        }
    }

    pub fn checkpointed(summary: Summary) -> Self {
        Self {
            summary,
            tail: None,
            new_index: Vec::new(),
            grown: false,
            linked: true,
            settled: true,
            staged: false,
        }
    }

    /// Adds a batch, given as its header's bytes and the rest.
    pub fn push(
        &mut self,
        memory: &Arc<TailMemory>,
        header: Header<'_>,
        parts: [&[u8]; 2],
        now: Timestamp,
    ) {
        let Summary { bytes, end, .. } = self.summary;
        let empty = || Box::new(Tail::new(memory.clone(), bytes, end));
        let tail = self.tail.get_or_insert_with(empty);
        tail.push(parts, header.next_offset());
        self.new_index.extend(self.summary.add(header, now));
        self.grown = true;
        self.settled = false;
    }

    /// Becomes `summary`, which is what a truncation leaves of it.
    pub fn shorten(&mut self, summary: Summary) {
        (self.new_index).retain(|entry| entry.number <= summary.index_entries);
        self.tail.take_if(|tail| !tail.shorten(summary.bytes));
        (self.summary, self.settled) = (summary, false);
    }

    /// The file has everything before this position.
    pub fn written(&self) -> u64 {
        let tail = self.tail.as_ref();
        tail.map_or(self.summary.bytes, |tail| tail.written)
    }

    /// The tail has everything from this position on.
    pub fn tail_start(&self) -> u64 {
        let tail = self.tail.as_ref();
        tail.map_or(self.summary.bytes, |tail| tail.start())
    }

    pub fn mark_written(&mut self, position: u64) {
        if let Some(tail) = &mut self.tail {
            tail.written = tail.written.max(position);
        }
    }

    /// What the file lacks before position `to`.
    pub fn unwritten(&self, to: u64) -> Option<Unwritten> {
        let tail = self.tail.as_ref().filter(|tail| tail.written < to)?;
        let from = tail.written;
        let blocks_from = from.next_multiple_of(BLOCK_BYTES).min(to);
        let blocks_to = whole_blocks(to).max(blocks_from);
        let ranges = if blocks_to - blocks_from < DIRECT_BYTES_MIN {
            vec![(Mode::Write, from..to)]
        } else {
            vec![
                (Mode::Write, from..blocks_from),
                (Mode::WriteDirect, blocks_from..blocks_to),
                (Mode::Write, blocks_to..to),
            ]
        };
        let mut writes = Vec::new();
        for (mode, range) in ranges.into_iter().filter(|(_, range)| !range.is_empty()) {
            let mut pieces = Vec::new();
            tail.share(range.clone(), &mut pieces);
            writes.push((mode, range.start, pieces));
        }
        Some(Unwritten { writes })
    }

    /// Frees the memory of batches that are in the file and lie before `synced`.
    pub fn release(&mut self, synced: Offset) {
        self.tail.take_if(|tail| {
            tail.release(synced);
            tail.is_empty()
        });
    }
}

/// Below this, one buffered write costs less than a direct one between two ragged ends.
const DIRECT_BYTES_MIN: u64 = 32 << 10;

/// `position`, rounded down to a block.
pub fn whole_blocks(position: u64) -> u64 {
    position - position % BLOCK_BYTES
}

/// Bytes on their way to a segment's file: whole blocks directly, ragged ends through the cache.
pub struct Unwritten {
    writes: Vec<(Mode, u64, Vec<Bytes>)>,
}

impl Unwritten {
    /// Says whether the file had all that comes before them.
    pub fn write(&self, disk: &dyn Disk, path: &std::path::Path) -> io::Result<bool> {
        let mut follows = None;
        for (mode, position, pieces) in &self.writes {
            let mut slices: Vec<_> = pieces.iter().map(|piece| IoSlice::new(piece)).collect();
            let file = disk.open(path, *mode)?;
            if follows.is_none() {
                follows = Some(file.size()? >= *position);
            }
            file.write_pieces_at(&mut slices, *position)?;
        }
        Ok(follows != Some(false))
    }
}
