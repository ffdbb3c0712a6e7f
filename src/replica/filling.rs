//! A view's partition, and its source's, as the filler needs them.
//!
//! Each record of a view names its offset in the source, so the log itself says where to go on. The
//! log's [`Bookmark`] says so where the records cannot: after a stretch without a match, and once
//! they are gone. No replica removes a record that its own bookmark does not cover.

use super::role::Role;
use super::{Acks, Goal, Partition};
use crate::config::Writer;
use crate::env::wall_clock;
use crate::record::{Batch, Record};
use crate::storage::{self, Aborts, Bookmark, Position, Wanted};
use crate::types::{ErrorCode, Offset, Refusal};

/// The last header of a view's record. Its value is in decimal.
pub const SOURCE_OFFSET_HEADER: &str = "klamm.source.offset";

/// What a stretch of a log has for a reader of what is committed.
pub struct Stretch {
    /// Without markers and what was aborted. The first may begin before the stretch.
    pub batches: Vec<Batch>,
    pub next: Offset,
    /// With all that is left out.
    pub bytes: u64,
}

/// The view's side.
impl Partition {
    /// Brings the bookmark up to the high watermark, and returns it. May wait for the disk.
    pub fn update_bookmark(&self) -> Result<Bookmark, Refusal> {
        let (epoch, end) = {
            let role = &mut *self.role.lock();
            let epoch = self.check_leads(role, None)?;
            self.check_high_watermark(role)?;
            (epoch, self.high_watermark.get())
        };
        self.log.usable()?;
        let source = match self.log.bookmark().filter(|known| known.end == end) {
            Some(known) => known.source,
            None => Position {
                epoch: None,
                offset: (self.last_source_offset(end)?).map_or(Offset::ZERO, |last| last + 1),
            },
        };
        let found = Bookmark { epoch, end, source };
        self.move_bookmark(found, false);
        // If the records went while they were looked for, a better one has come first.
        Ok(self.log.bookmark().map_or(found, |known| known.max(found)))
    }

    /// Appends `batches` if the log is just as `after` has it, so that neither a second filler nor a
    /// late call can add a record twice. Returns the log's end. The caller starts a round.
    pub fn append_matches(
        &self,
        after: Bookmark,
        batches: &[Batch],
    ) -> Result<(Offset, Goal), Refusal> {
        let role = &mut *self.role.lock();
        let epoch = self.check_leads(role, Some(after.epoch))?;
        let mut end = self.log.offsets().end;
        if end != after.end {
            let reason = "the view has records that are not yet committed, or are another filler's";
            return Err(Refusal::new(ErrorCode::OutOfOrderSequenceNumber, reason));
        }
        for batch in batches {
            let accepted = self.append_as(role, epoch, batch, Acks::All, wall_clock())?;
            end = accepted.appended.end;
        }
        Ok((end, self.high_watermark.goal(end)))
    }

    /// Takes a bookmark whose records are committed. Unless it `is_urgent`, it reaches the disk and
    /// the followers with whatever goes there next.
    pub fn move_bookmark(&self, to: Bookmark, is_urgent: bool) {
        let role = &mut *self.role.lock();
        if to.end >= self.log.offsets().start {
            self.storage.raise_bookmark(&self.log, to);
        }
        if is_urgent {
            self.storage.start_round();
            if let Some((leading, _)) = role.leading() {
                leading.announce();
            }
        }
    }

    /// `None` unless it is a view that is being filled. Others are spared the log's lock.
    pub(super) fn bookmark(&self, role: &Role) -> Option<Bookmark> {
        (role.config.writer == Writer::Filler).then(|| self.log.bookmark())?
    }

    /// No record from here on may be deleted or compacted.
    pub(super) fn removable_end(&self, role: &Role) -> Offset {
        match role.config.writer {
            Writer::Filler => self.log.bookmark().map_or(Offset::ZERO, |it| it.end),
            Writer::Clients | Writer::Nobody => Offset::MAX,
        }
    }

    /// Of the last record before `end`. That is in the last batch, unless the log was salvaged.
    fn last_source_offset(&self, end: Offset) -> Result<Option<Offset>, storage::Error> {
        let (start, mut span) = (self.log.offsets().start, 1_u64);
        loop {
            let (from, mut last) = (Offset(end.0.saturating_sub(span)).max(start), None);
            self.storage.visit(&self.log, from, end, |batch| {
                if batch.header().record_count() > 0 {
                    last = Some(batch.clone());
                }
            })?;
            if let Some(batch) = last {
                let records = batch.records()?;
                let found = records.iter().last().transpose()?.and_then(source_offset);
                let damage = || storage::Error::Damaged("a record has no source offset".into());
                return found.map(Some).ok_or_else(damage);
            }
            if from == start {
                return Ok(None);
            }
            span = span.saturating_mul(16);
        }
    }
}

/// The source's side.
impl Partition {
    /// Where a reader that stood at `position` goes on: further if the log's start has passed it,
    /// and earlier if the log has lost its end and so uses those offsets again.
    pub fn relocate(&self, position: Position) -> Result<Offset, Refusal> {
        self.check_epoch(None)?;
        let end = match position.epoch {
            Some(epoch) => {
                (self
                    .end_of_epoch(epoch)?
                    .ok_or(ErrorCode::UnknownLeaderEpoch)?)
                .1
            }
            None => self.log.offsets().end,
        };
        Ok(position.offset.min(end).max(self.log.offsets().start))
    }

    pub fn position_at(&self, offset: Offset) -> Position {
        let last = offset.0.checked_sub(1).map(Offset);
        let epoch = last.and_then(|last| self.log.epoch_at(last));
        Position { epoch, offset }
    }

    /// Reads up to the last stable offset, and at least one batch. May wait for the disk.
    pub fn read_committed(&self, from: Offset, bytes_max: u64) -> Result<Stretch, storage::Error> {
        let wanted = Wanted {
            from,
            until: self.offsets().last_stable,
            bytes_max,
            at_least_one: true,
        };
        // The first way has the log keep its tail for this reader.
        let (records, aborted) = match self
            .storage
            .read_committed_from_memory(&self.log, &wanted)?
        {
            Some(read) => read,
            None => self.storage.read_committed(&self.log, &wanted)?,
        };
        let (next, bytes, aborts) = (records.next, records.bytes, Aborts::new(aborted));
        let mut batches = records.into_batches()?;
        batches.retain(|batch| !aborts.is_void(batch.header()));
        Ok(Stretch {
            batches,
            next,
            bytes,
        })
    }

    /// Returns once the records before `end` are on this node's disk, which an async topic's need
    /// not be when they are read.
    pub async fn synced(&self, end: Offset) {
        if self.log.offsets().synced < end {
            self.storage.synced().await;
        }
    }
}

fn source_offset(record: Record<'_>) -> Option<Offset> {
    let header = record.headers().last()?;
    let value = header
        .value
        .filter(|_| header.key == SOURCE_OFFSET_HEADER.as_bytes())?;
    Offset::from_wire(str::from_utf8(value).ok()?.parse().ok()?)
}
