//! The two APIs of the consumer protocol, and its groups as the other APIs see them.

use super::*;
use crate::diagnosis::Notes;

fn joining(group: &str, member_id: &str) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(group_id(group))
        .with_member_id(text(member_id))
        .with_rebalance_timeout_ms(60_000)
        .with_subscribed_topic_names(Some(vec![TopicName("t".into())]))
        .with_topic_partitions(Some(vec![]))
}

#[tokio::test]
async fn only_version_0_leaves_the_member_id_to_the_broker() {
    let node = Node::start().await;
    let joined = node.send(0, joining("g", "")).await;
    assert_eq!(
        (joined.member_epoch, joined.heartbeat_interval_ms),
        (2, 5000)
    );
    assert!(!joined.member_id.unwrap().is_empty());
    let [topic] = joined
        .assignment
        .unwrap()
        .topic_partitions
        .try_into()
        .unwrap();
    assert_eq!(
        (topic.topic_id, topic.partitions),
        (node.topic_id("t"), vec![0, 1])
    );

    let refused = node.send(1, joining("g", "")).await;
    assert_eq!(
        (refused.error_code, refused.error_message.as_deref()),
        (InvalidRequest.code(), Some("MemberId can't be empty."))
    );
}

#[tokio::test]
async fn consumer_group_describe_at_every_version() {
    let node = Node::start().await;
    node.occupy("classic").await;
    let request = joining("g", "m")
        .with_instance_id(Some("i".into()))
        .with_rack_id(Some("r".into()))
        .with_subscribed_topic_regex(Some("v.*".into()))
        .with_server_assignor(Some("range".into()));
    assert_eq!(node.send(1, request).await.error_code, 0);
    for version in Api::ConsumerGroupDescribe.versions() {
        let request = ConsumerGroupDescribeRequest::default()
            .with_group_ids(["g", "classic", "unknown", ""].map(group_id).into())
            .with_include_authorized_operations(true)
            .with_unknown_tagged_field(Notes::TAG, Bytes::new());
        let mut groups = node.send(version, request).await.groups;
        let codes = Vec::from_iter(groups.iter().map(|group| group.error_code));
        let not_found = GroupIdNotFound.code();
        assert_eq!(codes, [0, not_found, not_found, InvalidGroupId.code()]);

        let group = groups.remove(0);
        assert_eq!(
            [&*group.group_state, &group.assignor_name],
            ["Stable", "range"]
        );
        let numbers = [
            group.group_epoch,
            group.assignment_epoch,
            group.authorized_operations,
        ];
        assert_eq!(numbers, [2, 2, 3400]);
        let notes = Notes::from_tagged_fields(&group.unknown_tagged_fields);
        assert!(notes.unwrap().silence_ms.contains_key("m"));
        let [member] = group.members.try_into().unwrap();
        let words = [&*member.member_id, &member.client_id, &member.client_host];
        assert_eq!(words, ["m", "client", "/127.0.0.1"]);
        let words = [
            member.instance_id,
            member.rack_id,
            member.subscribed_topic_regex,
        ];
        assert_eq!(words, ["i", "r", "v.*"].map(|word| Some(word.into())));
        assert_eq!(member.member_type, [-1, 1][version as usize]);
        assert_eq!(member.assignment, member.target_assignment);
        let [topic] = member.assignment.topic_partitions.try_into().unwrap();
        assert_eq!((&**topic.topic_name, topic.partitions), ("t", vec![0, 1]));
    }
}

#[tokio::test]
async fn the_other_apis_know_a_consumer_group_and_its_members() {
    let node = Node::start().await;
    let epoch = node.send(1, joining("g", "m")).await.member_epoch;
    let request = ListGroupsRequest::default().with_types_filter(vec!["Consumer".into()]);
    let [group] = node.send(5, request).await.groups.try_into().unwrap();
    let words = [&*group.protocol_type, &group.group_state, &group.group_type];
    assert_eq!(words, ["consumer", "Stable", "consumer"]);

    assert_eq!(node.groups.summary()[0].group.members, 1);

    let request = DescribeGroupsRequest::default().with_groups(vec![group_id("g")]);
    let described = node.send(6, request).await.groups;
    assert_eq!(described[0].error_code, GroupIdNotFound.code());

    for (member_id, epoch, want) in [
        (None, -1, 0),
        (Some("m"), epoch, 0),
        (Some("m"), epoch - 1, StaleMemberEpoch.code()),
        (Some("other"), epoch, UnknownMemberId.code()),
    ] {
        let group = OffsetFetchRequestGroup::default()
            .with_group_id(group_id("g"))
            .with_member_id(member_id.map(text))
            .with_member_epoch(epoch);
        let request = OffsetFetchRequest::default().with_groups(vec![group]);
        assert_eq!(node.send(9, request).await.groups[0].error_code, want);
    }
}
