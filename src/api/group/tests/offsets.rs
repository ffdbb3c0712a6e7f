//! Committing, fetching and deleting offsets.

use super::*;

#[tokio::test]
async fn offset_commit_at_every_version() {
    let node = Node::start().await;
    for version in Api::OffsetCommit.versions() {
        let group = format!("commit-{version}");
        let unknown_group = if version < 9 {
            IllegalGeneration
        } else {
            GroupIdNotFound
        };
        assert_eq!(
            node.commit(version, &group, 1, &["t"]).await,
            [unknown_group.code(), UnknownTopicOrPartition.code()]
        );

        let no_partition = UnknownTopicOrPartition.code();
        let no_topic = if version < 10 {
            no_partition
        } else {
            UnknownTopicId.code()
        };
        let codes = node.commit(version, &group, -1, &["missing", "t"]).await;
        assert_eq!(codes, [no_topic, no_topic, 0, no_partition], "v{version}");
        let epoch = if version < 6 { -1 } else { 3 };
        assert_eq!(
            node.fetch(9, &group, None).await.1,
            [(0, 7, epoch, Some("note".into()), 0)]
        );
    }
}

#[tokio::test]
async fn offset_fetch_at_every_version() {
    let node = Node::start().await;
    node.commit(9, "fetch", -1, &["t"]).await;
    for version in Api::OffsetFetch.versions() {
        let found = (
            0,
            7,
            if version < 5 { -1 } else { 3 },
            Some("note".into()),
            0,
        );
        let no_topic = if version < 10 {
            0
        } else {
            UnknownTopicId.code()
        };
        let cases = [
            ("fetch", Some("t"), vec![found.clone(), nothing(1, 0)]),
            (
                "fetch",
                Some("missing"),
                vec![nothing(0, no_topic), nothing(1, no_topic)],
            ),
            ("unknown", Some("t"), vec![nothing(0, 0), nothing(1, 0)]),
            ("fetch", None, vec![found]),
            ("unknown", None, vec![]),
        ];
        for (group, topic, want) in cases {
            if topic.is_some() || version >= 2 {
                assert_eq!(
                    node.fetch(version, group, topic).await,
                    (0, want),
                    "v{version}"
                );
            }
        }
    }
}

#[tokio::test]
async fn offset_delete_spares_subscribed_topics() {
    let node = Node::start().await;
    let topics = ["t", "u", "v"].map(|name| {
        OffsetDeleteRequestTopic::default()
            .with_name(TopicName(name.into()))
            .with_partitions(vec![OffsetDeleteRequestPartition::default()])
    });
    let request = OffsetDeleteRequest::default()
        .with_group_id(group_id("trimmed"))
        .with_topics(topics.into());
    let unknown = OffsetDeleteResponse::default().with_error_code(GroupIdNotFound.code());
    assert_eq!(node.send(0, request.clone()).await, unknown);

    node.commit(9, "trimmed", -1, &["t", "u"]).await;
    node.occupy("trimmed").await;
    let mut topics = node.send(0, request).await.topics;
    topics.sort_by_key(|topic| topic.name.clone());
    let codes: Vec<_> = topics
        .iter()
        .map(|topic| topic.partitions[0].error_code)
        .collect();
    assert_eq!(
        codes,
        [
            GroupSubscribedToTopic.code(),
            0,
            UnknownTopicOrPartition.code()
        ]
    );
    assert_eq!(node.fetch(9, "trimmed", None).await.1.len(), 1);
}
