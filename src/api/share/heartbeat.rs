//! ShareGroupHeartbeat, v1.

use kafka_protocol::messages::share_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};

use crate::api::Context;
use crate::broker::Groups;
use crate::coordinator::group::Share;
use crate::coordinator::group::share::ShareHeartbeat;
use crate::types::Refusal;

pub async fn handle(
    groups: &Groups,
    cx: &Context,
    request: ShareGroupHeartbeatRequest,
) -> ShareGroupHeartbeatResponse {
    let topics = request.subscribed_topic_names.as_ref();
    let beat = ShareHeartbeat {
        member_id: &request.member_id,
        epoch: request.member_epoch,
        client_id: &cx.client_id,
        client_host: cx.peer.ip(),
        rack: request.rack_id.as_deref(),
        topics: topics.map(|names| names.iter().map(|name| name.as_str()).collect()),
    };
    let outcome = (groups.share_heartbeat(&cx.principal, &request.group_id, &beat)).await;
    let response = ShareGroupHeartbeatResponse::default();
    match outcome {
        Ok(standing) => response
            .with_member_id(Some(request.member_id))
            .with_member_epoch(standing.epoch)
            .with_heartbeat_interval_ms(standing.interval.as_millis() as i32)
            .with_assignment(standing.assignment.as_ref().map(assignment)),
        Err(_) => response
            .with_error_code(Refusal::code_of(&outcome))
            .with_error_message(Refusal::message_of(&outcome)),
    }
}

fn assignment(share: &Share) -> Assignment {
    let topics = share.by_topic().map(|(topic, partitions)| {
        TopicPartitions::default()
            .with_topic_id(topic.0)
            .with_partitions(partitions.iter().map(|it| it.index).collect())
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
