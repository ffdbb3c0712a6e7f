//! DeleteShareGroupOffsets, v0.

use kafka_protocol::messages::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic as Topic;
use kafka_protocol::messages::{DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse};

use crate::api::Context;
use crate::broker::Broker;
use crate::types::Refusal;

pub async fn handle(
    broker: &Broker,
    cx: &Context,
    request: DeleteShareGroupOffsetsRequest,
) -> DeleteShareGroupOffsetsResponse {
    let names = Vec::from_iter(request.topics.iter().map(|it| it.topic_name.as_str()));
    let deleted = (broker.groups).delete_share_starts(&cx.principal, &request.group_id, &names);
    let (deleted, image) = (deleted.await, broker.admin.image());
    let topics = (request.topics.iter().zip(deleted.iter().flatten())).map(|(topic, outcome)| {
        let id = image.topic(&topic.topic_name).filter(|_| outcome.is_ok());
        Topic::default()
            .with_topic_name(topic.topic_name.clone())
            .with_topic_id(id.map(|topic| topic.id.0).unwrap_or_default())
            .with_error_code(Refusal::code_of(outcome))
            .with_error_message(Refusal::message_of(outcome))
    });
    DeleteShareGroupOffsetsResponse::default()
        .with_error_code(Refusal::code_of(&deleted))
        .with_error_message(Refusal::message_of(&deleted))
        .with_responses(topics.collect())
}
