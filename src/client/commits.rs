//! The offsets that a group has committed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest};

use super::{Cluster, Error, Result, throttle, wire_name};
use crate::diagnosis::TopicPartition;
use crate::types::Offset;

/// A commit from outside any generation, which a group without members accepts.
pub fn commit_request(
    group: &str,
    topic: &str,
    offsets: impl IntoIterator<Item = (i32, Offset)>,
) -> OffsetCommitRequest {
    let partitions = offsets.into_iter().map(|(partition, offset)| {
        OffsetCommitRequestPartition::default()
            .with_partition_index(partition)
            .with_committed_offset(offset.to_wire())
    });
    let topic = OffsetCommitRequestTopic::default()
        .with_name(wire_name(topic))
        .with_partitions(partitions.collect());
    OffsetCommitRequest::default()
        .with_group_id(wire_name(group))
        .with_topics(vec![topic])
}

impl Cluster {
    /// What `group` has committed for those of `partitions` that have a commit.
    pub async fn committed(
        &self,
        group: &str,
        topic: &str,
        partitions: &[i32],
    ) -> Result<BTreeMap<i32, Offset>> {
        let asked = OffsetFetchRequestTopic::default()
            .with_name(wire_name(topic))
            .with_partition_indexes(partitions.to_vec());
        let request = OffsetFetchRequest::default()
            .with_group_id(wire_name(group))
            .with_topics(Some(vec![asked]));
        let offsets = self.fetch_offsets(&request).await?.into_iter();
        Ok(offsets.map(|(id, offset)| (id.partition, offset)).collect())
    }

    /// Sends a [`commit_request`] until all of it is accepted.
    pub async fn commit(&self, request: &OffsetCommitRequest) -> Result<()> {
        self.retrying(|| self.try_commit(request)).await.map(drop)
    }

    /// One attempt at [`commit`](Self::commit). Returns how long the broker throttled it.
    pub async fn try_commit(&self, request: &OffsetCommitRequest) -> Result<Duration> {
        let group = request.group_id.as_str();
        let reply = self.call_coordinator(group, request).await?;
        let mut partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
        partitions.try_for_each(|partition| {
            Error::check(partition.error_code, None, || {
                format!("commit offsets for group {group:?}")
            })
        })?;
        Ok(throttle(reply.throttle_time_ms))
    }

    /// Everything that the group has committed.
    pub async fn group_offsets(&self, id: &str) -> Result<BTreeMap<TopicPartition, Offset>> {
        self.fetch_offsets(
            &OffsetFetchRequest::default()
                .with_group_id(wire_name(id))
                .with_topics(None),
        )
        .await
    }

    async fn fetch_offsets(
        &self,
        request: &OffsetFetchRequest,
    ) -> Result<BTreeMap<TopicPartition, Offset>> {
        let group = request.group_id.as_str();
        let action = || format!("read the offsets of group {group:?}");
        self.retrying(|| async {
            let reply = self.call_coordinator(group, request).await?;
            Error::check(reply.error_code, None, action)?;
            let mut offsets = BTreeMap::new();
            for topic in &reply.topics {
                let name = Arc::<str>::from(topic.name.as_str());
                for found in &topic.partitions {
                    Error::check(found.error_code, None, action)?;
                    if let Some(offset) = Offset::from_wire(found.committed_offset) {
                        offsets.insert(TopicPartition::new(&name, found.partition_index), offset);
                    }
                }
            }
            Ok(offsets)
        })
        .await
    }

    /// Makes the group forget its offsets in these partitions. Those of one topic must lie together.
    pub async fn delete_offsets(&self, id: &str, partitions: &[&TopicPartition]) -> Result<()> {
        let partition = |it: &&TopicPartition| {
            OffsetDeleteRequestPartition::default().with_partition_index(it.partition)
        };
        let topics = partitions.chunk_by(|a, b| a.topic == b.topic).map(|same| {
            OffsetDeleteRequestTopic::default()
                .with_name(wire_name(&same[0].topic))
                .with_partitions(same.iter().map(partition).collect())
        });
        let request = OffsetDeleteRequest::default()
            .with_group_id(wire_name(id))
            .with_topics(topics.collect());
        let check = |code| Error::check(code, None, || format!("delete offsets of group {id:?}"));
        self.retrying(|| async {
            let reply = self.call_coordinator(id, &request).await?;
            check(reply.error_code)?;
            let mut partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
            partitions.try_for_each(|partition| check(partition.error_code))
        })
        .await
    }
}
