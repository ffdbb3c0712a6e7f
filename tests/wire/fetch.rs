use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::{DeleteTopicsRequest, FetchRequest, FetchResponse};
use klamm::protocol::Api;
use klamm::record::batches;

use super::*;

/// For these partitions from these offsets, without waiting.
pub fn fetch(topic: &Topic, positions: &[(i32, i64)]) -> FetchRequest {
    let partitions = positions.iter().map(|(index, offset)| {
        FetchPartition::default()
            .with_partition(*index)
            .with_fetch_offset(*offset)
            .with_partition_max_bytes(1 << 20)
    });
    let topic = FetchTopic::default()
        .with_topic(topic.name.clone())
        .with_topic_id(topic.id)
        .with_partitions(partitions.collect());
    let topics = (!positions.is_empty()).then_some(topic);
    (FetchRequest::default().with_min_bytes(1)).with_topics(Vec::from_iter(topics))
}

/// Each partition's index, error, high watermark and the base offsets of its batches.
fn summary(response: &FetchResponse) -> Vec<(i32, i16, i64, Vec<u64>)> {
    let partitions = response
        .responses
        .iter()
        .flat_map(|topic| &topic.partitions);
    let summarize = partitions.map(|p| {
        let batches = batches(p.records.clone().expect("records are never null"));
        let bases = batches.map(|batch| batch.unwrap().header().base_offset().0);
        (
            p.partition_index,
            p.error_code,
            p.high_watermark,
            bases.collect(),
        )
    });
    summarize.collect()
}

#[test]
fn every_version_reads_whole_batches_within_its_limits() {
    let node = Node::ephemeral().unwrap();
    let mut wire = Wire::to(&node);
    let topic = wire.create("t", 2, &[]);
    for index in [0, 0, 1] {
        wire.append(&topic, index, &[1, 2, 3]);
    }
    for version in Api::Fetch.versions() {
        let unknown = if version >= 13 { 100 } else { 3 };
        let from = |positions| fetch(&topic, positions);
        for (case, request, want) in [
            (
                "inside a batch",
                from(&[(0, 1)]),
                vec![(0, 0, 6, vec![0, 3])],
            ),
            ("at the end", from(&[(0, 6)]), vec![(0, 0, 6, vec![])]),
            ("past the end", from(&[(0, 7)]), vec![(0, 1, -1, vec![])]),
            ("negative", from(&[(0, -1)]), vec![(0, 1, -1, vec![])]),
            (
                "only the first batch may pass the limit",
                from(&[(0, 0), (1, 0)]).with_max_bytes(1),
                vec![(0, 0, 6, vec![0]), (1, 0, 3, vec![])],
            ),
            (
                "an error ends the wait",
                from(&[(2, 0), (0, 6)]).with_max_wait_ms(i32::MAX),
                vec![(2, 3, -1, vec![]), (0, 0, 6, vec![])],
            ),
            (
                "the wait runs out",
                from(&[(1, 0)]).with_min_bytes(1 << 20).with_max_wait_ms(5),
                vec![(1, 0, 3, vec![0])],
            ),
            (
                "no such topic",
                fetch(&Topic::unknown(), &[(0, 0)]),
                vec![(0, unknown, -1, vec![])],
            ),
        ] {
            assert_eq!(
                summary(&wire.call(version, &request)),
                want,
                "{case}, v{version}"
            );
        }
    }
    let mut request = fetch(&topic, &[(0, 0)]);
    request.topics[0].partitions[0].current_leader_epoch = 9;
    assert_eq!(summary(&wire.call(12, &request)), [(0, 75, -1, vec![])]);
}

#[test]
fn a_parked_fetch_ends_with_a_write_or_with_its_topic() {
    let node = Node::ephemeral().unwrap();
    let (mut consumer, mut producer) = (Wire::to(&node), Wire::to(&node));
    let topic = producer.create("t", 2, &[]);
    consumer.send(
        13,
        &fetch(&topic, &[(0, 0), (1, 0)]).with_max_wait_ms(i32::MAX),
    );
    producer.append(&topic, 1, &[1]);
    let response = consumer.receive::<FetchRequest>(13);
    assert_eq!(summary(&response), [(0, 0, 0, vec![]), (1, 0, 1, vec![0])]);

    consumer.send(12, &fetch(&topic, &[(0, 0)]).with_max_wait_ms(i32::MAX));
    producer.call(
        5,
        &DeleteTopicsRequest::default().with_topic_names(vec![topic.name.clone()]),
    );
    assert_eq!(
        summary(&consumer.receive::<FetchRequest>(12)),
        [(0, 3, -1, vec![])]
    );
}

#[test]
fn no_session_keeps_a_name_that_no_topic_can_have() {
    let node = Node::ephemeral().unwrap();
    let topic = Topic {
        name: TopicName(StrBytes::from_string("n".repeat(30_000))),
        ..Topic::unknown()
    };
    let request = fetch(&topic, &[(0, 0)]).with_session_epoch(0);
    assert_eq!(Wire::to(&node).call(7, &request).session_id, 0);
}

#[test]
fn a_session_names_only_what_changed_and_starves_nobody() {
    let node = Node::ephemeral().unwrap();
    let mut wire = Wire::to(&node);
    for version in [7, 12, 13, 18] {
        let topic = wire.create(&format!("v{version}"), 3, &[]);
        let opening = fetch(&topic, &[(0, 0), (1, 0), (2, 0)]).with_session_epoch(0);
        let opened = wire.call(version, &opening);
        assert_eq!(summary(&opened).len(), 3);
        let next = |epoch, positions| {
            let request = fetch(&topic, positions).with_max_bytes(1);
            request
                .with_session_id(opened.session_id)
                .with_session_epoch(epoch)
        };
        assert_eq!(summary(&wire.call(version, &next(1, &[]))), []);

        for index in [0, 0, 1] {
            wire.append(&topic, index, &[1]);
        }
        let got = summary(&wire.call(version, &next(2, &[])));
        assert_eq!(got, [(0, 0, 2, vec![0]), (1, 0, 1, vec![])]);
        let got = summary(&wire.call(version, &next(3, &[(0, 1)])));
        assert_eq!(got, [(1, 0, 1, vec![0])]);

        let forgotten = ForgottenTopic::default()
            .with_topic(topic.name.clone())
            .with_topic_id(topic.id)
            .with_partitions(vec![0]);
        let request = next(4, &[(1, 1)]).with_forgotten_topics_data(vec![forgotten]);
        assert_eq!(summary(&wire.call(version, &request)), []);

        assert_eq!(wire.call(version, &next(9, &[])).error_code, 71);
        assert_eq!(wire.call(version, &next(-1, &[])).session_id, 0);
        assert_eq!(wire.call(version, &next(5, &[])).error_code, 70);
    }
}
