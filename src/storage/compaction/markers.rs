//! What transactions add to compaction: aborted records go at once, and a marker goes only after
//! its transaction's records have gone and readers have had time to see it.

use super::Pass;
use crate::record::Batch;
use crate::storage::{Aborts, Error, Wanted};
use crate::types::Offset;

impl Pass<'_> {
    /// Some batches from `from` on, with the records of aborted transactions taken out.
    pub(super) fn scan(&self, from: Offset, until: Offset) -> Result<Vec<Batch>, Error> {
        let wanted = Wanted::scan(from, until);
        let (records, aborted) = self.storage.read_committed(self.log, &wanted)?;
        let aborts = Aborts::new(aborted);
        let mut batches = records.into_batches()?;
        for batch in batches.iter_mut().filter(|it| aborts.covers(it.header())) {
            *batch = batch.retain(|_| false, None)?;
        }
        Ok(batches)
    }

    /// Notes a batch that stays in the log.
    pub(super) fn note_kept(&mut self, batch: &Batch) {
        let header = batch.header();
        if header.is_transactional() && !header.is_control() {
            (self.unended).extend(header.producer().map(|producer| producer.id));
        }
    }

    pub(super) fn thin_marker(&mut self, batch: &Batch) -> Result<Batch, Error> {
        let header = batch.header();
        let has_records = (header.producer()).is_some_and(|writer| self.unended.remove(&writer.id));
        if has_records || header.next_offset() > self.mapped_to {
            return Ok(batch.clone());
        }
        // A reader that is told of an abort and never meets its marker would drop later commits,
        // so an earlier pass must have made the log forget the abort.
        let goes = header.base_offset() < self.compacted_to
            && header.delete_horizon().is_some_and(|due| due <= self.now);
        if goes {
            self.thinned_to = header.next_offset();
        }
        let thinned = batch.retain(|_| !goes, Some(self.now + self.policy.tombstone_age))?;
        let due = thinned.header().delete_horizon();
        self.tombstones_due = self.tombstones_due.into_iter().chain(due).min();
        Ok(thinned)
    }
}
