//! ShareGroupDescribe, v1.

use kafka_protocol::messages::share_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{
    GroupId, ShareGroupDescribeRequest, ShareGroupDescribeResponse, TopicName,
};

use crate::api::group::distinct;
use crate::api::{Context, text};
use crate::broker::Groups;
use crate::coordinator::group::consumer::MemberDescription;
use crate::types::Refusal;

pub async fn handle(
    groups: &Groups,
    cx: &Context,
    request: ShareGroupDescribeRequest,
) -> ShareGroupDescribeResponse {
    let ids = distinct(&request.group_ids);
    let outcomes = groups.describe_shares(&cx.principal, &ids).await;
    let answers = ids.into_iter().zip(outcomes).map(|(id, outcome)| {
        let mut answer = DescribedGroup::default()
            .with_group_id(GroupId(text(id)))
            .with_error_code(Refusal::code_of(&outcome))
            .with_error_message(Refusal::message_of(&outcome));
        let Ok(group) = outcome else { return answer };
        if request.include_authorized_operations {
            answer.authorized_operations = groups.operations(&cx.principal, id);
        }
        answer
            .with_group_state(group.state.name().into())
            .with_group_epoch(group.epoch)
            .with_assignment_epoch(group.assignment_epoch)
            .with_assignor_name("simple".into())
            .with_members(group.members.into_iter().map(member).collect())
    });
    ShareGroupDescribeResponse::default().with_groups(answers.collect())
}

fn member(member: MemberDescription) -> Member {
    let profile = &member.profile;
    let names = profile.subscription.names.iter();
    let topics = member.assignment.into_iter().map(|topic| {
        TopicPartitions::default()
            .with_topic_id(topic.id.0)
            .with_topic_name(TopicName(text(&topic.name)))
            .with_partitions(topic.partitions)
    });
    Member::default()
        .with_member_id(text(&member.id))
        .with_rack_id(profile.rack.as_deref().map(text))
        .with_member_epoch(member.epoch)
        .with_client_id(text(&profile.client_id))
        .with_client_host(text(&profile.client_host))
        .with_subscribed_topic_names(names.map(|name| TopicName(text(name))).collect())
        .with_assignment(Assignment::default().with_topic_partitions(topics.collect()))
}
