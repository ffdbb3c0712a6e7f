//! Reading a log's next piece while its consumer takes the last. Direct reads get no read-ahead
//! from the kernel, and without it the disk and the consumer would take turns.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::log::Log;
use super::segment_reader::select;
use super::{Error, Records, Storage, Wanted};
use crate::types::{Offset, PartitionId};

/// A smaller read goes through the page cache, where the kernel reads ahead.
const BYTES_MIN: u64 = 128 << 10;

/// What has been read ahead takes at most this share of the tails' memory.
const MEMORY_SHARE: u64 = 4;

/// One log's part. Its lock is held during a read ahead, so that nobody reads the same again.
#[derive(Default)]
pub struct Ahead {
    /// Where the last read from a file ended.
    next: Option<Offset>,
    /// The checked batches from there on.
    batches: Bytes,
    /// The log's shape before they were read. After a compaction they may hold records that are
    /// no longer listed as aborted.
    shape: u64,
}

#[derive(Default)]
pub struct ReadAhead {
    wishes: Mutex<VecDeque<(PartitionId, Wanted)>>,
    holders: Mutex<Holders>,
}

#[derive(Default)]
struct Holders {
    /// Each with the memory that its last read ahead took.
    logs: BTreeMap<PartitionId, (Arc<Log>, u64)>,
    bytes: u64,
}

impl Storage {
    /// Serves a read from what was read ahead, if that is at hand and starts there.
    pub(super) fn try_ahead(&self, log: &Log, wanted: &Wanted) -> Option<Records> {
        self.take_ahead(log, &mut *log.ahead.try_lock()?, wanted)
    }

    /// Reads what is in a file. If that follows on from the last such read, the next is begun.
    /// Consumers that take turns at different places never do, and would only spoil each other's.
    pub(super) fn read_in_sequence(&self, log: &Log, wanted: &Wanted) -> Result<Records, Error> {
        let mut ahead = log.ahead.lock();
        if let Some(records) = self.take_ahead(log, &mut ahead, wanted) {
            return Ok(records);
        }
        let follows = std::mem::take(&mut *ahead).next == Some(wanted.from);
        drop(ahead);
        let records = self.read_where_it_is(log, wanted)?;
        *log.ahead.lock() = Ahead {
            next: Some(records.next),
            ..Ahead::default()
        };
        if follows {
            self.wish(log, wanted, records.next);
        }
        Ok(records)
    }

    fn take_ahead(&self, log: &Log, ahead: &mut Ahead, wanted: &Wanted) -> Option<Records> {
        let is_at_hand = ahead.next == Some(wanted.from) && !ahead.batches.is_empty();
        if !is_at_hand || ahead.shape != log.state.lock().shape {
            return None;
        }
        let (taken, next) = select(&ahead.batches, wanted);
        let next = next.unwrap_or(wanted.from);
        let records = Records::of(ahead.batches.split_to(taken.end), next);
        ahead.next = Some(next);
        if ahead.batches.is_empty() {
            // Even empty, it would keep its page.
            ahead.batches = Bytes::new();
            self.wish(log, wanted, next);
        }
        Some(records)
    }

    fn wish(&self, log: &Log, last: &Wanted, from: Offset) {
        if last.bytes_max >= BYTES_MIN && from < last.until {
            // A batch that did not fit beside other partitions' will come first in a later fetch.
            let wanted = Wanted {
                from,
                at_least_one: true,
                ..*last
            };
            self.read_ahead
                .wishes
                .lock()
                .push_back((log.partition, wanted));
            self.signals.read_ahead.raise();
        }
    }

    /// A step: reads what has been asked for, and says whether any log holds the result.
    pub(super) fn read_ahead(&self) -> bool {
        let holders = &mut *self.read_ahead.holders.lock();
        let next_wish = || self.read_ahead.wishes.lock().pop_front();
        while let Some((partition, wanted)) = next_wish() {
            let Some(log) = self.registry.lock().logs.get(&partition).cloned() else {
                continue;
            };
            let mut ahead = log.ahead.lock();
            if ahead.next != Some(wanted.from) || !ahead.batches.is_empty() {
                continue;
            }
            self.forget(holders, partition);
            ahead.shape = log.state.lock().shape;
            // The consumer's own read will meet any error again, and report it.
            if holders.bytes < self.options.memory_bytes / MEMORY_SHARE
                && let Ok(Records {
                    mut pieces, bytes, ..
                }) = self.read_where_it_is(&log, &wanted)
                && pieces.len() == 1
            {
                ahead.batches = pieces.swap_remove(0);
                holders.bytes += bytes;
                self.memory.charge(bytes);
                holders.logs.insert(partition, (log.clone(), bytes));
            }
        }
        !holders.logs.is_empty()
    }

    /// A step, every few seconds: frees what was read for consumers that may have left.
    pub(super) fn release_read_ahead(&self) {
        let holders = &mut *self.read_ahead.holders.lock();
        while let Some((&partition, (log, _))) = holders.logs.first_key_value() {
            log.ahead.lock().batches = Bytes::new();
            self.forget(holders, partition);
        }
        self.admission.made_room();
    }

    fn forget(&self, holders: &mut Holders, partition: PartitionId) {
        if let Some((_, bytes)) = holders.logs.remove(&partition) {
            holders.bytes -= bytes;
            self.memory.refund(bytes);
        }
    }
}
