//! A segment's sparse index, by offset and by time. It can always be rebuilt from the segment.
//!
//! The file is an array of 24-byte entries, little-endian:
//!
//! ```text
//! offset: u64   latest_before: i64   position: u32   checksum: u32
//! ```
//!
//! Each entry has its own checksum, so that a search checks only what it touches.

use bytes::{Buf, BufMut};

use crate::env::File;
use crate::types::{Offset, Timestamp};

/// The least distance between entries, and so about the most that a lookup reads in vain.
pub const INTERVAL_BYTES: u64 = 64 << 10;
pub const ENTRY_BYTES: usize = 24;

/// A batch from which a scan can start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The offset after the batch before it.
    pub offset: Offset,
    /// The greatest timestamp in the segment before it.
    pub latest_before: Timestamp,
    pub position: u64,
    /// Its place in the index, from one. A segment's start has zero.
    pub number: u32,
}

/// What a scan is looking for.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    Offset(Offset),
    /// The first record at or after this time.
    Time(Timestamp),
}

impl Entry {
    /// Whether a scan from here finds `target`. True up to some entry, and false after it.
    pub fn leads_to(&self, target: Target) -> bool {
        match target {
            Target::Offset(offset) => self.offset <= offset,
            Target::Time(time) => self.latest_before < time,
        }
    }
}

/// `salt` ties the entries to their log, so that another's never pass.
pub fn encode(entries: &[Entry], salt: u32) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(entries.len() * ENTRY_BYTES);
    for entry in entries {
        let start = bytes.len();
        bytes.put_u64_le(entry.offset.0);
        bytes.put_i64_le(entry.latest_before.0);
        bytes.put_u32_le(u32::try_from(entry.position).expect("segments stay under 4 GiB"));
        bytes.put_u32_le(crc32c::crc32c_append(salt, &bytes[start..]));
    }
    bytes
}

/// The bytes of the entry at `place`, from zero, if they can be read.
pub fn read(file: &dyn File, place: usize) -> Option<[u8; ENTRY_BYTES]> {
    let mut bytes = [0; ENTRY_BYTES];
    let read = file.read_at(&mut bytes, (place * ENTRY_BYTES) as u64);
    (read.ok()? == ENTRY_BYTES).then_some(bytes)
}

/// The index is short, or an entry fails its checksum.
#[derive(Debug)]
pub struct Unreadable;

/// The last of the first `count` entries that leads to `target`. `stored` gives an entry's bytes by
/// its place, from zero.
pub fn search(
    stored: impl Fn(usize) -> Option<[u8; ENTRY_BYTES]>,
    count: usize,
    salt: u32,
    target: Target,
) -> Result<Option<Entry>, Unreadable> {
    let (mut rest, mut best) = (0..count, None);
    while !rest.is_empty() {
        let middle = rest.start.midpoint(rest.end);
        let entry = decode(&stored(middle).ok_or(Unreadable)?, middle as u32 + 1, salt)?;
        if entry.leads_to(target) {
            (best, rest.start) = (Some(entry), middle + 1);
        } else {
            rest.end = middle;
        }
    }
    Ok(best)
}

fn decode(bytes: &[u8; ENTRY_BYTES], number: u32, salt: u32) -> Result<Entry, Unreadable> {
    let (mut fields, mut checksum) = bytes.split_at(ENTRY_BYTES - 4);
    if crc32c::crc32c_append(salt, fields) != checksum.get_u32_le() {
        return Err(Unreadable);
    }
    Ok(Entry {
        offset: Offset(fields.get_u64_le()),
        latest_before: Timestamp(fields.get_i64_le()),
        position: fields.get_u32_le().into(),
        number,
    })
}
