//! What clients may and may not do with a view.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::CreatableReplicaAssignment;
use kafka_protocol::messages::delete_records_request::*;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::*;
use klamm::record::{RecordHeader, batches};

use super::cluster::{first_answer, three_nodes};
use super::fetch::fetch;
use super::transactions::{init, text};
use super::*;

const VIEW: [(&str, &str); 2] = [("klamm.view.source", "orders"), ("klamm.view.tags", "paid")];

fn tagged(tags: &[&str]) -> Bytes {
    let mut builder = BatchBuilder::new(Codec::None);
    for tag in tags {
        let (key, value) = (&b"tag"[..], Some(tag.as_bytes()));
        builder.push(
            klamm::env::wall_clock(),
            None,
            None,
            &[RecordHeader { key, value }],
        );
    }
    builder.finish().bytes().clone()
}

impl Wire {
    fn tag(&mut self, topic: &Topic, index: i32, tags: &[&str]) {
        let request = topic.produce(index, tagged(tags)).with_timeout_ms(30_000);
        first_answer(|| self.produce(13, &request), |it| it.error_code == 0);
    }

    /// The source offsets of the next records, once there are any.
    fn origins(&mut self, view: &Topic, from: (i32, i64)) -> Vec<String> {
        let request = fetch(view, &[from]).with_max_wait_ms(30_000);
        let read = || self.call(13, &request).responses[0].partitions[0].clone();
        let read = first_answer(read, |it| it.error_code == 0);
        let mut origins = Vec::new();
        for batch in batches(read.records.unwrap()) {
            for record in batch.unwrap().records().unwrap().iter() {
                let digits = record.unwrap().headers().last().unwrap().value.unwrap();
                origins.push(String::from_utf8(digits.into()).unwrap());
            }
        }
        origins
    }

    /// Returns the new start.
    fn delete_all(&mut self, topic: &Topic) -> i64 {
        let topic = DeleteRecordsTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(vec![DeleteRecordsPartition::default().with_offset(-1)]);
        let request = DeleteRecordsRequest::default().with_topics(vec![topic]);
        let deleted = &self.call(2, &request.with_timeout_ms(30_000)).topics[0].partitions[0];
        assert_eq!(deleted.error_code, 0);
        deleted.low_watermark
    }

    /// Its value, its source, and whether it is read-only.
    fn setting(&mut self, topic: &Topic, key: &str) -> Option<(String, i8, bool)> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(2)
            .with_resource_name(topic.name.0.clone())
            .with_configuration_keys(None);
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        let configs = self.call(4, &request).results.remove(0).configs;
        let found = configs.into_iter().find(|it| &*it.name == key)?;
        Some((
            found.value?.to_string(),
            found.config_source,
            found.read_only,
        ))
    }
}

#[test]
fn no_producer_and_no_transaction_can_write_to_a_view() {
    let node = Node::ephemeral().unwrap();
    let mut wire = Wire::to(&node);
    wire.create("orders", 1, &[]);
    let view = wire.create("paid", 1, &VIEW);
    let refused = wire.produce(13, &view.produce(0, tagged(&["paid"])));
    assert_eq!(refused.error_code, InvalidTopicException.code());
    assert!(refused.error_message.unwrap().contains("paid is a view"));

    wire.await_coordinators();
    let producer = wire.call(5, &init("id", 60_000));
    let topic = AddPartitionsToTxnTopic::default().with_name(view.name.clone());
    let request = AddPartitionsToTxnRequest::default()
        .with_v3_and_below_transactional_id(text("id").into())
        .with_v3_and_below_producer_id(producer.producer_id)
        .with_v3_and_below_producer_epoch(producer.producer_epoch)
        .with_v3_and_below_topics(vec![topic.with_partitions(vec![0])]);
    let added = wire.call(3, &request).results_by_topic_v3_and_below;
    let code = added[0].results_by_partition[0].partition_error_code;
    assert_eq!(code, TopicAuthorizationFailed.code());
}

#[test]
fn a_view_grows_with_its_source_and_outlives_it() {
    let node = Node::ephemeral().unwrap();
    let mut wire = Wire::to(&node);
    let source = wire.create("orders", 1, &[("retention.ms", "-1")]);
    let view = wire.create("paid", -1, &VIEW);
    let grown = (CreatePartitionsTopic::default().with_name(source.name.clone()))
        .with_count(2)
        .with_assignments(None);
    let request = CreatePartitionsRequest::default().with_topics(vec![grown]);
    assert_eq!(wire.call(3, &request).results[0].error_code, 0);
    wire.tag(&source, 1, &["new", "paid"]);
    assert_eq!(wire.origins(&view, (1, 0)), ["1"]);
    assert_eq!(
        wire.setting(&view, VIEW[1].0),
        Some(("paid".into(), 1, true))
    );
    assert_eq!(wire.setting(&view, "klamm.view.source.deleted"), None);

    let request = DeleteTopicsRequest::default().with_topic_names(vec![source.name]);
    assert_eq!(wire.call(5, &request).responses[0].error_code, 0);
    let namesake = wire.create("orders", 2, &[]);
    let second = wire.create("second", -1, &VIEW);
    wire.tag(&namesake, 1, &["new", "new", "paid"]);
    assert_eq!(wire.origins(&second, (1, 0)), ["2"]);
    assert_eq!(wire.origins(&view, (1, 0)), ["1"]);
    assert_eq!(
        wire.setting(&view, "retention.ms"),
        Some(("-1".into(), 3, false))
    );
    assert!(wire.setting(&view, "klamm.view.source.deleted").is_some());
}

#[test]
fn a_view_that_was_emptied_goes_on_under_another_leader() {
    let [first, second, third] = three_nodes();
    let [mut one, mut two, mut three] = [&first, &second, &third].map(Wire::to);
    let mut create = |name: &'static str,
                      replicas: &[i32],
                      configs: &[(&'static str, &'static str)]| {
        let replicas = replicas.iter().map(|&id| id.into()).collect();
        let configs = configs.iter().map(|&(key, value)| {
            (CreatableTopicConfig::default().with_name(key.into())).with_value(Some(value.into()))
        });
        let name = TopicName(name.into());
        let topic = (CreatableTopic::default().with_name(name.clone()))
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments(vec![
                CreatableReplicaAssignment::default().with_broker_ids(replicas),
            ])
            .with_configs(configs.collect());
        let created = one.call(7, &CreateTopicsRequest::default().with_topics(vec![topic]));
        assert_eq!(created.topics[0].error_code, 0);
        let id = created.topics[0].topic_id;
        Topic { name, id }
    };
    let (source, view) = (create("orders", &[1], &[]), create("paid", &[3, 2], &VIEW));
    one.tag(&source, 0, &["paid", "new", "paid"]);
    assert_eq!(three.origins(&view, (0, 0)), ["0", "2"]);
    assert_eq!(three.delete_all(&view), 2);

    third.stop().unwrap();
    one.tag(&source, 0, &["new", "paid"]);
    assert_eq!(two.origins(&view, (0, 2)), ["4"]);
}
