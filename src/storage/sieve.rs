//! Telling the good batches in a stretch of log from the damage between them.

use std::io;
use std::ops::Range;

use bytes::Bytes;

use super::epochs::Epochs;
use crate::record::{Batch, Corrupt, HEADER_BYTES, Header};
use crate::types::Offset;

/// How much is read at once, unless a batch is larger.
const WINDOW_BYTES: u64 = 1 << 20;

/// Some bytes that should be batches, end to end, and what is known of them.
pub struct Stretch<'a> {
    /// Fills a buffer from a position. It is asked for nothing past `bytes`.
    pub read: &'a dyn Fn(&mut [u8], u64) -> io::Result<()>,
    pub bytes: u64,
    pub offsets: Range<Offset>,
    /// Nothing is missing from its end, so its last batch ends where `offsets` do.
    pub whole: bool,
    pub epochs: &'a Epochs,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Flaw {
    pub position: u64,
    pub cause: String,
    /// Empty if the batch could be put right.
    pub lost: Range<Offset>,
}

enum Verdict {
    Good(Batch),
    Corrected(Batch),
    /// `resume` is where the next batch should be, going by the lengths that it was given.
    Bad {
        cause: Corrupt,
        resume: Option<u64>,
    },
}

struct Sieve<'a> {
    stretch: &'a Stretch<'a>,
    window: Bytes,
    window_start: u64,
    /// The offset after the last good batch.
    next: Offset,
}

impl Stretch<'_> {
    /// Gives `keep` each good batch with its position, in order, and returns what lies between.
    pub fn sift(
        &self,
        mut keep: impl FnMut(u64, Batch) -> io::Result<()>,
    ) -> io::Result<Vec<Flaw>> {
        let mut sieve = Sieve {
            stretch: self,
            window: Bytes::new(),
            window_start: 0,
            next: self.offsets.start,
        };
        let (mut position, mut flaws) = (0, Vec::new());
        while position < self.bytes || sieve.next < self.offsets.end {
            let (flawed, from) = (position, sieve.next);
            let mut note = |cause: Corrupt, to| {
                flaws.push(Flaw {
                    position: flawed,
                    cause: cause.to_string(),
                    lost: from..to,
                });
            };
            let batch = match sieve.judge(position, true)? {
                Verdict::Good(batch) => batch,
                Verdict::Corrected(batch) => {
                    note(Corrupt::Field("leader epoch"), from);
                    batch
                }
                Verdict::Bad { cause, resume } => {
                    let Some((found, batch)) = sieve.search(position, resume)? else {
                        note(cause, self.offsets.end);
                        break;
                    };
                    note(cause, batch.header().base_offset());
                    position = found;
                    batch
                }
            };
            let size = batch.bytes().len() as u64;
            sieve.next = batch.header().next_offset();
            keep(position, batch)?;
            position += size;
        }
        Ok(flaws)
    }
}

impl Sieve<'_> {
    /// The first good batch after the bad one at `position`. Its length is tried first, since a
    /// record's value may itself be a batch.
    fn search(&mut self, position: u64, resume: Option<u64>) -> io::Result<Option<(u64, Batch)>> {
        let end = self.stretch.bytes;
        if resume == Some(end) {
            return Ok(None);
        }
        for candidate in resume.into_iter().chain(position + 1..end) {
            if let Verdict::Good(batch) = self.judge(candidate, false)? {
                return Ok(Some((candidate, batch)));
            }
        }
        Ok(None)
    }

    /// A checksum covers neither offset nor epoch. With `in_step` the offset can only be `next`,
    /// and so the epoch is known too. Otherwise what follows must bear the offset out.
    fn judge(&mut self, position: u64, in_step: bool) -> io::Result<Verdict> {
        let bad = |cause, resume| Ok(Verdict::Bad { cause, resume });
        let head = self.bytes_at(position, HEADER_BYTES as u64)?;
        let header = match Header::parse(&head) {
            Ok(header) => header,
            Err(cause) => return bad(cause, None),
        };
        let (base, after) = (header.base_offset(), position + header.size() as u64);
        if after > self.stretch.bytes {
            return bad(Corrupt::Truncated, None);
        }
        let misplaced = base < self.next || in_step && base != self.next;
        if misplaced || header.next_offset() > self.stretch.offsets.end {
            return bad(Corrupt::Field("offset"), Some(after));
        }
        let correction = self.stretch.epochs.correction(header);
        if correction.is_some() && !in_step {
            return bad(Corrupt::Field("leader epoch"), Some(after));
        }
        let batch = match Batch::checked(self.bytes_at(position, after - position)?) {
            Ok(batch) => batch,
            Err(cause) => return bad(cause, Some(after)),
        };
        if let Some(epoch) = correction {
            return Ok(Verdict::Corrected(batch.placed(base, epoch)));
        }
        if !in_step
            && let Some(follower) = self.offset_at(after)?
            && follower != header.next_offset()
        {
            return bad(Corrupt::Field("offset"), Some(after));
        }
        Ok(Verdict::Good(batch))
    }

    /// The offset that is said to begin at `position`.
    fn offset_at(&mut self, position: u64) -> io::Result<Option<Offset>> {
        if self.stretch.whole && position == self.stretch.bytes {
            return Ok(Some(self.stretch.offsets.end));
        }
        let head = self.bytes_at(position, HEADER_BYTES as u64)?;
        Ok(Header::parse(&head).ok().map(Header::base_offset))
    }

    /// `size` bytes, or fewer at the stretch's end.
    fn bytes_at(&mut self, position: u64, size: u64) -> io::Result<Bytes> {
        let left = self.stretch.bytes.saturating_sub(position);
        let size = size.min(left);
        if size == 0 {
            return Ok(Bytes::new());
        }
        let window_end = self.window_start + self.window.len() as u64;
        if position < self.window_start || position + size > window_end {
            let mut window = vec![0; size.max(WINDOW_BYTES).min(left) as usize];
            (self.stretch.read)(&mut window, position)?;
            (self.window, self.window_start) = (window.into(), position);
        }
        let start = (position - self.window_start) as usize;
        Ok(self.window.slice(start..start + size as usize))
    }
}

/// The good batches among `bytes`, which the journal holds for `offsets` and which fail their
/// digest. If all look good none is, as the fault is then in an epoch that nothing else records.
pub fn survivors(bytes: &[u8], offsets: Range<Offset>) -> io::Result<Vec<(u64, Batch)>> {
    let stretch = Stretch {
        read: &|buffer, position| {
            buffer.copy_from_slice(&bytes[position as usize..][..buffer.len()]);
            Ok(())
        },
        bytes: bytes.len() as u64,
        offsets,
        whole: false,
        epochs: &Epochs::default(),
    };
    let mut good = Vec::new();
    let flaws = stretch.sift(|position, batch| {
        good.push((position, batch));
        Ok(())
    })?;
    Ok(if flaws.is_empty() { Vec::new() } else { good })
}
