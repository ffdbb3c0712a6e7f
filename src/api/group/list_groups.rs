//! ListGroups, v0-5. v4 shows and filters by state (KIP-518); v5 by type (KIP-848).

use std::collections::HashSet;

use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{GroupId, ListGroupsRequest, ListGroupsResponse};
use kafka_protocol::protocol::StrBytes;

use super::{code_of, text};
use crate::api::Context;
use crate::broker::groups::Groups;

pub async fn handle(
    groups: &Groups,
    cx: &Context,
    request: ListGroupsRequest,
) -> ListGroupsResponse {
    let (state_wanted, type_wanted) = (
        filter(&request.states_filter),
        filter(&request.types_filter),
    );
    let shards = groups.list(&cx.principal).await;
    // Beside an error go the groups of the other shards, since a damaged one never loads.
    let failed = shards.iter().find(|shard| shard.is_err());
    let listed = (shards.iter().flatten().flatten())
        .filter(|group| state_wanted(group.state.name()) && type_wanted(group.group_type))
        .map(|group| {
            ListedGroup::default()
                .with_group_id(GroupId(text(&group.id)))
                .with_protocol_type(text(&group.protocol_type))
                .with_group_state(group.state.name().into())
                .with_group_type(group.group_type.into())
        });
    ListGroupsResponse::default()
        .with_error_code(failed.map_or(0, code_of))
        .with_groups(listed.collect())
}

/// Passes the names that are listed, in either case, or all if none is.
fn filter(names: &[StrBytes]) -> impl Fn(&str) -> bool {
    let names = names.iter().map(|name| name.trim().to_ascii_lowercase());
    let names: HashSet<_> = names.collect();
    move |name| names.is_empty() || names.contains(&name.to_ascii_lowercase())
}
