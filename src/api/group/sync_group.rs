//! SyncGroup, v0-5. v3 adds static members (KIP-345); v5 names the protocol both ways (KIP-559).

use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::{identity, text};
use crate::api::Context;
use crate::broker::groups::Groups;
use crate::coordinator::group::classic::Sync;
use crate::types::ErrorCode;

pub async fn handle(groups: &Groups, cx: &Context, request: SyncGroupRequest) -> SyncGroupResponse {
    let assignments = request.assignments.iter();
    let sync = Sync {
        identity: identity(&request.member_id, &request.group_instance_id),
        generation: request.generation_id,
        protocol_type: request.protocol_type.as_deref(),
        protocol: request.protocol_name.as_deref(),
        assignments: assignments
            .map(|share| (share.member_id.as_str(), &share.assignment[..]))
            .collect(),
    };
    let outcome = if cx.version >= 5 && (sync.protocol_type.is_none() || sync.protocol.is_none()) {
        Err(ErrorCode::InconsistentGroupProtocol)
    } else {
        groups.sync(&cx.principal, &request.group_id, &sync).await
    };
    match outcome {
        Ok(synced) => SyncGroupResponse::default()
            .with_protocol_type(Some(text(&synced.protocol_type)))
            .with_protocol_name(Some(text(&synced.protocol)))
            .with_assignment(synced.assignment),
        Err(error) => SyncGroupResponse::default().with_error_code(error.code()),
    }
}
