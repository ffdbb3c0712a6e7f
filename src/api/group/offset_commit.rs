//! OffsetCommit, v2-10. v5 drops the client's own retention; v6 adds leader epochs; v7 static
//! members; v9 member epochs (KIP-848), and tells an unknown group from a stale generation;
//! v10 names topics by id.

use std::time::Duration;

use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::{code_of, identity, outcome_at, topic_ref};
use crate::api::Context;
use crate::broker::groups::{ByPartition, Groups};
use crate::coordinator::group::{Commit, PartitionCommit};
use crate::types::{ErrorCode, LeaderEpoch};

/// Returns once the offsets have their place in the log; the response comes with their commit.
pub async fn handle(
    groups: &Groups,
    cx: &Context,
    request: OffsetCommitRequest,
) -> impl Future<Output = OffsetCommitResponse> + Send + use<> {
    let partitions = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| PartitionCommit {
            topic: topic_ref(cx, &topic.name, topic.topic_id),
            partition: partition.partition_index,
            offset: partition.committed_offset,
            leader_epoch: LeaderEpoch::from_wire(partition.committed_leader_epoch),
            metadata: partition.committed_metadata.as_deref().unwrap_or_default(),
        })
    });
    let retention = u64::try_from(request.retention_time_ms).ok();
    let commit = Commit {
        identity: identity(&request.member_id, &request.group_instance_id),
        generation: request.generation_id_or_member_epoch,
        knows_member_epochs: cx.version >= 9,
        retention: retention.map(Duration::from_millis),
        partitions: partitions.collect(),
    };
    let committed = groups.commit_offsets(&cx.principal, &request.group_id, commit);
    let committed = committed.await;
    let version = cx.version;
    async move { respond(version, request.topics, &committed.await) }
}

fn respond(
    version: i16,
    topics: Vec<OffsetCommitRequestTopic>,
    outcomes: &ByPartition<()>,
) -> OffsetCommitResponse {
    let code = |place| match outcome_at(outcomes, place) {
        Err(ErrorCode::GroupIdNotFound) if version < 9 => ErrorCode::IllegalGeneration.code(),
        outcome => code_of(&outcome),
    };
    let mut places = 0..;
    let topics = topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut places);
        let partitions = partitions.map(|(partition, place)| {
            OffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(code(place))
        });
        OffsetCommitResponseTopic::default()
            .with_partitions(partitions.collect())
            .with_name(topic.name)
            .with_topic_id(topic.topic_id)
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}
