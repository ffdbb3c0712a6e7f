//! What damage does to transactions, and how a salvage settles those that it has touched.
//!
//! A lost batch may have been the marker of any transaction that was open before it. Such records
//! go, unless they are known to be committed: then they cease to be transactional. Either way they
//! need no marker, and what is open or aborted can be counted afresh from the log alone.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use serde::Serialize;

use super::{Damaged, Lost, sift};
use crate::record::{Batch, Header};
use crate::storage::layout::SegmentFile;
use crate::storage::log::{Ledger, Log};
use crate::storage::segment::Summary;
use crate::storage::segment_reader::Problem;
use crate::storage::transactions::Transactions;
use crate::storage::{Error, Storage};
use crate::types::{Offset, ProducerId, Timestamp};

/// One producer's batches in a transaction whose marker may be lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Unsettled {
    pub producer_id: ProducerId,
    pub first: Offset,
    pub last: Offset,
    pub outcome: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Committed,
    Aborted,
    /// Its records go, since they may have been aborted.
    Unknown,
}

impl Damaged {
    /// Whether a salvage changes a batch of `segment` for the sake of a transaction.
    pub(super) fn unsettles(&self, segment: &Summary) -> bool {
        (self.transactions.iter()).any(|it| it.first < segment.end && it.last >= segment.base)
    }

    /// What a salvage makes of a good batch.
    pub(super) fn settle(&self, batch: Batch) -> Option<Batch> {
        let header = batch.header();
        let Some(writer) = transactional_writer(header) else {
            return Some(batch);
        };
        let place = (writer, header.base_offset());
        let next = (self.transactions).partition_point(|it| (it.producer_id, it.last) < place);
        match self.transactions.get(next) {
            Some(it) if it.producer_id == writer && it.first <= place.1 => {
                (it.outcome == Fate::Committed).then(|| batch.outside_transaction())
            }
            _ => Some(batch),
        }
    }
}

fn transactional_writer(header: Header<'_>) -> Option<ProducerId> {
    Some(header.transactional_producer()?.id)
}

/// The log's files of aborts that are missing or damaged, each with what is wrong.
pub fn flawed_aborts(storage: &Storage, log: &Log) -> io::Result<Vec<(PathBuf, String)>> {
    let mut flawed = Vec::new();
    for chunk in log.with_transactions(|all| all.chunks().to_vec()) {
        match storage.load_aborts(log, chunk) {
            Ok(_) => {}
            Err(Problem::Io(error)) => return Err(error),
            Err(Problem::Damage(problem)) => {
                let path = SegmentFile::Aborts.path(&log.identity().folder, chunk.stem());
                flawed.push((path, problem));
            }
        }
    }
    Ok(flawed)
}

/// The transactions that `damaged.lost` interrupts, by producer and offset. With `orphaned`, those
/// that are open too.
pub fn unsettled(
    storage: &Storage,
    log: &Log,
    damaged: &Damaged,
    orphaned: bool,
) -> io::Result<Vec<Unsettled>> {
    let (ledger, segments) = super::outline(log);
    let mut losses = damaged.lost.iter().peekable();
    let (mut open, mut interrupted) = (BTreeMap::new(), Vec::new());
    for segment in &segments {
        sift(
            &*storage.disk,
            &damaged.folder,
            segment,
            &ledger.epochs,
            |batch| {
                let header = batch.header();
                let (first, last) = (header.base_offset(), Offset(header.next_offset().0 - 1));
                while losses.next_if(|lost| lost.first < first).is_some() {
                    interrupted.extend(std::mem::take(&mut open).into_values());
                }
                match transactional_writer(header).filter(|_| last >= ledger.start) {
                    Some(producer_id) if header.is_control() => drop(open.remove(&producer_id)),
                    Some(producer_id) => {
                        let outcome = Fate::Unknown;
                        let begun = Unsettled {
                            producer_id,
                            first,
                            last,
                            outcome,
                        };
                        open.entry(producer_id).or_insert(begun).last = last;
                    }
                    None => {}
                }
                Ok(())
            },
        )?;
    }
    if orphaned || losses.next().is_some() {
        interrupted.extend(open.into_values());
    }
    interrupted.sort_unstable_by_key(|it| (it.producer_id, it.first));
    // The log's own account of its transactions is whole only if it has seen every batch.
    if ledger.loss.is_some() || !damaged.flawed_aborts.is_empty() {
        return Ok(interrupted);
    }
    let mut unsettled = Vec::new();
    for it in interrupted {
        let outcome = fate(storage, log, &it, &damaged.lost, orphaned)?;
        unsettled.extend(outcome.map(|outcome| Unsettled { outcome, ..it }));
    }
    Ok(unsettled)
}

/// `None` if its marker is still there, or yet to come.
fn fate(
    storage: &Storage,
    log: &Log,
    it: &Unsettled,
    lost: &[Lost],
    orphaned: bool,
) -> io::Result<Option<Fate>> {
    if (log.open_transaction(it.producer_id)).is_some_and(|open| open.first <= it.last) {
        return Ok(orphaned.then_some(Fate::Unknown));
    }
    let aborts = match storage.aborted_in(log, &(it.last..it.last + 1)) {
        Ok(aborts) => aborts,
        Err(Problem::Io(error)) => return Err(error),
        Err(Problem::Damage(_)) => return Ok(Some(Fate::Unknown)),
    };
    let is_lost = |at| (lost.iter()).any(|lost| lost.first <= at && Some(at) <= lost.last);
    Ok(
        match aborts.iter().find(|abort| abort.producer == it.producer_id) {
            Some(abort) => is_lost(abort.marker).then_some(Fate::Aborted),
            None => Some(Fate::Committed),
        },
    )
}

/// Works out from a mended log which transactions are open and which are aborted.
pub fn recount(storage: &Storage, log: &Log, now: Timestamp) -> Result<(), Error> {
    let (mut counted, offsets) = (Ledger::default(), log.offsets());
    storage.visit(log, offsets.start, offsets.end, |batch| {
        if batch.header().is_transactional() {
            counted.observe(batch.header(), batch.payload(), Offset::MAX, now);
        }
    })?;
    let mut transactions = counted.transactions.unwrap_or_default();
    transactions.forget_before(log.with_transactions(Transactions::floor));
    let state = &mut *log.state.lock();
    state.ledger.producers.set_open(transactions.open());
    state.ledger.transactions = Some(transactions);
    // The new files of aborts must not take the names of those that the last checkpoint lists.
    state.enter(state.ledger.era.next());
    Ok(())
}
