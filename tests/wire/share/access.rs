//! What a user who may do anything to a group still needs of its topics, and what quotas count.

use klamm::protocol::ErrorCodes;
use klamm::protocol::share_tags::{Redrive, Redriven, Tagged};

use super::*;

const TOPIC: i8 = 2;
const GROUP: i8 = 3;

/// Lets user `nobody` do anything to one resource.
fn allow(admin: &mut Wire, kind: i8, name: &'static str) {
    let acl = create_acls_request::AclCreation::default()
        .with_resource_type(kind)
        .with_resource_name(name.into())
        .with_principal("User:nobody".into())
        .with_host("*".into())
        .with_operation(2)
        .with_permission_type(3);
    let request = CreateAclsRequest::default().with_creations(vec![acl]);
    assert_eq!(codes(admin.call(3, &request)), []);
}

fn codes(response: impl ErrorCodes) -> Vec<ResponseError> {
    let mut codes = Vec::new();
    response.error_codes(|it| codes.extend(code(it)));
    codes
}

/// That of group `g`.
fn set_dead_letter_topic(wire: &mut Wire, name: &'static str) -> Vec<ResponseError> {
    let setting = incremental_alter_configs_request::AlterableConfig::default()
        .with_name("errors.deadletterqueue.topic.name".into())
        .with_value(Some(name.into()));
    let group = incremental_alter_configs_request::AlterConfigsResource::default()
        .with_resource_type(32)
        .with_resource_name("g".into())
        .with_configs(vec![setting]);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![group]);
    codes(wire.call(1, &request))
}

/// A locked node where group `g` has a member, a dead letter for record 0 of `t`, and record 1 left.
fn furnished() -> (Node, Worker) {
    let node = security::locked(&[("offsets.topic.num.partitions", "1")]);
    let mut admin = Wire::of(&node, "admin");
    let topic = admin.create("t", 1, &[]);
    admin.create(
        "dlq.t",
        1,
        &[("errors.deadletterqueue.group.enable", "true")],
    );
    assert_eq!(set_dead_letter_topic(&mut admin, "dlq.t"), []);
    admin.call(3, &FindCoordinatorRequest::default().with_key("g".into()));

    let mut worker = Worker::on(admin, "g", "a", &topic);
    let join = worker.heartbeat(0);
    cluster::first_answer(|| codes(worker.wire.call(1, &join)), Vec::is_empty);
    assert_eq!(worker.poll(&[]), []);
    worker.wire.append(&topic, 0, &[1, 1]);
    assert_eq!(worker.wait(&[]), [(0..2, 1)]);
    assert_eq!(worker.acknowledge(0..1, REJECT, true), None);
    let start =
        || worker.wire.call(1, &offsets_of_g()).groups[0].topics[0].partitions[0].start_offset;
    cluster::first_answer(start, |start| *start == 1);
    (node, worker)
}

fn offsets_of_g() -> DescribeShareGroupOffsetsRequest {
    let group =
        describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup::default();
    let group = group.with_group_id(GroupId("g".into())).with_topics(None);
    DescribeShareGroupOffsetsRequest::default().with_groups(vec![group])
}

#[test]
fn rights_to_a_group_give_none_to_its_topics() {
    let (node, mut admin) = furnished();
    let (group, name) = (GroupId("g".into()), admin.topic.name.clone());
    allow(&mut admin.wire, GROUP, "g");
    let mut user = Worker::on(Wire::of(&node, "nobody"), "g", "b", &admin.topic);
    let denied = [TopicAuthorizationFailed];

    let join = user.heartbeat(0);
    assert_eq!(codes(user.wire.call(1, &join)), denied);
    user.send(&[], |_| {});
    assert_eq!(codes(user.receive()), denied);
    assert_eq!(user.acknowledge(1..2, ACCEPT, false), Some(denied[0]));
    let describe = ShareGroupDescribeRequest::default().with_group_ids(vec![group.clone()]);
    assert_eq!(codes(user.wire.call(1, &describe)), denied);

    let mut offsets = offsets_of_g();
    assert_eq!(user.wire.call(1, &offsets).groups[0].topics, []);
    let asked =
        describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestTopic::default();
    offsets.groups[0].topics = Some(vec![
        asked.with_topic_name(name.clone()).with_partitions(vec![0]),
    ]);
    assert_eq!(codes(user.wire.call(1, &offsets)), denied);

    let leave = admin.heartbeat(-1);
    admin.wire.call(1, &leave);
    let alter = AlterShareGroupOffsetsRequest::default().with_group_id(group.clone());
    let start = alter_share_group_offsets_request::AlterShareGroupOffsetsRequestTopic::default()
        .with_topic_name(name.clone())
        .with_partitions(vec![Default::default()]);
    let reset = user.wire.call(0, &alter.clone().with_topics(vec![start]));
    assert!(reset.responses[0].topic_id.is_nil());
    assert_eq!(codes(reset), denied);
    let doomed = delete_share_group_offsets_request::DeleteShareGroupOffsetsRequestTopic::default();
    let delete = (DeleteShareGroupOffsetsRequest::default().with_group_id(group))
        .with_topics(vec![doomed.with_topic_name(name)]);
    assert_eq!(codes(user.wire.call(0, &delete)), denied);

    let redrive = alter.with_unknown_tagged_fields(Redrive::default().to_fields());
    for lacking in ["dlq.t", "t"] {
        assert_eq!(codes(user.wire.call(0, &redrive)), denied, "{lacking}");
        allow(&mut admin.wire, TOPIC, lacking);
    }
    let redriven = Redriven::from_fields(&user.wire.call(0, &redrive).unknown_tagged_fields);
    assert_eq!(redriven.unwrap().unwrap().records, 1);
    assert_eq!(user.poll(&[]), [(0..1, 1), (1..2, 2)]);
}

#[test]
fn choosing_a_dead_letter_topic_takes_the_right_to_write_to_it() {
    let node = security::locked(&[]);
    let [mut admin, mut user] = ["admin", "nobody"].map(|name| Wire::of(&node, name));
    allow(&mut admin, GROUP, "g");
    allow(&mut admin, TOPIC, "dlq.own");
    for (name, want) in [
        ("dlq.other", &[TopicAuthorizationFailed][..]),
        (" dlq.other ", &[TopicAuthorizationFailed]),
        (" dlq.own ", &[]),
        ("", &[]),
    ] {
        assert_eq!(set_dead_letter_topic(&mut user, name), want, "{name:?}");
    }
}

#[test]
fn a_dead_letter_topic_needs_a_name_that_a_topic_can_have() {
    let node = start(&[]);
    let mut wire = Wire::to(&node);
    for name in ["dlq.a b", "dlq.a/b", "dlq.é", "other"] {
        assert_eq!(
            set_dead_letter_topic(&mut wire, name),
            [InvalidConfig],
            "{name}"
        );
    }
    for name in ["dlq.a-B_1", ""] {
        assert_eq!(set_dead_letter_topic(&mut wire, name), [], "{name}");
    }
}

#[test]
fn a_fetch_over_the_quota_is_cut_to_a_batch_and_throttled() {
    let (node, topic) = with_topic(&[50, 50], "");
    let mut worker = Worker::join(&node, "g", "a", &topic);
    Wire::to(&node).set_quota("consumer_byte_rate", 1.0);
    worker.send(&[], |_| {});
    let response = worker.receive();
    let acquired = &response.responses[0].partitions[0].acquired_records;
    assert_eq!((acquired.len(), acquired[0].last_offset), (1, 49));
    assert!(
        response.throttle_time_ms > 5_000_000,
        "a second for each byte"
    );
}
