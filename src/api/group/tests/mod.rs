//! Every handler at every version, with requests and responses taken through their wire form.

mod consumers;
mod inventory;
mod members;
mod offsets;

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_commit_request::*;
use kafka_protocol::messages::offset_delete_request::*;
use kafka_protocol::messages::offset_fetch_request::*;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, Request};

use super::*;
use crate::broker::admin::Admin;
use crate::broker::groups::Groups;
use crate::config::Settings;
use crate::controller::{Controller, NewTopic};
use crate::coordinator::runtime::memory_log::MemoryLogs;
use crate::env::SimDisk;
use crate::metadata::Registration;
use crate::metrics::Metrics;
use crate::protocol::Api;
use crate::types::ErrorCode::*;

/// A subscription to the topic `t`.
const SUBSCRIPTION: Bytes = Bytes::from_static(b"\0\0\0\0\0\x01\0\x01t\xff\xff\xff\xff");

trait Served: Request {
    async fn serve(self, groups: &Groups, cx: &Context) -> Self::Response;
}

macro_rules! served {
    ($($request:ident => $module:ident $(.$again:tt)?,)*) => {$(
        impl Served for $request {
            async fn serve(self, groups: &Groups, cx: &Context) -> Self::Response {
                $module::handle(groups, cx, self).await$(.$again)?
            }
        }
    )*};
}

served! {
    ConsumerGroupDescribeRequest => consumer_group_describe,
    ConsumerGroupHeartbeatRequest => consumer_group_heartbeat,
    DeleteGroupsRequest => delete_groups,
    DescribeGroupsRequest => describe_groups,
    FindCoordinatorRequest => find_coordinator,
    HeartbeatRequest => heartbeat,
    JoinGroupRequest => join_group,
    LeaveGroupRequest => leave_group,
    ListGroupsRequest => list_groups,
    OffsetCommitRequest => offset_commit.await,
    OffsetDeleteRequest => offset_delete,
    OffsetFetchRequest => offset_fetch,
    SyncGroupRequest => sync_group,
}

fn through_the_wire<T: Encodable + Decodable>(message: T, version: i16) -> T {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes, version).unwrap();
    T::decode(&mut bytes, version).unwrap()
}

fn group_id(id: &str) -> GroupId {
    GroupId(text(id))
}

fn join(group: &str) -> JoinGroupRequest {
    let range = JoinGroupRequestProtocol::default().with_name("range".into());
    JoinGroupRequest::default()
        .with_group_id(group_id(group))
        .with_session_timeout_ms(60_000)
        .with_rebalance_timeout_ms(60_000)
        .with_protocol_type("consumer".into())
        .with_protocols(vec![range.with_metadata(SUBSCRIPTION)])
}

fn sync(group: &str, member_id: &StrBytes) -> SyncGroupRequest {
    let share = SyncGroupRequestAssignment::default().with_member_id(member_id.clone());
    SyncGroupRequest::default()
        .with_group_id(group_id(group))
        .with_member_id(member_id.clone())
        .with_generation_id(1)
        .with_protocol_type(Some("consumer".into()))
        .with_protocol_name(Some("range".into()))
        .with_assignments(vec![share.with_assignment("share".into())])
}

/// A partition of an OffsetFetch response: index, offset, leader epoch, metadata and error.
type Fetched = (i32, i64, i32, Option<StrBytes>, i16);

fn nothing(index: i32, error: i16) -> Fetched {
    (index, -1, -1, Some("".into()), error)
}

struct Node {
    groups: Groups,
    admin: Admin,
    logs: Arc<MemoryLogs>,
    _controller: Controller,
}

impl Node {
    /// Has the topics `t` and `u`, with two partitions each, and no offsets topic.
    async fn unused() -> Self {
        let pairs = [
            ("group.initial.rebalance.delay.ms", "0"),
            ("num.partitions", "2"),
        ];
        let settings = Arc::new(Settings::from_pairs(pairs).unwrap());
        let (disk, registration) = (SimDisk::default(), Registration::new(&settings, [9092]));
        let starting = Controller::start(
            Arc::new(disk),
            settings.clone(),
            registration,
            Box::new(|_, _| ()),
        );
        let controller = starting.await.unwrap();
        let topics = vec![NewTopic::named("t"), NewTopic::named("u")];
        controller.client().create_topics(topics, false).await;
        let admin = Admin::new(&controller, settings.clone());
        let (logs, metrics) = (Arc::<MemoryLogs>::default(), Metrics::new().groups);
        let groups = Groups::new(&controller, admin.clone(), logs.clone(), settings, metrics);
        let running = groups.clone();
        tokio::spawn(async move { running.run().await });
        Self {
            groups,
            admin,
            logs,
            _controller: controller,
        }
    }

    async fn start() -> Self {
        let node = Self::unused().await;
        node.admin.offsets_topic().await.unwrap();
        node
    }

    async fn send<R: Served>(&self, version: i16, request: R) -> R::Response {
        let cx = Context {
            client_id: "client".into(),
            ..Context::anonymous(version, "127.0.0.1:50000", "127.0.0.1:9092")
        };
        let response = through_the_wire(request, version).serve(&self.groups, &cx);
        through_the_wire(response.await, version)
    }

    /// Makes the group stable with one static member, `i`, and returns its member id.
    async fn occupy(&self, group: &str) -> StrBytes {
        let request = join(group).with_group_instance_id(Some("i".into()));
        let member_id = self.send(5, request).await.member_id;
        assert_eq!(self.send(5, sync(group, &member_id)).await.error_code, 0);
        member_id
    }

    /// A topic that does not exist gets an id that does not either.
    fn topic_id(&self, name: &str) -> Uuid {
        (self.admin.image().topic(name)).map_or(Uuid::from_u128(9), |topic| topic.id.0)
    }

    /// Commits offset 7 in each topic's partitions 0 and 2, and returns the error codes.
    async fn commit(
        &self,
        version: i16,
        group: &str,
        generation: i32,
        topics: &[&str],
    ) -> Vec<i16> {
        let partitions = [0, 2].map(|index| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(index)
                .with_committed_offset(7)
                .with_committed_leader_epoch(3)
                .with_committed_metadata(Some("note".into()))
        });
        let topics = topics.iter().map(|name| {
            OffsetCommitRequestTopic::default()
                .with_name(TopicName(text(name)))
                .with_topic_id(self.topic_id(name))
                .with_partitions(partitions.to_vec())
        });
        let request = OffsetCommitRequest::default()
            .with_group_id(group_id(group))
            .with_generation_id_or_member_epoch(generation)
            .with_topics(topics.collect());
        let asked = through_the_wire(request.clone(), version).topics;
        let answered = self.send(version, request).await.topics;
        let codes = asked.iter().flat_map(|asked| {
            let mut answers = answered.iter();
            let found = answers.find(|it| (&it.name, it.topic_id) == (&asked.name, asked.topic_id));
            let mut partitions = found.unwrap().partitions.clone();
            partitions.sort_by_key(|partition| partition.partition_index);
            partitions.into_iter().map(|partition| partition.error_code)
        });
        codes.collect()
    }

    /// Reads partitions 0 and 1 of a topic, or everything. Returns the group's error too.
    async fn fetch(&self, version: i16, group: &str, topic: Option<&str>) -> (i16, Vec<Fetched>) {
        macro_rules! flatten {
            ($answer:expr) => {{
                let partitions = $answer
                    .topics
                    .into_iter()
                    .flat_map(|topic| topic.partitions);
                let fetched = partitions.map(|p| {
                    let (offset, epoch) = (p.committed_offset, p.committed_leader_epoch);
                    (p.partition_index, offset, epoch, p.metadata, p.error_code)
                });
                ($answer.error_code, fetched.collect())
            }};
        }
        if version < 8 {
            let topics = topic.map(|name| {
                let topic = OffsetFetchRequestTopic::default().with_name(TopicName(text(name)));
                vec![topic.with_partition_indexes(vec![0, 1])]
            });
            let request = OffsetFetchRequest::default().with_group_id(group_id(group));
            let answer = self.send(version, request.with_topics(topics)).await;
            return flatten!(answer);
        }
        let topics = topic.map(|name| {
            let topic = OffsetFetchRequestTopics::default().with_name(TopicName(text(name)));
            let topic = topic.with_topic_id(self.topic_id(name));
            vec![topic.with_partition_indexes(vec![0, 1])]
        });
        let asked = OffsetFetchRequestGroup::default().with_group_id(group_id(group));
        let request = OffsetFetchRequest::default().with_groups(vec![asked.with_topics(topics)]);
        let answer = self.send(version, request).await.groups.remove(0);
        assert_eq!(answer.group_id, group_id(group));
        flatten!(answer)
    }

    /// Returns the error, the message, and the coordinator as `id@host:port`.
    async fn find(&self, version: i16, key_type: i8) -> (i16, Option<StrBytes>, String) {
        let request = FindCoordinatorRequest::default().with_key_type(key_type);
        if version < 4 {
            let it = self.send(version, request.with_key("g".into())).await;
            let at = format!("{}@{}:{}", it.node_id.0, it.host, it.port);
            return (it.error_code, it.error_message, at);
        }
        let request = request.with_coordinator_keys(vec!["g".into(), "h".into()]);
        let [first, it] = self
            .send(version, request)
            .await
            .coordinators
            .try_into()
            .unwrap();
        assert_eq!((&*first.key, &*it.key), ("g", "h"));
        let at = format!("{}@{}:{}", it.node_id.0, it.host, it.port);
        (it.error_code, it.error_message, at)
    }
}

#[tokio::test]
async fn what_is_asked_for_twice_is_answered_once() {
    let node = Node::start().await;
    let request = DescribeGroupsRequest::default().with_groups(vec![group_id("g"); 2]);
    assert_eq!(node.send(6, request).await.groups.len(), 1);

    let topic = OffsetFetchRequestTopics::default().with_partition_indexes(vec![0, 1, 0]);
    let group = OffsetFetchRequestGroup::default().with_topics(Some(vec![topic; 2]));
    let request = OffsetFetchRequest::default().with_groups(vec![group; 2]);
    let [group] = node.send(9, request).await.groups.try_into().unwrap();
    let counts: Vec<_> = group
        .topics
        .iter()
        .map(|topic| topic.partitions.len())
        .collect();
    assert_eq!(counts, [2, 0]);
}

#[tokio::test]
async fn a_loading_coordinator_says_so_and_never_that_there_is_no_offset() {
    let node = Node::unused().await;
    assert_eq!(
        node.commit(9, "g", -1, &["t"]).await,
        [NotCoordinator.code(); 2]
    );
    node.logs
        .faults
        .send_modify(|faults| faults.hold_reads = true);
    node.admin.offsets_topic().await.unwrap();
    tokio::time::pause();

    let loading = CoordinatorLoadInProgress.code();
    for version in Api::OffsetFetch.versions() {
        let want = match version {
            1 => (0, vec![nothing(0, loading), nothing(1, loading)]),
            _ => (loading, vec![]),
        };
        assert_eq!(node.fetch(version, "g", Some("t")).await, want);
    }
    for version in Api::DescribeGroups.versions() {
        let request = DescribeGroupsRequest::default().with_groups(vec![group_id("g")]);
        assert_eq!(
            node.send(version, request).await.groups[0].error_code,
            loading
        );
    }
    for version in Api::ListGroups.versions() {
        assert_eq!(
            node.send(version, ListGroupsRequest::default())
                .await
                .error_code,
            loading
        );
    }
    assert_eq!(node.send(9, join("g")).await.error_code, loading);
    let heartbeat = HeartbeatRequest::default().with_group_id(group_id("g"));
    assert_eq!(node.send(4, heartbeat).await.error_code, 0);
}
