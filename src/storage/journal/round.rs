//! A round on disk. It starts on a block, and is padded to one.
//!
//! ```text
//! header   generation: u64   number: u64   checkpoint: u64
//!          table length: u32   table CRC: u32   header CRC: u32      (little-endian)
//! table    a `Table`                                                  (postcard)
//! payload  the batches of each `Append`, less those in its segment
//! ```
//!
//! The payload has no checksum of its own. Each batch has one, and an entry's digest covers what
//! that leaves out, so a round costs no second pass over the records.
//!
//! In each block after the first, bytes 36 to 43 are XORed with the generation. No client knows
//! that, so no record can make a block [blank](super::spot).

use std::io;
use std::ops::Range;

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::Generation;
use super::spot::Spot;
use crate::env::{BLOCK_BYTES, File};
use crate::storage::bookmark::Bookmark;
use crate::storage::layout::{Era, is_partition_folder};
use crate::storage::log::LogId;
use crate::types::Offset;

pub const HEADER_BYTES: usize = 36;

/// A batch's offset, length, epoch, magic and CRC.
const DIGESTED_BYTES: usize = 21;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub log: LogId,
    /// The log's, once the change is made.
    pub era: Era,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Create {
        folder: String,
        metadata_version: u64,
    },
    Append(Append),
    Trim {
        start: Offset,
    },
    Truncate {
        end: Offset,
    },
    Reset {
        start: Offset,
    },
    Delete,
    Bookmark(Bookmark),
}

impl Change {
    /// The size of the batches that it adds.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Append(append) => append.bytes,
            _ => 0,
        }
    }

    /// How much of that stands in the round's payload.
    pub fn payload_bytes(&self) -> u64 {
        match self {
            Self::Append(append) => append.bytes - append.bytes_in_segment,
            _ => 0,
        }
    }
}

/// Batches that follow one another in one segment. Position zero opens the segment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Append {
    pub segment: Offset,
    pub position: u64,
    pub bytes: u64,
    /// This many of the first bytes were synced in the segment, and are not in the payload.
    pub bytes_in_segment: u64,
    pub offsets: Range<Offset>,
    pub digest: u32,
}

/// Adds a batch to an [`Append`]'s digest, which starts at zero.
pub fn extend_digest(digest: u32, batch: &[u8]) -> u32 {
    crc32c::crc32c_append(digest, &batch[..DIGESTED_BYTES])
}

/// Where a round stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub generation: Generation,
    pub number: u64,
    /// The newest checkpoint when it was written.
    pub checkpoint: u64,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
pub struct Table {
    /// The size of each journal file, the one for the next round included.
    pub files: Vec<u64>,
    /// How much of its own file was filled before it.
    pub filled_bytes: u64,
    /// Where the next round goes, unless that is straight after it.
    pub next: Option<Spot>,
    /// Says whose data is lost if the round before is unreadable.
    pub previous: Vec<LogId>,
    pub entries: Vec<Entry>,
}

/// A [`Table`] that is to be written.
#[derive(Serialize)]
pub struct TableRef<'a> {
    pub files: &'a [u64],
    pub filled_bytes: u64,
    pub next: Option<Spot>,
    pub previous: &'a [LogId],
    pub entries: &'a [Entry],
}

/// A round's header and table.
pub fn encode(place: Place, table: &TableRef<'_>) -> Vec<u8> {
    let table_bytes =
        32 + 4 * table.files.len() + 32 * table.previous.len() + 64 * table.entries.len();
    let mut head = Vec::with_capacity(HEADER_BYTES + table_bytes);
    head.resize(HEADER_BYTES, 0);
    let mut head = postcard::to_extend(table, head).expect("a Vec grows");
    let (header, table) = head.split_at_mut(HEADER_BYTES);
    let (fields, mut checksum) = header.split_at_mut(HEADER_BYTES - 4);
    let mut cursor = &mut fields[..];
    cursor.put_u64_le(place.generation.0);
    cursor.put_u64_le(place.number);
    cursor.put_u64_le(place.checkpoint);
    cursor.put_u32_le(table.len() as u32);
    cursor.put_u32_le(crc32c::crc32c(table));
    checksum.put_u32_le(crc32c::crc32c(fields));
    head
}

/// Masks the `bytes` that stand `start` bytes into a round, or unmasks them.
pub fn mask(generation: Generation, bytes: &mut [u8], start: usize) {
    const BLOCK: usize = BLOCK_BYTES as usize;
    for block in (start / BLOCK).max(1)..(start + bytes.len()).div_ceil(BLOCK) {
        for (at, bits) in (block * BLOCK + HEADER_BYTES..).zip(generation.0.to_le_bytes()) {
            if let Some(byte) = at.checked_sub(start).and_then(|at| bytes.get_mut(at)) {
                *byte ^= bits;
            }
        }
    }
}

pub struct Header {
    pub place: Place,
    pub table_bytes: usize,
    table_checksum: u32,
}

impl Header {
    /// `None` unless `block` starts with a header, of any generation.
    pub fn decode(block: &[u8]) -> Option<Self> {
        let (mut fields, mut checksum) = block.get(..HEADER_BYTES)?.split_at(HEADER_BYTES - 4);
        (crc32c::crc32c(fields) == checksum.get_u32_le()).then(|| Self {
            place: Place {
                generation: Generation(fields.get_u64_le()),
                number: fields.get_u64_le(),
                checkpoint: fields.get_u64_le(),
            },
            table_bytes: fields.get_u32_le() as usize,
            table_checksum: fields.get_u32_le(),
        })
    }

    pub fn at(file: &dyn File, position: u64) -> io::Result<Option<Self>> {
        let mut bytes = [0; HEADER_BYTES];
        let read = file.read_at(&mut bytes, position)?;
        Ok(Self::decode(&bytes[..read]))
    }

    pub fn decode_table(&self, table: &[u8]) -> Option<Table> {
        let intact = crc32c::crc32c(table) == self.table_checksum;
        let table: Table = intact.then(|| postcard::from_bytes(table).ok())??;
        table.is_possible().then_some(table)
    }
}

impl Table {
    /// Whether a commit could have written it. Recovery computes with its numbers, and makes
    /// paths of its names.
    fn is_possible(&self) -> bool {
        let possible = |change: &Change| match change {
            Change::Create { folder, .. } => is_partition_folder(folder) && !folder.contains('/'),
            Change::Append(append) => {
                append.bytes_in_segment <= append.bytes
                    && append.position.saturating_add(append.bytes) <= u32::MAX.into()
            }
            Change::Reset { start } => *start <= Offset::MAX,
            Change::Bookmark(it) => it.end.max(it.source.offset) <= Offset::MAX,
            Change::Trim { .. } | Change::Truncate { .. } | Change::Delete => true,
        };
        let mut logs = self.entries.iter().map(|e| &e.log).chain(&self.previous);
        logs.all(|log| log.incarnation < 1 << 63)
            && self
                .entries
                .iter()
                .all(|e| e.era < Era(1 << 31) && possible(&e.change))
    }

    pub fn payload_bytes(&self) -> u64 {
        self.entries.iter().map(|e| e.change.payload_bytes()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{PartitionId, TopicId};

    #[test]
    fn the_mask_is_pinned_however_a_round_is_divided() {
        let mut want = vec![0xf0; 3 * 4096];
        for at in [4096 + 36, 2 * 4096 + 36] {
            want[at..at + 8].copy_from_slice(&[0xf8, 0xf7, 0xf6, 0xf5, 0xf4, 0xf3, 0xf2, 0xf1]);
        }
        let generation = Generation(0x0102_0304_0506_0708);
        for middle in [0, 36, 4096, 4096 + 40, 2 * 4096 + 44] {
            let mut round = vec![0xf0; want.len()];
            mask(generation, &mut round[..middle], 0);
            mask(generation, &mut round[middle..], middle);
            assert!(round == want, "divided at {middle}");
        }
    }

    #[test]
    fn a_table_that_no_commit_could_write_is_unreadable() {
        let append = |position, bytes, bytes_in_segment| {
            Change::Append(Append {
                segment: Offset(0),
                position,
                bytes,
                bytes_in_segment,
                offsets: Offset(0)..Offset(1),
                digest: 0,
            })
        };
        let create = |folder: &str| Change::Create {
            folder: folder.into(),
            metadata_version: 0,
        };
        for (incarnation, change, readable) in [
            (0, append(1 << 31, 100, 100), true),
            (0, append(0, 100, 101), false),
            (0, append(u64::MAX, 100, 0), false),
            (0, append(0, 1 << 40, 0), false),
            (0, create("a.b-12"), true),
            (0, create("../a-0"), false),
            (0, create("journal"), false),
            (u64::MAX, Change::Delete, false),
            (
                0,
                Change::Reset {
                    start: Offset(u64::MAX),
                },
                false,
            ),
        ] {
            let topic = TopicId(uuid::Uuid::from_u128(1));
            let partition = PartitionId { topic, index: 0 };
            let log = LogId {
                partition,
                incarnation,
            };
            let era = Era(0);
            let entries = [Entry { log, era, change }];
            let place = Place {
                generation: Generation(1),
                number: 0,
                checkpoint: 1,
            };
            let table = TableRef {
                files: &[1 << 20],
                filled_bytes: 0,
                next: None,
                previous: &[],
                entries: &entries,
            };
            let head = encode(place, &table);
            let table = Header::decode(&head)
                .unwrap()
                .decode_table(&head[HEADER_BYTES..]);
            assert_eq!(table.is_some(), readable, "{entries:?}");
        }
    }
}
