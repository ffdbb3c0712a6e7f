//! Reading as `read_committed` does: records, with the aborted transactions among them.
//!
//! A file of aborts is a list of [`Aborted`] in postcard, then its CRC-32C, little-endian.

use std::ops::Range;
use std::sync::Arc;

use super::error::if_present;
use super::layout::SegmentFile;
use super::log::{Log, LogOffsets, LogState};
use super::producers::ProducerState;
use super::read::judge;
use super::segment_reader::Problem;
use super::transactions::{Aborted, Chunk, Open, Transactions, overlapping};
use super::{Error, Records, Storage, Wanted};
use crate::env::{Fault, replace_file};
use crate::record::Header;
use crate::types::{Offset, ProducerId};

/// What transactions mean for a log's readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stability {
    /// Every transaction with a record before this has ended.
    pub last_stable: Offset,
    /// From here to `last_stable`, nothing is aborted.
    pub aborted_end: Offset,
}

/// The aborted transactions that came with a read, in order of producer and offset.
pub struct Aborts(Vec<Aborted>);

impl Aborts {
    pub fn new(mut aborted: Vec<Aborted>) -> Self {
        aborted.sort_unstable_by_key(|it| (it.producer, it.first));
        Self(aborted)
    }

    /// Whether a batch of that read has nothing for an application: it is a marker, was aborted, or
    /// has lost its records to compaction.
    pub fn is_void(&self, header: Header<'_>) -> bool {
        header.is_control() || header.record_count() == 0 || self.covers(header)
    }

    /// Whether a batch of that read belongs to an aborted transaction, and is not its marker.
    pub(super) fn covers(&self, header: Header<'_>) -> bool {
        header.transactional_producer().is_some_and(|producer| {
            let here = (producer.id, header.base_offset());
            let begun = self.0.partition_point(|it| (it.producer, it.first) <= here);
            (self.0[..begun].last()).is_some_and(|it| it.producer == here.0 && it.marker > here.1)
        })
    }
}

impl LogState {
    /// Forgets the aborted transactions that end before `floor`, whose records are gone.
    pub fn forget_aborts_before(&mut self, floor: Offset) {
        if let Some(transactions) = &mut self.ledger.transactions {
            self.untidy |= transactions.forget_before(floor);
        }
    }
}

impl Log {
    pub fn offsets_at(&self, high_watermark: Offset) -> (LogOffsets, Stability) {
        let state = self.state.lock();
        let stability = match &state.ledger.transactions {
            None => Stability {
                last_stable: high_watermark,
                aborted_end: Offset::ZERO,
            },
            Some(transactions) => Stability {
                // DeleteRecords may cut into an open transaction.
                last_stable: (transactions.last_stable(high_watermark))
                    .max(state.ledger.start.min(high_watermark)),
                aborted_end: transactions.aborted_end(),
            },
        };
        (state.offsets(), stability)
    }

    pub fn open_transaction(&self, producer: ProducerId) -> Option<Open> {
        self.with_transactions(|all| all.open().get(&producer).copied())
    }

    pub fn knows_producer(&self, producer: ProducerId) -> bool {
        self.state.lock().ledger.producers.contains(producer)
    }

    /// In the order of their ids.
    pub fn producers(&self) -> Vec<ProducerState> {
        let ledger = &self.state.lock().ledger;
        let open = ledger.transactions.as_deref().map(Transactions::open);
        ledger.producers.describe(open.into_iter().flatten())
    }

    pub(super) fn with_transactions<T: Default>(&self, read: impl FnOnce(&Transactions) -> T) -> T {
        let state = self.state.lock();
        let transactions = state.ledger.transactions.as_deref();
        transactions.map(read).unwrap_or_default()
    }
}

impl Storage {
    /// As [`Storage::read_committed`], but it never waits. `None` if it would have to.
    pub fn read_committed_from_memory(
        &self,
        log: &Log,
        wanted: &Wanted,
    ) -> Result<Option<(Records, Vec<Aborted>)>, Error> {
        let Some(records) = self.read_from_memory(log, wanted)? else {
            return Ok(None);
        };
        let range = wanted.from..records.next;
        let (floor, (aborted, chunks)) =
            log.with_transactions(|all| (all.floor(), all.aborted_in(&range)));
        Ok((floor <= wanted.from && chunks.is_empty()).then_some((records, aborted)))
    }

    /// Records, and each aborted transaction that overlaps them. `wanted` must end at or before the
    /// last stable offset. May wait for the disk.
    pub fn read_committed(
        &self,
        log: &Log,
        wanted: &Wanted,
    ) -> Result<(Records, Vec<Aborted>), Error> {
        loop {
            let floor = log.with_transactions(Transactions::floor);
            let records = self.read(log, wanted)?;
            let shape = log.state.lock().shape;
            let aborted = self.aborted_in(log, &(wanted.from.max(floor)..records.next));
            // Else the records may be from before a compaction, and the aborts from after it.
            if log.with_transactions(Transactions::floor) == floor
                && let Some(aborted) = judge(log, shape, aborted)?
            {
                return Ok((records, aborted));
            }
        }
    }

    pub(super) fn aborted_in(
        &self,
        log: &Log,
        range: &Range<Offset>,
    ) -> Result<Vec<Aborted>, Problem> {
        let (mut aborted, chunks) = log.with_transactions(|all| all.aborted_in(range));
        for chunk in chunks {
            aborted.extend(overlapping(&self.load_aborts(log, chunk)?, range));
        }
        Ok(aborted)
    }

    pub(super) fn load_aborts(&self, log: &Log, chunk: Chunk) -> Result<Vec<Aborted>, Problem> {
        let path = SegmentFile::Aborts.path(&log.identity().folder, chunk.stem());
        let damage = |problem| Problem::Damage(format!("{} {problem}", path.display()));
        let bytes = if_present(self.disk.read(&path))?.ok_or_else(|| damage("is missing"))?;
        decode(&bytes).ok_or_else(|| damage("fails its checksum"))
    }

    /// Moves a log's older aborts to files, durably. Only a checkpoint calls this.
    pub(super) fn store_aborts(&self, log: &Arc<Log>) -> Result<(), Fault> {
        let next_chunk = || {
            let state = log.state.lock();
            let transactions = state
                .ledger
                .transactions
                .as_ref()
                .filter(|_| !state.deleted);
            transactions?.next_chunk(state.ledger.era)
        };
        while let Some((chunk, aborts)) = next_chunk() {
            self.house(log)?;
            let path = SegmentFile::Aborts.path(&log.identity().folder, chunk.stem());
            replace_file(&*self.disk, &path, &encode(&aborts))?;
            let ledger = &mut log.state.lock().ledger;
            if let Some(transactions) = &mut ledger.transactions
                && ledger.era == chunk.stem().era
            {
                transactions.adopt(chunk);
            }
        }
        Ok(())
    }
}

fn encode(aborts: &[Aborted]) -> Vec<u8> {
    let mut bytes = postcard::to_stdvec(aborts).expect("a Vec grows");
    bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
    bytes
}

/// `None` if `bytes` are damaged.
fn decode(bytes: &[u8]) -> Option<Vec<Aborted>> {
    (bytes.split_last_chunk())
        .filter(|(content, checksum)| crc32c::crc32c(content) == u32::from_le_bytes(**checksum))
        .and_then(|(content, _)| postcard::from_bytes(content).ok())
}
