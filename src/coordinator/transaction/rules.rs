//! The settings and bounds that transactions live by.

use std::sync::Arc;
use std::time::Duration;

use crate::config::Settings;
use crate::coordinator::allowance::Allowance;

/// The longest transactional id.
pub const ID_BYTES_MAX: usize = 1024;

/// No id expires early that has been heard from within this time.
pub const SILENCE_MIN: Duration = Duration::from_secs(10 * 60);

/// For a whole node: its shards share the memory.
#[derive(Clone, Debug)]
pub struct Rules {
    pub timeout_max: Duration,
    pub id_expiration: Duration,
    pub id_memory: Arc<Allowance>,
    /// For the partitions in unfinished transactions. Idle ids cannot take it from them.
    pub partition_memory: Arc<Allowance>,
}

impl Rules {
    pub fn new(settings: &Settings) -> Self {
        let budget = settings.memory;
        Self {
            timeout_max: settings.transaction_max_timeout,
            id_expiration: settings.transactional_id_expiration,
            id_memory: Allowance::new("transactional ids", budget.transactional_id_bytes()),
            partition_memory: Allowance::new("open transactions", budget.enlisted_bytes()),
        }
    }
}

/// About what an id takes in memory, with its state and its timer.
pub fn id_bytes(id: &str) -> usize {
    512 + id.len()
}

/// About what these take in a transaction.
pub fn enlisted_bytes<'a>(partitions: impl IntoIterator<Item = &'a (Arc<str>, i32)>) -> usize {
    (partitions.into_iter().map(|(topic, _)| 64 + topic.len())).sum()
}
