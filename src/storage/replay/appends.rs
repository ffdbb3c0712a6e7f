//! Replaying an append: checking its bytes against its entry, and keeping what is good.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use super::Replay;
use crate::env::Mode;
use crate::record::{self, HEADER_BYTES, Header};
use crate::storage::error::if_present;
use crate::storage::journal::{self, Append};
use crate::storage::layout::SegmentFile;
use crate::storage::log::{Log, LogState};
use crate::storage::segment::Segment;
use crate::storage::sieve;
use crate::types::Offset;

impl Replay<'_> {
    /// `false` if a crash tore it, which can be so only in the `last` round.
    pub(super) fn redo_append(
        &self,
        log: &Log,
        state: &mut LogState,
        append: &Append,
        journaled: &[u8],
        last: bool,
    ) -> io::Result<bool> {
        if append.offsets.end <= state.ledger.end {
            return Ok(true);
        }
        let bytes = self.with_run(log, state, append, journaled)?;
        if is_intact(append, &bytes) {
            self.append(state, append, &bytes, last);
        } else if last {
            return Ok(false);
        } else {
            self.append_survivors(log, state, append, &bytes)?;
        }
        Ok(true)
    }

    /// An append's bytes: those that went straight to its segment, then those in the journal.
    fn with_run<'b>(
        &self,
        log: &Log,
        state: &LogState,
        append: &Append,
        journaled: &'b [u8],
    ) -> io::Result<Cow<'b, [u8]>> {
        if append.bytes_in_segment == 0 {
            return Ok(journaled.into());
        }
        let path = run_path(log, state, append);
        let mut bytes = Vec::new();
        if let Some(file) = if_present(self.storage.disk.open(&path, Mode::Read))? {
            let held = file.size()?.saturating_sub(append.position);
            let size = held.min(append.bytes_in_segment) as usize;
            bytes.reserve_exact(size + journaled.len());
            bytes.resize(size, 0);
            let read = file.read_at(&mut bytes, append.position)?;
            bytes.truncate(read);
        }
        bytes.extend_from_slice(journaled);
        Ok(bytes.into())
    }

    /// Keeps the good batches of an append that is damaged.
    fn append_survivors(
        &self,
        log: &Log,
        state: &mut LogState,
        append: &Append,
        bytes: &[u8],
    ) -> io::Result<()> {
        let cause = match append.bytes_in_segment {
            0 => "records in the journal fail their checksum".to_owned(),
            _ => format!(
                "records in {} or in the journal are missing or fail their checksum",
                run_path(log, state, append).display()
            ),
        };
        state.lose(&cause, None);
        for (at, batch) in sieve::survivors(bytes, append.offsets.clone())? {
            let survivor = Append {
                position: append.position + at,
                bytes_in_segment: 0,
                offsets: batch.header().base_offset()..batch.header().next_offset(),
                ..*append
            };
            if survivor.offsets.end > state.ledger.end {
                self.append(state, &survivor, batch.bytes(), false);
            }
        }
        state.lose(&cause, Some(append.offsets.end));
        Ok(())
    }

    fn append(&self, state: &mut LogState, append: &Append, mut bytes: &[u8], last: bool) {
        let end = state.ledger.end;
        // What follows a loss is kept, in a segment of its own, for an operator to accept.
        let gap = append.offsets.start > end;
        state.resume_at(append.offsets.start);
        let opens = append.position == 0 && append.offsets.start == end;
        // Nothing is added to a file that is missing or short, so that it can be restored.
        let is_closed = |last: &Segment| {
            last.settled && state.damage.is_some() || !last.summary.is_open_in(state.ledger.era)
        };
        let mut roll = gap || opens || state.segments.last().is_none_or(is_closed);
        while let Ok(header) = Header::parse(bytes) {
            let batch;
            (batch, bytes) = bytes.split_at(header.size());
            if header.next_offset() > end {
                let (head, body) = batch.split_at(HEADER_BYTES);
                state.push(&self.storage.memory, [head, body], roll, end, self.now);
                roll = false;
            }
        }
        // A run's sync covered all before it in the file, but the last round's may not have ended.
        let segment = state.segments.last_mut().expect("just pushed to");
        let place = (segment.summary.base, segment.summary.bytes);
        let in_place = place == (append.segment, append.position + append.bytes);
        if append.bytes_in_segment > 0 && in_place && !last {
            segment.mark_written(append.position + append.bytes_in_segment);
        }
    }
}

fn run_path(log: &Log, state: &LogState, append: &Append) -> PathBuf {
    SegmentFile::Log.path(&log.identity().folder, state.ledger.stem(append.segment))
}

/// Whether `bytes` are exactly the batches that `append` describes.
fn is_intact(append: &Append, mut bytes: &[u8]) -> bool {
    let complete = bytes.len() as u64 == append.bytes;
    let (mut digest, mut offsets) = (0, None::<Range<Offset>>);
    while let Ok(header) = record::verify(bytes) {
        digest = journal::extend_digest(digest, bytes);
        let start = offsets.map_or(header.base_offset(), |so_far| so_far.start);
        offsets = Some(start..header.next_offset());
        bytes = &bytes[header.size()..];
    }
    let as_described = digest == append.digest && offsets.as_ref() == Some(&append.offsets);
    complete && bytes.is_empty() && as_described
}
