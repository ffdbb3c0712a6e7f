//! ShareGroupHeartbeat, v1.

use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};

use crate::api::Context;
use crate::api::standing::heartbeat_response;
use crate::broker::Groups;
use crate::coordinator::group::share::ShareHeartbeat;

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
    heartbeat_response!(
        share_group_heartbeat_response::ShareGroupHeartbeatResponse,
        request.member_id,
        outcome
    )
}
