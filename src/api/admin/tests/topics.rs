use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::{CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest};
use uuid::Uuid;

use super::*;
use crate::api::admin::{create_partitions, create_topics, delete_topics};

fn creatable(topic: &str) -> CreatableTopic {
    CreatableTopic::default()
        .with_name(name(topic))
        .with_num_partitions(-1)
        .with_replication_factor(-1)
}

#[tokio::test]
async fn create_topics_answers_each_topic_alone() {
    let retention = |value: Option<&str>| {
        let config = CreatableTopicConfig::default().with_name(text("retention.ms"));
        vec![config.with_value(value.map(text))]
    };
    let on =
        |node: i32| vec![CreatableReplicaAssignment::default().with_broker_ids(vec![node.into()])];
    let request = CreateTopicsRequest::default().with_topics(vec![
        creatable("twice"),
        (creatable("t").with_num_partitions(3)).with_configs(retention(Some("5"))),
        creatable("twice"),
        creatable("null").with_configs(retention(None)),
        creatable("wide").with_replication_factor(3),
        creatable("placed").with_assignments(on(1)),
    ]);
    let want = [
        Some(InvalidRequest),
        OK,
        Some(InvalidConfig),
        Some(InvalidReplicationFactor),
        OK,
    ];
    for version in Api::CreateTopics.versions() {
        let node = Node::start(&[]).await;
        let trial = request.clone().with_validate_only(true);
        let response = node.ask(create_topics::handle, version, trial).await;
        assert_codes!(response.topics, want);
        assert_eq!(node.admin.image().topic_count(), 0);

        let response = node
            .ask(create_topics::handle, version, request.clone())
            .await;
        assert_codes!(response.topics, want);
        let (image, created) = (node.admin.image(), &response.topics[1]);
        let topic = image.topic("t").unwrap();
        assert_eq!((topic.partitions.len(), image.topic_count()), (3, 2));
        assert_eq!(created.error_message, None);
        assert_eq!(created.topic_id == topic.id.0, version >= 7);
        if version >= 5 {
            assert_eq!((created.num_partitions, created.replication_factor), (3, 1));
            let mut configs = created.configs.iter().flatten();
            let config = configs.find(|config| config.config_source == 1).unwrap();
            assert_eq!(config.value.as_deref(), Some("5"));
        }
    }
}

#[tokio::test]
async fn create_topics_bounds_a_request() {
    let node = Node::start(&[]).await;
    let topics = (0..10_001).map(|n| creatable(&n.to_string())).collect();
    let request = CreateTopicsRequest::default().with_topics(topics);
    let response = node.ask(create_topics::handle, 7, request).await;
    assert_codes!(response.topics, [Some(PolicyViolation); 10_001]);
}

#[tokio::test]
async fn create_partitions_takes_the_new_total() {
    let node = Node::start(&[]).await;
    node.create("t").await;
    for (version, total) in Api::CreatePartitions.versions().zip(2..) {
        let to = |topic, count| {
            let topic = CreatePartitionsTopic::default().with_name(name(topic));
            topic.with_count(count).with_assignments(None)
        };
        let topics = vec![to("t", total), to("absent", 9), to("b", 1), to("b", 2)];
        let request = CreatePartitionsRequest::default().with_topics(topics);
        for (validate_only, first) in [(true, OK), (false, OK), (false, Some(InvalidPartitions))] {
            let request = request.clone().with_validate_only(validate_only);
            let response = node.ask(create_partitions::handle, version, request).await;
            let want = [first, Some(UnknownTopicOrPartition), Some(InvalidRequest)];
            assert_codes!(response.results, want);
        }
        assert_eq!(node.admin.image().partition_count(), total as usize);
    }
}

fn deletable(topic: Option<&str>, id: Uuid) -> DeleteTopicState {
    (DeleteTopicState::default().with_name(topic.map(name))).with_topic_id(id)
}

fn deletion(version: i16, names: &[&str]) -> DeleteTopicsRequest {
    let (request, names) = (DeleteTopicsRequest::default(), names.iter().copied());
    match version {
        ..6 => request.with_topic_names(names.map(name).collect()),
        _ => request.with_topics(
            names
                .map(|each| deletable(Some(each), Uuid::nil()))
                .collect(),
        ),
    }
}

#[tokio::test]
async fn delete_topics_by_name() {
    let node = Node::start(&[]).await;
    let locked = Node::start(&[("delete.topic.enable", "false")]).await;
    node.create("twice").await;
    locked.create("t").await;
    for version in Api::DeleteTopics.versions() {
        let id = node.create("t").await;
        let request = deletion(version, &["twice", "t", "absent", "twice"]);
        let response = node.ask(delete_topics::handle, version, request).await;
        let want = [Some(InvalidRequest), OK, Some(UnknownTopicOrPartition)];
        assert_codes!(response.responses, want);
        assert_eq!(response.responses[1].topic_id == id.0, version >= 6);
        assert_eq!(node.admin.image().topic_count(), 1);

        let request = deletion(version, &["t"]);
        let response = locked.ask(delete_topics::handle, version, request).await;
        let disabled = match version {
            ..3 => InvalidRequest,
            _ => TopicDeletionDisabled,
        };
        assert_codes!(response.responses, [Some(disabled)]);
    }
}

#[tokio::test]
async fn delete_topics_by_id() {
    let node = Node::start(&[]).await;
    let (doomed, kept) = (node.create("doomed").await.0, node.create("kept").await.0);
    let request = DeleteTopicsRequest::default().with_topics(vec![
        deletable(None, doomed),
        deletable(None, Uuid::max()),
        deletable(None, Uuid::nil()),
        deletable(Some("both"), Uuid::max()),
        deletable(Some("kept"), Uuid::nil()),
        deletable(None, kept),
    ]);
    let responses = node.ask(delete_topics::handle, 6, request).await.responses;
    assert_codes!(responses[..2], [OK, Some(UnknownTopicId)]);
    assert_codes!(responses[2..], [Some(InvalidRequest); 4]);
    assert_eq!(responses[0].name, Some(name("doomed")));
    assert_eq!(node.admin.image().topic_count(), 1);
}

#[tokio::test]
async fn topics_that_the_node_needs_are_created_once() {
    let node = Node::start(&[("klamm.create.topics", "a:3:1:compact,b")]).await;
    let (first, second) = tokio::join!(node.admin.offsets_topic(), node.admin.offsets_topic());
    assert_eq!(first.unwrap().id, second.unwrap().id);
    for _ in 0..2 {
        node.admin.create_configured_topics().await.unwrap();
        let image = node.admin.image();
        assert_eq!((image.topic_count(), image.partition_count()), (3, 54));
        let configs = &image.topic("a").unwrap().configs;
        assert_eq!(configs["cleanup.policy"], "compact");
    }
    let node = Node::start(&[("klamm.create.topics", "wide:1:3")]).await;
    let refusal = node.admin.create_configured_topics().await.unwrap_err();
    assert!(refusal.message.unwrap().starts_with("\"wide\": Unable to"));
}
