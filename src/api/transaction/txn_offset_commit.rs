//! TxnOffsetCommit, v0-6. v2 adds leader epochs; v3 the member (KIP-447); v4 TRANSACTION_ABORTABLE;
//! v5 adds the group to the transaction itself; v6 names topics by id (KIP-1319).

use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use super::{is_passing, producer, write_error};
use crate::api::Context;
use crate::api::group::identity;
use crate::api::items::{code_of, outcome_at};
use crate::broker::Transactions;
use crate::broker::groups::ByPartition;
use crate::coordinator::group::{Commit, PartitionCommit, TopicRef};
use crate::coordinator::transaction::Enlisting;
use crate::types::{ErrorCode, LeaderEpoch, TopicId};

pub async fn handle(
    transactions: &Transactions,
    cx: &Context,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let outcomes = commit(transactions, cx, &request).await;
    let code = |place| {
        let outcome = outcome_at(&outcomes, place).map_err(|error| match (error, cx.version) {
            (ErrorCode::GroupIdNotFound | ErrorCode::StaleMemberEpoch, ..6) => {
                ErrorCode::IllegalGeneration
            }
            (ErrorCode::CoordinatorLoadInProgress, ..2) => ErrorCode::CoordinatorNotAvailable,
            _ => error,
        });
        code_of(&outcome)
    };
    let mut places = 0..;
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut places);
        let partitions = partitions.map(|(partition, place)| {
            TxnOffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(code(place))
        });
        TxnOffsetCommitResponseTopic::default()
            .with_partitions(partitions.collect())
            .with_name(topic.name)
            .with_topic_id(topic.topic_id)
    });
    TxnOffsetCommitResponse::default().with_topics(topics.collect())
}

async fn commit(
    transactions: &Transactions,
    cx: &Context,
    request: &TxnOffsetCommitRequest,
) -> ByPartition<()> {
    let (id, group) = (&request.transactional_id, &request.group_id);
    let producer = producer(request.producer_id, request.producer_epoch);
    let enlisting = match cx.version {
        ..5 => Enlisting::Verify,
        5.. => Enlisting::Add,
    };
    let enlisted = transactions.enlist_group(&cx.principal, id, producer, group, enlisting);
    let enlisted = enlisted.await.map_err(|error| match is_passing(error) {
        // The client then tries again without looking for the group's coordinator.
        true => ErrorCode::CoordinatorLoadInProgress,
        false => write_error(error, cx.version >= 4),
    })?;

    let partitions = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| PartitionCommit {
            topic: match cx.version {
                ..6 => TopicRef::Name(&topic.name),
                6.. => TopicRef::Id(TopicId(topic.topic_id)),
            },
            partition: partition.partition_index,
            offset: partition.committed_offset,
            leader_epoch: LeaderEpoch::from_wire(partition.committed_leader_epoch),
            metadata: partition.committed_metadata.as_deref().unwrap_or_default(),
        })
    });
    let commit = Commit {
        identity: identity(&request.member_id, &request.group_instance_id),
        generation: request.generation_id_or_member_epoch,
        knows_member_epochs: true,
        retention: None,
        partitions: partitions.collect(),
    };
    (transactions.commit_offsets(&cx.principal, &enlisted, group, commit)).await
}
