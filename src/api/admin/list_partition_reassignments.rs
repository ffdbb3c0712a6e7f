//! ListPartitionReassignments, v0. The moves that the planner makes are listed too.

use kafka_protocol::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse, TopicName,
};

use super::{broker_ids, text};
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::metadata::Topic;
use crate::security::Action;

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let response = ListPartitionReassignmentsResponse::default().with_error_message(None);
    if let Err(denial) = (admin.authorizer()).check_cluster(&cx.principal, Action::DescribeCluster)
    {
        let topics = request.topics.into_iter().flatten().map(echo);
        return (response.with_error_code(denial.code())).with_topics(topics.collect());
    }
    let image = admin.image();
    let topics = match request.topics {
        None => Vec::from_iter(
            (image.topics()).filter_map(|topic| moves(topic, 0..topic.partitions.len() as i32)),
        ),
        Some(asked) => Vec::from_iter(
            (asked.into_iter())
                .filter_map(|it| moves(image.topic(&it.name)?, it.partition_indexes)),
        ),
    };
    response.with_topics(topics)
}

fn echo(asked: ListPartitionReassignmentsTopics) -> OngoingTopicReassignment {
    let partition = |index| OngoingPartitionReassignment::default().with_partition_index(index);
    OngoingTopicReassignment::default()
        .with_name(asked.name)
        .with_partitions(asked.partition_indexes.into_iter().map(partition).collect())
}

fn moves(
    topic: &Topic,
    indexes: impl IntoIterator<Item = i32>,
) -> Option<OngoingTopicReassignment> {
    let partitions = indexes.into_iter().filter_map(|index| {
        let partition = topic.partition(index).filter(|it| it.is_moving())?;
        Some(
            OngoingPartitionReassignment::default()
                .with_partition_index(index)
                .with_replicas(broker_ids(&partition.replicas))
                .with_adding_replicas(broker_ids(&partition.adding))
                .with_removing_replicas(broker_ids(&partition.removing)),
        )
    });
    let partitions: Vec<_> = partitions.collect();
    (!partitions.is_empty()).then(|| {
        OngoingTopicReassignment::default()
            .with_name(TopicName(text(&*topic.name)))
            .with_partitions(partitions)
    })
}
