//! The group and offset APIs.

pub mod consumer_group_describe;
pub mod consumer_group_heartbeat;
pub mod delete_groups;
pub mod describe_groups;
pub mod find_coordinator;
pub mod heartbeat;
pub mod join_group;
pub mod leave_group;
pub mod list_groups;
pub mod offset_commit;
pub mod offset_delete;
pub mod offset_fetch;
pub mod sync_group;
#[cfg(test)]
mod tests;

use kafka_protocol::messages::{GroupId, TopicName};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::items::{self, code_of, outcome_at};
use super::{Context, text};
use crate::coordinator::group::TopicRef;
use crate::coordinator::group::classic::Identity;
use crate::types::TopicId;

pub(super) fn identity<'a>(
    member_id: &'a StrBytes,
    instance_id: &'a Option<StrBytes>,
) -> Identity<'a> {
    Identity {
        member_id,
        instance_id: instance_id.as_deref(),
    }
}

/// OffsetCommit and OffsetFetch both changed from names to ids in v10.
fn topic_ref<'a>(cx: &Context, name: &'a TopicName, id: Uuid) -> TopicRef<'a> {
    match cx.version {
        ..10 => TopicRef::Name(name),
        10.. => TopicRef::Id(TopicId(id)),
    }
}

/// Each group once, in order, so that a short request cannot ask for a large answer many times.
pub(super) fn distinct(groups: &[GroupId]) -> Vec<&str> {
    let groups = items::distinct(groups, |group| group);
    groups.iter().map(|group| group.item.as_str()).collect()
}
