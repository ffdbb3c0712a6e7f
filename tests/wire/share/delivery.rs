//! Sessions, and who gets which record.

use super::*;

#[test]
fn members_share_a_partition_and_what_they_leave_goes_to_the_others() {
    let (node, topic) = with_topic(&[300, 300, 300, 5], "");
    let [mut a, mut b, mut c] = ["a", "b", "c"].map(|id| Worker::join(&node, "g", id, &topic));
    assert_eq!(a.poll(&[]), [(0..600, 1)]);
    b.send(&[], |it| (it.max_records, it.share_acquire_mode) = (10, 1));
    assert_eq!(b.got(), [(600..610, 1)]);
    assert_eq!(b.acknowledge(0..1, ACCEPT, false), Some(InvalidRecordState));
    assert_eq!(b.acknowledge(600..610, RENEW, false), None);
    assert_eq!(
        a.poll(&[(0..590, ACCEPT), (590..600, RELEASE)]),
        [(590..600, 2), (610..905, 1)]
    );

    c.send(&[], |request| request.max_wait_ms = LONG_MS);
    assert_eq!(b.acknowledge(600..605, ACCEPT, true), None);
    assert_eq!(c.got(), [(605..610, 2)], "its session ended");
    drop(a);
    assert_eq!(
        c.wait(&[(605..610, ACCEPT)]),
        [(590..600, 3), (610..905, 2)],
        "it hung up"
    );

    c.send(&[(590..600, ACCEPT)], |request| {
        request.max_wait_ms = LONG_MS
    });
    Wire::to(&node).append(&topic, 0, &[1]);
    assert_eq!(c.got(), [(905..906, 1)]);
    let want = json!({"topic": "t", "partition": 0, "start_offset": 610, "lag": 296, "held": 0, "dead": 0});
    assert_eq!(position(&node), want);
}

#[test]
fn a_session_takes_its_epochs_in_order_and_their_number_is_limited() {
    let node = start(&[("group.share.max.share.sessions", "1")]);
    let topic = Wire::to(&node).create("t", 1, &[]);
    let [mut a, mut b] = ["a", "b"].map(|id| Worker::join(&node, "g", id, &topic));
    let accept = [(0..1, ACCEPT)];
    let refusal = |worker: &mut Worker, epoch, acks: &[_]| {
        worker.send(acks, |request| request.share_session_epoch = epoch);
        code(worker.receive().error_code)
    };
    assert_eq!(refusal(&mut a, 1, &[]), Some(ShareSessionNotFound));
    assert_eq!(refusal(&mut a, -1, &[]), Some(ShareSessionNotFound));
    assert_eq!(refusal(&mut a, 0, &accept), Some(InvalidRequest));
    assert_eq!(
        a.acknowledge(0..1, ACCEPT, false),
        Some(InvalidShareSessionEpoch)
    );
    for (epoch, want) in [
        (0, None),
        (2, Some(InvalidShareSessionEpoch)),
        (1, None),
        (0, None),
    ] {
        assert_eq!(refusal(&mut a, epoch, &[]), want);
    }
    assert_eq!(refusal(&mut b, 0, &[]), Some(ShareSessionLimitReached));
    assert_eq!(refusal(&mut a, -1, &[]), None);
    assert_eq!(refusal(&mut b, 0, &[]), None);
}

#[test]
fn a_new_group_begins_where_its_settings_say() {
    let node = start(&[]);
    let (mut wire, now) = (Wire::to(&node), klamm::env::wall_clock().0);
    let topic = wire.create("t", 1, &[("retention.ms", "-1")]);
    wire.append(&topic, 0, &[now - 7_200_000, now - 60_000]);
    klamm(
        &node,
        "group config hour --set share.auto.offset.reset=by_duration:PT1H",
    );
    let [mut hour, mut latest] =
        ["hour", "latest"].map(|group| Worker::join(&node, group, "a", &topic));
    assert_eq!(
        (hour.poll(&[]), latest.poll(&[])),
        (vec![(1..2, 1)], vec![])
    );
    wire.append(&topic, 0, &[now]);
    assert_eq!(latest.wait(&[]), [(2..3, 1)]);
}

#[test]
fn a_fetch_gathers_its_least_bytes_and_outlasts_deleted_records() {
    let (node, topic) = with_topic(&[2, 2], "");
    let (mut wire, mut worker) = (Wire::to(&node), Worker::join(&node, "g", "a", &topic));
    worker.send(&[], |it| (it.max_wait_ms, it.min_bytes) = (LONG_MS, 1000));
    wire.append(&topic, 0, &[1; 6]);
    assert_eq!(worker.got(), [(0..10, 1)]);

    wire.append(&topic, 0, &[1; 6]);
    let cut = delete_records_request::DeleteRecordsPartition::default().with_offset(13);
    let cut = (delete_records_request::DeleteRecordsTopic::default().with_name(topic.name.clone()))
        .with_partitions(vec![cut]);
    wire.call(
        2,
        &DeleteRecordsRequest::default()
            .with_topics(vec![cut])
            .with_timeout_ms(LONG_MS),
    );
    assert_eq!(
        worker.poll(&[(0..5, ACCEPT), (5..10, RELEASE)]),
        [(13..16, 1)]
    );
}

#[test]
fn a_group_that_reads_what_is_committed_gets_nothing_else() {
    let (node, mut wire, topic) = transactions::start();
    klamm(
        &node,
        &format!("group config g {EARLIEST} --set share.isolation.level=read_committed"),
    );
    let [mut x, mut y] = ["x", "y"].map(|name| wire.producer(name, LONG_MS));
    let mut worker = Worker::join(&node, "g", "a", &topic);
    for (producer, sequence) in [(&x, 0), (&y, 0), (&x, 1)] {
        assert_eq!(wire.write(12, producer, &topic, (0, sequence)), None);
    }
    assert_eq!(worker.poll(&[]), []);
    assert_eq!(
        (wire.end(5, &mut y, true), wire.end(5, &mut x, false)),
        (None, None)
    );
    assert_eq!(worker.wait(&[]), [(1..2, 1)]);
    assert_eq!(
        (
            wire.write(12, &x, &topic, (0, 0)),
            wire.end(5, &mut x, true)
        ),
        (None, None)
    );
    assert_eq!(worker.wait(&[(1..2, ACCEPT)]), [(5..6, 1)]);
    assert_eq!(position(&node)["start_offset"], 5);
}

#[test]
fn what_was_acknowledged_outlasts_each_node_in_turn() {
    for stopped in 0..3 {
        let mut nodes = Vec::from(cluster::three_nodes());
        klamm(&nodes[0], "topic create t");
        klamm(&nodes[0], &format!("group config g {EARLIEST}"));
        let name = TopicName("t".into());
        let asked = metadata_request::MetadataRequestTopic::default().with_name(Some(name.clone()));
        let asked = MetadataRequest::default().with_topics(Some(vec![asked]));
        let leader = |nodes: &[Node]| {
            let leads = |node: &Node| {
                let known = Wire::to(node).call(12, &asked);
                let leader = known.topics[0].partitions.first()?.leader_id;
                let own = known.brokers.iter().find(|it| it.node_id == leader)?;
                (own.port == i32::from(node.address().port())).then_some(known.topics[0].topic_id)
            };
            let find = || {
                nodes
                    .iter()
                    .enumerate()
                    .find_map(|(at, node)| Some((at, leads(node)?)))
            };
            cluster::first_answer(find, Option::is_some).unwrap()
        };
        let (at, id) = leader(&nodes);
        let topic = Topic { name, id };
        let produce = (topic.produce(0, batch(Codec::None, &[1; 6]))).with_timeout_ms(LONG_MS);
        assert_eq!(Wire::to(&nodes[at]).produce(13, &produce).error_code, 0);
        let mut worker = Worker::join(&nodes[at], "g", "a", &topic);
        assert_eq!(worker.wait(&[]), [(0..6, 1)]);
        assert_eq!(worker.poll(&[(0..1, RELEASE), (1..4, ACCEPT)]), [(0..1, 2)]);

        nodes.remove(stopped).stop().unwrap();
        if stopped != at {
            assert_eq!(
                worker.acknowledge(4..6, ACCEPT, true),
                None,
                "its locks still hold"
            );
        }
        let again = || {
            worker.move_to(&nodes[leader(&nodes).0]);
            worker.send(&[], |request| request.max_wait_ms = LONG_MS);
            worker
                .receive()
                .responses
                .remove(0)
                .partitions
                .remove(0)
                .acquired_records
        };
        let again = cluster::first_answer(again, |acquired| !acquired.is_empty());
        let again = Vec::from_iter(again.iter().flat_map(|it| it.first_offset..=it.last_offset));
        assert_eq!(again, if stopped == at { &[0, 4, 5][..] } else { &[0] });
    }
}
