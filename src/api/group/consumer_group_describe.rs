//! ConsumerGroupDescribe, v0-1 (KIP-848). v1 tells which protocol each member speaks (KIP-1099).
//! A request may ask for notes in a tagged field, as in DescribeGroups.

use kafka_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, GroupId, TopicName,
};

use super::describe_groups::notes;
use super::{distinct, text};
use crate::api::Context;
use crate::broker::groups::Groups;
use crate::coordinator::group::TopicShare;
use crate::coordinator::group::consumer::{Description, MemberDescription};
use crate::types::Refusal;

pub async fn handle(
    groups: &Groups,
    cx: &Context,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let ids = distinct(&request.group_ids);
    let outcomes = groups.describe_consumers(&cx.principal, &ids).await;
    let mut notes = notes(groups, cx, &ids, &request.unknown_tagged_fields).await;
    let answers = ids.into_iter().zip(outcomes).map(|(id, outcome)| {
        let (code, message) = (Refusal::code_of(&outcome), Refusal::message_of(&outcome));
        let mut group = outcome.map(described).unwrap_or_default();
        if request.include_authorized_operations && code == 0 {
            group.authorized_operations = groups.operations(&cx.principal, id);
        }
        group.unknown_tagged_fields.extend(notes.next().flatten());
        group
            .with_group_id(GroupId(text(id)))
            .with_error_code(code)
            .with_error_message(message)
    });
    ConsumerGroupDescribeResponse::default().with_groups(answers.collect())
}

fn described(group: Description) -> DescribedGroup {
    DescribedGroup::default()
        .with_group_state(group.state.name().into())
        .with_group_epoch(group.epoch)
        .with_assignment_epoch(group.assignment_epoch)
        .with_assignor_name(group.assignor.name().into())
        .with_members(group.members.into_iter().map(member).collect())
}

fn member(member: MemberDescription) -> Member {
    let (profile, subscription) = (&member.profile, &member.profile.subscription);
    let names = subscription.names.iter().map(|name| TopicName(text(name)));
    let pattern = subscription.pattern.as_deref().unwrap_or_default();
    Member::default()
        .with_member_id(text(&member.id))
        .with_instance_id(profile.instance_id.as_deref().map(text))
        .with_rack_id(profile.rack.as_deref().map(text))
        .with_member_epoch(member.epoch)
        .with_client_id(text(&profile.client_id))
        .with_client_host(text(&profile.client_host))
        .with_subscribed_topic_names(names.collect())
        .with_subscribed_topic_regex(Some(text(pattern)))
        .with_member_type(i8::from(!profile.is_classic()))
        .with_assignment(assignment(member.assignment))
        .with_target_assignment(assignment(member.target))
}

fn assignment(topics: Vec<TopicShare>) -> Assignment {
    let topics = topics.into_iter().map(|topic| {
        TopicPartitions::default()
            .with_topic_id(topic.id.0)
            .with_topic_name(TopicName(text(&topic.name)))
            .with_partitions(topic.partitions)
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
