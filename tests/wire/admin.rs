//! Log directories, pages of partitions, the quorum, features and the list of resources.

use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::*;
use klamm::protocol::Api;

use super::*;

fn start() -> (Node, Wire) {
    let node = Node::ephemeral().unwrap();
    let wire = Wire::to(&node);
    (node, wire)
}

#[test]
fn the_log_directory_has_each_replica_with_its_size_and_none_can_leave_it() {
    let (_node, mut wire) = start();
    let topic = wire.create("t", 2, &[]);
    wire.append(&topic, 1, &[1, 2]);
    let bytes = batch(Codec::None, &[1, 2]).len() as i64;
    let some = DescribableLogDirTopic::default()
        .with_topic(topic.name.clone())
        .with_partitions(vec![1, 1, 7]);
    let mut path = StrBytes::new();
    for version in Api::DescribeLogDirs.versions() {
        for (asked, want) in [
            (None, &[(0, 0), (1, bytes)][..]),
            (Some(vec![some.clone()]), &[(1, bytes)]),
            (Some(vec![]), &[]),
        ] {
            let request = DescribeLogDirsRequest::default().with_topics(asked);
            let dir = wire.call(version, &request).results.remove(0);
            let sizes: Vec<_> = (dir.topics.iter().flat_map(|topic| &topic.partitions))
                .map(|each| (each.partition_index, each.partition_size))
                .collect();
            assert_eq!(sizes, want);
            assert_eq!(dir.total_bytes > 0, version >= 4);
            path = dir.log_dir;
        }
    }
    assert!(
        std::path::Path::new(path.as_str())
            .join("metadata")
            .is_dir()
    );

    for version in Api::AlterReplicaLogDirs.versions() {
        for (to, index, want) in [(&path, 0, 0), (&path, 2, 3), (&"/other".into(), 0, 57)] {
            let replica = AlterReplicaLogDirTopic::default()
                .with_name(topic.name.clone())
                .with_partitions(vec![index]);
            let dir = AlterReplicaLogDir::default().with_path(to.clone());
            let dirs = vec![dir.with_topics(vec![replica])];
            let response = wire.call(
                version,
                &AlterReplicaLogDirsRequest::default().with_dirs(dirs),
            );
            assert_eq!(response.results[0].partitions[0].error_code, want);
        }
    }
}

#[test]
fn pages_of_any_size_show_each_partition_once() {
    let (_node, mut wire) = start();
    for (name, partitions) in [("b", 3), ("a", 2), ("c", 1)] {
        wire.create(name, partitions, &[]);
    }
    let named = |name: &'static str| TopicRequest::default().with_name(TopicName(name.into()));
    for (topics, want) in [
        (vec![], "a0 a1 b0 b1 b2 c0"),
        (
            ["c", "b", "b", "ab", "?"].map(named).into(),
            "?:17 ab:3 b0 b1 b2 c0",
        ),
    ] {
        for limit in [-1, 1, 2, 3, 4, 2000] {
            let mut request = DescribeTopicPartitionsRequest::default()
                .with_topics(topics.clone())
                .with_response_partition_limit(limit);
            let mut seen = Vec::new();
            loop {
                let page = wire.call(0, &request);
                let count: usize = page.topics.iter().map(|topic| topic.partitions.len()).sum();
                assert!(count <= limit.max(1) as usize);
                for topic in page.topics {
                    let name = topic.name.unwrap().0;
                    if topic.error_code != 0 {
                        seen.push(format!("{name}:{}", topic.error_code));
                    }
                    let partitions = topic.partitions.iter();
                    seen.extend(partitions.map(|each| format!("{name}{}", each.partition_index)));
                }
                let Some(next) = page.next_cursor else { break };
                let cursor = Cursor::default().with_topic_name(next.topic_name);
                request.cursor = Some(cursor.with_partition_index(next.partition_index));
            }
            assert_eq!(seen.join(" "), want, "{limit}");
        }
    }
    for (name, index) in [("b", 0), ("a", -1)] {
        let cursor = Cursor::default().with_topic_name(TopicName(name.into()));
        let request = DescribeTopicPartitionsRequest::default()
            .with_topics(vec![named("a")])
            .with_cursor(Some(cursor.with_partition_index(index)));
        assert_eq!(wire.call(0, &request).topics[0].error_code, 42);
    }
}

#[test]
fn a_lone_node_is_a_quorum_of_one() {
    let (_node, mut wire) = start();
    let about = |name: &'static str| {
        let topic = TopicData::default()
            .with_topic_name(TopicName(name.into()))
            .with_partitions(vec![PartitionData::default()]);
        DescribeQuorumRequest::default().with_topics(vec![topic])
    };
    for version in Api::DescribeQuorum.versions() {
        let response = wire.call(version, &about("__cluster_metadata"));
        let log = &response.topics[0].partitions[0];
        let [voter] = &log.current_voters[..] else {
            panic!("{log:?}");
        };
        assert_eq!(
            (log.error_code, log.leader_id.0, voter.replica_id.0),
            (0, 1, 1)
        );
        assert!((1..=voter.log_end_offset).contains(&log.high_watermark));
        assert_eq!(voter.last_caught_up_timestamp > 0, version >= 1);
        assert_eq!(response.nodes.len(), usize::from(version >= 2));
        let other = wire.call(version, &about("other"));
        assert_eq!(other.topics[0].partitions[0].error_code, 3);
    }
}

#[test]
fn a_feature_can_be_set_only_to_the_level_that_is_advertised() {
    let (_node, mut wire) = start();
    let request = ApiVersionsRequest::default()
        .with_client_software_name("a".into())
        .with_client_software_version("1".into());
    let features = wire.call(4, &request).finalized_features;
    assert!(
        features
            .iter()
            .any(|each| each.name.as_str() == "metadata.version")
    );
    let mut cases = vec![("streams.version".into(), 0, 0), ("other".into(), 0, 95)];
    for feature in features {
        let level = feature.max_version_level;
        cases.extend(
            [(-1, 95), (0, 0), (1, 95)].map(|(by, want)| (feature.name.clone(), level + by, want)),
        );
    }
    for version in Api::UpdateFeatures.versions() {
        for (name, level, want) in cases.clone() {
            let update = FeatureUpdateKey::default()
                .with_feature(name)
                .with_max_version_level(level);
            let request = UpdateFeaturesRequest::default().with_feature_updates(vec![update]);
            assert_eq!(wire.call(version, &request).error_code, want, "{request:?}");
        }
    }
}

#[test]
fn config_resources_are_listed_by_type() {
    let (_node, mut wire) = start();
    wire.create("t", 1, &[]);
    for (version, types, want) in [
        (0, vec![], (0, "")),
        (1, vec![], (0, "1t")),
        (1, vec![2, 16], (0, "t")),
        (1, vec![2, 3], (35, "")),
    ] {
        let request = ListConfigResourcesRequest::default().with_resource_types(types);
        let response = wire.call(version, &request);
        let names = response.config_resources.iter();
        let names: String = names.map(|each| each.resource_name.as_str()).collect();
        assert_eq!((response.error_code, names.as_str()), want);
    }
}
