//! LeaveGroup, v0-5. v3 removes many members at once, static ones by instance id (KIP-345).

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::{code_of, identity, outcome_at};
use crate::api::Context;
use crate::broker::groups::Groups;

pub async fn handle(
    groups: &Groups,
    cx: &Context,
    request: LeaveGroupRequest,
) -> LeaveGroupResponse {
    let leavers = match cx.version {
        ..3 => vec![identity(&request.member_id, &None)],
        3.. => (request.members.iter())
            .map(|member| identity(&member.member_id, &member.group_instance_id))
            .collect(),
    };
    let outcomes = groups.leave(&cx.principal, &request.group_id, &leavers);
    let outcomes = outcomes.await;
    if cx.version < 3 {
        return LeaveGroupResponse::default().with_error_code(code_of(&outcome_at(&outcomes, 0)));
    }
    let members = request.members.into_iter().zip(outcomes.iter().flatten());
    let members = members.map(|(member, outcome)| {
        MemberResponse::default()
            .with_member_id(member.member_id)
            .with_group_instance_id(member.group_instance_id)
            .with_error_code(code_of(outcome))
    });
    LeaveGroupResponse::default()
        .with_error_code(code_of(&outcomes))
        .with_members(members.collect())
}
