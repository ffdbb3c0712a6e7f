//! Transactional batches and markers in a partition that this node leads.

use super::{Accepted, Acks, Goal, Partition};
use crate::env::wall_clock;
use crate::record::{Batch, Marker};
use crate::storage::{self, Open, ProducerState};
use crate::types::{ErrorCode, LeaderEpoch, ProducerId, Refusal, Timestamp};

impl Partition {
    /// Appends a batch if its transaction `is_open`. No marker can come between that question and
    /// the append, so a late batch cannot open a transaction that nobody would end.
    ///
    /// If that was made sure of in one `epoch`, it holds for no other.
    /// `restarts_sequence` is for a producer that begins each transaction at sequence 0.
    pub fn append_in_transaction(
        &self,
        batch: &Batch,
        now: Timestamp,
        epoch: Option<LeaderEpoch>,
        restarts_sequence: bool,
        is_open: impl FnOnce() -> bool,
    ) -> Result<Accepted, Refusal> {
        let mut role = self.role.lock();
        let epoch = self.check_leads(&mut role, epoch)?;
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
        self.append_as(&mut role, epoch, batch, Acks::All, now)
    }

    /// Appends a marker in `epoch`, if it `is_due`. No batch can come between that question and the
    /// append. The caller starts a round.
    pub fn append_marker(
        &self,
        epoch: LeaderEpoch,
        marker: Marker,
        is_due: impl FnOnce() -> bool,
    ) -> Result<Option<Goal>, Refusal> {
        self.storage.admit_own()?;
        let now = wall_clock();
        let batch = marker.to_batch(now);
        let mut role = self.role.lock();
        self.check_leads(&mut role, Some(epoch))?;
        let accepted = is_due().then(|| self.append_as(&mut role, epoch, &batch, Acks::All, now));
        Ok(accepted.transpose()?.map(|accepted| accepted.goal))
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
