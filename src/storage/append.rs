//! Giving a batch its offset and its place in a segment. Nothing here touches the disk.

use std::sync::Arc;
use std::time::Duration;

use super::journal::{Append, Change, extend_digest};
use super::log::{Log, LogState};
use super::segment::time_of;
use super::{Error, Storage};
use crate::record::{Batch, HEADER_BYTES, Header};
use crate::types::{LeaderEpoch, Offset, Timestamp};

/// No log has a gap this wide, and filling one would take memory in proportion.
const GAP_OFFSETS_MAX: u64 = 1 << 44;

#[derive(Clone, Copy, Debug)]
pub struct AppendTerms {
    pub epoch: LeaderEpoch,
    pub segment_bytes: u64,
    pub segment_age: Duration,
    /// Transactions that end at or after this go on holding readers back.
    pub high_watermark: Offset,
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
        self.admit_producer(state, header)?;
        // A read would take a batch of an earlier epoch for damage.
        if Some(terms.epoch) < state.ledger.epochs.last() {
            return Err(Error::Diverged { base });
        }
        let (head, body) = batch.bytes().split_at(HEADER_BYTES);
        let mut head: [u8; HEADER_BYTES] = head.try_into().expect("split to size");
        let prefix = batch.prefix(base, terms.epoch);
        head[..prefix.len()].copy_from_slice(&prefix);
        self.extend(log, state, [&head, body], header, terms, now);
        Ok(Appended {
            base,
            end: state.ledger.end,
            max_timestamp: header.max_timestamp(),
            duplicate: false,
            log_start,
        })
    }

    /// A follower's append: batches keep the offsets and epochs that the leader gave them, and
    /// sequences are not checked. Returns the log's end.
    ///
    /// It passes over what the log has already, and stops before an epoch later than that of
    /// `terms`, which a leader that has since been deposed may not keep.
    pub fn append_copies(
        &self,
        log: &Arc<Log>,
        batches: &[Batch],
        terms: &AppendTerms,
        now: Timestamp,
    ) -> Result<Offset, Error> {
        let state = &mut *log.state.lock();
        state.usable()?;
        for batch in batches {
            let (header, end) = (batch.header(), state.ledger.end);
            let (base, next) = (header.base_offset(), header.next_offset());
            if next <= end {
                continue;
            }
            let last_epoch = state.ledger.epochs.last();
            let epoch = header.leader_epoch().ok_or(Error::Diverged { base })?;
            if epoch > terms.epoch {
                break;
            }
            let fits = base >= end && Some(epoch) >= last_epoch;
            // Replicas that compact by themselves divide their gaps differently.
            if !fits && !header.is_blank() || base.since(end) > GAP_OFFSETS_MAX {
                return Err(Error::Diverged { base });
            }
            let gap = end..if fits { base } else { next };
            let blanks = Batch::blanks(gap, last_epoch.unwrap_or(epoch));
            for batch in blanks.chain(fits.then(|| batch.clone())) {
                let (head, body) = batch.bytes().split_at(HEADER_BYTES);
                self.extend(log, state, [head, body], batch.header(), terms, now);
            }
        }
        Ok(state.ledger.end)
    }

    /// Adds the batch that begins at the log's end, given as its header's bytes and the rest.
    /// `header` need not have its offset.
    fn extend(
        &self,
        log: &Arc<Log>,
        state: &mut LogState,
        parts @ [head, _]: [&[u8]; 2],
        header: Header<'_>,
        terms: &AppendTerms,
        now: Timestamp,
    ) {
        if log.identity.get().is_none() {
            self.register(log, state);
        }
        let (base, roll) = (state.ledger.end, must_roll(state, header, terms, now));
        let segment = (state.push(&self.memory, parts, roll, terms.high_watermark, now)).summary;

        let bytes = header.size() as u64;
        self.admission.appended(bytes);
        match state.pending.last_mut() {
            Some(Change::Append(append)) if !roll => {
                append.bytes += bytes;
                append.offsets.end = segment.end;
                append.digest = extend_digest(append.digest, head);
                self.changed(log, state);
            }
            _ => {
                let append = Append {
                    segment: segment.base,
                    position: segment.bytes - bytes,
                    bytes,
                    bytes_in_segment: 0,
                    offsets: base..segment.end,
                    digest: extend_digest(0, head),
                };
                self.journal_change(log, state, Change::Append(append));
            }
        }
    }
}

/// As in Kafka, a segment's age is the distance between its batches' timestamps.
fn must_roll(state: &LogState, header: Header<'_>, terms: &AppendTerms, now: Timestamp) -> bool {
    state.segments.last().is_none_or(|segment| {
        let segment = &segment.summary;
        segment.bytes + header.size() as u64 > terms.segment_bytes
            || time_of(header, now).since(segment.opened) > terms.segment_age
            || segment.end <= state.ledger.start
            || !segment.is_open_in(state.ledger.era)
    })
}
