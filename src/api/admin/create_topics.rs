//! CreateTopics, v2-7. v4 lets counts default (KIP-464); v5 answers with the topic's shape and
//! configs (KIP-525); v7 with its id.

use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};
use kafka_protocol::protocol::StrBytes;

use super::items::distinct;
use super::mutations::carry_out_within_quota;
use super::{nodes, text};
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::config::{Entry, Overrides};
use crate::controller::NewTopic;
use crate::types::{ErrorCode, Refusal};

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: CreateTopicsRequest,
) -> CreateTopicsResponse {
    let topics = distinct(&request.topics, |topic| &topic.name);
    let converted = (topics.iter()).map(|topic| convert(topic.alone("Duplicate topic name.")?));
    let create = |topics| admin.create_topics(&cx.principal, topics, request.validate_only);
    let outcomes = carry_out_within_quota(admin, cx, converted.collect(), create).await;

    let mut results = Vec::new();
    for (topic, outcome) in topics.iter().zip(outcomes) {
        let mut result = CreatableTopicResult::default()
            .with_name(topic.item.name.clone())
            .with_error_code(Refusal::code_of(&outcome))
            .with_error_message(Refusal::message_of(&outcome));
        if let Ok(created) = outcome
            && cx.version >= 5
        {
            let name = &topic.item.name;
            result = match admin.describe_topic_configs(
                &cx.principal,
                name,
                created.id,
                &created.configs,
            ) {
                Ok(entries) => result
                    .with_num_partitions(created.partitions as i32)
                    .with_replication_factor(created.replication_factor as i16)
                    .with_configs(Some(entries.into_iter().map(config).collect())),
                Err(denial) => result.with_topic_config_error_code(denial.code()),
            };
            result.topic_id = created.id.0;
        }
        results.push(result);
        tokio::task::coop::consume_budget().await;
    }
    CreateTopicsResponse::default().with_topics(results)
}

fn convert(topic: &CreatableTopic) -> Result<NewTopic, Refusal> {
    let mut configs = Overrides::new();
    for config in &topic.configs {
        let Some(value) = &config.value else {
            let message = format!(
                "Null value not supported for topic configs: {}",
                config.name
            );
            return Err(Refusal::new(ErrorCode::InvalidConfig, message));
        };
        configs.insert(config.name.to_string(), value.to_string());
    }
    let assignment = (topic.assignments.iter())
        .map(|partition| (partition.partition_index, nodes(&partition.broker_ids)));
    Ok(NewTopic {
        name: topic.name.to_string(),
        partitions: Some(topic.num_partitions).filter(|&count| count != -1),
        replication_factor: Some(topic.replication_factor).filter(|&count| count != -1),
        assignment: assignment.collect(),
        configs,
    })
}

fn config(entry: Entry) -> CreatableTopicConfigs {
    CreatableTopicConfigs::default()
        .with_name(StrBytes::from_static_str(entry.name))
        .with_value(entry.value.map(text))
        .with_read_only(entry.read_only)
        .with_config_source(entry.source as i8)
}
