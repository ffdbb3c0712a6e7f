use kafka_protocol::messages::ApiVersionsRequest;
use klamm::protocol::Api;
use klamm::types::ProducerId;

use super::*;

#[test]
fn every_version_appends_or_says_why_not() {
    let node = Node::ephemeral().unwrap();
    let mut wire = Wire::to(&node);
    let compacted = wire.create("compacted", 1, &[("cleanup.policy", "compact")]);
    for version in Api::Produce.versions() {
        let topic = wire.create(&format!("v{version}"), 1, &[("max.message.bytes", "500")]);
        let good = || batch(Codec::None, &[1, 2]);
        let mut corrupt = good().to_vec();
        corrupt[100] ^= 1;
        let unknown = if version >= 13 { 100 } else { 3 };
        let zstd = if version >= 7 { (0, 4) } else { (76, -1) };
        for (case, request, want) in [
            ("first", topic.produce(0, good()), (0, 0)),
            ("acks=1", topic.produce(0, good()).with_acks(1), (0, 2)),
            ("acks=2", topic.produce(0, good()).with_acks(2), (21, -1)),
            ("zstd", topic.produce(0, batch(Codec::Zstd, &[1])), zstd),
            ("no such partition", topic.produce(1, good()), (3, -1)),
            (
                "no such topic",
                Topic::unknown().produce(0, good()),
                (unknown, -1),
            ),
            ("bad checksum", topic.produce(0, corrupt.into()), (2, -1)),
            (
                "too large",
                topic.produce(0, batch(Codec::None, &[1; 5])),
                (10, -1),
            ),
            (
                "far future",
                topic.produce(0, batch(Codec::None, &[i64::MAX])),
                (32, -1),
            ),
            ("no key", compacted.produce(0, good()), (87, -1)),
        ] {
            let got = wire.produce(version, &request);
            assert_eq!(
                (got.error_code, got.base_offset),
                want,
                "{case}, v{version}"
            );
        }
    }
}

#[test]
fn pipelined_batches_and_their_retries_are_answered_in_order() {
    let node = Node::ephemeral().unwrap();
    let mut wire = Wire::to(&node);
    for durability in ["fsync", "async"] {
        let topic = wire.create(durability, 1, &[("klamm.durability", durability)]);
        let sequences = [0, 1, 2, 1, 2, 3];
        for sequence in sequences {
            let mut builder = BatchBuilder::new(Codec::Gzip).producer(ProducerId(5), 0, sequence);
            builder.push(Timestamp(1), None, None, &[]);
            wire.send(9, &topic.produce(0, builder.finish().bytes().clone()));
        }
        for sequence in sequences {
            let response = wire.receive::<ProduceRequest>(9);
            let got = &response.responses[0].partition_responses[0];
            assert_eq!((got.error_code, got.base_offset), (0, sequence.into()));
        }
    }
}

#[test]
fn acks_0_gets_no_reply_and_an_error_closes_the_connection() {
    let node = Node::ephemeral().unwrap();
    let mut wire = Wire::to(&node);
    let topic = wire.create("t", 1, &[]);
    let request = |index| topic.produce(index, batch(Codec::None, &[1]));
    wire.send(9, &request(0).with_acks(0));
    assert_eq!(wire.call(0, &ApiVersionsRequest::default()).error_code, 0);
    assert_eq!(wire.produce(9, &request(0)).base_offset, 1);
    wire.send(9, &request(1).with_acks(0));
    assert_eq!(wire.frame(), None);
}
