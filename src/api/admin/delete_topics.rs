//! DeleteTopics, v1-6. v3 can say that deletion is disabled; v5 adds messages; v6 topic ids.

use std::collections::HashSet;

use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};

use super::items::{Distinct, distinct};
use super::mutations::carry_out_within_quota;
use super::text;
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::controller::TopicRef;
use crate::metadata::Image;
use crate::security::Action;
use crate::types::{ErrorCode, Refusal, TopicId};

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: DeleteTopicsRequest,
) -> DeleteTopicsResponse {
    let by_name = |name| DeleteTopicState::default().with_name(Some(name));
    let mut asked = request.topics;
    asked.extend(request.topic_names.into_iter().map(by_name));
    let topics = distinct(&asked, |topic| (&topic.name, topic.topic_id));
    let named_twice = named_both_ways(&admin.image(), &asked);
    let converted = topics.iter().map(|topic| convert(topic, &named_twice));
    let delete = |topics| admin.delete_topics(&cx.principal, topics);
    let outcomes = carry_out_within_quota(admin, cx, converted.collect(), delete).await;

    let visible_name = |id| {
        let name = admin.image().topic_by_id(id)?.name.clone();
        let is_visible = (admin.authorizer()).allows(&cx.principal, Action::DescribeTopic, &name);
        is_visible.then(|| TopicName(text(name)))
    };
    let results = topics.iter().zip(outcomes).map(|(topic, outcome)| {
        let (name, id) = match &outcome {
            Ok(deleted) => (Some(TopicName(text(&*deleted.name))), deleted.id.0),
            Err(refusal) => {
                let DeleteTopicState { name, topic_id, .. } = topic.item;
                let is_denied = refusal.code == ErrorCode::TopicAuthorizationFailed;
                (
                    name.clone()
                        .or_else(|| visible_name(TopicId(*topic_id)).filter(|_| is_denied)),
                    *topic_id,
                )
            }
        };
        let code = match &outcome {
            Err(error) if error.code == ErrorCode::TopicDeletionDisabled && cx.version < 3 => {
                ErrorCode::InvalidRequest.code()
            }
            _ => Refusal::code_of(&outcome),
        };
        DeletableTopicResult::default()
            .with_name(name)
            .with_topic_id(id)
            .with_error_code(code)
            .with_error_message(Refusal::message_of(&outcome))
    });
    DeleteTopicsResponse::default().with_responses(results.collect())
}

/// The name and the id of each topic that is asked for by both.
fn named_both_ways(image: &Image, asked: &[DeleteTopicState]) -> HashSet<TopicRef> {
    let ids: HashSet<_> = asked.iter().map(|topic| topic.topic_id).collect();
    (asked.iter())
        .filter_map(|topic| image.topic(topic.name.as_ref()?))
        .filter(|topic| ids.contains(&topic.id.0))
        .flat_map(|topic| {
            [
                TopicRef::Name(topic.name.to_string()),
                TopicRef::Id(topic.id),
            ]
        })
        .collect()
}

fn convert(
    topic: &Distinct<DeleteTopicState>,
    named_twice: &HashSet<TopicRef>,
) -> Result<TopicRef, Refusal> {
    let invalid = |message| Err(Refusal::new(ErrorCode::InvalidRequest, message));
    let converted = match (&topic.item.name, TopicId::from_wire(topic.item.topic_id)) {
        (None, None) => return invalid("Neither topic name nor id were specified."),
        (Some(_), Some(_)) => return invalid("You may not specify both topic name and topic id."),
        (Some(name), None) => {
            topic.alone("Duplicate topic name.")?;
            TopicRef::Name(name.to_string())
        }
        (None, Some(id)) => {
            topic.alone("Duplicate topic id.")?;
            TopicRef::Id(id)
        }
    };
    if named_twice.contains(&converted) {
        return invalid("The provided topic name maps to an ID that was already supplied.");
    }
    Ok(converted)
}
