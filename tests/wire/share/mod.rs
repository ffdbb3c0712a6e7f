//! Share groups, with members that speak the protocol by hand and an operator who uses the binary.

mod access;
mod delivery;
mod failing;
mod operating;

use std::ops::Range;
use std::process::{Command, Output};

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::share_fetch_request::{
    AcknowledgementBatch, FetchPartition, FetchTopic,
};
use kafka_protocol::messages::*;
use klamm::config::Settings;
use klamm::types::{Offset, Spans};
use serde_json::{Value, json};

use super::*;

const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;
const REJECT: i8 = 3;
const RENEW: i8 = 4;

/// Only a failing test waits this long.
const LONG_MS: i32 = 30_000;

const EARLIEST: &str = "--set share.auto.offset.reset=earliest";

type Code = Option<ResponseError>;

/// Offsets, with the number of their delivery.
type Got = Vec<(Range<i64>, i16)>;

fn code(code: i16) -> Code {
    ResponseError::try_from_code(code)
}

fn start(more: &[(&str, &str)]) -> Node {
    let settings = [
        ("klamm.ephemeral", "true"),
        ("listeners", "PLAINTEXT://127.0.0.1:0"),
        ("klamm.http.listen", "127.0.0.1:0"),
        ("offsets.topic.num.partitions", "1"),
    ];
    Node::start(Settings::from_pairs(settings.iter().chain(more).copied()).unwrap()).unwrap()
}

/// A node with topic `t`, whose one partition has these batches, and group `g` with these settings.
fn with_topic(batches: &[usize], settings: &str) -> (Node, Topic) {
    let node = start(&[("errors.deadletterqueue.auto.create.topics.enable", "true")]);
    let mut wire = Wire::to(&node);
    let topic = wire.create("t", 1, &[]);
    (batches.iter()).for_each(|&records| wire.append(&topic, 0, &vec![1; records]));
    klamm(&node, &format!("group config g {EARLIEST} {settings}"));
    (node, topic)
}

fn try_klamm(node: &Node, line: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_klamm"));
    command.args(["--json", "--brokers", &node.address().to_string()]);
    command.args(line.split_whitespace()).output().unwrap()
}

/// Each JSON value that the command prints.
#[track_caller]
fn klamm(node: &Node, line: &str) -> Vec<Value> {
    let output = try_klamm(node, line);
    assert!(output.status.success(), "{line}: {output:?}");
    let values = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    values.map(Result::unwrap).collect()
}

/// Group `g` in its first partition.
fn position(node: &Node) -> Value {
    klamm(node, "group describe g")[0]["partitions"][0].clone()
}

/// A member that fetches partition 0 of one topic.
struct Worker {
    wire: Wire,
    topic: Topic,
    /// The next one.
    request: ShareFetchRequest,
}

impl Worker {
    fn join(node: &Node, group: &'static str, member: &'static str, topic: &Topic) -> Self {
        let mut worker = Self::on(Wire::to(node), group, member, topic);
        worker.beat(0);
        worker
    }

    /// One that has not joined.
    fn on(wire: Wire, group: &'static str, member: &'static str, topic: &Topic) -> Self {
        let fetched = FetchTopic::default().with_topic_id(topic.id);
        let request = ShareFetchRequest::default()
            .with_group_id(Some(GroupId(group.into())))
            .with_member_id(Some(member.into()))
            .with_min_bytes(1)
            .with_max_records(500)
            .with_topics(vec![
                fetched.with_partitions(vec![FetchPartition::default()]),
            ]);
        Self {
            wire,
            topic: topic.clone(),
            request,
        }
    }

    fn heartbeat(&self, epoch: i32) -> ShareGroupHeartbeatRequest {
        ShareGroupHeartbeatRequest::default()
            .with_group_id(self.request.group_id.clone().unwrap())
            .with_member_id(self.request.member_id.clone().unwrap())
            .with_member_epoch(epoch)
            .with_subscribed_topic_names(Some(vec![self.topic.name.clone()]))
    }

    fn beat(&mut self, epoch: i32) {
        let beat = self.heartbeat(epoch);
        let find = FindCoordinatorRequest::default().with_key(beat.group_id.0.clone());
        let try_once = || {
            let port = u16::try_from(self.wire.call(3, &find).port).ok()?;
            Some(
                Wire::at(([127, 0, 0, 1], port).into())
                    .call(1, &beat)
                    .error_code,
            )
        };
        cluster::first_answer(try_once, |code| *code == Some(0));
    }

    /// Starts a new session with another node.
    fn move_to(&mut self, node: &Node) {
        (self.wire, self.request.share_session_epoch) = (Wire::to(node), 0);
    }

    fn send(&mut self, acks: &[(Range<i64>, i8)], change: impl FnOnce(&mut ShareFetchRequest)) {
        let mut request = self.request.clone();
        let batches = acks.iter().map(|(offsets, verdict)| {
            AcknowledgementBatch::default()
                .with_first_offset(offsets.start)
                .with_last_offset(offsets.end - 1)
                .with_acknowledge_types(vec![*verdict])
        });
        request.topics[0].partitions[0].acknowledgement_batches = batches.collect();
        change(&mut request);
        self.wire.send(2, &request);
    }

    fn receive(&mut self) -> ShareFetchResponse {
        let response = self.wire.receive::<ShareFetchRequest>(2);
        self.request.share_session_epoch += i32::from(response.error_code == 0);
        response
    }

    /// Fails if any part of the answer is an error, or a record that was acquired is not in it.
    #[track_caller]
    fn got(&mut self) -> Got {
        let response = self.receive();
        assert_eq!(code(response.error_code), None);
        let data = &response.responses[0].partitions[0];
        assert_eq!(
            (code(data.error_code), code(data.acknowledge_error_code)),
            (None, None)
        );
        let batches = klamm::record::batches(data.records.clone().unwrap()).map(Result::unwrap);
        let mut sent = Spans::default();
        batches
            .for_each(|it| sent.insert(it.header().base_offset()..it.header().next_offset(), ()));
        let acquired = data.acquired_records.iter();
        let got = Got::from_iter(
            acquired.map(|it| (it.first_offset..it.last_offset + 1, it.delivery_count)),
        );
        for (offsets, _) in &got {
            let offsets = Offset(offsets.start as u64)..Offset(offsets.end as u64);
            assert_eq!(sent.within(offsets.clone()).next(), Some((offsets, &())));
        }
        got
    }

    /// Acknowledges, and takes what there is.
    #[track_caller]
    fn poll(&mut self, acks: &[(Range<i64>, i8)]) -> Got {
        self.send(acks, |_| {});
        self.got()
    }

    /// Acknowledges, and waits for records.
    #[track_caller]
    fn wait(&mut self, acks: &[(Range<i64>, i8)]) -> Got {
        self.send(acks, |request| request.max_wait_ms = LONG_MS);
        self.got()
    }

    /// With ShareAcknowledge, in the session's next epoch or in the one that ends it.
    fn acknowledge(&mut self, offsets: Range<i64>, verdict: i8, closes: bool) -> Code {
        use share_acknowledge_request::{
            AcknowledgePartition, AcknowledgeTopic, AcknowledgementBatch,
        };
        let batch = AcknowledgementBatch::default()
            .with_first_offset(offsets.start)
            .with_last_offset(offsets.end - 1)
            .with_acknowledge_types(vec![verdict]);
        let partition = AcknowledgePartition::default().with_acknowledgement_batches(vec![batch]);
        let topic = AcknowledgeTopic::default().with_topic_id(self.topic.id);
        let request = ShareAcknowledgeRequest::default()
            .with_group_id(self.request.group_id.clone())
            .with_member_id(self.request.member_id.clone())
            .with_share_session_epoch(if closes {
                -1
            } else {
                self.request.share_session_epoch
            })
            .with_is_renew_ack(verdict == RENEW)
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        let response = self.wire.call(2, &request);
        self.request.share_session_epoch += i32::from(response.error_code == 0);
        code(response.error_code).or_else(|| code(response.responses[0].partitions[0].error_code))
    }
}
