//! This build finds everything in the archives, goes on from there, and opens what it has written.

use std::net::TcpListener;
use std::path::Path;

use anyhow::{Result, ensure};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_for_leader_epoch_request::*;
use kafka_protocol::messages::*;
use klamm::Node;
use klamm::config::Settings;
use serde_json::json;

use crate::client::{ACCEPT, Client, Producer, Record, Worker, check, eventually, klamm, ok, text};
use crate::fixture::{self, AGES, PASSWORD};
use crate::inventory::{self, commits, offset_at, producers, records};

fn start(root: &Path, id: usize, mut own: Vec<(&str, String)>) -> Result<Node> {
    own.extend([
        ("node.id", id.to_string()),
        ("log.dirs", root.join(id.to_string()).display().to_string()),
        ("listeners", fixture::listeners(0)),
    ]);
    let own = own.iter().map(|(key, value)| (*key, &**value));
    Node::start(Settings::from_pairs(own.chain(fixture::SETTINGS))?)
}

/// On other ports than they had.
fn start_three(root: &Path) -> Result<Vec<Node>> {
    let ports = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let peers = ports.map(|port| port.local_addr().unwrap().to_string());
    let settings = peers.iter().map(|own| fixture::peering(root, own, &peers));
    let settings = settings.collect::<Result<Vec<_>>>()?;
    std::thread::scope(|scope| {
        let starting = (1..).zip(settings);
        let starting = starting.map(|(id, own)| scope.spawn(move || start(root, id, own)));
        let starting = Vec::from_iter(starting);
        starting.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

fn assert_sound(root: &Path, nodes: usize) -> Result<()> {
    for id in 1..=nodes {
        let report = check(&root.join(id.to_string()), "")?;
        ensure!(report["status"] == "sound", "node {id}: {report}");
    }
    Ok(())
}

fn await_record(client: Client, topic: &str, line: &str) -> Result<()> {
    eventually(|| {
        let found = records(client, topic)?;
        ensure!(found.iter().any(|it| it == line), "{topic} has {found:?}");
        Ok(())
    })
}

#[test]
fn a_node_that_crashed_opens_whole() -> Result<()> {
    let root = fixture::unpack("single")?;
    let open = || {
        assert_sound(root.path(), 1)?;
        let node = start(root.path(), 1, vec![])?;
        anyhow::Ok((Client(node.address()), node))
    };
    let (client, node) = open()?;
    inventory::expect(client, "single.txt")?;
    node.stop()?;

    let (client, node) = open()?;
    inventory::expect(client, "single.txt")?;
    times_and_epochs_are_found(client)?;
    for age in AGES {
        a_retry_is_recognised(client, age)?;
        the_open_transaction_commits(client, age)?;
        the_classic_member_is_known(client, age)?;
        unfinished_jobs_are_delivered(client, age)?;
        a_view_goes_on_from_its_bookmark(client, age)?;
        the_user_logs_in(&node, root.path(), age)?;
    }
    assert_eq!(client.append("large", Record::of("later"))?, 5);
    node.stop()?;

    let (client, _node) = open()?;
    await_record(client, "large", "5: None 1000 null=later")?;
    await_record(client, "new.sequenced", "2: None 1000 null=once")
}

fn times_and_epochs_are_found(client: Client) -> Result<()> {
    for (timestamp, offset) in [(1000, 0), (1001, 1), (3000, 2), (3500, 3), (5000, 4)] {
        assert_eq!(offset_at(client, "large", 0, timestamp)?, offset);
    }
    // Each run has an epoch of its own.
    for (epoch, end) in [(0, 3), (1, 4)] {
        let partition = OffsetForLeaderPartition::default().with_leader_epoch(epoch);
        let topic = OffsetForLeaderTopic::default().with_topic(text("large"));
        let request = OffsetForLeaderEpochRequest::default()
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        let found = &client.call(4, &request)?.topics[0].partitions[0];
        assert_eq!((found.leader_epoch, found.end_offset), (epoch, end));
    }
    Ok(())
}

fn a_retry_is_recognised(client: Client, age: &str) -> Result<()> {
    let topic = format!("{age}.sequenced");
    let producer = Producer {
        transactional_id: None,
        id: producers(client, &topic, 0)?[0].producer_id,
        epoch: 0,
    };
    for sequence in 0..3 {
        let offset = client.append(&topic, Record::of("once").by(&producer, sequence))?;
        assert_eq!(offset, i64::from(sequence));
    }
    Ok(())
}

fn the_open_transaction_commits(client: Client, age: &str) -> Result<()> {
    let (topic, group) = (format!("{age}.atomic"), format!("{age}.offsets"));
    let refusal = commits(client, &group, true).unwrap_err();
    assert_eq!(
        refusal.downcast_ref(),
        Some(&ResponseError::UnstableOffsetCommit)
    );
    let mut producer = Producer {
        transactional_id: Some(text(&format!("{age}.open"))),
        id: producers(client, &topic, 0)?[0].producer_id,
        epoch: 2,
    };
    client.end(&mut producer, true)?;
    await_record(client, &topic, "5: Commit")?;
    assert_eq!(
        eventually(|| commits(client, &group, true))?,
        [format!("{age}.codecs/0 at 4 in epoch -1 with \"\"")]
    );
    Ok(())
}

fn the_classic_member_is_known(client: Client, age: &str) -> Result<()> {
    let group: GroupId = text(&format!("{age}.classic"));
    let request = DescribeGroupsRequest::default().with_groups(vec![group.clone()]);
    let member = &client.call(5, &request)?.groups[0].members[0];
    let heartbeat = HeartbeatRequest::default()
        .with_group_id(group)
        .with_member_id(member.member_id.clone())
        .with_generation_id(1);
    ok(client.call(4, &heartbeat)?.error_code)
}

fn unfinished_jobs_are_delivered(client: Client, age: &str) -> Result<()> {
    let group = format!("{age}.workers");
    let redrive = client.run(&format!("group redrive {group} --dry-run"))?;
    assert_eq!(redrive["records"], 1, "one of two letters was redriven");
    let mut worker = Worker::fetch(client, &group, &format!("{age}.jobs"))?;
    assert_eq!(worker.acquired, [(2..3, 1), (5..6, 1)]);
    worker.acknowledge(2..3, ACCEPT)
}

fn a_view_goes_on_from_its_bookmark(client: Client, age: &str) -> Result<()> {
    client.append(&format!("{age}.orders"), Record::of("later").tagged("paid"))?;
    let line = "2: None 1000 null=later tag:paid klamm.source.offset:3";
    await_record(client, &format!("{age}.paid"), line)
}

fn the_user_logs_in(node: &Node, root: &Path, age: &str) -> Result<()> {
    let (password, listener) = (root.join("password"), node.addresses().kafka[1]);
    std::fs::write(&password, PASSWORD)?;
    let mut command = klamm(&format!("topic list --names --brokers {listener}"));
    command.env("KLAMM_USERNAME", format!("{age}.alice"));
    let output = command.env("KLAMM_PASSWORD_FILE", password).output()?;
    let allowed = format!("{age}.codecs\n");
    assert_eq!(output.stdout, allowed.as_bytes(), "{output:?}");
    Ok(())
}

#[test]
fn a_cluster_that_crashed_opens_whole() -> Result<()> {
    let root = fixture::unpack("cluster")?;
    let open = || {
        assert_sound(root.path(), 3)?;
        let nodes = start_three(root.path())?;
        anyhow::Ok((Client(nodes[0].address()), nodes))
    };
    let stop = |nodes: Vec<Node>| {
        std::thread::scope(|scope| {
            let stopping = Vec::from_iter(nodes.into_iter().map(|it| scope.spawn(|| it.stop())));
            stopping.into_iter().try_for_each(|it| it.join().unwrap())
        })
    };
    let (client, nodes) = open()?;
    inventory::expect(client, "cluster.txt")?;
    client.append("diverged", Record::of("later"))?;
    stop(nodes)?;

    let (client, nodes) = open()?;
    await_record(client, "diverged", "2: None 1000 null=later")?;
    stop(nodes)
}

#[test]
fn a_loss_that_is_on_record_is_reported_and_salvaged() -> Result<()> {
    let root = fixture::unpack("damaged")?;
    let report = check(&root.path().join("1"), "--salvage --yes")?;
    assert_eq!(report["status"], "salvaged");
    assert_eq!(
        report["damaged"][0]["lost"],
        json!([{"first": 1, "last": 1}])
    );
    assert_sound(root.path(), 1)?;
    let node = start(root.path(), 1, vec![])?;
    assert_eq!(
        eventually(|| records(Client(node.address()), "holed"))?,
        ["0: None 1000 null=first", "2: None 1000 null=third"]
    );
    Ok(())
}
