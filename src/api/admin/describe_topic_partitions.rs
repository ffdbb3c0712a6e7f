//! DescribeTopicPartitions, v0: what Metadata says of topics, a page at a time (KIP-966).

use std::collections::BTreeSet;

use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use kafka_protocol::messages::{
    BrokerId, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName,
};

use super::{broker_ids, partition, text};
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::metadata::{Partition, check_topic_name};
use crate::security::Action;
use crate::types::{ErrorCode, NodeId, is_internal_topic};

/// The most partitions on a page, as in Kafka.
const PAGE_MAX: i32 = 2000;

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let mut response = DescribeTopicPartitionsResponse::default();
    let mut asked: BTreeSet<&str> = request
        .topics
        .iter()
        .map(|each| each.name.as_str())
        .collect();
    let cursor = request.cursor.as_ref();
    let (first_name, first_index) =
        cursor.map_or(("", 0), |at| (at.topic_name.as_str(), at.partition_index));
    let is_astray = cursor.is_some() && !asked.is_empty() && !asked.contains(first_name);
    if is_astray || first_index < 0 {
        let refused = |name| named(name).with_error_code(ErrorCode::InvalidRequest.code());
        return response.with_topics(asked.into_iter().map(refused).collect());
    }

    let image = admin.image();
    let reachable = partition::reachable(&image, cx);
    let (authorizer, wants_all) = (admin.authorizer(), asked.is_empty());
    let all = (image.topics_from(first_name).map(|topic| &*topic.name))
        .take_while(|_| wants_all)
        .filter(|name| authorizer.allows(&cx.principal, Action::DescribeTopic, name));
    asked.retain(|&name| {
        let Err(denial) = authorizer.check(&cx.principal, Action::DescribeTopic, name) else {
            return true;
        };
        let denied = named(name)
            .with_is_internal(false)
            .with_error_code(denial.code());
        response
            .topics
            .extend((name >= first_name).then_some(denied));
        false
    });
    let mut room = request.response_partition_limit.clamp(1, PAGE_MAX) as usize;
    for name in all.chain(asked.range(first_name..).copied()) {
        let resume_at = |index| {
            let cursor = Cursor::default().with_topic_name(TopicName(text(name)));
            Some(cursor.with_partition_index(index))
        };
        if room == 0 {
            response.next_cursor = resume_at(0);
            break;
        }
        let operations = admin.topic_operations(&cx.principal, name);
        let answer = named(name).with_topic_authorized_operations(operations);
        let Some(topic) = image.topic(name) else {
            let invalid = check_topic_name(name).err();
            let error = invalid.map_or(ErrorCode::UnknownTopicOrPartition, |why| why.code);
            response.topics.push(answer.with_error_code(error.code()));
            continue;
        };
        let skipped = if name == first_name { first_index } else { 0 };
        let mut rest = topic.partitions_by_id().skip(skipped as usize);
        let page: Vec<_> = (rest.by_ref().take(room))
            .map(|(id, partition)| describe(id.index, partition, &reachable))
            .collect();
        room -= page.len();
        response
            .topics
            .push(answer.with_topic_id(topic.id.0).with_partitions(page));
        if let Some((next, _)) = rest.next() {
            response.next_cursor = resume_at(next.index);
            break;
        }
    }
    response
}

fn named(name: &str) -> DescribeTopicPartitionsResponseTopic {
    DescribeTopicPartitionsResponseTopic::default()
        .with_name(Some(TopicName(text(name))))
        .with_is_internal(is_internal_topic(name))
}

fn describe(
    index: i32,
    partition: &Partition,
    reachable: &[NodeId],
) -> DescribeTopicPartitionsResponsePartition {
    let shown = partition::show(partition, reachable);
    DescribeTopicPartitionsResponsePartition::default()
        .with_partition_index(index)
        .with_leader_id(BrokerId(NodeId::to_wire(shown.leader)))
        .with_leader_epoch(partition.leader_epoch.0)
        .with_replica_nodes(shown.replicas)
        .with_isr_nodes(shown.isr)
        .with_offline_replicas(shown.offline)
        .with_eligible_leader_replicas(Some(broker_ids(&partition.eligible)))
        .with_last_known_elr(Some(broker_ids(&partition.crashed)))
}
