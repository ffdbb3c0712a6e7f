//! Describing, listing and deleting groups.

use super::*;

#[tokio::test]
async fn describe_groups_at_every_version() {
    let node = Node::start().await;
    let member_id = node.occupy("described").await;
    for version in Api::DescribeGroups.versions() {
        let request = DescribeGroupsRequest::default()
            .with_groups(vec![group_id("described"), group_id("unknown")])
            .with_include_authorized_operations(version >= 3);
        let mut groups = node.send(version, request).await.groups;
        groups.sort_by_key(|group| group.group_id.clone());
        let [group, unknown] = groups.try_into().unwrap();
        let words = [
            &*group.group_state,
            &group.protocol_type,
            &group.protocol_data,
        ];
        assert_eq!(words, ["Stable", "consumer", "range"]);
        assert_eq!(
            group.authorized_operations,
            if version >= 3 { 3400 } else { i32::MIN }
        );
        let [member] = group.members.try_into().unwrap();
        let words = [&*member.member_id, &member.client_id, &member.client_host];
        assert_eq!(words, [&member_id, "client", "/127.0.0.1"]);
        assert_eq!(
            member.group_instance_id.as_deref(),
            (version >= 4).then_some("i")
        );
        assert_eq!(
            (member.member_metadata, member.member_assignment),
            (SUBSCRIPTION, "share".into())
        );

        let want = match version {
            ..6 => (0, None),
            6.. => (GroupIdNotFound.code(), Some("Group unknown not found.")),
        };
        assert_eq!((unknown.error_code, unknown.error_message.as_deref()), want);
        assert_eq!(&*unknown.group_state, "Dead");
    }
}

#[tokio::test]
async fn list_groups_at_every_version() {
    let node = Node::start().await;
    node.occupy("list-busy").await;
    node.commit(9, "list-idle", -1, &["t"]).await;
    let list = async |version, states: &[&str], types: &[&str]| {
        let request = ListGroupsRequest::default()
            .with_states_filter(states.iter().map(text).collect())
            .with_types_filter(types.iter().map(text).collect());
        let groups = node.send(version, request).await.groups.into_iter();
        let mut shown: Vec<_> = groups
            .map(|it| {
                format!(
                    "{},{},{},{}",
                    it.group_id.0, it.protocol_type, it.group_state, it.group_type
                )
            })
            .collect();
        shown.sort();
        shown.join(" ")
    };
    for version in Api::ListGroups.versions() {
        let want = match version {
            ..4 => "list-busy,consumer,, list-idle,,,",
            4 => "list-busy,consumer,Stable, list-idle,,Empty,",
            5.. => "list-busy,consumer,Stable,classic list-idle,,Empty,classic",
        };
        assert_eq!(list(version, &[], &[]).await, want);
    }
    assert_eq!(
        list(5, &[" EMPTY", "?"], &["Classic"]).await,
        "list-idle,,Empty,classic"
    );
    assert_eq!(list(5, &[], &["consumer"]).await, "");
}

#[tokio::test]
async fn delete_groups_at_every_version() {
    let node = Node::start().await;
    node.occupy("busy").await;
    for version in Api::DeleteGroups.versions() {
        node.commit(9, "idle", -1, &["t"]).await;
        let names = ["busy", "idle", "idle", "unknown"].map(group_id);
        let request = DeleteGroupsRequest::default().with_groups_names(names.into());
        let mut results = node.send(version, request).await.results;
        results.sort_by_key(|result| result.group_id.clone());
        let codes: Vec<_> = results.iter().map(|result| result.error_code).collect();
        assert_eq!(codes, [NonEmptyGroup.code(), 0, GroupIdNotFound.code()]);
        assert_eq!(node.fetch(9, "idle", None).await, (0, vec![]));
    }
}

#[tokio::test]
async fn the_summary_has_each_groups_state_members_and_offsets() {
    let node = Node::start().await;
    node.commit(9, "g", -1, &["u"]).await;
    node.occupy("g").await;
    let [summary] = node.groups.summary().try_into().unwrap();
    let (group, [topic]) = (summary.group, summary.offsets.try_into().unwrap());
    assert_eq!(
        (&*group.id, group.state.name(), group.members),
        ("g", "Stable", 1)
    );
    assert_eq!((&*topic.name, topic.id.0), ("u", node.topic_id("u")));
    let [(partition, committed)] = topic.partitions.try_into().unwrap();
    assert_eq!((partition, committed.offset), (0, 7));
}
