use super::*;
use crate::config::{Durability, Operation, VIEW_SOURCE, VIEW_TAGS, Writer};
use crate::controller::request::*;
use crate::metadata::{Registration, TOPIC_PARTITIONS_MAX};
use crate::types::ErrorCode::{self, *};
use crate::types::{NodeId, OFFSETS_TOPIC};

struct Cluster {
    image: Image,
    settings: Settings,
    random: fastrand::Rng,
}

impl Cluster {
    fn of(nodes: i32, pairs: &[(&str, &str)]) -> Self {
        let mut cluster = Self {
            image: Image::default(),
            settings: Settings::from_pairs(pairs.iter().copied()).unwrap(),
            random: fastrand::Rng::with_seed(1),
        };
        for id in (1..=nodes).map(NodeId) {
            let registration = Registration::new(&cluster.settings, [9092]);
            cluster.accept(Request::Register(NewBroker {
                registration: Registration { id, ..registration },
                directory: Uuid::nil(),
                cluster_id: None,
                run: Uuid::max(),
                last_epoch: None,
                losses: Losses::default(),
            }));
        }
        cluster
    }

    fn accept(&mut self, request: Request) -> Reply {
        let random = Uuid::from_u128(self.random.u128(..));
        let (records, reply) = decide(&request, &self.image, &self.settings, random).unwrap();
        records.iter().for_each(|record| self.image.replay(record));
        reply
    }

    fn refuses(&self, cases: &[(Request, ErrorCode, &str)]) {
        for (request, code, words) in cases {
            let refusal = decide(request, &self.image, &self.settings, Uuid::max()).unwrap_err();
            assert_eq!(refusal.code, *code, "{request:?}");
            let message = refusal.message.unwrap_or_default();
            assert!(message.contains(words), "{request:?}: {message}");
        }
    }

    fn replicas(&self, name: &str) -> Vec<Vec<i32>> {
        let partitions = self.image.topic(name).unwrap().partitions.iter();
        let ids = |list: &[NodeId]| list.iter().map(|node| node.0).collect();
        partitions.map(|each| ids(&each.replicas)).collect()
    }
}

fn nodes(list: &[i32]) -> Vec<NodeId> {
    list.iter().copied().map(NodeId).collect()
}

fn named(name: &str) -> Request {
    Request::CreateTopic(NewTopic::named(name))
}

fn sized(name: &str, partitions: i32, replicas: i16) -> Request {
    Request::CreateTopic(NewTopic {
        partitions: Some(partitions),
        replication_factor: Some(replicas),
        ..NewTopic::named(name)
    })
}

fn assigned(lists: &[(i32, &[i32])]) -> NewTopic {
    let lists = lists.iter().map(|(index, list)| (*index, nodes(list)));
    NewTopic {
        assignment: lists.collect(),
        ..NewTopic::named("manual")
    }
}

fn configured(name: &str, key: &str, value: &str) -> Request {
    Request::CreateTopic(NewTopic {
        configs: [(key.into(), value.into())].into(),
        ..NewTopic::named(name)
    })
}

fn grow(topic: &str, total: i32, lists: Option<&[&[i32]]>) -> Request {
    Request::AddPartitions(NewPartitions {
        topic: topic.into(),
        total,
        assignment: lists.map(|lists| lists.iter().copied().map(nodes).collect()),
    })
}

fn delete(name: &str) -> Request {
    Request::DeleteTopic(TopicRef::Name(name.into()))
}

fn set(resource: ConfigResource, replace: bool, key: &str, value: &str) -> Request {
    let edits = vec![ConfigEdit {
        key: key.into(),
        operation: Operation::Set(value.into()),
    }];
    Request::AlterConfigs(ConfigChange {
        resource,
        replace,
        edits,
    })
}

fn topic(name: &str) -> ConfigResource {
    ConfigResource::Topic(name.into())
}

#[test]
fn partitions_are_spread_evenly_or_placed_as_assigned() {
    let mut cluster = Cluster::of(3, &[("num.partitions", "2")]);
    cluster.accept(sized("a", 4, 2));
    cluster.accept(grow("a", 5, None));
    cluster.accept(named("b"));
    cluster.accept(Request::CreateTopic(assigned(&[(1, &[3]), (0, &[2])])));
    cluster.accept(grow("manual", 3, Some(&[&[3]])));
    for (topic, want) in [("a", [3, 3, 4]), ("b", [2, 2, 2])] {
        let replicas = cluster.replicas(topic).concat();
        let mut loads = [1, 2, 3].map(|node| replicas.iter().filter(|it| **it == node).count());
        loads.sort_unstable();
        assert_eq!(loads, want, "{topic}");
    }
    assert_eq!(cluster.replicas("manual"), [[2], [3], [3]]);
    let defaults = cluster.image.topics().map(|topic| topic.default_replicas);
    assert_eq!(defaults.collect::<Vec<_>>(), [false, true, false]);
}

#[test]
#[rustfmt::skip]
fn bad_topics_are_refused() {
    let mut cluster = Cluster::of(2, &[]);
    cluster.accept(named("a.b"));
    let manual = |lists| Request::CreateTopic(assigned(lists));
    let counted = NewTopic { partitions: Some(1), ..assigned(&[(0, &[1])]) };
    cluster.refuses(&[
        (named("a/b"), InvalidTopicException, "other than ASCII"),
        (sized("a.b", 0, 9), TopicAlreadyExists, "Topic 'a.b' already exists."),
        (named("a_b"), InvalidTopicException, "collides with existing topic: a.b"),
        (named("__consumer.offsets"), InvalidTopicException, "collides"),
        (named("__cluster_metadata"), InvalidRequest, "prohibited"),
        (sized("t", 0, 1), InvalidPartitions, "non-positive"),
        (sized("t", -2, 1), InvalidPartitions, "non-positive"),
        (sized("t", 1, 0), InvalidReplicationFactor, "larger than 0"),
        (sized("t", 1, 3), InvalidReplicationFactor, "only 2 broker(s)"),
        (sized("t", i32::MAX, 1), PolicyViolation, "the limit is 100000"),
        (configured("t", "retention.ms", "soon"), InvalidConfig, "retention.ms"),
        (Request::CreateTopic(counted), InvalidRequest, "numPartitions was not set to -1"),
        (manual(&[(0, &[1]), (0, &[2])]), InvalidReplicaAssignment, "multiple"),
        (manual(&[(1, &[1])]), InvalidReplicaAssignment, "consecutive"),
        (manual(&[(0, &[])]), InvalidReplicaAssignment, "empty replica list"),
        (manual(&[(0, &[7])]), InvalidReplicaAssignment, "no such broker"),
        (manual(&[(0, &[1, 1])]), InvalidReplicaAssignment, "more than once"),
        (manual(&[(0, &[1]), (1, &[1, 2])]), InvalidReplicaAssignment, "not consistent"),
        (grow("t", 2, None), UnknownTopicOrPartition, ""),
        (grow("a.b", 1, None), InvalidPartitions, "already has 1 partition(s)"),
        (grow("a.b", i32::MIN, None), InvalidPartitions, "would not be an increase"),
        (grow("a.b", i32::MAX, None), PolicyViolation, "the limit is 100000"),
        (grow("a.b", 3, Some(&[&[1]])), InvalidReplicaAssignment, "only 1 assignment(s)"),
        (grow("a.b", 2, Some(&[&[1]])), InvalidReplicaAssignment, "not consistent"),
        (delete("t"), UnknownTopicOrPartition, "does not host"),
        (set(topic("t"), false, "k", "v"), UnknownTopicOrPartition, "'t' does not exist"),
        (set(topic(""), false, "k", "v"), InvalidRequest, "Default topic resources"),
        (set(ConfigResource::Broker(NodeId(7)), false, "k", "v"), BrokerIdNotRegistered, "7"),
    ]);
}

#[test]
fn a_cluster_at_its_limit_still_gets_its_offsets_topic() {
    let mut cluster = Cluster::of(1, &[("klamm.memory.bytes", "512MiB")]);
    let most = TOPIC_PARTITIONS_MAX as i32;
    for request in [sized("a", most, 1), sized("b", most - 1, 1), named("c")] {
        cluster.accept(request);
    }
    cluster.refuses(&[
        (named("d"), PolicyViolation, "the limit is 200000"),
        (grow("c", 2, None), PolicyViolation, "the limit is 200000"),
    ]);
    cluster.accept(named(OFFSETS_TOPIC));
    cluster.accept(delete("a"));
    cluster.accept(named("d"));
}

#[test]
fn a_topic_made_again_has_a_new_id_that_does_not_look_like_a_flag() {
    let mut cluster = Cluster::of(1, &[]);
    let mut ids = std::collections::BTreeSet::new();
    for _ in 0..500 {
        cluster.accept(named("t"));
        let id = cluster.image.topic("t").unwrap().id;
        assert!(ids.insert(id) && !id.to_string().starts_with('-'));
        cluster.accept(Request::DeleteTopic(TopicRef::Id(id)));
    }
}

#[test]
fn nothing_weakens_the_offsets_topic() {
    let pairs = [
        ("klamm.durability", "async"),
        ("offsets.topic.num.partitions", "3"),
        ("offsets.topic.segment.bytes", "2000000"),
    ];
    let mut cluster = Cluster::of(1, &pairs);
    let weak = configured(OFFSETS_TOPIC, "klamm.durability", "async");
    cluster.refuses(&[(weak, InvalidConfig, "must have klamm.durability=fsync")]);
    cluster.accept(named(OFFSETS_TOPIC));
    assert_eq!(cluster.replicas(OFFSETS_TOPIC), [[1]; 3]);
    let config =
        |Cluster {
             image, settings, ..
         }: &Cluster| { image.topic_config(settings, image.topic(OFFSETS_TOPIC).unwrap()) };
    assert_eq!(config(&cluster).segment_bytes, 2_000_000);

    let alter = |replace, key, value| set(topic(OFFSETS_TOPIC), replace, key, value);
    cluster.refuses(&[
        (delete(OFFSETS_TOPIC), InvalidTopicException, "deleted"),
        (grow(OFFSETS_TOPIC, 4, None), InvalidTopicException, "grow"),
        (alter(false, "klamm.durability", "async"), InvalidConfig, ""),
        (alter(false, "cleanup.policy", "delete"), InvalidConfig, ""),
    ]);
    cluster.accept(alter(true, "segment.ms", "1000"));
    let config = config(&cluster);
    assert_eq!(config.durability, Durability::Fsync);
    assert!(config.compact && !config.delete);
}

#[test]
fn calls_and_their_outcomes_survive_encoding() {
    let requests = vec![named("t"), set(topic("t"), true, "segment.ms", "1")];
    let mut cluster = Cluster::of(1, &[]);
    let accepted = requests.iter().map(|each| Ok(cluster.accept(each.clone())));
    let refused = Err(Refusal::new(PolicyViolation, "no"));
    let outcomes = Vec::from_iter(accepted.chain([refused]));
    let batch = Batch {
        requests,
        validate_only: true,
    };
    let bytes = postcard::to_stdvec(&(&batch, &outcomes)).unwrap();
    assert_eq!(postcard::from_bytes(&bytes), Ok((batch, outcomes)));
}

fn view(name: &str, source: &str, more: &[(&str, &str)]) -> NewTopic {
    let own = [(VIEW_SOURCE, source), (VIEW_TAGS, "refunded || paid")];
    let configs = own.iter().chain(more).map(|it| (it.0.into(), it.1.into()));
    NewTopic {
        configs: configs.collect(),
        ..NewTopic::named(name)
    }
}

fn edit(topic: &str, key: &str, value: Option<&str>) -> Request {
    let operation = value.map_or(Operation::Delete, |it| Operation::Set(it.into()));
    let key = key.into();
    Request::AlterConfigs(ConfigChange {
        resource: ConfigResource::Topic(topic.into()),
        replace: false,
        edits: vec![ConfigEdit { key, operation }],
    })
}

#[test]
fn what_a_view_cannot_be_or_become_is_refused_with_the_reason() {
    let mut cluster = Cluster::of(1, &[]);
    cluster.accept(named(OFFSETS_TOPIC));
    cluster.accept(sized("orders", 2, 1));
    let create = Request::CreateTopic;
    cluster.accept(create(view("paid", " orders ", &[])));
    cluster.accept(edit("paid", VIEW_TAGS, Some("paid||refunded")));
    let with = |key, value| create(view("v", "orders", &[(key, value)]));
    let narrow = NewTopic {
        partitions: Some(1),
        ..view("v", "orders", &[])
    };
    let assigned = NewTopic {
        assignment: vec![(0, nodes(&[1]))],
        ..view("v", "orders", &[])
    };
    let stamps = "message.timestamp.type";
    cluster.refuses(&[
        (
            configured("v", VIEW_SOURCE, "orders"),
            InvalidConfig,
            "needs both",
        ),
        (
            configured("v", VIEW_TAGS, "paid"),
            InvalidConfig,
            "needs both",
        ),
        (create(view("v", "v", &[])), InvalidConfig, "does not exist"),
        (create(view("v", "paid", &[])), InvalidConfig, "is a view"),
        (
            create(view("v", OFFSETS_TOPIC, &[])),
            InvalidConfig,
            "internal",
        ),
        (
            create(view("__transaction_state", "orders", &[])),
            InvalidConfig,
            "internal",
        ),
        (with(VIEW_TAGS, "paid|new"), InvalidConfig, "|| between"),
        (
            with(stamps, "LogAppendTime"),
            InvalidConfig,
            "keep the timestamps",
        ),
        (create(narrow), InvalidPartitions, "orders has 2"),
        (create(assigned), InvalidPartitions, "orders has 2"),
        (
            grow("paid", 3, None),
            InvalidPartitions,
            "its source, orders",
        ),
        (
            edit("paid", VIEW_TAGS, Some("paid")),
            InvalidConfig,
            "cannot change",
        ),
        (
            edit("paid", VIEW_SOURCE, None),
            InvalidConfig,
            "cannot change",
        ),
        (
            edit("paid", stamps, Some("LogAppendTime")),
            InvalidConfig,
            "timestamps",
        ),
        (
            edit("orders", VIEW_TAGS, Some("paid")),
            InvalidConfig,
            "when it is created",
        ),
    ]);
    for number in 1..100 {
        cluster.accept(create(view(&format!("v{number}"), "orders", &[])));
    }
    cluster.refuses(&[
        (
            create(view("v", "orders", &[])),
            PolicyViolation,
            "at most 100",
        ),
        (
            grow("orders", 2000, None),
            PolicyViolation,
            "have 202050 partitions",
        ),
    ]);
}

#[test]
fn a_view_follows_its_sources_size_and_retention_until_that_is_deleted() {
    let mut cluster = Cluster::of(3, &[]);
    cluster.accept(configured("orders", "retention.ms", "1000"));
    let paid = view("paid", "orders", &[("retention.bytes", "7")]);
    cluster.accept(Request::CreateTopic(paid));
    let delete = |name: &str| Request::DeleteTopic(TopicRef::Name(name.into()));
    let replace_all = Request::AlterConfigs(ConfigChange {
        resource: ConfigResource::Topic("paid".into()),
        replace: true,
        edits: Vec::new(),
    });
    use Writer::{Filler, Nobody};
    for (request, wanted) in [
        (grow("orders", 4, None), (4, 1, Some(7), Filler)),
        (
            edit("orders", "retention.ms", Some("2000")),
            (4, 2, Some(7), Filler),
        ),
        (
            edit("orders", "retention.bytes", Some("9")),
            (4, 2, Some(7), Filler),
        ),
        (replace_all, (4, 2, Some(9), Filler)),
        (
            Request::CreateTopic(view("brief", "orders", &[])),
            (4, 2, Some(9), Filler),
        ),
        (delete("brief"), (4, 2, Some(9), Filler)),
        (delete("orders"), (4, 2, Some(9), Nobody)),
        (
            configured("orders", "retention.ms", "3000"),
            (4, 2, Some(9), Nobody),
        ),
        (grow("orders", 5, None), (4, 2, Some(9), Nobody)),
    ] {
        cluster.accept(request.clone());
        let (image, view) = (&cluster.image, cluster.image.topic("paid").unwrap());
        let config = image.topic_config(&cluster.settings, view);
        let seconds = config.retention.unwrap().as_secs();
        let found = (
            view.partitions.len(),
            seconds,
            config.retention_bytes,
            config.writer,
        );
        assert_eq!(found, wanted, "{request:?}");
        let snapshot = postcard::to_stdvec(image).unwrap();
        assert_eq!(postcard::from_bytes::<Image>(&snapshot).unwrap(), *image);
    }
}
