//! The settings and fixed bounds that transactions live by.

use std::time::Duration;

use crate::config::Settings;

/// The longest transactional id.
pub const ID_BYTES_MAX: usize = 1024;

/// Transactional ids in all shards together.
const IDS_MAX: usize = 1_000_000;

/// Partitions in the unfinished transactions of all shards together.
const PARTITIONS_MAX: usize = 10_000_000;

/// However many shards share that bound, a transaction of this size fits.
const SHARD_PARTITIONS_MIN: usize = 100_000;

#[derive(Clone, Debug)]
pub struct Rules {
    pub timeout_max: Duration,
    pub id_expiration: Duration,
    /// Ids in one shard.
    pub ids_max: usize,
    /// Partitions in one shard's unfinished transactions.
    pub partitions_max: usize,
}

impl Rules {
    /// For one of this many shards.
    pub fn new(settings: &Settings, shards: usize) -> Self {
        Self {
            timeout_max: settings.transaction_max_timeout,
            id_expiration: settings.transactional_id_expiration,
            ids_max: IDS_MAX.div_ceil(shards),
            partitions_max: (PARTITIONS_MAX / shards).max(SHARD_PARTITIONS_MIN),
        }
    }
}
