//! Holding producers back while memory, the journal or the disk is short.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use tokio::sync::Notify;

use super::{Error, Options, Storage};
use crate::env::Space;

/// The most that may wait for a round, and so the most that a crash takes from an async topic.
const UNSYNCED_BYTES_MAX: u64 = 16 << 20;

/// Kept free for internal topics, checkpoints and metadata, on a disk that can spare it.
const MARGIN_BYTES: u64 = 64 << 20;

/// The journal, the tails and the margin each get at most this share of a disk.
const DISK_SHARES: u64 = 16;

#[derive(Default)]
pub struct Admission {
    unsynced_bytes: AtomicU64,
    /// What recovery would have to read, runs included.
    replay_bytes: AtomicU64,
    disk_full: AtomicBool,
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

impl Options {
    pub(super) fn fitted_to(self, space: Space) -> Self {
        let share = space.total_bytes / DISK_SHARES;
        Self {
            journal_bytes: self.journal_bytes.min(share),
            memory_bytes: self.memory_bytes.min(share),
            ..self
        }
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

    fn has_room(&self) -> Result<bool, Error> {
        if self.is_disk_full() {
            return Err(Error::DiskFull);
        }
        let admission = &self.admission;
        Ok(admission.unsynced_bytes.load(SeqCst) < UNSYNCED_BYTES_MAX
            && admission.replay_bytes.load(SeqCst) < self.options.journal_bytes
            && self.memory.used_bytes() < self.options.memory_bytes)
    }

    /// Whether clients' records are being refused for want of space.
    pub fn is_disk_full(&self) -> bool {
        self.admission.disk_full.load(Relaxed)
    }

    pub fn space(&self) -> std::io::Result<Space> {
        self.disk.space()
    }

    /// The memory that holds records.
    pub fn memory_bytes(&self) -> u64 {
        self.memory.used_bytes()
    }

    /// A step: refuses records while the disk could not take all that may already be admitted.
    pub(super) fn check_space(&self) -> std::io::Result<()> {
        let space = self.disk.space()?;
        let journal_growth =
            (self.options.journal_bytes).saturating_sub(self.journal_files.bytes());
        let margin = MARGIN_BYTES.min(space.total_bytes / DISK_SHARES);
        let reserve = journal_growth + self.options.memory_bytes + margin;
        let full = space.free_bytes < reserve;
        if self.admission.disk_full.swap(full, SeqCst) != full {
            if full {
                let free_bytes = space.free_bytes;
                tracing::error!(
                    free_bytes,
                    reserve,
                    "the disk is nearly full: refusing records"
                );
            } else {
                tracing::info!("the disk has room again: accepting records");
            }
            self.admission.made_room();
        }
        Ok(())
    }
}
