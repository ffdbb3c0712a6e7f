use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{
    DeleteRecordsRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest,
};
use klamm::config::Settings;
use klamm::protocol::Api;

use super::*;

impl Wire {
    /// The error, offset, timestamp and epoch.
    fn list(&mut self, version: i16, topic: &Topic, timestamp: i64) -> (i16, i64, i64, i32) {
        let asked = ListOffsetsTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(vec![
                ListOffsetsPartition::default().with_timestamp(timestamp),
            ]);
        let request = ListOffsetsRequest::default().with_topics(vec![asked]);
        let got = &self.call(version, &request).topics[0].partitions[0];
        (got.error_code, got.offset, got.timestamp, got.leader_epoch)
    }

    /// The error and the log's start.
    fn delete_before(&mut self, version: i16, topic: &Topic, offset: i64) -> (i16, i64) {
        let asked = DeleteRecordsTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(vec![DeleteRecordsPartition::default().with_offset(offset)]);
        let request = DeleteRecordsRequest::default().with_topics(vec![asked]);
        let got = &self.call(version, &request).topics[0].partitions[0];
        (got.error_code, got.low_watermark)
    }
}

#[test]
fn offsets_and_epochs_are_found_at_every_version_across_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let start = || {
        let settings = Settings::from_pairs([
            ("log.dirs", dir.path().to_str().unwrap()),
            ("listeners", "PLAINTEXT://127.0.0.1:0"),
            ("klamm.http.listen", "127.0.0.1:0"),
        ]);
        let node = Node::start(settings.unwrap()).unwrap();
        (Wire::to(&node), node)
    };
    let (mut wire, node) = start();
    let topic = wire.create("t", 1, &[]);
    wire.append(&topic, 0, &[90, 10, 50, 20]);
    assert_eq!(wire.delete_before(2, &topic, 1), (0, 1));
    node.stop().unwrap();
    let (mut wire, _node) = start();
    wire.append(&topic, 0, &[30, 70, 40]);

    for version in Api::ListOffsets.versions() {
        let epoch = |epoch| if version >= 4 { epoch } else { -1 };
        let since = |first, found| {
            if version >= first {
                found
            } else {
                (35, -1, -1, -1)
            }
        };
        let nothing = (0, -1, -1, -1);
        for (timestamp, want) in [
            (-1, (0, 7, -1, epoch(1))),
            (-2, (0, 1, -1, epoch(0))),
            (-3, since(7, (0, 5, 70, 1))),
            (-4, since(8, (0, 1, -1, 0))),
            (-5, since(9, nothing)),
            (-6, since(11, nothing)),
            (15, (0, 2, 50, epoch(0))),
            (51, (0, 5, 70, epoch(1))),
            (71, nothing),
        ] {
            assert_eq!(
                wire.list(version, &topic, timestamp),
                want,
                "{timestamp}, v{version}"
            );
        }
        assert_eq!(wire.list(version, &Topic::unknown(), -1), (3, -1, -1, -1));
    }

    for version in Api::OffsetForLeaderEpoch.versions() {
        for (current, epoch, want) in [
            (1, 0, (0, 0, 4)),
            (-1, 1, (0, 1, 7)),
            (1, 2, (0, -1, -1)),
            (0, 0, (74, -1, -1)),
            (2, 0, (75, -1, -1)),
        ] {
            let asked = OffsetForLeaderPartition::default()
                .with_current_leader_epoch(current)
                .with_leader_epoch(epoch);
            let asked = OffsetForLeaderTopic::default()
                .with_topic(topic.name.clone())
                .with_partitions(vec![asked]);
            let request = OffsetForLeaderEpochRequest::default().with_topics(vec![asked]);
            let got = &wire.call(version, &request).topics[0].partitions[0];
            assert_eq!(
                (got.error_code, got.leader_epoch, got.end_offset),
                want,
                "v{version}"
            );
        }
    }
}

#[test]
fn records_are_deleted_up_to_the_high_watermark_at_every_version() {
    let node = Node::ephemeral().unwrap();
    let mut wire = Wire::to(&node);
    let compacted = wire.create("compacted", 1, &[("cleanup.policy", "compact")]);
    for version in Api::DeleteRecords.versions() {
        let topic = wire.create(&format!("v{version}"), 1, &[]);
        assert_eq!(wire.delete_before(version, &topic, -1), (0, 0));
        wire.append(&topic, 0, &[1, 2, 3]);
        for (offset, want) in [
            (2, (0, 2)),
            (1, (0, 2)),
            (4, (1, -1)),
            (-2, (1, -1)),
            (-1, (0, 3)),
        ] {
            assert_eq!(
                wire.delete_before(version, &topic, offset),
                want,
                "{offset}"
            );
        }
        assert_eq!(wire.delete_before(version, &compacted, 0), (44, -1));
        assert_eq!(wire.delete_before(version, &Topic::unknown(), 0), (3, -1));
    }
}
