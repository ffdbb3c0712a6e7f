//! A topic as the data path sees it, found with one lookup for each request.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::Partition;
use crate::config::TopicConfig;
use crate::types::{ErrorCode, Refusal, TopicId};

/// Replaced whole when its settings or its partition count change.
pub struct Topic {
    pub name: Arc<str>,
    pub id: TopicId,
    pub config: Arc<TopicConfig>,
    /// By index.
    pub partitions: Vec<Arc<Partition>>,
    pub traffic: Arc<Traffic>,
}

/// What clients have sent and fetched since this node started.
#[derive(Default)]
pub struct Traffic {
    pub records_in: AtomicU64,
    pub bytes_in: AtomicU64,
    pub bytes_out: AtomicU64,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Result<&Arc<Partition>, Refusal> {
        let partition = usize::try_from(index).ok();
        (partition.and_then(|index| self.partitions.get(index)))
            .ok_or_else(|| ErrorCode::UnknownTopicOrPartition.into())
    }
}
