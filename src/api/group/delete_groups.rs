//! DeleteGroups, v0-3. v3 has room for a message, which none of our errors needs.

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse, GroupId};

use super::{code_of, distinct, text};
use crate::api::Context;
use crate::broker::groups::Groups;

pub async fn handle(
    groups: &Groups,
    cx: &Context,
    request: DeleteGroupsRequest,
) -> DeleteGroupsResponse {
    let ids = distinct(&request.groups_names);
    let outcomes = groups.delete(&cx.principal, &ids).await;
    let results = ids.into_iter().zip(outcomes).map(|(id, outcome)| {
        DeletableGroupResult::default()
            .with_group_id(GroupId(text(id)))
            .with_error_code(code_of(&outcome))
    });
    DeleteGroupsResponse::default().with_results(results.collect())
}
