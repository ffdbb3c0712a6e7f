//! One group that commits offsets.

use std::time::Duration;

use kafka_protocol::messages::OffsetCommitRequest;

use super::awaited::Commit;
use super::check::Findings;
use super::trial::Shared;
use crate::client::{self, Retry};
use crate::types::Offset;

pub struct Committer {
    group: String,
    partitions: Vec<i32>,
    request: OffsetCommitRequest,
    /// Each commit is one higher than the last.
    acknowledged: Offset,
}

impl Committer {
    /// Makes the group with a first commit, which also waits for its coordinator.
    pub async fn connect(
        shared: &Shared,
        group: &str,
        partitions: Vec<i32>,
    ) -> client::Result<Self> {
        let offsets = partitions.iter().map(|&index| (index, Offset::ZERO));
        let request = client::commit_request(group, &shared.topic, offsets);
        shared.cluster.commit(&request).await?;
        Ok(Self {
            group: group.to_owned(),
            partitions,
            request,
            acknowledged: Offset::ZERO,
        })
    }

    /// Reads the offsets back. Acknowledged commits that they do not reflect count as lost.
    pub async fn check(&self, shared: &Shared) -> client::Result<Findings> {
        let Shared { cluster, topic, .. } = shared;
        let stored = (cluster.committed(&self.group, topic, &self.partitions)).await?;
        let offsets = self.partitions.iter().map(|index| stored.get(index));
        let lowest = offsets.min().flatten().copied().unwrap_or_default();
        Ok(Findings {
            lost: self.acknowledged.since(lowest),
            ..Findings::default()
        })
    }
}

impl Commit for Committer {
    async fn commit(&mut self, shared: &Shared) -> client::Result<Duration> {
        let offset = self.acknowledged + 1;
        for partition in &mut self.request.topics[0].partitions {
            partition.committed_offset = offset.to_wire();
        }
        let (cluster, mut retry) = (&shared.cluster, Retry::default());
        loop {
            match cluster.try_commit(&self.request).await {
                Ok(throttle) => {
                    self.acknowledged = offset;
                    return Ok(throttle);
                }
                Err(error) => {
                    let kind = error.kind();
                    retry.after(error, cluster).await?;
                    shared.tally.lock().writes.retried(kind);
                }
            }
        }
    }
}
