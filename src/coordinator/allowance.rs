//! The memory that all shards on a node share for one kind of state.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Shards ask before they grow, and report afterwards. So a load is never refused, and shards that
/// ask at the same moment may overshoot by a request each.
#[derive(Debug)]
pub struct Allowance {
    /// Who uses it, in the plural, for the log.
    users: &'static str,
    limit: usize,
    used: AtomicUsize,
}

impl Allowance {
    pub fn new(users: &'static str, limit: usize) -> Arc<Self> {
        let used = AtomicUsize::new(0);
        Arc::new(Self { users, limit, used })
    }

    pub fn has_room(&self, growth: usize) -> bool {
        growth <= self.limit.saturating_sub(self.used.load(Relaxed))
    }

    /// Whether less than an eighth is left.
    pub fn is_nearly_full(&self) -> bool {
        !self.has_room(self.limit / 8)
    }

    /// Whether a member of this size fits, given its old size if it has one. Newcomers leave an
    /// eighth free, so that the groups that are there can still rebalance.
    pub fn admits(&self, bytes: usize, old_bytes: Option<usize>) -> bool {
        self.has_room(old_bytes.map_or(bytes + self.limit / 8, |old| bytes.saturating_sub(old)))
    }
}

/// The part of one group or shard, until it is dropped.
#[derive(Debug)]
pub struct Charge {
    memory: Arc<Allowance>,
    bytes: usize,
}

impl Charge {
    pub fn new(memory: Arc<Allowance>) -> Self {
        Self { memory, bytes: 0 }
    }

    /// Reports that something in this part has changed its size.
    pub fn exchange(&mut self, old_bytes: usize, new_bytes: usize) {
        self.set(self.bytes + new_bytes - old_bytes);
    }

    pub fn set(&mut self, bytes: usize) {
        let Allowance { users, limit, used } = &*self.memory;
        if bytes < self.bytes {
            used.fetch_sub(self.bytes - bytes, Relaxed);
        } else if bytes > self.bytes {
            let before = used.fetch_add(bytes - self.bytes, Relaxed);
            if (before..before + bytes - self.bytes).contains(&(limit / 4 * 3)) {
                tracing::warn!(
                    limit,
                    "{users} have used three quarters of their memory, and new ones may soon be \
                     refused: raise klamm.memory.bytes"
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
