//! Noticing a marker that arrives while a write waits for its coordinator's word (KIP-890).

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::types::ProducerId;

/// The producers that have such a write on this node.
#[derive(Clone, Default)]
pub struct Guards(Arc<Mutex<HashMap<ProducerId, Arc<AtomicBool>>>>);

/// Taken before the coordinator is asked, and checked under the lock of the partition.
pub struct Guard {
    guards: Guards,
    producer: ProducerId,
    /// `None` only while it is dropped.
    revoked: Option<Arc<AtomicBool>>,
}

impl Guards {
    pub fn take(&self, producer: ProducerId) -> Guard {
        Guard {
            guards: self.clone(),
            producer,
            revoked: Some(self.0.lock().entry(producer).or_default().clone()),
        }
    }

    /// Called under the lock of the partition that is about to get the marker.
    pub fn revoke(&self, producer: ProducerId) {
        if let Some(revoked) = self.0.lock().remove(&producer) {
            revoked.store(true, Ordering::Release);
        }
    }
}

impl Guard {
    pub fn holds(&self) -> bool {
        (self.revoked.as_ref()).is_some_and(|revoked| !revoked.load(Ordering::Acquire))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let mut guards = self.guards.0.lock();
        self.revoked = None;
        if (guards.get(&self.producer)).is_some_and(|shared| Arc::strong_count(shared) == 1) {
            guards.remove(&self.producer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_revokes_the_guards_taken_before_it_and_none_is_left_behind() {
        let guards = Guards::default();
        let [early, twin, other] = [1, 1, 2].map(|id| guards.take(ProducerId(id)));
        drop(twin);
        guards.revoke(ProducerId(1));
        let late = guards.take(ProducerId(1));
        assert_eq!(
            [early.holds(), late.holds(), other.holds()],
            [false, true, true]
        );

        drop(early);
        guards.revoke(ProducerId(1));
        assert!(!late.holds());
        drop((late, other));
        assert!(guards.0.lock().is_empty());
    }
}
