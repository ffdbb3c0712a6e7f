//! The requests that only the generator makes.

use anyhow::{Context, Result, ensure};
use kafka_protocol::messages::alter_partition_reassignments_request::*;
use kafka_protocol::messages::create_topics_request::*;
use kafka_protocol::messages::delete_records_request::*;
use kafka_protocol::messages::incremental_alter_configs_request::*;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::*;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::txn_offset_commit_request::*;
use kafka_protocol::messages::*;

use crate::client::{Client, Producer, Worker, eventually, ok, text};
use crate::inventory::{BROKER, LATEST, offset_at};

fn brokers(nodes: &[i32]) -> Vec<BrokerId> {
    nodes.iter().copied().map(BrokerId).collect()
}

impl Client {
    pub fn create_on(self, topic: &str, nodes: &[i32]) -> Result<()> {
        let replicas = CreatableReplicaAssignment::default().with_broker_ids(brokers(nodes));
        let topic = (CreatableTopic::default().with_name(text(topic)))
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments(vec![replicas]);
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        ok(self.call(7, &request)?.topics[0].error_code).context("creating a topic")
    }

    pub fn reassign(self, topic: &str, nodes: &[i32]) -> Result<()> {
        let partition = ReassignablePartition::default().with_replicas(Some(brokers(nodes)));
        let topic = ReassignableTopic::default().with_name(text(topic));
        let request = AlterPartitionReassignmentsRequest::default()
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        let response = self.call(0, &request)?;
        ok(response.responses[0].partitions[0].error_code).context("reassigning")
    }

    pub fn set_on_node_1(self, key: &str, value: &str) -> Result<()> {
        let config =
            (AlterableConfig::default().with_name(text(key))).with_value(Some(text(value)));
        let resource = AlterConfigsResource::default()
            .with_resource_type(BROKER.0)
            .with_resource_name(text("1"))
            .with_configs(vec![config]);
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        ok(self.call(1, &request)?.responses[0].error_code).context("altering a node")
    }

    pub fn trim(self, topic: &str, start: i64) -> Result<()> {
        let partition = DeleteRecordsPartition::default().with_offset(start);
        let trimmed = DeleteRecordsTopic::default().with_name(text(topic));
        let request = (DeleteRecordsRequest::default().with_timeout_ms(30_000))
            .with_topics(vec![trimmed.with_partitions(vec![partition])]);
        let response = self.leader(topic)?.call(2, &request)?;
        ok(response.topics[0].partitions[0].error_code).context("trimming")
    }

    pub fn await_end(self, topic: &str, end: i64) -> Result<()> {
        eventually(|| {
            let got = offset_at(self.leader(topic)?, topic, 0, LATEST)?;
            ensure!(got == end, "{topic} ends at {got}");
            Ok(())
        })
    }

    pub fn await_in_sync(self, topic: &str, nodes: &[i32]) -> Result<()> {
        eventually(|| {
            let mut got = self.topic(topic)?.partitions.remove(0).isr_nodes;
            got.sort();
            ensure!(got == brokers(nodes), "{topic} is in sync on {got:?}");
            Ok(())
        })
    }

    /// On a single node.
    pub fn producer(self, transactional_id: Option<&str>) -> Result<Producer> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(transactional_id.map(text))
            .with_transaction_timeout_ms(900_000);
        eventually(|| {
            if transactional_id.is_some() {
                self.call(3, &FindCoordinatorRequest::default().with_key_type(1))?;
            }
            let given = self.call(5, &request)?;
            ok(given.error_code).context("initialising a producer")?;
            Ok(Producer {
                transactional_id: request.transactional_id.clone(),
                id: given.producer_id,
                epoch: given.producer_epoch,
            })
        })
    }

    pub fn commit(self, group: &str, topic: &str, offset: i64) -> Result<()> {
        let partition = OffsetCommitRequestPartition::default()
            .with_committed_offset(offset)
            .with_committed_leader_epoch(0)
            .with_committed_metadata(Some(text("note")));
        let topic = OffsetCommitRequestTopic::default().with_name(text(topic));
        let request = (OffsetCommitRequest::default().with_group_id(text(group)))
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        eventually(|| {
            let response = self.coordinator(group)?.call(8, &request)?;
            ok(response.topics[0].partitions[0].error_code).context("committing")
        })
    }

    pub fn commit_in(self, by: &Producer, group: &str, topic: &str, offset: i64) -> Result<()> {
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default().with_name(text(topic));
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(by.transactional_id.clone().unwrap())
            .with_producer_id(by.id)
            .with_producer_epoch(by.epoch)
            .with_group_id(text(group))
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        eventually(|| {
            let response = self.coordinator(group)?.call(5, &request)?;
            ok(response.topics[0].partitions[0].error_code).context("committing in a transaction")
        })
    }

    pub fn join_classic(self, group: &str) -> Result<()> {
        let protocol = (JoinGroupRequestProtocol::default().with_name(text("sticky")))
            .with_metadata("wishes".into());
        let join = JoinGroupRequest::default()
            .with_group_id(text(group))
            .with_group_instance_id(Some(text("instance")))
            .with_session_timeout_ms(1_800_000)
            .with_rebalance_timeout_ms(60_000)
            .with_protocol_type(text("connect"))
            .with_protocols(vec![protocol]);
        let joined = eventually(|| {
            let joined = self.coordinator(group)?.call(5, &join)?;
            ok(joined.error_code).map(|()| joined)
        })?;
        let assignment = SyncGroupRequestAssignment::default()
            .with_member_id(joined.member_id.clone())
            .with_assignment("tasks".into());
        let sync = SyncGroupRequest::default()
            .with_group_id(text(group))
            .with_group_instance_id(join.group_instance_id)
            .with_member_id(joined.member_id)
            .with_generation_id(joined.generation_id)
            .with_assignments(vec![assignment]);
        ok(self.coordinator(group)?.call(3, &sync)?.error_code).context("syncing")
    }

    pub fn join_consumers(self, group: &str, topic: &str) -> Result<()> {
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(group))
            .with_member_id(text("member"))
            .with_rack_id(Some(text("east")))
            .with_rebalance_timeout_ms(60_000)
            .with_server_assignor(Some(text("range")))
            .with_subscribed_topic_names(Some(vec![text(topic)]))
            .with_topic_partitions(Some(vec![]));
        eventually(|| ok(self.coordinator(group)?.call(1, &request)?.error_code))
    }

    pub fn join_workers(self, group: &str, topic: &str) -> Result<Worker> {
        let request = ShareGroupHeartbeatRequest::default()
            .with_group_id(text(group))
            .with_member_id(text(Worker::ID))
            .with_subscribed_topic_names(Some(vec![text(topic)]));
        eventually(|| ok(self.coordinator(group)?.call(1, &request)?.error_code))?;
        Worker::fetch(self, group, topic)
    }
}
