//! Reading a segment's file. Every batch is checked, so damage is never served as good.

use std::io::{self, ErrorKind};
use std::ops::Range;

use bytes::Bytes;

use super::epochs::Epochs;
use super::error::if_present;
use super::index::{self, ENTRY_BYTES, Entry, Target};
use super::log::Identity;
use super::segment::{Segment, Summary, whole_blocks};
use super::{Records, Wanted};
use crate::env::{BLOCK_BYTES, Disk, File, Mode, PagePool};
use crate::record::{self, Corrupt, HEADER_BYTES, Header};
use crate::types::{Offset, Timestamp};

/// The most that one read takes from a file, unless a single batch is larger.
const READ_BYTES_MAX: u64 = 2 << 20;

/// Smaller reads go through the page cache, where a repeat is cheap.
const DIRECT_BYTES_MIN: u64 = 256 << 10;

/// Whether a read may wait for the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    Waits,
    /// It does a little work on what is in memory, or fails with [`super::Error::WouldWait`].
    AtOnce,
}

pub enum Problem {
    Io(io::Error),
    Damage(String),
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::Damage(error.to_string()),
            _ => Self::Io(error),
        }
    }
}

/// A segment as it stood under its log's lock, for reading without it.
pub struct SegmentReader<'a> {
    disk: &'a dyn Disk,
    pool: &'a PagePool,
    identity: &'a Identity,
    epochs: Epochs,
    pub summary: Summary,
    staged: bool,
    /// What lies from here on is read from the tail.
    file_end: u64,
    stored_entries: usize,
    target: Target,
    /// The way to the target, if it is among the entries that are still in memory.
    recent_entry: Option<Entry>,
    patience: Patience,
}

impl<'a> SegmentReader<'a> {
    pub fn new(
        disk: &'a dyn Disk,
        pool: &'a PagePool,
        identity: &'a Identity,
        epochs: Epochs,
        segment: &Segment,
        target: Target,
    ) -> Self {
        let summary = segment.summary;
        let recent = &segment.new_index;
        let leading = recent.partition_point(|entry| entry.leads_to(target));
        Self {
            disk,
            pool,
            identity,
            epochs,
            summary,
            staged: segment.staged,
            file_end: segment.tail_start(),
            stored_entries: summary.index_entries as usize - recent.len(),
            target,
            recent_entry: recent[..leading].last().copied(),
            patience: Patience::Waits,
        }
    }

    pub fn with(self, patience: Patience) -> Self {
        Self { patience, ..self }
    }

    /// Where a scan for the target starts.
    pub fn entry(&self) -> Result<Entry, Problem> {
        let entry = match self.recent_entry {
            None if self.stored_entries > 0 => self.stored_entry()?,
            recent => recent,
        };
        Ok(entry.unwrap_or(Entry {
            offset: self.summary.base,
            latest_before: Timestamp::NONE,
            position: 0,
            number: 0,
        }))
    }

    /// The batches that are wanted, or the first of them.
    pub fn read(&self, wanted: &Wanted) -> Result<Records, Problem> {
        let entry = self.entry()?;
        let (mut position, mut next) = (entry.position, entry.offset);
        // Pages come in powers of two, so a little past one would double the memory.
        let size = wanted.bytes_max.min(READ_BYTES_MAX).next_power_of_two();
        let size = size.max(2 * index::INTERVAL_BYTES);
        let has_large_batches =
            self.summary.bytes > size * u64::from(self.summary.index_entries + 1);
        loop {
            // Its header tells how much of a large batch to read, and whether to read it at all.
            let first_size = match has_large_batches {
                true => self.claimed_size(position)?,
                false => 0,
            };
            if first_size > wanted.bytes_max && !wanted.at_least_one && next >= wanted.from {
                return Ok(Records::none(next));
            }
            let batches = self.batches_at(position, next, size.max(first_size + BLOCK_BYTES))?;
            let (taken, after) = select(&batches, wanted);
            next = after.unwrap_or(next);
            if taken.start < batches.len() {
                return Ok(Records::of(batches.slice(taken), next.max(wanted.from)));
            }
            position += batches.len() as u64;
        }
    }

    /// The size of the batch at `position`, which is unchecked.
    fn claimed_size(&self, position: u64) -> Result<u64, Problem> {
        let bytes = self.bytes_at(position, HEADER_BYTES as u64)?;
        let header = Header::parse(&bytes).map_err(|cause| self.damage(position, &cause))?;
        Ok(header.size() as u64)
    }

    /// The whole batches in about `size` bytes from `position`: at least one, and all checked.
    fn batches_at(&self, position: u64, mut next: Offset, size: u64) -> Result<Bytes, Problem> {
        let mut bytes = self.bytes_at(position, size - position % BLOCK_BYTES)?;
        let first = Header::parse(&bytes).map_err(|cause| self.damage(position, &cause))?;
        if first.size() > bytes.len() {
            bytes = self.bytes_at(position, first.size() as u64)?;
        }
        let mut whole = 0;
        while whole < bytes.len() {
            let at = position + whole as u64;
            let header = match record::verify(&bytes[whole..]) {
                Err(Corrupt::Truncated) if whole > 0 => break,
                checked => checked.map_err(|cause| self.damage(at, &cause))?,
            };
            // A batch's checksum leaves out its offset.
            if header.base_offset() != next || header.next_offset() > self.summary.end {
                return Err(self.damage(at, &"the batch is at the wrong offset"));
            }
            if self.epochs.correction(header).is_some() {
                return Err(self.damage(at, &"the batch has the wrong leader epoch"));
            }
            next = header.next_offset();
            whole += header.size();
        }
        Ok(bytes.slice(..whole))
    }

    /// Up to `size` bytes from `position`, and fewer only at the end of the file.
    fn bytes_at(&self, position: u64, size: u64) -> Result<Bytes, Problem> {
        let end = self.file_end.min(position + size).max(position);
        let start = whole_blocks(position);
        let span = (end - start).next_multiple_of(BLOCK_BYTES);
        let file = self.open(self.mode(span)?)?;
        let mut page = self.pool.take(span as usize);
        let read = file.read_at(&mut page[..span as usize], start)?;
        let range = (position - start) as usize..read.min((end - start) as usize);
        if range.len() < HEADER_BYTES {
            return Err(self.damage(position, &"the file is too short"));
        }
        Ok(Bytes::from_owner(page).slice(range))
    }

    /// How a file is opened for a read of `bytes`.
    fn mode(&self, bytes: u64) -> io::Result<Mode> {
        match (self.patience, bytes >= DIRECT_BYTES_MIN) {
            (Patience::Waits, false) => Ok(Mode::Read),
            (Patience::Waits, true) => Ok(Mode::ReadDirect),
            (Patience::AtOnce, false) => Ok(Mode::ReadCached),
            (Patience::AtOnce, true) => Err(ErrorKind::WouldBlock.into()),
        }
    }

    fn open(&self, mode: Mode) -> io::Result<Box<dyn File>> {
        let folder = &self.identity.folder;
        if self.staged
            && let Some(file) =
                if_present(self.disk.open(&self.summary.compacted_path(folder), mode))?
        {
            return Ok(file);
        }
        self.disk.open(&self.summary.log_path(folder), mode)
    }

    fn stored_entry(&self) -> Result<Option<Entry>, Problem> {
        let path = self.summary.index_path(&self.identity.folder);
        let salt = self.identity.index_salt();
        let (count, target) = (self.stored_entries, self.target);
        if let Some(file) = if_present(self.disk.open(&path, self.mode(ENTRY_BYTES as u64)?))?
            && let Ok(entry) = index::search(|at| index::read(&*file, at), count, salt, target)
        {
            return Ok(entry);
        }
        if self.patience == Patience::AtOnce {
            return Err(Problem::Io(ErrorKind::WouldBlock.into()));
        }
        tracing::warn!(path = %path.display(), "rebuilding an index that is missing or damaged");
        let rebuilt = index::encode(&self.entries_by_scan()?, salt);
        let stored = (self.disk.open(&path, Mode::Write)).and_then(|f| f.write_at(&rebuilt, 0));
        if let Err(error) = stored {
            tracing::warn!("cannot store the index: {error}");
        }
        let entries = rebuilt.as_chunks().0;
        index::search(|at| entries.get(at).copied(), count, salt, target)
            .map_err(|_| self.damage(0, &"its batches do not match its index"))
    }

    fn entries_by_scan(&self) -> Result<Vec<Entry>, Problem> {
        let mut seen = Summary::empty(self.summary.stem(), self.summary.version);
        let mut entries = Vec::new();
        // What the stored entries cover is in the file, even if the tail still has it too.
        let whole = Self {
            file_end: self.summary.bytes,
            epochs: self.epochs.clone(),
            ..*self
        };
        while entries.len() < self.stored_entries {
            let batches = whole.batches_at(seen.bytes, seen.end, READ_BYTES_MAX)?;
            entries.extend(headers(&batches).flat_map(|header| seen.add(header, Timestamp::NONE)));
        }
        entries.truncate(self.stored_entries);
        Ok(entries)
    }

    fn damage(&self, position: u64, cause: &dyn std::fmt::Display) -> Problem {
        // Only a full read may condemn a partition.
        if self.patience == Patience::AtOnce {
            return Problem::Io(ErrorKind::WouldBlock.into());
        }
        let path = self.summary.log_path(&self.identity.folder);
        Problem::Damage(format!("{}, byte {position}: {cause}", path.display()))
    }
}

/// The part of some checked batches that is wanted, and the offset after the last that was taken
/// or passed over.
pub fn select(batches: &[u8], wanted: &Wanted) -> (Range<usize>, Option<Offset>) {
    let (mut taken, mut next) = (0..0, None);
    for header in headers(batches) {
        let end = taken.end + header.size();
        let fits = (end - taken.start) as u64 <= wanted.bytes_max;
        if header.next_offset() <= wanted.from {
            taken = end..end;
        } else if header.next_offset() <= wanted.until
            && (fits || wanted.at_least_one && taken.is_empty())
        {
            taken.end = end;
        } else {
            break;
        }
        next = Some(header.next_offset());
    }
    (taken, next)
}

/// The headers of whole batches that have been checked.
fn headers(mut batches: &[u8]) -> impl Iterator<Item = Header<'_>> {
    std::iter::from_fn(move || {
        let header = Header::parse(batches).ok()?;
        batches = &batches[header.size()..];
        Some(header)
    })
}
