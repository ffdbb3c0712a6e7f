//! ConsumerGroupHeartbeat, v0-1 (KIP-848). v1 adds patterns, and has the client make its member id
//! (KIP-1082).

use std::time::Duration;

use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions as Owned;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use uuid::Uuid;

use super::identity;
use crate::api::Context;
use crate::api::standing::heartbeat_response;
use crate::broker::groups::Groups;
use crate::coordinator::group::Share;
use crate::coordinator::group::consumer::Heartbeat;
use crate::types::{PartitionId, TopicId};

pub async fn handle(
    groups: &Groups,
    cx: &Context,
    mut request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    if cx.version == 0 && request.member_epoch == Heartbeat::JOIN && request.member_id.is_empty() {
        request.member_id = Uuid::new_v4().to_string().into();
    }
    let (topics, timeout) = (
        &request.subscribed_topic_names,
        request.rebalance_timeout_ms,
    );
    let beat = Heartbeat {
        identity: identity(&request.member_id, &request.instance_id),
        epoch: request.member_epoch,
        client_id: &cx.client_id,
        client_host: cx.peer.ip(),
        rack: request.rack_id.as_deref(),
        rebalance_timeout: timeout.try_into().ok().map(Duration::from_millis),
        topics: (topics.as_ref()).map(|names| names.iter().map(|name| name.as_str()).collect()),
        pattern: request.subscribed_topic_regex.as_deref(),
        assignor: request.server_assignor.as_deref(),
        owned: request.topic_partitions.as_deref().map(owned),
    };
    let outcome = groups.consumer_heartbeat(&cx.principal, &request.group_id, &beat);
    let outcome = outcome.await;
    heartbeat_response!(
        consumer_group_heartbeat_response::ConsumerGroupHeartbeatResponse,
        request.member_id,
        outcome
    )
}

fn owned(topics: &[Owned]) -> Share {
    let partitions = topics.iter().flat_map(|owned| {
        let topic = TopicId(owned.topic_id);
        (owned.partitions.iter()).map(move |&index| PartitionId { topic, index })
    });
    partitions.collect()
}
