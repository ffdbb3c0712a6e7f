//! How much clients may use: Kafka's quotas, and the throughput limit of the whole cluster.
//!
//! Every limit is a `meter`. A connection's [`Account`] charges the meters that apply to it, and
//! says how long to throttle it. Nodes share the throughput limit by the controller's `division`,
//! and `diagnosis` says why it struck. Those three are pure, and are given the time.

mod account;
mod clients;
mod diagnosis;
mod division;
mod door;
mod meter;
mod mutations;
mod portion;
mod ring;
mod status;
mod throughput;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use account::{Account, Stopwatch};
pub use clients::ClientUsage;
pub use diagnosis::{Cause, Finding};
pub use division::{Demands, Divider, Grants};
pub use door::{Door, Pass};
pub use mutations::Mutations;
pub use portion::Portion;
pub use status::{FlowStatus, LimitStatus, NodeFlow, Status, Usage};
pub use throughput::{Throughput, Totals};

use crate::config::Settings;
use crate::metadata::{Image, QuotaKey};
use crate::types::NodeId;
use clients::Clients;

/// Which way records go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flow {
    Produce,
    Consume,
}

impl Flow {
    /// In the order of every array that has an item for each.
    pub const ALL: [Self; 2] = [Self::Produce, Self::Consume];

    pub fn name(self) -> &'static str {
        match self {
            Self::Produce => "produce",
            Self::Consume => "consume",
        }
    }

    fn quota(self) -> QuotaKey {
        match self {
            Self::Produce => QuotaKey::ProducerByteRate,
            Self::Consume => QuotaKey::ConsumerByteRate,
        }
    }
}

/// All of one node's limits.
#[derive(Debug, Default)]
pub struct Throttles {
    /// Rises when accounts must find their meters anew. All that an unlimited request reads.
    version: AtomicU64,
    clients: Mutex<Clients>,
    pub throughput: Arc<Throughput>,
    throttled: [TimeCounter; QuotaKey::ALL.len()],
}

impl Throttles {
    /// Takes the limits in a new image.
    pub fn follow(&self, image: &Image, settings: &Settings, now: Instant) {
        let limit = image.defaults(settings).throughput_limit();
        let limit_changed = (self.throughput).follow(limit, image.active_brokers().count(), now);
        if self.clients.lock().follow(image.quotas()) || limit_changed {
            self.version.fetch_add(1, Ordering::Release);
        }
    }

    /// For how long quotas of this kind have held connections back, in all.
    pub fn throttled(&self, key: QuotaKey) -> Duration {
        self.throttled[key as usize].get()
    }

    pub fn usage(&self, node: NodeId, now: Instant) -> Usage {
        Usage {
            flows: self.throughput.usage(now),
            clients: self.clients.lock().busiest(node, now),
        }
    }
}

#[derive(Debug, Default)]
struct TimeCounter(AtomicU64);

impl TimeCounter {
    fn add(&self, time: Duration) {
        if !time.is_zero() {
            self.0.fetch_add(time.as_micros() as u64, Ordering::Relaxed);
        }
    }

    fn get(&self) -> Duration {
        Duration::from_micros(self.0.load(Ordering::Relaxed))
    }
}

#[cfg(test)]
mod tests;
