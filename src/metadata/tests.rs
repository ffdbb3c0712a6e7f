use std::sync::Arc;

use uuid::Uuid;

use super::*;
use crate::config::{Overrides, Settings};
use crate::types::{ErrorCode, LeaderEpoch, NodeId, PartitionId, TopicId};

fn id(n: u128) -> TopicId {
    TopicId(Uuid::from_u128(n))
}

fn placement(partitions: usize, pattern: &[&[i32]]) -> Placement {
    let list = |nodes: &&[i32]| nodes.iter().copied().map(NodeId).collect();
    Placement {
        partitions,
        pattern: pattern.iter().map(list).collect(),
    }
}

fn configs(key: &str, value: &str) -> Overrides {
    [(key.to_owned(), value.to_owned())].into()
}

fn create(name: &str, n: u128, placement: Placement) -> Record {
    Record::CreateTopic {
        name: name.into(),
        id: id(n),
        placement,
        configs: configs("k", "v"),
        default_replicas: true,
    }
}

fn register(node: i32, epoch: u64) -> Record {
    let at = |host: Option<&str>| Endpoint {
        host: host.map(Into::into),
        port: 9092,
    };
    let registration = Registration {
        id: NodeId(node),
        rack: Some("r".into()),
        listeners: [("A".into(), at(Some("h"))), ("B".into(), at(None))].into(),
        peer: None,
        topic_defaults: Overrides::new(),
    };
    let broker = Broker::new(registration, BrokerEpoch(epoch), Uuid::from_u128(9));
    Record::RegisterBroker(Arc::new(broker))
}

fn set(resource: Resource) -> Record {
    Record::SetConfigs {
        resource,
        configs: configs("a", "b"),
    }
}

fn after(image: &Image, records: &[Record]) -> Image {
    let mut image = image.clone();
    records.iter().for_each(|record| image.replay(record));
    image
}

fn image_of(records: &[Record]) -> Image {
    after(&Image::default(), records)
}

#[test]
fn stored_bytes_are_pinned() {
    let uuid = |last: &str| format!("10{}{last}", "00".repeat(15));
    let created = create("t", 7, placement(1, &[&[1, 2]]));
    let topic = image_of(std::slice::from_ref(&created)).topic("t").cloned();
    let grown = Record::AddPartitions {
        topic: id(7),
        placement: placement(100_000, &[&[1]]),
    };
    let (topic_id, directory, run) = (uuid("07"), uuid("09"), uuid("00"));
    let (node, nodes) = (NodeId(1), Nodes::from([NodeId(1)]));
    let (topic_7, index) = (id(7), 3);
    let change = |change| {
        Record::ChangePartition(
            PartitionId {
                topic: topic_7,
                index,
            },
            change,
        )
    };
    let fenced = Record::SetStanding {
        nodes: vec![node],
        standing: Standing::Fenced,
    };
    for (record, want) in [
        (Record::FoundCluster { id: "c".into() }, "00 0163".into()),
        (
            register(1, 5),
            format!(
                "01 02 010172 02 0141 01 0168 8447 0142 00 8447 00 00 05 {directory} {run} 00 00 01 00 00"
            ),
        ),
        (
            created,
            format!("02 0174 {topic_id} 01 01 020204 01 016b 0176 01"),
        ),
        (grown, format!("03 {topic_id} a08d06 01 0102")),
        (Record::DeleteTopic(id(7)), format!("04 {topic_id}")),
        (set(Resource::Cluster), "05 00 01 0161 0162".into()),
        (
            set(Resource::Broker(NodeId(1))),
            "05 0102 01 0161 0162".into(),
        ),
        (
            set(Resource::Topic(id(7))),
            format!("05 02 {topic_id} 01 0161 0162"),
        ),
        (
            Record::RestoreTopic(topic.unwrap()),
            format!(
                "06 0174 {topic_id} 01 0102 00 00 020204 020204 00000000 01 00 00 01 016b 0176 02 01 00"
            ),
        ),
        (fenced, "07 0102 01".into()),
        (Record::SetRole(node, Role::Learner), "08 02 02".into()),
        (Record::UnregisterBroker(node), "09 02".into()),
        (Record::Lose(node, Loss::Anything), "0a 02 01".into()),
        (
            change(Change::InSync(nodes.clone())),
            format!("0b {topic_id} 06 00 0102"),
        ),
        (
            change(Change::Lead(node)),
            format!("0b {topic_id} 06 01 02"),
        ),
        (
            change(Change::LeadUncleanly(node)),
            format!("0b {topic_id} 06 02 02"),
        ),
        (
            change(Change::Move(nodes)),
            format!("0b {topic_id} 06 03 0102"),
        ),
        (
            change(Change::Damage(node)),
            format!("0b {topic_id} 06 04 02"),
        ),
        (Record::Steer(Steering::GiveUp(node)), "0c 05 02".into()),
        (Record::RestoreBrokerEpoch(BrokerEpoch(5)), "0d 05".into()),
    ] {
        let bytes = postcard::to_stdvec(&record).unwrap();
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, want.replace(' ', ""), "{record:?}");
        assert_eq!(postcard::from_bytes::<Record>(&bytes).unwrap(), record);
    }
}

#[test]
fn registering_raises_the_epochs_of_the_partitions_that_the_node_leads() {
    let old = image_of(&[
        create("spread", 1, placement(3, &[&[1, 2], &[2, 1]])),
        create("elsewhere", 2, placement(1, &[&[2, 1]])),
    ]);
    let new = after(&old, &[register(1, 4)]);
    let epochs = |image: &Image| -> Vec<_> {
        let partitions = image.topic("spread").unwrap().partitions.iter();
        partitions
            .map(|each| (each.leader_epoch, each.partition_epoch))
            .collect()
    };
    let (first, second) = ((LeaderEpoch(0), 0), (LeaderEpoch(1), 1));
    assert_eq!(epochs(&old), [first; 3]);
    assert_eq!(epochs(&new), [second, first, second]);
    assert_eq!(new.changed_topics(&old).count(), 1);
    assert_eq!(new.next_broker_epoch(), BrokerEpoch(5));
}

#[test]
fn changes_among_many_topics_are_listed_alone() {
    let topics = (0..10_000).map(|n| create(&format!("t{n}"), n, placement(10, &[&[1]])));
    let old = image_of(&topics.collect::<Vec<_>>());
    let new = after(
        &old,
        &[
            set(Resource::Topic(id(5))),
            Record::DeleteTopic(id(70)),
            create("t70", 20_000, placement(1, &[&[1]])),
        ],
    );
    assert_eq!(
        new.changed_topics(&old).collect::<Vec<_>>(),
        [
            TopicChange::Changed {
                old: old.topic("t5").unwrap(),
                new: new.topic("t5").unwrap()
            },
            TopicChange::Deleted(old.topic("t70").unwrap()),
            TopicChange::Created(new.topic("t70").unwrap()),
        ]
    );
    assert_eq!(old.partition_count(), 100_000);
    assert_eq!(new.partition_count(), 99_991);
    assert!(!new.broker_configs_changed(&old));
    assert!(after(&old, &[set(Resource::Cluster)]).broker_configs_changed(&old));
}

#[test]
fn an_image_is_rebuilt_from_its_records() {
    let image = image_of(&[
        Record::FoundCluster { id: "c".into() },
        register(2, 1),
        create("a.b", 1, placement(4, &[&[1, 2], &[2, 1]])),
        create("c.d", 2, placement(1, &[&[1]])),
        register(1, 2),
        Record::DeleteTopic(id(2)),
        set(Resource::Cluster),
        set(Resource::Broker(NodeId(2))),
        set(Resource::Group("g".into())),
    ]);
    let bytes = postcard::to_stdvec(&image).unwrap();
    let rebuilt: Image = postcard::from_bytes(&bytes).unwrap();
    assert_eq!(rebuilt, image);
    assert_eq!(rebuilt.colliding_topic("a_b"), Some("a.b"));
    assert_eq!(rebuilt.colliding_topic("c_d"), None);
    let partitions = &rebuilt.topic("a.b").unwrap().partitions;
    assert!(Arc::ptr_eq(&partitions[0].replicas, &partitions[2].isr));
}

#[test]
fn a_listener_without_a_host_gives_the_one_that_was_reached() {
    let image = image_of(&[register(1, 1)]);
    let broker = image.broker(NodeId(1)).unwrap();
    for (listener, reached, want) in [
        ("A", "10.0.0.1:1", Some(("h", 9092))),
        ("B", "10.0.0.1:1", Some(("10.0.0.1", 9092))),
        ("B", "[::ffff:10.0.0.1]:1", Some(("10.0.0.1", 9092))),
        ("B", "[::1]:2", Some(("::1", 9092))),
        ("C", "10.0.0.1:1", None),
    ] {
        let got = broker.address(listener, reached.parse().unwrap());
        assert_eq!(got.as_ref().map(|at| (at.host.as_str(), at.port)), want);
    }
}

#[test]
fn in_a_cluster_a_listener_without_a_host_takes_that_of_the_peer_port() {
    let settings = Settings::from_pairs([
        ("listeners", "PLAINTEXT://0.0.0.0:9092"),
        ("klamm.peer.listen", ":9645"),
        ("klamm.peer.advertise", "b:9645"),
        ("klamm.peer.secret.file", "secret"),
    ]);
    let registration = Registration::new(&settings.unwrap(), [9092]);
    let broker = Broker::new(registration, BrokerEpoch(1), Uuid::nil());
    let through_another = broker.address("PLAINTEXT", "10.0.0.1:9092".parse().unwrap());
    assert_eq!(through_another.unwrap().to_string(), "b:9092");
}

#[test]
fn topic_names() {
    for name in ["a", "A.b_c-9", "...", &"x".repeat(249)] {
        assert_eq!(check_topic_name(name), Ok(()));
    }
    for name in ["", ".", "..", "a/b", "a b", "é", &"x".repeat(250)] {
        let code = check_topic_name(name).unwrap_err().code;
        assert_eq!(code, ErrorCode::InvalidTopicException, "{name}");
    }
}

#[test]
fn an_impossible_record_is_refused_and_changes_nothing() {
    let one = || placement(1, &[&[1]]);
    let mut image = Image::default();
    assert_eq!(image.replay_checked(&create("a", 1, one())), Ok(()));
    let before = image.clone();
    for record in [
        create("a", 2, one()),
        create("b", 1, one()),
        create("b", 2, placement(0, &[&[1]])),
        create("b", 2, placement(usize::MAX, &[&[1]])),
        create("b", 2, placement(1, &[])),
        create("b", 2, placement(1, &[&[]])),
        Record::RestoreTopic(before.topic("a").unwrap().clone()),
        Record::AddPartitions {
            topic: id(2),
            placement: one(),
        },
        Record::SetConfigs {
            resource: Resource::Topic(id(2)),
            configs: configs("k", "v"),
        },
        Record::DeleteTopic(id(2)),
    ] {
        assert_eq!(image.replay_checked(&record), Err(Impossible), "{record:?}");
        assert_eq!(image, before);
    }
    let snapshot = postcard::to_stdvec(&vec![Record::DeleteTopic(id(2))]).unwrap();
    assert!(postcard::from_bytes::<Image>(&snapshot).is_err());
}
