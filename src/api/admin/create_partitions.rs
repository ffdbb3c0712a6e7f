//! CreatePartitions, v0-3. The versions differ only in encoding and throttling.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::items::distinct;
use super::mutations::carry_out_within_quota;
use super::nodes;
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::controller::NewPartitions;
use crate::types::Refusal;

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let topics = distinct(&request.topics, |topic| &topic.name);
    let converted = (topics.iter())
        .map(|topic| topic.alone("Duplicate topic name.").map(convert))
        .collect();
    let grow = |topics| admin.add_partitions(&cx.principal, topics, request.validate_only);
    let outcomes = carry_out_within_quota(admin, cx, converted, grow).await;

    let results = topics.iter().zip(outcomes).map(|(topic, outcome)| {
        CreatePartitionsTopicResult::default()
            .with_name(topic.item.name.clone())
            .with_error_code(Refusal::code_of(&outcome))
            .with_error_message(Refusal::message_of(&outcome))
    });
    CreatePartitionsResponse::default().with_results(results.collect())
}

fn convert(topic: &CreatePartitionsTopic) -> NewPartitions {
    let assignment = (topic.assignments.as_ref())
        .map(|lists| lists.iter().map(|list| nodes(&list.broker_ids)).collect());
    NewPartitions {
        topic: topic.name.to_string(),
        total: topic.count,
        assignment,
    }
}
