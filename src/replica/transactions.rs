//! Transactional batches and markers in a partition that this node leads.

use super::Partition;
use crate::env::wall_clock;
use crate::record::{Batch, Marker};
use crate::storage::{self, Appended, Open, ProducerState};
use crate::types::{ErrorCode, Offset, ProducerId, Refusal, Timestamp};

impl Partition {
    /// Appends a batch if its transaction `is_open`. No marker can come between that question and
    /// the append, so a late batch cannot open a transaction that nobody would end.
    ///
    /// `restarts_sequence` is for a producer that begins each transaction at sequence 0.
    pub fn append_in_transaction(
        &self,
        batch: &Batch,
        now: Timestamp,
        restarts_sequence: bool,
        is_open: impl FnOnce() -> bool,
    ) -> Result<Appended, Refusal> {
        let mut role = self.role.lock();
        if !is_open() {
            let reason = "the transaction ended before its batch arrived";
            return Err(Refusal::new(ErrorCode::InvalidTxnState, reason));
        }
        if let Some(producer) = batch.header().producer()
            && restarts_sequence
            && producer.first_sequence != 0
            && !self.log.knows_producer(producer.id)
        {
            let (got, expected) = (producer.first_sequence, 0);
            return Err(storage::Error::OutOfSequence { got, expected }.into());
        }
        self.append_as(&mut role, batch, now)
    }

    /// Appends a marker if it `is_due`, and returns the offset after it. No batch can come between
    /// that question and the append. The caller starts a round.
    pub fn append_marker(
        &self,
        marker: Marker,
        is_due: impl FnOnce() -> bool,
    ) -> Result<Option<Offset>, Refusal> {
        self.storage.admit_own()?;
        let now = wall_clock();
        let batch = marker.to_batch(now);
        let mut role = self.role.lock();
        let appended = is_due().then(|| self.append_as(&mut role, &batch, now));
        Ok(appended.transpose()?.map(|appended| appended.end))
    }

    pub fn open_transaction(&self, producer: ProducerId) -> Option<Open> {
        self.log.open_transaction(producer)
    }

    /// The idempotent and transactional producers that it remembers.
    pub fn producers(&self) -> Result<Vec<ProducerState>, Refusal> {
        self.check_epoch(None)?;
        self.log.usable()?;
        Ok(self.log.producers())
    }
}
