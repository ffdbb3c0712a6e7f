//! Key compaction: keep the last record of each key, and its offset.
//!
//! A pass maps the keys of the dirty records, as many as fit its memory, then rewrites every
//! segment up to there. It touches only segments that a checkpoint holds, so replay never meets
//! them, and a later checkpoint adopts the result.

mod keys;
mod markers;
mod rewrite;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use keys::LatestOffsets;
pub use rewrite::Rewrite;

use super::layout::Era;
use super::log::{Log, LogState};
use super::segment::{Segment, Summary};
use super::{Error, Storage};
use crate::record::{Batch, Record};
use crate::types::{Offset, ProducerId, Timestamp};

#[derive(Clone, Copy, Debug)]
pub struct Compaction {
    /// Small segments are merged up to this size.
    pub segment_bytes: u64,
    pub dirty_ratio: f64,
    pub lag_min: Duration,
    pub lag_max: Duration,
    /// How long a tombstone stays after the first pass that sees it.
    pub tombstone_age: Duration,
    /// The memory for the map of keys.
    pub keys_bytes: u64,
    /// The files of replaced segments go within this time.
    pub file_delay: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Compacted {
    /// The size of the segments that the pass rewrote, before and after.
    pub read_bytes: u64,
    pub written_bytes: u64,
    /// The map had no room for all of the dirty keys.
    pub is_partial: bool,
}

struct Pass<'a> {
    storage: &'a Storage,
    log: &'a Arc<Log>,
    policy: &'a Compaction,
    now: Timestamp,
    cancelled: &'a dyn Fn() -> bool,
    /// A truncation voids the pass, since it may take away the records that supersede others.
    era: Era,
    latest: LatestOffsets,
    /// Records from here on are not in `latest`, and stay as they are.
    mapped_to: Offset,
    /// Where the pass found the first dirty record.
    compacted_to: Offset,
    /// The producers with a transactional batch that stays, and no marker after it yet.
    unended: HashSet<ProducerId>,
    tombstones_due: Option<Timestamp>,
    /// The end of the last batch that has lost a tombstone or a marker to age.
    thinned_to: Offset,
    tally: Compacted,
}

impl Storage {
    /// Runs a pass over the records before `until`, which must be stable, if one is due, and says
    /// what it did. It may wait for the disk, and gives up soon after `cancelled` says so.
    pub fn compact(
        &self,
        log: &Arc<Log>,
        policy: &Compaction,
        until: Offset,
        now: Timestamp,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Option<Compacted>, Error> {
        let (segments, dirty, era) = {
            let state = log.state.lock();
            state.usable()?;
            // An async topic's high watermark can be past bytes that a round still needs.
            let mut due = due_segments(&state, policy, until.min(state.synced), now);
            // On a busy log there is always a new one, so those before it cannot wait for it.
            if let Some(unready) = due.into_iter().flatten().find(|s| !s.settled || s.staged) {
                self.signals.checkpoint_within(Duration::ZERO);
                due = due_segments(&state, policy, unready.summary.base, now);
            }
            let Some(segments) = due else {
                return Ok(None);
            };
            let summaries: Vec<Summary> = segments.iter().map(|s| s.summary).collect();
            let ledger = &state.ledger;
            (summaries, ledger.compacted_to.max(ledger.start), ledger.era)
        };
        let end = segments.last().expect("due, so not empty").end;
        let mut pass = Pass {
            storage: self,
            log,
            policy,
            now,
            cancelled,
            era,
            latest: LatestOffsets::new(policy.keys_bytes, dirty..end),
            mapped_to: dirty,
            compacted_to: dirty,
            unended: HashSet::default(),
            tombstones_due: None,
            thinned_to: Offset::ZERO,
            tally: Compacted::default(),
        };
        match pass.run(&segments, end) {
            // Retention or a deletion has taken the records from under it.
            Err(Error::OutOfRange | Error::Deleted) => Ok(None),
            outcome => outcome,
        }
    }
}

/// The segments that a pass may touch, if one is due.
fn due_segments<'a>(
    state: &'a LogState,
    policy: &Compaction,
    until: Offset,
    now: Timestamp,
) -> Option<&'a [Segment]> {
    let ledger = &state.ledger;
    let (_active, sealed) = state.segments_from(ledger.start).split_last()?;
    let is_dirty = |segment: &Segment| segment.summary.end > ledger.compacted_to;
    let is_ready = |segment: &&Segment| {
        let old_enough = now.since(segment.summary.latest()) >= policy.lag_min;
        segment.summary.end <= until && (old_enough || !is_dirty(segment))
    };
    let segments = &sealed[..sealed.iter().take_while(is_ready).count()];
    let dirty = &segments[segments.partition_point(|segment| !is_dirty(segment))..];

    let bytes = |segments: &[Segment]| segments.iter().map(|s| s.summary.bytes).sum::<u64>() as f64;
    let due = bytes(dirty) > bytes(segments) * policy.dirty_ratio
        || (dirty.first()).is_some_and(|first| now.since(first.summary.opened) > policy.lag_max)
        || ledger.tombstones_due.is_some_and(|due| due <= now);
    (due && !segments.is_empty()).then_some(segments)
}

impl Pass<'_> {
    fn run(&mut self, segments: &[Summary], end: Offset) -> Result<Option<Compacted>, Error> {
        self.map_keys(end)?;
        self.tally.is_partial = self.mapped_to < end;
        let mut rest = &segments[..segments.partition_point(|s| s.base < self.mapped_to)];
        self.tally.read_bytes = rest.iter().map(|segment| segment.bytes).sum();
        while !rest.is_empty() {
            let mut merged_bytes = 0;
            let fitting = rest.iter().take_while(|segment| {
                merged_bytes += segment.bytes;
                merged_bytes <= self.policy.segment_bytes
            });
            let (group, later) = rest.split_at(fitting.count().max(1));
            if !self.rewrite(group, later.is_empty())? {
                return Ok(None);
            }
            rest = later;
        }
        let state = &mut *self.log.state.lock();
        state.usable()?;
        if state.ledger.era != self.era {
            return Ok(None);
        }
        state.ledger.compacted_to = self.mapped_to;
        state.forget_aborts_before(self.mapped_to);
        state.ledger.tombstones_due = self.tombstones_due;
        self.storage.changed(self.log, state);
        Ok(Some(self.tally))
    }

    /// Maps the dirty records before `end`, until the map is full.
    fn map_keys(&mut self, end: Offset) -> Result<(), Error> {
        while self.mapped_to < end && !(self.cancelled)() {
            let batches = self.scan(self.mapped_to, end)?;
            for batch in batches.iter().filter(|batch| !batch.header().is_control()) {
                for record in batch.records()?.iter() {
                    let record = record?;
                    if let Some(key) = record.key.filter(|_| record.offset >= self.mapped_to)
                        && !self.latest.insert(key, record.offset)
                    {
                        self.mapped_to = record.offset;
                        return Ok(());
                    }
                }
            }
            self.mapped_to = batches.last().map_or(end, |b| b.header().next_offset());
        }
        Ok(())
    }

    /// Replaces `group` by one segment, or by none, and says whether that came about.
    fn rewrite(&mut self, group: &[Summary], ends_pass: bool) -> Result<bool, Error> {
        let (first, last) = (group[0], group[group.len() - 1]);
        let mut output = Rewrite::start(self.storage, self.log, &first)?;
        let mut from = first.base.max(self.log.offsets().start);
        loop {
            if (self.cancelled)() {
                return Ok(false);
            }
            let batches = self.scan(from, last.end)?;
            if batches.is_empty() {
                break;
            }
            for batch in batches {
                let thinned = self.thin(&batch)?;
                let header = thinned.header();
                from = header.next_offset();
                // An empty batch carries a producer's sequence, or a consumer to the pass's end.
                if header.record_count() > 0
                    || ends_pass && from == last.end
                    || self.log.state.lock().ledger.producers.is_last(header)
                {
                    output.push(&thinned, last.modified)?;
                    self.note_kept(&thinned);
                }
            }
        }
        self.tally.written_bytes += output.bytes();
        let mut state = self.log.state.lock();
        let ledger = &mut state.ledger;
        ledger.thinned_to = ledger.thinned_to.max(self.thinned_to.min(ledger.end));
        drop(state);
        output.replace(group, self.era, self.policy.file_delay)
    }

    fn thin(&mut self, batch: &Batch) -> Result<Batch, Error> {
        let header = batch.header();
        if header.is_control() {
            return self.thin_marker(batch);
        }
        let tombstones_go = header.delete_horizon().is_some_and(|due| due <= self.now);
        let (mut keeps_tombstone, mut drops_tombstone) = (false, false);
        let keep = |record: &Record<'_>| {
            let superseded = |key| self.latest.get(key).is_some_and(|at| at > record.offset);
            let kept = record.offset >= self.mapped_to
                || !record.key.is_none_or(superseded) && (record.value.is_some() || !tombstones_go);
            keeps_tombstone |= kept && record.value.is_none();
            drops_tombstone |= !kept && tombstones_go && record.value.is_none();
            kept
        };
        // A tombstone's time starts only once it has removed what came before it.
        let mapped = header.next_offset() <= self.mapped_to;
        let thinned = batch.retain(keep, mapped.then(|| self.now + self.policy.tombstone_age))?;
        if drops_tombstone {
            self.thinned_to = header.next_offset();
        }
        let due = thinned
            .header()
            .delete_horizon()
            .filter(|_| keeps_tombstone);
        self.tombstones_due = self.tombstones_due.into_iter().chain(due).min();
        Ok(thinned)
    }
}
