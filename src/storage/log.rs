//! One partition's log: its state in memory, and the changes that both live use and replay make.

use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Error;
use super::bookmark::Bookmark;
use super::epochs::Epochs;
use super::journal::Change;
use super::layout::{Era, Stem};
use super::loss::Loss;
use super::producers::Producers;
use super::read_ahead::Ahead;
use super::readers::Readers;
use super::segment::{self, Segment};
use super::tail::TailMemory;
use super::transactions::Transactions;
use crate::record::{Header, Marker};
use crate::types::{LeaderEpoch, Offset, PartitionId, Timestamp};

/// Tells a log from an earlier one that this node kept for the same partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogId {
    pub partition: PartitionId,
    pub incarnation: u64,
}

/// What a log gets with its first record. Until then nothing on disk knows of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub id: LogId,
    pub folder: String,
}

impl Identity {
    pub fn index_salt(&self) -> u32 {
        self.id.incarnation as u32
    }
}

/// Hears of each commit round that carried a log's changes.
pub trait SyncListener: Send + Sync {
    /// Everything before `end` is durable. Tasks to wake go to `wake`, so that none runs before
    /// the round's other logs have heard too.
    fn synced(&self, end: Offset, wake: &mut Vec<Waker>);

    /// The log has just gone offline. Its state is locked meanwhile.
    fn damaged(&self) {}
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LogOffsets {
    pub start: Offset,
    /// Everything before this is durable.
    pub synced: Offset,
    pub end: Offset,
}

/// What a checkpoint records of a log, besides its segments.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    pub start: Offset,
    pub end: Offset,
    pub era: Era,
    pub epochs: Epochs,
    pub producers: Producers,
    /// `None` until the log's first transaction.
    pub transactions: Option<Box<Transactions>>,
    /// Before this offset, no key stands twice.
    pub compacted_to: Offset,
    /// Before this offset, tombstones and markers may be gone.
    pub thinned_to: Offset,
    /// When the first tombstone that compaction has seen may go.
    pub tombstones_due: Option<Timestamp>,
    /// What the journal lost of this log. The evidence is recycled, so the finding must last.
    pub loss: Option<Box<Loss>>,
    /// Only a view has one.
    pub bookmark: Option<Box<Bookmark>>,
}

impl Ledger {
    /// Notes the log's next batch, given as its header and the rest.
    pub fn observe(
        &mut self,
        header: Header<'_>,
        body: &[u8],
        high_watermark: Offset,
        now: Timestamp,
    ) {
        if let Some(epoch) = header.leader_epoch() {
            self.epochs.observe(epoch, header.base_offset());
        }
        self.producers.record(header, now);
        if header.is_transactional() {
            let marker = Marker::read(header, body);
            marker.inspect(|marker| self.producers.end_transaction(marker, header, now));
            let transactions = self.transactions.get_or_insert_default();
            transactions.record(header, marker, high_watermark);
        }
        self.end = header.next_offset();
        if u64::from(header.record_count()) < header.offset_count() {
            self.thinned_to = self.end;
        }
    }

    /// How a file that is begun now is named after `offset`.
    pub fn stem(&self, offset: Offset) -> Stem {
        let era = self.era;
        Stem { offset, era }
    }
}

/// A log as a checkpoint holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub identity: Identity,
    pub ledger: Ledger,
    pub segments: Vec<segment::Summary>,
}

/// The queues that a log stands in, so that it stands in each only once.
#[derive(Default)]
pub struct Queued {
    pub commit: bool,
    pub write_back: bool,
    pub resident: bool,
    pub checkpoint: bool,
}

/// How far a log's folder has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Its name may still be on a deleted log's folder, and that deletion may not be durable.
    #[default]
    Unborn,
    /// Its creation is durable, so whatever has its folder's name can go.
    Journaled,
    /// It has a folder, which recovery would wipe and fill again from the journal.
    Housed,
    /// A checkpoint lists it, so recovery trusts its files.
    Checkpointed,
}

#[derive(Default)]
pub struct LogState {
    pub ledger: Ledger,
    pub segments: Vec<Segment>,
    pub synced: Offset,
    /// The changes that no round has taken yet.
    pub pending: Vec<Change>,
    pub queued: Queued,
    pub stage: Stage,
    /// Rises when segments are dropped or replaced, which outdates a read under way.
    pub shape: u64,
    /// The folder has files to rename or remove after the next checkpoint.
    pub untidy: bool,
    pub readers: Readers,
    /// Its part of the node's count.
    pub counted_producers: usize,
    pub deleted: bool,
    /// What a read found wrong. A restart looks again, so that restoring the file is enough.
    pub damage: Option<String>,
}

impl LogState {
    pub fn usable(&self) -> Result<(), Error> {
        if self.deleted {
            return Err(Error::Deleted);
        }
        let loss = self.ledger.loss.as_ref().map(|loss| &loss.cause);
        match loss.or(self.damage.as_ref()) {
            Some(reason) => Err(Error::Damaged(reason.clone())),
            None => Ok(()),
        }
    }

    pub fn offsets(&self) -> LogOffsets {
        LogOffsets {
            start: self.ledger.start,
            synced: self.synced,
            end: self.ledger.end,
        }
    }

    /// Adds a batch that has its offset, given as its header's bytes and the rest.
    pub fn push(
        &mut self,
        memory: &Arc<TailMemory>,
        parts: [&[u8]; 2],
        roll: bool,
        high_watermark: Offset,
        now: Timestamp,
    ) -> &Segment {
        let header = Header::parse(parts[0]).expect("checked before");
        if roll {
            if self.segments.is_empty() {
                self.segments.reserve_exact(1);
            }
            let stem = self.ledger.stem(header.base_offset());
            self.segments.push(Segment::new(stem, 0));
        }
        self.ledger.observe(header, parts[1], high_watermark, now);
        let segment = self.segments.last_mut().expect("an empty log rolls");
        segment.push(memory, header, parts, now);
        segment
    }

    /// Frees what a deleted log holds.
    pub fn discard_content(&mut self) {
        (self.segments, self.ledger.producers) = Default::default();
    }

    /// Raises the log's start. The segments before it go at the next checkpoint.
    pub fn trim(&mut self, start: Offset) {
        self.ledger.start = self.ledger.start.max(start);
        self.ledger.epochs.trim(self.ledger.start);
        self.forget_aborts_before(start);
    }

    /// The segments that hold `offset` or anything after it.
    pub fn segments_from(&self, offset: Offset) -> &[Segment] {
        let first = self.segments.partition_point(|s| s.summary.end <= offset);
        &self.segments[first..]
    }

    /// The segment with this base, unless it has been dropped.
    pub fn segment(&mut self, base: Offset) -> Option<&mut Segment> {
        let at = self
            .segments
            .binary_search_by_key(&base, |s| s.summary.base);
        Some(&mut self.segments[at.ok()?])
    }

    /// The segments with bytes in memory, which are always the newest.
    pub fn resident(&mut self) -> &mut [Segment] {
        let on_disk = self.segments.iter().rposition(|s| s.tail.is_none());
        &mut self.segments[on_disk.map_or(0, |last| last + 1)..]
    }

    /// Frees the memory that neither the journal nor a segment's file still needs.
    pub fn release(&mut self) {
        self.release_before(self.synced);
    }

    /// As [`Self::release`], but keeps what consumers have yet to read.
    pub fn release_read(&mut self) {
        self.release_before(self.synced.min(self.readers.floor()));
    }

    fn release_before(&mut self, offset: Offset) {
        for segment in self.resident() {
            segment.release(offset);
            if segment.tail.is_some() {
                break;
            }
        }
    }
}

/// One partition's records. [`super::Storage`] changes and reads them.
pub struct Log {
    pub(super) partition: PartitionId,
    pub(super) topic: Arc<str>,
    pub(super) identity: OnceLock<Identity>,
    pub(super) state: Mutex<LogState>,
    /// Held by whoever writes to the segments' files.
    pub(super) writing: Mutex<()>,
    pub(super) ahead: Mutex<Ahead>,
    listener: OnceLock<Weak<dyn SyncListener>>,
}

impl Log {
    pub(super) fn empty(partition: PartitionId, topic: Arc<str>) -> Self {
        Self {
            partition,
            topic,
            identity: OnceLock::new(),
            state: Mutex::default(),
            writing: Mutex::new(()),
            ahead: Mutex::default(),
            listener: OnceLock::new(),
        }
    }

    pub(super) fn recovered(identity: Identity, state: LogState) -> Self {
        let empty = Self::empty(identity.id.partition, Arc::default());
        Self {
            identity: identity.into(),
            state: Mutex::new(state),
            ..empty
        }
    }

    pub(super) fn identity(&self) -> &Identity {
        let identity = self.identity.get();
        identity.expect("a log that has held a record has an identity")
    }

    pub fn partition(&self) -> PartitionId {
        self.partition
    }

    /// A log has one listener for life.
    pub fn listen(&self, listener: Weak<dyn SyncListener>) {
        assert!(self.listener.set(listener).is_ok());
    }

    pub fn offsets(&self) -> LogOffsets {
        self.state.lock().offsets()
    }

    /// An error if the log is deleted or damaged.
    pub fn usable(&self) -> Result<(), Error> {
        self.state.lock().usable()
    }

    /// The size of the segments that still hold records.
    pub fn bytes(&self) -> u64 {
        let state = self.state.lock();
        let segments = state.segments_from(state.ledger.start);
        segments.iter().map(|segment| segment.summary.bytes).sum()
    }

    pub(super) fn listener(&self) -> Option<Arc<dyn SyncListener>> {
        self.listener.get()?.upgrade()
    }

    /// A copy that ends before this may have missed a tombstone or a marker for good.
    pub fn thinned_to(&self) -> Offset {
        self.state.lock().ledger.thinned_to
    }

    /// The epoch of its last batch.
    pub fn last_epoch(&self) -> Option<LeaderEpoch> {
        self.state.lock().ledger.epochs.last()
    }

    /// The earliest epoch that it still knows of.
    pub fn first_epoch(&self) -> Option<LeaderEpoch> {
        self.state.lock().ledger.epochs.first()
    }

    /// The epoch in which the record at `offset` was written.
    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.state.lock().ledger.epochs.at(offset)
    }

    /// The greatest epoch with records here that is at most `epoch`, and the offset after them.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> (LeaderEpoch, Offset) {
        let ledger = &self.state.lock().ledger;
        ledger.epochs.end_of(epoch, ledger.end)
    }
}
