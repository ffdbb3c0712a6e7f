use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{DescribeClusterRequest, MetadataRequest};
use uuid::Uuid;

use super::*;
use crate::api::admin::{describe_cluster, metadata};
use crate::types::OFFSETS_TOPIC;

/// As Kafka 4.4 answers without an authorizer.
const TOPIC_OPERATIONS: i32 = 3576;
const CLUSTER_OPERATIONS: i32 = 8096;

fn about(names: &[&str]) -> MetadataRequest {
    let topic = |each: &&str| MetadataRequestTopic::default().with_name(Some(name(each)));
    MetadataRequest::default().with_topics(Some(names.iter().map(topic).collect()))
}

#[tokio::test]
async fn metadata_lists_brokers_and_topics() {
    let pairs = [
        ("auto.create.topics.enable", "false"),
        ("listeners", "PLAINTEXT://0.0.0.0:9092"),
    ];
    let node = Node::start(&pairs).await;
    let id = node.create("t").await;
    for version in Api::Metadata.versions() {
        let request = about(&["t", "absent", "t", "bad name"])
            .with_include_topic_authorized_operations(version >= 8)
            .with_include_cluster_authorized_operations((8..=10).contains(&version));
        let response = node.ask(metadata::handle, version, request).await;
        let want = [
            OK,
            Some(UnknownTopicOrPartition),
            Some(InvalidTopicException),
        ];
        assert_codes!(response.topics, want);
        let (broker, topic) = (&response.brokers[0], &response.topics[0]);
        assert_eq!((broker.host.as_str(), broker.port), ("10.0.0.1", 9092));
        assert_codes!(topic.partitions, [OK]);
        assert_eq!(topic.partitions[0].leader_id, 1);
        assert_eq!(topic.partitions[0].isr_nodes, [1]);
        assert_eq!(response.controller_id == 1, version >= 1);
        assert_eq!(response.cluster_id.is_some(), version >= 2);
        assert_eq!(topic.partitions[0].leader_epoch == 0, version >= 7);
        assert_eq!(topic.topic_id == id.0, version >= 10);
        let operations = topic.topic_authorized_operations;
        assert_eq!(operations == TOPIC_OPERATIONS, version >= 8);
        let operations = response.cluster_authorized_operations;
        assert_eq!(
            operations == CLUSTER_OPERATIONS,
            (8..=10).contains(&version)
        );

        let empty = node.ask(metadata::handle, version, about(&[])).await;
        assert_eq!(empty.topics.len(), usize::from(version == 0));
        if version >= 1 {
            let all = about(&[]).with_topics(None);
            assert_codes!(node.ask(metadata::handle, version, all).await.topics, [OK]);
        }
    }
}

#[tokio::test]
async fn metadata_finds_topics_by_id_from_v12() {
    let node = Node::start(&[]).await;
    let ids = [node.create("t").await.0, Uuid::max(), Uuid::nil()];
    let by_id = |id| (MetadataRequestTopic::default().with_name(None)).with_topic_id(id);
    for version in Api::Metadata.versions().filter(|version| *version >= 10) {
        let request = about(&[]).with_topics(Some(ids.map(by_id).into()));
        let topics = node.ask(metadata::handle, version, request).await.topics;
        if version < 12 {
            assert_codes!(topics, [Some(InvalidRequest)]);
            assert_eq!(topics[0].name, Some(name("")));
        } else {
            assert_codes!(topics, [OK, Some(UnknownTopicId), Some(InvalidRequest)]);
            assert_eq!(topics[0].name, Some(name("t")));
            assert_eq!((&topics[1].name, topics[1].topic_id), (&None, Uuid::max()));
        }
    }
}

#[tokio::test]
async fn metadata_creates_topics_unless_the_client_forbids_it() {
    let node = Node::start(&[("num.partitions", "2")]).await;
    for version in Api::Metadata.versions() {
        let request = about(&[&format!("v{version}"), OFFSETS_TOPIC]);
        if version >= 4 {
            let forbidding = request.clone().with_allow_auto_topic_creation(false);
            let response = node.ask(metadata::handle, version, forbidding).await;
            assert_codes!(response.topics, [Some(UnknownTopicOrPartition), OK]);
        }
        let topics = node.ask(metadata::handle, version, request).await.topics;
        assert_codes!(topics, [OK, OK]);
        assert_eq!(topics[0].partitions.len(), 2);
        assert_eq!(topics[1].partitions.len(), 50);
        assert_eq!(topics[1].is_internal, version >= 1);
    }
}

#[tokio::test]
async fn describe_cluster_lists_brokers_only() {
    let pairs = [
        ("advertised.listeners", "PLAINTEXT://public:19092"),
        ("broker.rack", "east"),
        ("klamm.cluster.id", "ours"),
    ];
    let node = Node::start(&pairs).await;
    for version in Api::DescribeCluster.versions() {
        let request = DescribeClusterRequest::default();
        let asking = request
            .clone()
            .with_include_cluster_authorized_operations(true);
        let response = node.ask(describe_cluster::handle, version, asking).await;
        assert_codes!([&response], [OK]);
        assert_eq!(response.cluster_id.as_str(), "ours");
        assert_eq!(response.controller_id, 1);
        assert_eq!(response.cluster_authorized_operations, CLUSTER_OPERATIONS);
        let broker = &response.brokers[0];
        assert_eq!((broker.host.as_str(), broker.port), ("public", 19092));
        assert_eq!(broker.rack.as_deref(), Some("east"));

        let refused = [(2, MismatchedEndpointType), (9, UnsupportedEndpointType)];
        for (endpoint_type, code) in refused.into_iter().filter(|_| version >= 1) {
            let request = request.clone().with_endpoint_type(endpoint_type);
            let response = node.ask(describe_cluster::handle, version, request).await;
            assert_codes!([&response], [Some(code)]);
        }
    }
}

#[tokio::test]
async fn producer_ids_are_never_repeated() {
    let disk = SimDisk::default();
    let mut ids = std::collections::BTreeSet::new();
    for _ in 0..3 {
        let node = Node::start_on(disk.clone(), &[]).await;
        for _ in 0..2 {
            let id = node.admin.new_producer_id(&Principal::anonymous()).unwrap();
            assert!(id.0 >= 0 && ids.insert(id));
        }
        node.controller.stop().await;
    }
}
