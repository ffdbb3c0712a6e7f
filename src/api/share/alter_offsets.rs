//! AlterShareGroupOffsets, v0. With a tagged field it is a step of a redrive instead.

use kafka_protocol::messages::alter_share_group_offsets_response::{
    AlterShareGroupOffsetsResponsePartition as Partition,
    AlterShareGroupOffsetsResponseTopic as Topic,
};
use kafka_protocol::messages::{AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse};

use crate::api::Context;
use crate::broker::Broker;
use crate::protocol::share_tags::{Redrive, Tagged};
use crate::types::{ErrorCode, Offset, Refusal};

pub async fn handle(
    broker: &Broker,
    cx: &Context,
    request: AlterShareGroupOffsetsRequest,
) -> AlterShareGroupOffsetsResponse {
    let response = AlterShareGroupOffsetsResponse::default();
    let outcome = match Redrive::from_fields(&request.unknown_tagged_fields) {
        None => (alter(broker, cx, &request).await).map(|topics| response.with_responses(topics)),
        Some(Ok(redrive)) => {
            let redriven = (broker.shares).redrive(&cx.principal, &request.group_id, &redrive);
            (redriven.await).map(|it| response.with_unknown_tagged_fields(it.to_fields()))
        }
        Some(Err(error)) => Err(Refusal::new(ErrorCode::InvalidRequest, error.to_string())),
    };
    let (code, message) = (Refusal::code_of(&outcome), Refusal::message_of(&outcome));
    (outcome.unwrap_or_default().with_error_code(code)).with_error_message(message)
}

async fn alter(
    broker: &Broker,
    cx: &Context,
    request: &AlterShareGroupOffsetsRequest,
) -> Result<Vec<Topic>, Refusal> {
    let mut starts = Vec::new();
    for topic in &request.topics {
        let (name, partitions) = (topic.topic_name.as_str(), topic.partitions.iter());
        starts.extend(
            partitions.map(|it| (name, it.partition_index, Offset::from_wire(it.start_offset))),
        );
    }
    let reset = (broker.groups).reset_share_starts(&cx.principal, &request.group_id, &starts);
    let (mut outcomes, image) = (reset.await?.into_iter(), broker.admin.image());
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic
            .partitions
            .iter()
            .zip(&mut outcomes)
            .map(|(it, outcome)| {
                Partition::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(Refusal::code_of(&outcome))
                    .with_error_message(Refusal::message_of(&outcome))
            });
        let partitions = Vec::from_iter(partitions);
        let denied = ErrorCode::TopicAuthorizationFailed.code();
        let is_shown = partitions.iter().any(|it| it.error_code != denied);
        let id = image.topic(&topic.topic_name).filter(|_| is_shown);
        Topic::default()
            .with_topic_name(topic.topic_name.clone())
            .with_topic_id(id.map(|topic| topic.id.0).unwrap_or_default())
            .with_partitions(partitions)
    });
    Ok(topics.collect())
}
