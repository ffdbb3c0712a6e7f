//! Giving a batch its offset and its place in a segment. Nothing here touches the disk.

use std::sync::Arc;
use std::time::Duration;

use super::journal::{Append, Change, extend_digest};
use super::log::{Log, LogState};
use super::segment::time_of;
use super::{Error, Storage};
use crate::record::{Batch, HEADER_BYTES, Header};
use crate::types::{LeaderEpoch, Offset, Timestamp};

#[derive(Clone, Copy, Debug)]
pub struct AppendTerms {
    pub epoch: LeaderEpoch,
    pub segment_bytes: u64,
    pub segment_age: Duration,
}

/// Where a batch stands in its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub base: Offset,
    pub end: Offset,
    pub max_timestamp: Timestamp,
    /// It is a producer's retry, and this is the original's place.
    pub duplicate: bool,
    pub log_start: Offset,
}

impl Storage {
    /// Appends a batch, or finds the original of a producer's retry. It becomes durable in the
    /// round that [`Storage::start_round`] asks for.
    pub fn append(
        &self,
        log: &Arc<Log>,
        batch: &Batch,
        terms: &AppendTerms,
        now: Timestamp,
    ) -> Result<Appended, Error> {
        let header = batch.header();
        let state = &mut *log.state.lock();
        state.usable()?;
        let base = state.ledger.end;
        let log_start = state.ledger.start;
        if let Some((base, max_timestamp)) = state.ledger.producers.check(header)? {
            return Ok(Appended {
                base,
                end: base + header.offset_count(),
                max_timestamp,
                duplicate: true,
                log_start,
            });
        }
        if log.identity.get().is_none() {
            self.register(log, state);
        }

        let (head, body) = batch.bytes().split_at(HEADER_BYTES);
        let mut head: [u8; HEADER_BYTES] = head.try_into().expect("split to size");
        let prefix = batch.prefix(base, terms.epoch);
        head[..prefix.len()].copy_from_slice(&prefix);
        let roll = must_roll(state, header, terms, now);
        let segment = state.push(&self.memory, [&head, body], roll, now).summary;

        let bytes = header.size() as u64;
        self.admission.appended(bytes);
        match state.pending.last_mut() {
            Some(Change::Append(append)) if !roll => {
                append.bytes += bytes;
                append.offsets.end = segment.end;
                append.digest = extend_digest(append.digest, &head);
                self.changed(log, state);
            }
            _ => {
                let append = Append {
                    segment: segment.base,
                    position: segment.bytes - bytes,
                    bytes,
                    bytes_in_segment: 0,
                    offsets: base..segment.end,
                    digest: extend_digest(0, &head),
                };
                self.journal_change(log, state, Change::Append(append));
            }
        }
        Ok(Appended {
            base,
            end: segment.end,
            max_timestamp: header.max_timestamp(),
            duplicate: false,
            log_start,
        })
    }
}

/// As in Kafka, a segment's age is the distance between its batches' timestamps.
fn must_roll(state: &LogState, header: Header<'_>, terms: &AppendTerms, now: Timestamp) -> bool {
    state.segments.last().is_none_or(|segment| {
        let segment = &segment.summary;
        segment.bytes + header.size() as u64 > terms.segment_bytes
            || time_of(header, now).since(segment.opened) > terms.segment_age
            || segment.end <= state.ledger.start
            // A salvage has rewritten it.
            || segment.version > 0
    })
}
