//! Batches that were read together, to be handed out to one fetch after another.

use std::ops::Range;

use bytes::Bytes;

use crate::record::{Corrupt, HEADER_BYTES, Header};
use crate::storage::Aborts;
use crate::types::Offset;

#[derive(Debug)]
pub struct Shelf {
    pieces: Vec<Bytes>,
    /// Each begins where the last ends.
    batches: Vec<Shelved>,
}

#[derive(Debug)]
pub(super) struct Shelved {
    pub offsets: Range<Offset>,
    /// In the pieces, end to end.
    pub bytes: Range<usize>,
    /// It has nothing to deliver: a marker, what was aborted, or what compaction removed.
    pub is_void: bool,
}

impl Shelf {
    /// For whole batches that were read from offset `from`. Only their headers are looked at.
    pub fn new(from: Offset, pieces: Vec<Bytes>, aborts: &Aborts) -> Result<Self, Corrupt> {
        let (mut batches, mut next) = (Vec::new(), from);
        let (mut rest, mut passed, mut at) = (&pieces[..], 0, 0);
        loop {
            while let Some((piece, later)) = rest.split_first()
                && passed + piece.len() <= at
            {
                (rest, passed) = (later, passed + piece.len());
            }
            if rest.is_empty() {
                return Ok(Self { pieces, batches });
            }
            let joined: Vec<u8>;
            let mut head = &rest[0][at - passed..];
            if head.len() < HEADER_BYTES {
                let bytes = head.iter().chain(rest[1..].iter().flatten());
                joined = bytes.take(HEADER_BYTES).copied().collect();
                head = &joined;
            }
            let header = Header::parse(head)?;
            if next < header.base_offset() {
                batches.push(Shelved {
                    offsets: next..header.base_offset(),
                    bytes: at..at,
                    is_void: true,
                });
            }
            batches.push(Shelved {
                offsets: header.base_offset()..header.next_offset(),
                bytes: at..at + header.size(),
                is_void: aborts.is_void(header),
            });
            (next, at) = (header.next_offset(), at + header.size());
        }
    }

    /// The offset after its batches.
    pub fn end(&self) -> Offset {
        (self.batches.last()).map_or(Offset::ZERO, |last| last.offsets.end)
    }

    pub fn bytes(&self) -> usize {
        self.batches.last().map_or(0, |last| last.bytes.end)
    }

    /// The batches from the one that has `offset` on, if there is such.
    pub(super) fn starting_with(&self, offset: Offset) -> Option<&[Shelved]> {
        let passed = self.batches.partition_point(|it| it.offsets.end <= offset);
        let rest = &self.batches[passed..];
        rest.first()?.offsets.contains(&offset).then_some(rest)
    }

    /// Adds `bytes` to `out`, without a copy.
    pub(super) fn share(&self, bytes: Range<usize>, out: &mut Vec<Bytes>) {
        let mut passed = 0;
        for piece in &self.pieces {
            let within = |at: usize| at.saturating_sub(passed).min(piece.len());
            let part = within(bytes.start)..within(bytes.end);
            if !part.is_empty() {
                out.push(piece.slice(part));
            }
            passed += piece.len();
        }
    }
}
