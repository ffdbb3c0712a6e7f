//! Heartbeat, v0-4. v3 adds static members (KIP-345).

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::{code_of, identity};
use crate::api::Context;
use crate::broker::groups::Groups;

pub async fn handle(groups: &Groups, cx: &Context, request: HeartbeatRequest) -> HeartbeatResponse {
    let member = identity(&request.member_id, &request.group_instance_id);
    let (group, generation) = (&request.group_id, request.generation_id);
    let outcome = groups.heartbeat(&cx.principal, group, member, generation);
    HeartbeatResponse::default().with_error_code(code_of(&outcome.await))
}
