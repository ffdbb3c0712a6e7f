//! One group that commits offsets, and waits for each reply.

use std::sync::Arc;

use kafka_protocol::messages::OffsetCommitRequest;

use super::check::Findings;
use super::clock::Alarm;
use super::pace::Schedule;
use super::tally::Arrival;
use super::trial::Shared;
use crate::client::{self, Retry};
use crate::env;
use crate::types::Offset;

pub struct Committer {
    shared: Arc<Shared>,
    group: String,
    partitions: Vec<i32>,
    request: OffsetCommitRequest,
    alarm: Alarm,
    /// Each commit is one higher than the last.
    acknowledged: Offset,
}

impl Committer {
    /// Makes the group with a first commit, which also waits for its coordinator.
    pub async fn connect(
        shared: Arc<Shared>,
        group: String,
        partitions: Vec<i32>,
    ) -> anyhow::Result<Self> {
        let offsets = partitions.iter().map(|&index| (index, Offset::ZERO));
        let request = client::commit_request(&group, &shared.topic, offsets);
        shared.cluster.commit(&request).await?;
        Ok(Self {
            shared,
            group,
            partitions,
            request,
            alarm: Alarm::new()?,
            acknowledged: Offset::ZERO,
        })
    }

    pub async fn run(mut self, mut schedule: Schedule) -> Self {
        let shared = self.shared.clone();
        while let Some(due) = schedule.due(env::monotonic()) {
            let wait = self.alarm.until(due);
            let Some(sent) = shared.stop.run_until_cancelled(wait).await else {
                break;
            };
            schedule.sent(1);
            if let Err(error) = self.commit().await {
                shared.tally.lock().failed(error.kind(), 1);
                shared.abort(error.into());
                break;
            }
            let (at, mut tally) = (env::monotonic(), shared.tally.lock());
            tally.writes.requests += 1;
            tally.round_trip.add(at - sent, 1);
            tally.acknowledged(Arrival {
                records: 1,
                bytes: 0,
                at,
                latency: at - due,
            });
        }
        shared.tally.lock().unsent += schedule.overdue(env::monotonic());
        self
    }

    async fn commit(&mut self) -> client::Result<()> {
        let offset = self.acknowledged + 1;
        for partition in &mut self.request.topics[0].partitions {
            partition.committed_offset = offset.to_wire();
        }
        let (cluster, mut retry) = (&self.shared.cluster, Retry::default());
        loop {
            match cluster.try_commit(&self.request).await {
                Ok(throttle) => {
                    self.shared.tally.lock().writes.throttled += throttle;
                    self.acknowledged = offset;
                    return Ok(());
                }
                Err(error) => {
                    let kind = error.kind();
                    retry.after(error, cluster).await?;
                    self.shared.tally.lock().writes.retried(kind);
                }
            }
        }
    }

    /// Reads the offsets back. Acknowledged commits that they do not reflect count as lost.
    pub async fn check(&self) -> client::Result<Findings> {
        let Shared { cluster, topic, .. } = &*self.shared;
        let stored = (cluster.committed(&self.group, topic, &self.partitions)).await?;
        let offsets = self.partitions.iter().map(|index| stored.get(index));
        let lowest = offsets.min().flatten().copied().unwrap_or_default();
        Ok(Findings {
            lost: self.acknowledged.since(lowest),
            ..Findings::default()
        })
    }
}
