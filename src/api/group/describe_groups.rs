//! DescribeGroups, v0-6. v3 adds authorized operations; v4 instance ids; v6 makes an unknown group
//! an error (KIP-1043). From v5, a request may ask for [`Notes`] in a tagged field.

use std::collections::BTreeMap;

use bytes::Bytes;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse, GroupId};

use super::{distinct, text};
use crate::api::Context;
use crate::broker::groups::Groups;
use crate::coordinator::group::classic::Description;
use crate::diagnosis::Notes;
use crate::types::ErrorCode;

pub async fn handle(
    groups: &Groups,
    cx: &Context,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    let ids = distinct(&request.groups);
    let outcomes = groups.describe(&cx.principal, &ids).await;
    let mut notes = notes(groups, cx, &ids, &request.unknown_tagged_fields).await;
    let answers = ids.into_iter().zip(outcomes).map(|(id, outcome)| {
        let mut group = match outcome {
            Ok(description) => described(description),
            Err(ErrorCode::GroupIdNotFound) => unknown(id, cx.version),
            Err(error) => DescribedGroup::default().with_error_code(error.code()),
        };
        if request.include_authorized_operations && group.error_code == 0 {
            group.authorized_operations = groups.operations(&cx.principal, id);
        }
        group.unknown_tagged_fields.extend(notes.next().flatten());
        group.with_group_id(GroupId(text(id)))
    });
    DescribeGroupsResponse::default().with_groups(answers.collect())
}

/// The tagged field of each group in turn, if the request's own `fields` ask for it.
pub(super) async fn notes(
    groups: &Groups,
    cx: &Context,
    ids: &[&str],
    fields: &BTreeMap<i32, Bytes>,
) -> impl Iterator<Item = Option<(i32, Bytes)>> + use<> {
    let notes = match fields.contains_key(&Notes::TAG) {
        true => groups.notes(&cx.principal, ids).await,
        false => Vec::new(),
    };
    (notes.into_iter()).map(|notes| Some((Notes::TAG, notes.ok()?.encode())))
}

fn described(description: Description) -> DescribedGroup {
    let members = description.members.into_iter().map(|member| {
        DescribedGroupMember::default()
            .with_member_id(text(&member.id))
            .with_group_instance_id(member.instance_id.as_deref().map(text))
            .with_client_id(text(&member.client_id))
            .with_client_host(text(&member.client_host))
            .with_member_metadata(member.metadata)
            .with_member_assignment(member.assignment)
    });
    DescribedGroup::default()
        .with_group_state(description.state.name().into())
        .with_protocol_type(text(&description.protocol_type))
        .with_protocol_data(text(&description.protocol))
        .with_members(members.collect())
}

fn unknown(id: &str, version: i16) -> DescribedGroup {
    let dead = DescribedGroup::default().with_group_state("Dead".into());
    match version {
        ..6 => dead,
        6.. => dead
            .with_error_code(ErrorCode::GroupIdNotFound.code())
            .with_error_message(Some(format!("Group {id} not found.").into())),
    }
}
