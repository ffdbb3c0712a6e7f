//! Groups, members, offsets and transactional ids, each brought to its limit.

use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{InitProducerIdRequest, JoinGroupRequest, OffsetCommitRequest};

use super::*;
use crate::transactions::{init, text};

/// POLICY_VIOLATION.
const REFUSED: i16 = 44;

/// A name of 1,000 bytes.
fn long_name(number: usize) -> String {
    format!("{number:0>1000}")
}

fn start(settings: &[&str]) -> (Broker, Wire) {
    let broker = Broker::start(settings);
    let mut wire = broker.connect();
    wire.await_coordinators();
    (broker, wire)
}

fn commit(group: &str, topic: &Topic, partitions: i32, metadata: &str) -> OffsetCommitRequest {
    let partition = OffsetCommitRequestPartition::default();
    let partition = partition.with_committed_metadata(Some(text(metadata)));
    let partitions = (0..partitions).map(|index| partition.clone().with_partition_index(index));
    let topic = OffsetCommitRequestTopic::default()
        .with_name(topic.name.clone())
        .with_partitions(partitions.collect());
    OffsetCommitRequest::default()
        .with_group_id(text(group).into())
        .with_generation_id_or_member_epoch(-1)
        .with_topics(vec![topic])
}

/// How many offsets the commit that was sent first has stored. The others must be refused.
fn stored(wire: &mut Wire) -> usize {
    let response = wire.receive::<OffsetCommitRequest>(8);
    let codes = response.topics[0].partitions.iter().map(|it| it.error_code);
    assert!(codes.clone().all(|code| [0, REFUSED].contains(&code)));
    codes.filter(|code| *code == 0).count()
}

#[test]
fn the_offsets_of_all_groups_follow_the_budget_and_can_always_move() {
    for (metadata_bytes, fitting) in [(0, 200_000..210_000), (4000, 8000..8100)] {
        let (broker, mut wire) = start(&[]);
        let (topic, metadata) = (wire.create("t", 1000, &[]), "m".repeat(metadata_bytes));
        let mut commit_all = |group: usize| {
            wire.send(8, &commit(&group.to_string(), &topic, 1000, &metadata));
            stored(&mut wire)
        };
        // These groups are spread over the partitions of the offsets topic.
        let counts = (0..250).map(&mut commit_all);
        let count: usize = counts.take_while(|count| *count > 0).sum();
        assert!(fitting.contains(&count), "{count}");
        assert_eq!(commit_all(0), 1000);
        broker.check_memory();
    }
}

#[test]
fn groups_follow_the_budget() {
    let (broker, mut wire) = start(&["offsets.topic.num.partitions=1"]);
    let topic = wire.create("t", 1, &[]);
    let mut count = 0;
    for first in (0..16_500).step_by(100) {
        for group in first..first + 100 {
            wire.send(8, &commit(&long_name(group), &topic, 1, ""));
        }
        count += (0..100).map(|_| stored(&mut wire)).sum::<usize>();
    }
    assert_eq!(count, 16_384);
    broker.check_memory();
}

#[test]
fn the_members_of_all_groups_follow_the_budget() {
    let (broker, mut wire) = start(&["group.initial.rebalance.delay.ms=0"]);
    let protocol = JoinGroupRequestProtocol::default()
        .with_name("range".into())
        .with_metadata(vec![0; 30_000].into());
    let join = JoinGroupRequest::default()
        .with_session_timeout_ms(1_800_000)
        .with_rebalance_timeout_ms(1_800_000)
        .with_protocol_type("test".into())
        .with_protocols(vec![protocol]);
    let codes = Vec::from_iter((0..300).map(|group: usize| {
        let join = join.clone().with_group_id(text(&group.to_string()).into());
        wire.call(3, &join).error_code
    }));
    let (admitted, refused) = codes.split_at(codes.partition_point(|code| *code == 0));
    assert!((230..240).contains(&admitted.len()), "{codes:?}");
    let full = ErrorCode::GroupMaxSizeReached.code();
    assert!(refused.iter().all(|code| *code == full), "{codes:?}");
    broker.check_memory();
}

#[test]
fn transactional_ids_follow_the_budget_and_no_new_one_displaces_one_in_use() {
    let (broker, mut wire) = start(&[]);
    let held = wire.call(5, &init("held", 1000));
    let mut wires = Vec::from_iter((0..100).map(|_| broker.connect()));
    let mut count = 0;
    for first in (0..11_500).step_by(wires.len()) {
        for (number, wire) in (first..).zip(&mut wires) {
            wire.send(5, &init(&long_name(number), 1000));
        }
        for wire in &mut wires {
            let code = (wire.receive::<InitProducerIdRequest>(5)).error_code;
            assert!([0, REFUSED].contains(&code), "{code}");
            count += usize::from(code == 0);
        }
    }
    // Shards that ask at the same moment may each get the last place.
    assert!((11_095..11_145).contains(&count), "{count}");
    let again = wire.call(5, &init("held", 1000));
    assert_eq!(
        (again.producer_id, again.producer_epoch),
        (held.producer_id, 1)
    );
    broker.check_memory();
}
