//! Quotas and the throughput limit, as a client meets them.

use kafka_protocol::ResponseError::{InvalidRequest, ThrottlingQuotaExceeded};
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    AlterClientQuotasRequest, DescribeClientQuotasRequest, IncrementalAlterConfigsRequest,
    MetadataRequest,
};
use klamm::config::Settings;
use klamm::protocol::QUOTA_STATUS_TAG;
use klamm::quota::Status;

use super::cluster::{first_answer, three_nodes};
use super::fetch::fetch;
use super::*;

impl Wire {
    pub fn alter_quota(&mut self, entity: (&str, Option<&str>), key: &str, value: f64) -> i16 {
        let text = |text: &str| StrBytes::from_string(text.into());
        let entity = (EntityData::default().with_entity_type(text(entity.0)))
            .with_entity_name(entity.1.map(text));
        let op = OpData::default().with_key(text(key)).with_value(value);
        let entry = (EntryData::default().with_entity(vec![entity])).with_ops(vec![op]);
        let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
        self.call(1, &request).entries[0].error_code
    }

    /// For the client id of every `Wire`.
    pub fn set_quota(&mut self, key: &str, value: f64) {
        assert_eq!(self.alter_quota(("client-id", Some("test")), key, value), 0);
    }

    fn set_limit(&mut self, broker: &'static str, key: &'static str, value: &'static str) -> i16 {
        let config =
            (AlterableConfig::default().with_name(key.into())).with_value(Some(value.into()));
        let resource = (AlterConfigsResource::default().with_resource_type(4))
            .with_resource_name(broker.into())
            .with_configs(vec![config]);
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        self.call(1, &request).responses[0].error_code
    }

    fn quota_status(&mut self) -> Status {
        let request = DescribeClientQuotasRequest::default()
            .with_unknown_tagged_field(QUOTA_STATUS_TAG, Bytes::new());
        let response = self.call(1, &request);
        serde_json::from_slice(&response.unknown_tagged_fields[&QUOTA_STATUS_TAG]).unwrap()
    }
}

#[test]
fn a_write_over_the_quota_is_kept_and_answered_and_the_next_is_not_read() {
    for acks in [-1, 0] {
        let node = Node::ephemeral().unwrap();
        let (mut admin, mut writer) = (Wire::to(&node), Wire::to(&node));
        let topic = admin.create("orders", 1, &[]);
        admin.set_quota("producer_byte_rate", 1.0);
        let request = (topic.produce(0, batch(Codec::None, &[1; 50]))).with_acks(acks);
        let twice = encode(13, &request).repeat(2);
        writer.0.write_all(&twice).unwrap();
        if acks != 0 {
            let response = writer.receive::<ProduceRequest>(13);
            assert_eq!(response.responses[0].partition_responses[0].error_code, 0);
            assert!(
                response.throttle_time_ms > 5_000_000,
                "a second for each byte"
            );
        }

        let read = admin.call(
            16,
            &fetch(&topic, &[(0, 0)])
                .with_min_bytes(1)
                .with_max_wait_ms(30_000),
        );
        assert_eq!(read.responses[0].partitions[0].high_watermark, 50);
        assert_eq!(read.throttle_time_ms, 0, "reading has a quota of its own");
        let [client] = &admin.quota_status().clients[..] else {
            panic!("one client has used its quota");
        };
        assert!(client.throttled && client.last_10_seconds * 10.0 < twice.len() as f64 / 2.0);
    }
}

#[test]
fn a_fetch_over_either_limit_is_cut_short_and_throttled() {
    for by_bytes in [true, false] {
        let node = Node::ephemeral().unwrap();
        let mut wire = Wire::to(&node);
        let topic = wire.create("orders", 1, &[]);
        (0..3).for_each(|_| wire.append(&topic, 0, &[1; 30]));
        match by_bytes {
            true => wire.set_quota("consumer_byte_rate", 100.0),
            false => assert_eq!(wire.set_limit("", "klamm.throughput.limit", "2"), 0),
        }
        let response = wire.call(16, &fetch(&topic, &[(0, 0)]));
        let records = response.responses[0].partitions[0].records.as_ref();
        assert_eq!(records.unwrap().len(), batch(Codec::None, &[1; 30]).len());
        assert!((1..35_000).contains(&response.throttle_time_ms));
    }
}

#[test]
fn any_request_is_throttled_for_its_time() {
    let node = Node::ephemeral().unwrap();
    Wire::to(&node).set_quota("request_percentage", 1e-9);
    let response = Wire::to(&node).call(12, &MetadataRequest::default());
    assert!((1..=1000).contains(&response.throttle_time_ms));
}

#[test]
fn topics_beyond_the_mutation_quota_are_refused_if_the_client_understands_that() {
    for (version, last) in [(5, 0), (6, ThrottlingQuotaExceeded.code())] {
        let node = Node::ephemeral().unwrap();
        let mut wire = Wire::to(&node);
        wire.set_quota("controller_mutation_rate", 0.01);
        let topic = |name: &'static str, partitions| {
            (CreatableTopic::default().with_name(TopicName(name.into())))
                .with_num_partitions(partitions)
                .with_replication_factor(1)
        };
        let mut create =
            |topics| wire.call(version, &CreateTopicsRequest::default().with_topics(topics));
        assert_eq!(create(vec![topic("absurd", i32::MAX)]).throttle_time_ms, 0);
        let response = create(vec![topic("first", 3), topic("second", 1)]);
        let codes = Vec::from_iter(response.topics.iter().map(|it| it.error_code));
        assert_eq!(codes, [0, last]);
        assert!(response.throttle_time_ms > 200_000);

        let asked = MetadataRequestTopic::default().with_name(Some(TopicName("auto".into())));
        let response = Wire::to(&node).call(
            12,
            &MetadataRequest::default().with_topics(Some(vec![asked])),
        );
        assert_eq!(
            (
                response.topics[0].partitions.len(),
                response.throttle_time_ms
            ),
            (0, 0)
        );
    }
}

#[test]
fn what_no_meter_could_work_with_is_refused() {
    let node = Node::ephemeral().unwrap();
    let mut wire = Wire::to(&node);
    let (anyone, long) = (("user", None), "a".repeat(513));
    for (entity, key, value) in [
        (anyone, "request_percentage", f64::NAN),
        (anyone, "request_percentage", f64::INFINITY),
        (anyone, "producer_byte_rate", 0.0),
        (anyone, "producer_byte_rate", 1.5),
        (anyone, "connection_creation_rate", 1.0),
        (("user", Some(&*long)), "producer_byte_rate", 1.0),
        (("ip", Some("localhost")), "connection_creation_rate", 1.0),
    ] {
        let code = wire.alter_quota(entity, key, value);
        assert_eq!(code, InvalidRequest.code(), "{entity:?} {key} {value}");
    }
    for (broker, key, value) in [
        ("", "klamm.throughput.limit", "-1"),
        ("", "klamm.throughput.split", "9:1"),
        ("1", "klamm.throughput.limit", "5"),
    ] {
        assert_eq!(wire.set_limit(broker, key, value), InvalidRequest.code());
    }
    let listed = wire.call(1, &DescribeClientQuotasRequest::default());
    assert_eq!(listed.entries, Some(Vec::new()));
    assert_eq!(wire.quota_status().throughput, None);
}

#[test]
fn a_connection_beyond_its_addresss_limit_is_closed() {
    let settings = Settings::from_pairs([
        ("klamm.ephemeral", "true"),
        ("listeners", "PLAINTEXT://127.0.0.1:0"),
        ("klamm.http.listen", "127.0.0.1:0"),
        ("max.connections.per.ip", "1"),
    ]);
    let node = Node::start(settings.unwrap()).unwrap();
    let mut first = Wire::to(&node);
    first.call(12, &MetadataRequest::default());
    assert_eq!(Wire::to(&node).frame(), None);
    first.call(12, &MetadataRequest::default());
}

#[test]
fn any_node_shows_the_whole_cluster_and_the_busy_one_gets_the_limit() {
    let nodes = three_nodes();
    let [mut first, mut second, mut third] = nodes.each_ref().map(Wire::to);
    let topic = first.create("orders", 1, &[]);
    assert_eq!(third.set_limit("", "klamm.throughput.limit", "60"), 0);
    let produce_flow = |wire: &mut Wire| Some(wire.quota_status().throughput?.flows[0].clone());
    first_answer(
        || produce_flow(&mut second),
        |it| it.as_ref().is_some_and(|it| it.nodes.len() == 3),
    );

    let request = topic.produce(0, batch(Codec::None, &[1; 1000]));
    let is_leader = |node: &Node| Wire::to(node).produce(13, &request).error_code == 0;
    let leader = nodes.iter().position(is_leader).unwrap();
    for wire in [&mut first, &mut second, &mut third] {
        let flow = first_answer(
            || produce_flow(wire).unwrap(),
            |it| it.nodes[leader].share > 28.0,
        );
        assert_eq!(flow.throttled.unwrap().cause.name(), "burst");
    }
}
