//! What the partitions of one node share.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use super::outbox::Outbox;
use crate::config::Settings;
use crate::controller::Contact;
use crate::metadata::{Broker, Image};
use crate::types::{NodeId, PartitionId};

pub struct Hub {
    pub settings: Arc<Settings>,
    /// The latest, from just before the partitions are made to match it.
    pub image: RwLock<Arc<Image>>,
    pub contact: OnceLock<Contact>,
    pub counts: Counts,
    /// The partitions that time may change. The others cost nothing.
    pub(super) watched: Mutex<Vec<PartitionId>>,
    pub(super) first_watched: Notify,
    /// Each follower's latest stream.
    pub(super) outboxes: Mutex<BTreeMap<NodeId, Arc<Outbox>>>,
}

/// What replication has done since this node started.
#[derive(Default)]
pub struct Counts {
    pub sent_bytes: AtomicU64,
    pub received_bytes: AtomicU64,
    /// Replicas that left and joined the in-sync sets of partitions led here.
    pub shrinks: AtomicU64,
    pub expansions: AtomicU64,
    /// Logs that were cut back, and emptied, to match their leader's.
    pub truncations: AtomicU64,
    pub restarts: AtomicU64,
}

impl Hub {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            image: RwLock::default(),
            contact: OnceLock::new(),
            counts: Counts::default(),
            watched: Mutex::default(),
            first_watched: Notify::new(),
            outboxes: Mutex::default(),
        }
    }

    pub fn node(&self) -> NodeId {
        self.settings.node_id
    }

    /// Whether a controller with a quorum has lately confirmed this node's image.
    pub fn has_contact(&self, now: Instant) -> bool {
        self.contact.get().is_some_and(|contact| contact.holds(now))
    }

    /// The node, if the consumers in its rack are to read from it and not from this one.
    pub fn nearer(&self, node: NodeId) -> Option<Arc<Broker>> {
        let is_nearer = |rack| {
            self.settings.serves_nearest_replica && Some(rack) != self.settings.rack.as_deref()
        };
        let image = self.image.read();
        let broker = image.broker(node)?;
        broker.rack().is_some_and(is_nearer).then(|| broker.clone())
    }

    pub fn watch(&self, partition: PartitionId) {
        let mut watched = self.watched.lock();
        if watched.is_empty() {
            self.first_watched.notify_one();
        }
        watched.push(partition);
    }
}
