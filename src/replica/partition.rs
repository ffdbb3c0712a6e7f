//! One partition on the node that leads it.

use std::cmp::Ordering;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use super::watermark::Watermark;
use crate::config::{Durability, TopicConfig};
use crate::env::wall_clock;
use crate::record::Batch;
use crate::storage::{self, AppendTerms, Appended, Log, Storage, SyncListener};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Refusal, Timestamp};

pub struct Partition {
    pub(super) storage: Arc<Storage>,
    pub(super) log: Arc<Log>,
    /// With one replica, what is synced here; for an async topic, what is appended.
    pub(super) high_watermark: Watermark,
    /// Held across an append, so that no batch gets an epoch that has ended.
    pub(super) role: Mutex<Role>,
}

pub(super) struct Role {
    /// `None` unless this node leads.
    epoch: Option<LeaderEpoch>,
    config: Arc<TopicConfig>,
    /// The end of the last transactional batch. Only a sync takes the high watermark there.
    sync_until: Offset,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offsets {
    pub start: Offset,
    /// Consumers read up to here.
    pub high_watermark: Offset,
    /// Those who read only what is committed stop here.
    pub last_stable: Offset,
    /// From here to `last_stable`, nothing is aborted.
    pub aborted_end: Offset,
    pub end: Offset,
}

/// Whether a reader sees the records of transactions that are still open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

impl Isolation {
    pub fn from_wire(level: i8) -> Self {
        match level {
            1 => Self::ReadCommitted,
            _ => Self::ReadUncommitted,
        }
    }

    /// Where such a reader stops.
    pub fn limit(self, offsets: &Offsets) -> Offset {
        match self {
            Self::ReadUncommitted => offsets.high_watermark,
            Self::ReadCommitted => offsets.last_stable,
        }
    }
}

/// Which offset a client wants to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    Earliest,
    Latest,
    /// The first record at or after this time.
    Time(Timestamp),
    /// The record with the greatest timestamp.
    GreatestTimestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Located {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub epoch: LeaderEpoch,
}

impl Partition {
    pub(super) fn open(
        storage: Arc<Storage>,
        log: Arc<Log>,
        config: Arc<TopicConfig>,
    ) -> Arc<Self> {
        let epoch = None;
        let partition = Arc::new(Self {
            storage,
            high_watermark: Watermark::at(log.offsets().synced),
            log,
            role: Mutex::new(Role {
                epoch,
                config,
                sync_until: Offset::ZERO,
            }),
        });
        partition.log.listen(Arc::<Self>::downgrade(&partition));
        partition
    }

    pub(super) fn configure(&self, epoch: Option<LeaderEpoch>, config: &Arc<TopicConfig>) {
        let mut role = self.role.lock();
        (role.epoch, role.config) = (epoch, config.clone());
    }

    pub(super) fn delete(&self) {
        let role = self.role.lock();
        self.high_watermark.close();
        self.storage
            .delete(&self.log, role.config.file_delete_delay);
    }

    /// The current epoch, if this node leads and the client's idea of it, if any, is right.
    pub fn check_epoch(&self, claimed: Option<LeaderEpoch>) -> Result<LeaderEpoch, Refusal> {
        let epoch = self.role.lock().epoch;
        let epoch = epoch.ok_or(ErrorCode::NotLeaderOrFollower)?;
        match claimed.map(|claimed| claimed.cmp(&epoch)) {
            None | Some(Ordering::Equal) => Ok(epoch),
            Some(Ordering::Less) => Err(ErrorCode::FencedLeaderEpoch.into()),
            Some(Ordering::Greater) => Err(ErrorCode::UnknownLeaderEpoch.into()),
        }
    }

    pub fn offsets(&self) -> Offsets {
        // In this order, the watermark is never past the end.
        let high_watermark = self.high_watermark.get();
        let (log, stability) = self.log.offsets_at(high_watermark);
        Offsets {
            start: log.start,
            high_watermark,
            last_stable: stability.last_stable,
            aborted_end: stability.aborted_end,
            end: log.end,
        }
    }

    /// The size of its records.
    pub fn bytes(&self) -> u64 {
        self.log.bytes()
    }

    /// Whether its data is damaged.
    pub fn is_offline(&self) -> bool {
        matches!(self.log.usable(), Err(storage::Error::Damaged(_)))
    }

    /// Gives a batch its place in the log, in memory. The caller starts a round after its last.
    pub fn append(&self, batch: &Batch, now: Timestamp) -> Result<Appended, Refusal> {
        self.append_as(&mut self.role.lock(), batch, now)
    }

    pub(super) fn append_as(
        &self,
        role: &mut Role,
        batch: &Batch,
        now: Timestamp,
    ) -> Result<Appended, Refusal> {
        let config = &*role.config;
        let terms = AppendTerms {
            epoch: role.epoch.ok_or(ErrorCode::NotLeaderOrFollower)?,
            segment_bytes: config.segment_bytes,
            // The active segment is never compacted, so it must roll within the lag.
            segment_age: match config.compact {
                true => config.segment_age.min(config.max_compaction_lag),
                false => config.segment_age,
            },
            high_watermark: self.high_watermark.get(),
        };
        let appended = self.storage.append(&self.log, batch, &terms, now)?;
        if batch.header().is_transactional() {
            role.sync_until = role.sync_until.max(appended.end);
        } else if config.durability == Durability::Async
            && self.high_watermark.get() >= role.sync_until
        {
            self.high_watermark.raise(appended.end, Waker::wake);
        }
        Ok(appended)
    }

    /// Appends the broker's own records and starts a round. Returns the offset after them.
    pub fn append_internal(&self, batch: &Batch) -> Result<Offset, Refusal> {
        self.storage.admit_own()?;
        let appended = self.append(batch, wall_clock())?;
        self.storage.start_round();
        Ok(appended.end)
    }

    /// Resolves once the high watermark has reached `end`.
    pub async fn committed(self: Arc<Self>, end: Offset) -> Result<(), Refusal> {
        self.reached(end).await
    }

    /// As [`Partition::committed`], for a caller that keeps the partition.
    pub fn reached(&self, end: Offset) -> impl Future<Output = Result<(), Refusal>> + Unpin {
        self.high_watermark.reached(end)
    }

    /// Some whole batches from `from` toward the log's end, and none at the end.
    pub async fn replay(&self, from: Offset) -> Result<Vec<Batch>, Refusal> {
        let scan = move |storage: &Storage, log: &Log| storage.scan(log, from, Offset::MAX);
        self.on_reader_thread(scan).await
    }

    /// `None` if no record is as late as the time asked for.
    pub async fn look_up(
        &self,
        lookup: Lookup,
        isolation: Isolation,
    ) -> Result<Option<Located>, Refusal> {
        let current = self.check_epoch(None)?;
        self.log.usable()?;
        let offsets = self.offsets();
        let until = isolation.limit(&offsets);
        let untimed = |offset| (offset, Timestamp::NONE);
        let timed = |found: storage::Found| (found.offset, found.timestamp);
        let found = match lookup {
            Lookup::Earliest => Some(untimed(offsets.start)),
            Lookup::Latest => Some(untimed(until)),
            Lookup::Time(time) => {
                let find = move |storage: &Storage, log: &Log| storage.find_time(log, time, until);
                self.on_reader_thread(find).await?.map(timed)
            }
            Lookup::GreatestTimestamp => {
                let find = move |storage: &Storage, log: &Log| storage.find_latest(log, until);
                self.on_reader_thread(find).await?.map(timed)
            }
        };
        Ok(found.map(|(offset, timestamp)| {
            let written_in = self
                .log
                .epoch_at(offset)
                .filter(|_| offset < offsets.high_watermark);
            Located {
                offset,
                timestamp,
                epoch: written_in.unwrap_or(current),
            }
        }))
    }

    /// The greatest epoch that is at most `epoch`, and where the next begins; `None` for an epoch
    /// that has not begun.
    pub fn end_of_epoch(
        &self,
        epoch: LeaderEpoch,
    ) -> Result<Option<(LeaderEpoch, Offset)>, Refusal> {
        let current = self.check_epoch(None)?;
        self.log.usable()?;
        Ok(match epoch.cmp(&current) {
            Ordering::Less => Some(self.log.end_of_epoch(epoch)),
            Ordering::Equal => Some((current, self.log.offsets().end)),
            Ordering::Greater => None,
        })
    }

    /// Deletes the records before `start`, or all that are readable, and returns the log's start.
    /// That is durable once [`Storage::synced`] returns.
    pub fn delete_before(&self, start: Option<Offset>) -> Result<Offset, Refusal> {
        self.check_epoch(None)?;
        let config = self.role.lock().config.clone();
        if config.compact && !config.delete {
            let reason = "records cannot be deleted from a topic whose policy is only compact";
            return Err(Refusal::new(ErrorCode::PolicyViolation, reason));
        }
        let high_watermark = self.high_watermark.get();
        let start = start.unwrap_or(high_watermark);
        if start > high_watermark {
            return Err(ErrorCode::OffsetOutOfRange.into());
        }
        Ok((self.storage).trim(&self.log, start, config.file_delete_delay)?)
    }

    async fn on_reader_thread<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Storage, &Log) -> Result<T, storage::Error> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (storage, log) = (self.storage.clone(), self.log.clone());
        Ok(on_reader_thread(move || read(&storage, &log)).await??)
    }
}

/// Runs `read` where it may wait for the disk. It fails only if the node is stopping.
pub async fn on_reader_thread<T: Send + 'static>(
    read: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    let read = tokio::task::spawn_blocking(read).await;
    read.map_err(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_cancelled) => ErrorCode::NotLeaderOrFollower.into(),
    })
}

impl SyncListener for Partition {
    fn synced(&self, end: Offset, wake: &mut Vec<Waker>) {
        self.high_watermark.raise(end, |waker| wake.push(waker));
    }
}
