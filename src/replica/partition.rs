//! One partition as clients see it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;

use parking_lot::Mutex;

use super::replication::Hub;
use super::role::Role;
use super::watermark::{Goal, Watermark};
use crate::config::{Durability, TopicConfig};
use crate::env::wall_clock;
use crate::record::Batch;
use crate::storage::{self, Appended, Log, Storage, SyncListener};
use crate::types::{ErrorCode, LeaderEpoch, Offset, PartitionId, Refusal, Timestamp};

pub struct Partition {
    pub(super) storage: Arc<Storage>,
    pub(super) hub: Arc<Hub>,
    pub(super) log: Arc<Log>,
    /// What every in-sync replica has synced; for an async topic, what each has appended.
    pub(super) high_watermark: Watermark,
    /// Held across an append, so that no batch gets an epoch that has ended.
    pub(super) role: Mutex<Role>,
    /// This node is its only replica, so a round can raise the watermark without that lock.
    pub(super) is_alone: AtomicBool,
}

/// Whose copies a producer waits for. Only an async topic takes `Leader` at its word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    None,
    Leader,
    All,
    /// As `All`, and on their disks even if the topic is async.
    Synced,
}

/// A batch that has its place in the log, and what must happen before it is acknowledged.
#[derive(Clone, Copy, Debug)]
pub struct Accepted {
    pub appended: Appended,
    pub goal: Goal,
    /// Whether that depends on other nodes.
    pub is_replicated: bool,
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

impl Partition {
    pub(super) fn open(
        storage: Arc<Storage>,
        hub: Arc<Hub>,
        log: Arc<Log>,
        config: Arc<TopicConfig>,
    ) -> Arc<Self> {
        let partition = Arc::new(Self {
            storage,
            hub,
            high_watermark: Watermark::at(log.offsets().start),
            log,
            role: Mutex::new(Role {
                epoch: None,
                config,
                sync_until: Offset::ZERO,
                replicated: None,
            }),
            is_alone: false.into(),
        });
        partition.log.listen(Arc::<Self>::downgrade(&partition));
        partition
    }

    pub(super) fn delete(&self) {
        let role = self.role.lock();
        (self.storage).delete(&self.log, role.config.file_delete_delay);
        self.high_watermark
            .interrupt(ErrorCode::NotLeaderOrFollower);
    }

    pub fn id(&self) -> PartitionId {
        self.log.partition()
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
    pub fn append(&self, batch: &Batch, acks: Acks, now: Timestamp) -> Result<Accepted, Refusal> {
        let role = &mut *self.role.lock();
        let epoch = self.check_leads(role, None)?;
        self.append_as(role, epoch, batch, acks, now)
    }

    pub(super) fn append_as(
        &self,
        role: &mut Role,
        epoch: LeaderEpoch,
        batch: &Batch,
        acks: Acks,
        now: Timestamp,
    ) -> Result<Accepted, Refusal> {
        let insists = batch.header().is_transactional() || acks == Acks::Synced;
        let must_sync = insists || role.config.durability == Durability::Fsync;
        let terms = role.terms(epoch, self.high_watermark.get());
        let Some((leading, placement)) = role.leading() else {
            let appended = self.storage.append(&self.log, batch, &terms, now)?;
            if insists {
                role.sync_until = role.sync_until.max(appended.end);
            } else if !must_sync && self.high_watermark.get() >= role.sync_until {
                self.high_watermark.raise(appended.end, Waker::wake);
            }
            return Ok(Accepted {
                goal: self.high_watermark.goal(appended.end),
                appended,
                is_replicated: false,
            });
        };
        let waits = matches!(acks, Acks::All | Acks::Synced) || acks == Acks::Leader && must_sync;
        if waits && !leading.leader.has_enough_in_sync() {
            let (have, need) = (placement.isr.len(), placement.min_isr);
            let reason = format!("{have} replicas are in sync, and min.insync.replicas is {need}");
            return Err(Refusal::new(ErrorCode::NotEnoughReplicas, reason));
        }
        let appended = self.storage.append(&self.log, batch, &terms, now)?;
        if !appended.duplicate {
            leading.leader.handle_appended(appended.end, must_sync);
            leading.announce();
            self.settle(leading, Waker::wake);
        }
        Ok(Accepted {
            goal: (self.high_watermark).goal(if waits { appended.end } else { Offset::ZERO }),
            appended,
            is_replicated: true,
        })
    }

    /// Appends the broker's own records in `epoch`, and starts a round. Returns the offset after
    /// them. Their writer has acted on them already, so they are taken even if they cannot commit
    /// for now.
    pub fn append_internal(&self, epoch: LeaderEpoch, batch: &Batch) -> Result<Offset, Refusal> {
        self.storage.admit_own()?;
        let mut role = self.role.lock();
        if role.epoch != Some(epoch) {
            return Err(ErrorCode::NotLeaderOrFollower.into());
        }
        let accepted = self.append_as(&mut role, epoch, batch, Acks::None, wall_clock())?;
        drop(role);
        self.storage.start_round();
        Ok(accepted.appended.end)
    }

    /// For the log up to `end`, as it stood in `epoch`.
    pub fn goal(&self, epoch: LeaderEpoch, end: Offset) -> Result<Goal, Refusal> {
        let role = &mut *self.role.lock();
        self.check_leads(role, Some(epoch))?;
        Ok(self.high_watermark.goal(end))
    }

    /// Resolves once the records before `goal` are committed. After an error they may yet commit.
    pub fn committed(&self, goal: Goal) -> impl Future<Output = Result<(), Refusal>> + Unpin {
        self.high_watermark.reached(goal)
    }

    /// Resolves once the high watermark has reached `end`, and fails if this node's role changes.
    pub fn reached(&self, end: Offset) -> impl Future<Output = Result<(), Refusal>> + Unpin {
        self.committed(self.high_watermark.goal(end))
    }

    /// Some whole batches from `from` toward the log's end, and none at the end.
    pub async fn replay(&self, from: Offset) -> Result<Vec<Batch>, Refusal> {
        let scan = move |storage: &Storage, log: &Log| storage.scan(log, from, Offset::MAX);
        self.on_reader_thread(scan).await
    }

    /// A new leader's may be below one that clients have seen, until its followers have reported.
    pub(super) fn check_high_watermark(&self, role: &mut Role) -> Result<(), Refusal> {
        match role.leading() {
            Some((it, _)) if !it.leader.knows_high_watermark() => {
                Err(ErrorCode::OffsetNotAvailable.into())
            }
            _ => Ok(()),
        }
    }

    fn handle_synced(&self, end: Offset, wake: impl FnMut(Waker)) {
        let mut role = self.role.lock();
        match role.leading() {
            Some((leading, _)) => {
                leading.leader.handle_synced(end);
                self.settle(leading, wake);
            }
            // It has become so while the round waited for the lock.
            None if self.is_alone.load(SeqCst) => self.high_watermark.raise(end, wake),
            None => {}
        }
    }

    pub(super) async fn on_reader_thread<T: Send + 'static>(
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
        let wake = |waker| wake.push(waker);
        match self.is_alone.load(SeqCst) {
            true => self.high_watermark.raise(end, wake),
            false => self.handle_synced(end, wake),
        }
    }

    fn damaged(&self) {
        self.hub.watch(self.log.partition());
    }
}
