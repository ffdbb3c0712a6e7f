//! What a coordinator needs of the partition under it. A test decides here when a commit happens.

use std::ops::Range;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::record::Batch;
use crate::replica::{Partition, Replicas};
use crate::types::{LeaderEpoch, Offset, PartitionId, Refusal};

/// The partitions that this node leads.
pub trait Logs: Send + Sync {
    fn open(&self, partition: PartitionId) -> Result<Arc<dyn Log>, Refusal>;
}

pub trait Log: Send + Sync {
    /// Gives the batch its place at once, or none at all. Returns the offset after it.
    fn append(&self, batch: &Batch) -> Result<Offset, Refusal>;

    /// Resolves once everything before `end` is on disk on every in-sync replica.
    fn committed(self: Arc<Self>, end: Offset) -> BoxFuture<'static, Result<(), Refusal>>;

    /// Some whole batches from `from` on, committed or not; none at the end.
    fn read(&self, from: Offset) -> BoxFuture<'_, Result<Vec<Batch>, Refusal>>;

    /// From the log's start to its end.
    fn span(&self) -> Range<Offset>;
}

/// A partition for one leader epoch. A machine that was loaded in it may not write in another.
struct Led {
    partition: Arc<Partition>,
    epoch: LeaderEpoch,
}

impl Logs for Replicas {
    fn open(&self, partition: PartitionId) -> Result<Arc<dyn Log>, Refusal> {
        let partition = self.partition(partition)?;
        let epoch = partition.leader_epoch()?;
        Ok(Arc::new(Led { partition, epoch }))
    }
}

impl Log for Led {
    fn append(&self, batch: &Batch) -> Result<Offset, Refusal> {
        self.partition.append_internal(self.epoch, batch)
    }

    fn committed(self: Arc<Self>, end: Offset) -> BoxFuture<'static, Result<(), Refusal>> {
        Box::pin(async move {
            let goal = self.partition.goal(self.epoch, end)?;
            self.partition.committed(goal).await
        })
    }

    fn read(&self, from: Offset) -> BoxFuture<'_, Result<Vec<Batch>, Refusal>> {
        Box::pin(self.partition.replay(from))
    }

    fn span(&self) -> Range<Offset> {
        let offsets = self.partition.offsets();
        offsets.start..offsets.end
    }
}
