//! Holding producers back while memory, the journal or the disk is short.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use tokio::sync::Notify;

use super::{Error, Storage};

/// The most that may wait for a round, and so the most that a crash takes from an async topic.
const UNSYNCED_BYTES_MAX: u64 = 16 << 20;

#[derive(Default)]
pub struct Admission {
    unsynced_bytes: AtomicU64,
    /// What recovery would have to read, runs included.
    replay_bytes: AtomicU64,
    room: Notify,
}

impl Admission {
    pub fn appended(&self, bytes: u64) {
        self.unsynced_bytes.fetch_add(bytes, Relaxed);
    }

    pub fn synced(&self, bytes: u64) {
        self.unsynced_bytes.fetch_sub(bytes, SeqCst);
    }

    /// Returns what recovery would now have to read.
    pub fn journaled(&self, bytes: u64) -> u64 {
        self.replay_bytes.fetch_add(bytes, SeqCst) + bytes
    }

    pub fn checkpointed(&self, bytes: u64) {
        self.replay_bytes.fetch_sub(bytes, SeqCst);
    }

    pub fn replay_bytes(&self) -> u64 {
        self.replay_bytes.load(Relaxed)
    }

    /// Has those who wait look again.
    pub fn made_room(&self) {
        self.room.notify_waiters();
    }
}

impl Storage {
    /// Waits until there is room for a client's records. The broker's own skip this: they are few,
    /// and must go on when the disk is full.
    pub async fn admit(&self) -> Result<(), Error> {
        while !self.has_room()? {
            let room = self.admission.room.notified();
            if self.has_room()? {
                break;
            }
            self.start_round();
            self.signals.upkeep.raise();
            room.await;
        }
        Ok(())
    }

    /// After a step of write-back that began with `held_bytes` in memory. One that woke them for
    /// nothing would be asked for again at once, and the two would spin.
    pub(super) fn wake_producers(&self, held_bytes: u64) {
        if self.memory.used_bytes() < held_bytes || self.has_room().unwrap_or(true) {
            self.admission.made_room();
        }
    }

    fn has_room(&self) -> Result<bool, Error> {
        if self.is_disk_full() {
            return Err(Error::DiskFull);
        }
        let admission = &self.admission;
        Ok(admission.unsynced_bytes.load(SeqCst) < UNSYNCED_BYTES_MAX
            && admission.replay_bytes.load(SeqCst) < self.options.journal_bytes
            && self.memory.used_bytes() < self.options.memory_bytes)
    }

    /// The memory that holds records.
    pub fn memory_bytes(&self) -> u64 {
        self.memory.used_bytes()
    }
}
