//! OffsetFetch, v1-10. v2 adds an error for the group, and null topics for all; v5 leader epochs;
//! v7 `require_stable` (KIP-447); v8 takes many groups (KIP-709); v9 names the member (KIP-848);
//! v10 names topics by id.

use std::collections::HashSet;

use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse, TopicName};

use super::{code_of, text, topic_ref};
use crate::api::Context;
use crate::broker::groups::Groups;
use crate::coordinator::group::{Committed, TopicOffsets};
use crate::types::{ErrorCode, LeaderEpoch};

pub async fn handle(
    groups: &Groups,
    cx: &Context,
    request: OffsetFetchRequest,
) -> OffsetFetchResponse {
    let stable = request.require_stable;
    if cx.version < 8 {
        return to_single(fetch(groups, cx, from_single(request), stable).await);
    }
    // A group or a partition that is asked for twice is answered once, or a short request could
    // ask for any amount of metadata.
    let mut seen = HashSet::new();
    let mut answers = Vec::new();
    for group in request.groups {
        if seen.insert(group.group_id.clone()) {
            answers.push(fetch(groups, cx, group, stable).await);
        }
    }
    OffsetFetchResponse::default().with_groups(answers)
}

async fn fetch(
    groups: &Groups,
    cx: &Context,
    request: OffsetFetchRequestGroup,
    stable: bool,
) -> OffsetFetchResponseGroup {
    let id = &request.group_id;
    let outcome = async {
        if request.member_id.is_some() || request.member_epoch >= 0 {
            let member_id = request.member_id.as_deref().unwrap_or_default();
            (groups.admit_fetch(&cx.principal, id, member_id, request.member_epoch)).await?;
        }
        match &request.topics {
            Some(topics) => fetch_listed(groups, cx, id, topics, stable).await,
            None if stable => fetch_all_stable(groups, cx, id).await,
            None => (groups.all_offsets(&cx.principal, id).await)
                .map(|topics| topics.into_iter().map(whole_topic).collect()),
        }
    };
    let outcome = outcome.await.map_err(|error| match error {
        // Java consumers before 3.9 give up on the first here, and retry the second.
        ErrorCode::CoordinatorNotAvailable => ErrorCode::NotCoordinator,
        error => error,
    });
    let error_code = code_of(&outcome);
    let topics = outcome.unwrap_or_else(|error| {
        // v1 has nowhere else to put the group's error.
        let topics = request.topics.iter().flatten().filter(|_| cx.version < 2);
        let failed = |topic: &OffsetFetchRequestTopics| {
            let indexes = topic.partition_indexes.iter();
            echo(topic, indexes.map(|&index| partition(index, Err(error))))
        };
        topics.map(failed).collect()
    });
    OffsetFetchResponseGroup::default()
        .with_group_id(request.group_id)
        .with_error_code(error_code)
        .with_topics(topics)
}

async fn fetch_all_stable(
    groups: &Groups,
    cx: &Context,
    id: &str,
) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
    let topics = groups.all_offsets(&cx.principal, id).await?;
    let topics = topics.iter().map(|topic| {
        OffsetFetchRequestTopics::default()
            .with_name(TopicName(text(&topic.name)))
            .with_topic_id(topic.id.0)
            .with_partition_indexes(topic.partitions.iter().map(|(index, _)| *index).collect())
    });
    fetch_listed(groups, cx, id, &Vec::from_iter(topics), true).await
}

async fn fetch_listed(
    groups: &Groups,
    cx: &Context,
    id: &str,
    topics: &[OffsetFetchRequestTopics],
    stable: bool,
) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
    let mut seen = HashSet::new();
    let mut wanted = Vec::new();
    let mut counts = Vec::new();
    for topic in topics {
        let (name, before) = (topic_ref(cx, &topic.name, topic.topic_id), wanted.len());
        let partitions = topic.partition_indexes.iter().map(|&index| (name, index));
        wanted.extend(partitions.filter(|&partition| seen.insert(partition)));
        counts.push(wanted.len() - before);
    }
    let outcomes = groups.offsets(&cx.principal, id, &wanted, stable).await?;
    let answers = wanted.iter().zip(outcomes);
    let mut answers = answers.map(|(&(_, index), outcome)| partition(index, outcome));
    let topics = topics.iter().zip(counts);
    let topics = topics.map(|(topic, count)| echo(topic, answers.by_ref().take(count)));
    Ok(topics.collect())
}

fn echo(
    topic: &OffsetFetchRequestTopics,
    partitions: impl Iterator<Item = OffsetFetchResponsePartitions>,
) -> OffsetFetchResponseTopics {
    OffsetFetchResponseTopics::default()
        .with_name(topic.name.clone())
        .with_topic_id(topic.topic_id)
        .with_partitions(partitions.collect())
}

fn whole_topic(topic: TopicOffsets) -> OffsetFetchResponseTopics {
    let partitions = topic.partitions.into_iter();
    let partitions = partitions.map(|(index, committed)| partition(index, Ok(Some(committed))));
    OffsetFetchResponseTopics::default()
        .with_name(TopicName(text(&topic.name)))
        .with_topic_id(topic.id.0)
        .with_partitions(partitions.collect())
}

/// Metadata is empty rather than null, which Sarama cannot decode.
fn partition(
    index: i32,
    outcome: Result<Option<Committed>, ErrorCode>,
) -> OffsetFetchResponsePartitions {
    let partition = OffsetFetchResponsePartitions::default()
        .with_partition_index(index)
        .with_error_code(code_of(&outcome));
    match outcome {
        Ok(Some(committed)) => partition
            .with_committed_offset(committed.offset)
            .with_committed_leader_epoch(LeaderEpoch::to_wire(committed.leader_epoch))
            .with_metadata(Some(committed.metadata.into_string().into())),
        Ok(None) | Err(_) => partition.with_committed_offset(-1),
    }
}

fn from_single(request: OffsetFetchRequest) -> OffsetFetchRequestGroup {
    let topics = request.topics.map(|topics| {
        let topics = topics.into_iter().map(|topic| {
            OffsetFetchRequestTopics::default()
                .with_name(topic.name)
                .with_partition_indexes(topic.partition_indexes)
        });
        topics.collect()
    });
    OffsetFetchRequestGroup::default()
        .with_group_id(request.group_id)
        .with_topics(topics)
}

fn to_single(group: OffsetFetchResponseGroup) -> OffsetFetchResponse {
    let topics = group.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|partition| {
            OffsetFetchResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_committed_offset(partition.committed_offset)
                .with_committed_leader_epoch(partition.committed_leader_epoch)
                .with_metadata(partition.metadata)
                .with_error_code(partition.error_code)
        });
        OffsetFetchResponseTopic::default()
            .with_name(topic.name)
            .with_partitions(partitions.collect())
    });
    OffsetFetchResponse::default()
        .with_error_code(group.error_code)
        .with_topics(topics.collect())
}
