//! How long this node may count on being what its image says it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use super::SESSION_TIMEOUT;

const LONE: u64 = u64::MAX;

/// Until when no controller will fence this node for its silence. Clones are the same.
#[derive(Clone)]
pub struct Contact {
    origin: Instant,
    /// Since `origin`.
    until_nanos: Arc<AtomicU64>,
}

impl Contact {
    pub(crate) fn new(origin: Instant) -> Self {
        let until_nanos = Arc::default();
        Self {
            origin,
            until_nanos,
        }
    }

    pub fn holds(&self, now: Instant) -> bool {
        self.nanos(now) < self.until_nanos.load(Ordering::Acquire)
    }

    /// Whether it holds at any time, because the cluster has no other node.
    pub fn is_lone(&self) -> bool {
        self.until_nanos.load(Ordering::Acquire) == LONE
    }

    /// A controller with a quorum has answered what was sent at `sent`, and the image has caught up.
    pub(crate) fn renew(&self, sent: Instant) {
        let until = self.nanos(sent + SESSION_TIMEOUT);
        self.until_nanos.fetch_max(until, Ordering::Release);
    }

    /// A lone node is its own controller, and opens a session when it is joined.
    pub(super) fn set_lone(&self, is_lone: bool, now: Instant) {
        if is_lone != self.is_lone() {
            let session = self.nanos(now + SESSION_TIMEOUT);
            let until = if is_lone { LONE } else { session };
            self.until_nanos.store(until, Ordering::Release);
        }
    }

    fn nanos(&self, time: Instant) -> u64 {
        (time - self.origin).as_nanos() as u64
    }
}
