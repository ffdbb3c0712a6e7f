//! Writing a decided transaction's markers, for as long as that takes.

use std::sync::Arc;
use std::time::Duration;

use super::Transactions;
use crate::coordinator::runtime::{Uncommitted, partition_for};
use crate::coordinator::transaction::{Ending, Partitions, TransactionShard};
use crate::metadata::Image;
use crate::record::Marker;
use crate::replica::Partition;
use crate::types::{ErrorCode, OFFSETS_TOPIC, Offset, Refusal, TRANSACTIONS_TOPIC};

/// The pause before a partition that refused a marker is tried again.
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// A marker that has its place in a log.
pub(super) enum Placed {
    InPartition(Arc<Partition>, Offset),
    AmongOffsets(Uncommitted<()>),
    /// It is no longer due, or its topic is gone.
    Nowhere,
}

impl Placed {
    pub async fn committed(self) -> Result<(), Refusal> {
        match self {
            Self::InPartition(partition, end) => partition.committed(end).await,
            Self::AmongOffsets(uncommitted) => Ok(uncommitted.committed().await?),
            Self::Nowhere => Ok(()),
        }
    }
}

impl Transactions {
    /// Gives up only if the id's shard unloads, since whoever loads it next starts over.
    pub(super) async fn finish(self, id: Arc<str>) {
        let runtime = &self.0.runtime;
        let mut ending = loop {
            // This waits until the decision is durable.
            match (runtime.call(&id, |shard, image, _| ending(shard, &id, image))).await {
                Ok(Some(ending)) => break ending,
                Err(ErrorCode::CoordinatorNotAvailable) => {}
                Ok(None) | Err(_) => return,
            }
        };
        let mut warned = false;
        while let Some(refusal) = self.write_markers(&mut ending).await {
            if !std::mem::replace(&mut warned, true) {
                let partitions = ending.partitions.len();
                tracing::warn!(transactional_id = ?id, partitions, "markers must wait: {refusal}");
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
        let completed = runtime.submit(&id, |shard, _, step| shard.complete(&id, &ending, step));
        drop(completed.await);
    }

    /// Leaves in `ending` the partitions that still lack a durable marker, and says why one does.
    async fn write_markers(&self, ending: &mut Ending) -> Option<Refusal> {
        let mut placed = Vec::with_capacity(ending.partitions.len());
        for partition in std::mem::take(&mut ending.partitions) {
            let marker = self.place(&partition, ending.marker, || ending.permit.is_valid());
            placed.push((marker.await, partition));
        }
        self.0.replicas.storage().start_round();
        let (mut failed, mut reason) = (Partitions::new(), None);
        for (marker, partition) in placed {
            if let Err(refusal) = async { marker?.committed().await }.await {
                failed.insert(partition);
                reason = Some(refusal);
            }
        }
        ending.partitions = failed;
        reason.filter(|_| ending.permit.is_valid())
    }

    /// Appends a marker if it `is_due`. The caller starts a round.
    pub(super) async fn place(
        &self,
        (topic, index): &(Arc<str>, i32),
        marker: Marker,
        is_due: impl FnOnce() -> bool,
    ) -> Result<Placed, Refusal> {
        if &**topic == OFFSETS_TOPIC {
            let placed = self.0.groups.end_transaction(*index, marker, is_due).await;
            return Ok(Placed::AmongOffsets(placed?));
        }
        let Ok(partition) = self.partition(topic, *index) else {
            return Ok(Placed::Nowhere);
        };
        let end = partition.append_marker(marker, is_due)?;
        Ok(end.map_or(Placed::Nowhere, |end| Placed::InPartition(partition, end)))
    }

    pub(super) fn partition(&self, topic: &str, index: i32) -> Result<Arc<Partition>, Refusal> {
        self.0.replicas.topic(topic)?.partition(index).cloned()
    }
}

fn ending(shard: &mut TransactionShard, id: &str, image: &Image) -> Option<Ending> {
    let home = partition_for(id, &image.topic(TRANSACTIONS_TOPIC)?.partitions)?;
    shard.ending(id, home.leader_epoch)
}
