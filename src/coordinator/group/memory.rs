//! The memory that the members of all groups on a node share.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Groups ask before they grow, and report afterwards. So a load is never refused, and shards that
/// ask at the same moment may overshoot by a request each.
#[derive(Debug)]
pub struct MemberMemory {
    limit: usize,
    used: AtomicUsize,
}

impl MemberMemory {
    pub fn new(limit: usize) -> Arc<Self> {
        let used = AtomicUsize::new(0);
        Arc::new(Self { limit, used })
    }

    pub(super) fn has_room(&self, growth: usize) -> bool {
        growth <= self.limit.saturating_sub(self.used.load(Relaxed))
    }

    /// Whether a member of this size fits, given its old size if it has one. Newcomers leave an
    /// eighth free, so that the groups that are there can still rebalance.
    pub(super) fn admits(&self, bytes: usize, old_bytes: Option<usize>) -> bool {
        self.has_room(old_bytes.map_or(bytes + self.limit / 8, |old| bytes.saturating_sub(old)))
    }
}

/// One group's part, until it is dropped.
#[derive(Debug)]
pub(super) struct Charge {
    memory: Arc<MemberMemory>,
    bytes: usize,
}

impl Charge {
    pub fn new(memory: Arc<MemberMemory>) -> Self {
        Self { memory, bytes: 0 }
    }

    pub fn set(&mut self, bytes: usize) {
        let MemberMemory { limit, used } = &*self.memory;
        if bytes < self.bytes {
            used.fetch_sub(self.bytes - bytes, Relaxed);
        } else if bytes > self.bytes {
            let before = used.fetch_add(bytes - self.bytes, Relaxed);
            if (before..before + bytes - self.bytes).contains(&(limit / 4 * 3)) {
                tracing::warn!(
                    limit,
                    "the members of groups have used three quarters of their memory, and new ones \
                     will soon be refused: raise klamm.memory.bytes"
                );
            }
        }
        self.bytes = bytes;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
