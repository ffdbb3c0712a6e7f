//! JoinGroup, v0-9. v1 adds the rebalance timeout; v4 has new members fetch an id first (KIP-394);
//! v5 adds static members (KIP-345); v7 the protocol type; v9 `skip_assignment` (KIP-814).

use std::time::Duration;

use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::{identity, text};
use crate::api::Context;
use crate::broker::groups::Groups;
use crate::coordinator::group::classic::{Join, JoinRefusal, Joined};
use crate::types::ErrorCode;

pub async fn handle(groups: &Groups, cx: &Context, request: JoinGroupRequest) -> JoinGroupResponse {
    let millis = |millis: i32| Duration::from_millis(millis.try_into().unwrap_or(0));
    let protocols = request.protocols.iter();
    let join = Join {
        identity: identity(&request.member_id, &request.group_instance_id),
        client_id: &cx.client_id,
        client_host: cx.peer.ip(),
        session_timeout: millis(request.session_timeout_ms),
        rebalance_timeout: millis(match cx.version {
            0 => request.session_timeout_ms,
            _ => request.rebalance_timeout_ms,
        }),
        protocol_type: &request.protocol_type,
        protocols: (protocols.map(|offer| (offer.name.as_str(), &offer.metadata[..]))).collect(),
        accepts_member_id: cx.version >= 4,
        can_skip_assignment: cx.version >= 9,
        nonce: Uuid::new_v4(),
    };
    let (error, member_id) = match groups.join(&cx.principal, &request.group_id, &join).await {
        Ok(joined) => return admitted(joined),
        Err(JoinRefusal::MemberIdRequired(id)) => (ErrorCode::MemberIdRequired, text(&id)),
        Err(JoinRefusal::Error(error @ ErrorCode::GroupMaxSizeReached)) => (error, StrBytes::new()),
        Err(JoinRefusal::Error(error)) => (error, request.member_id),
    };
    JoinGroupResponse::default()
        .with_error_code(error.code())
        .with_member_id(member_id)
        // Null only from v7, which the encoder does not check.
        .with_protocol_name((cx.version < 7).then(StrBytes::new))
}

fn admitted(joined: Joined) -> JoinGroupResponse {
    let members = joined.members.into_iter().map(|member| {
        JoinGroupResponseMember::default()
            .with_member_id(text(&member.id))
            .with_group_instance_id(member.instance_id.as_deref().map(text))
            .with_metadata(member.metadata)
    });
    JoinGroupResponse::default()
        .with_member_id(text(&joined.member_id))
        .with_generation_id(joined.generation)
        .with_protocol_type(Some(text(&joined.protocol_type)))
        .with_protocol_name(Some(text(&joined.protocol)))
        .with_leader(text(&joined.leader))
        .with_skip_assignment(joined.skip_assignment)
        .with_members(members.collect())
}
