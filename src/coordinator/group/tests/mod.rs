//! One shard on a clock that the test moves, with a log that it can be restarted from.

mod bounds;
mod consumers;
mod format;
mod offsets;
mod problems;
mod rebalancing;
mod replay;
mod share_groups;
mod starting;
mod static_members;

use std::net::Ipv4Addr;
use std::time::Duration;

use bytes::BufMut;
use tokio::sync::oneshot::error::TryRecvError;
use uuid::Uuid;

use super::classic::{Identity, Join, JoinRefusal, Joined, Sync, Synced};
use super::*;
use crate::config::Settings;
use crate::coordinator::fields::{Malformed, Writer};
use crate::coordinator::runtime::{Parked, Records, StateMachine};
use crate::metadata::{self, Placement};
use crate::metrics::Metrics;
use crate::types::{NodeId, Timestamp, TopicId};

const GROUP: &str = "g";
const SESSION_MS: u64 = 30_000;
const REBALANCE_MS: u64 = 60_000;

/// A subscription to the topic `t`.
const SUBSCRIPTION: &[u8] = b"\0\0\0\0\0\x01\0\x01t";

/// A request that was refused, is parked, or has its answer.
struct Call<T, E>(Option<Result<Parked<Result<T, E>>, ErrorCode>>);

impl<T, E: From<ErrorCode>> Call<T, E> {
    /// The answer, the first time that it is there.
    fn poll(&mut self) -> Option<Result<T, E>> {
        match self.0.take().expect("the answer was taken") {
            Err(refusal) => Some(Err(refusal.into())),
            Ok(mut parked) => {
                let answer = parked.try_recv();
                assert!(
                    !matches!(answer, Err(TryRecvError::Closed)),
                    "never answered"
                );
                self.0 = answer.is_err().then_some(Ok(parked));
                answer.ok()
            }
        }
    }

    fn is_parked(&mut self) -> bool {
        self.poll().is_none()
    }

    fn ok(mut self) -> T {
        self.poll().expect("parked").ok().expect("refused")
    }

    fn error(mut self) -> E {
        self.poll().expect("parked").err().expect("not refused")
    }
}

type JoinCall = Call<Joined, JoinRefusal>;
type SyncCall = Call<Synced, ErrorCode>;

/// The member id of the client called `name`.
fn id(name: &str) -> String {
    format!("{name}-{}", Uuid::nil())
}

fn dynamic(member_id: &str) -> Identity<'_> {
    Identity {
        member_id,
        instance_id: None,
    }
}

/// A consumer's first join.
fn newcomer(name: &str) -> Join<'_> {
    Join {
        identity: Identity::default(),
        client_id: name,
        client_host: Ipv4Addr::LOCALHOST.into(),
        session_timeout: Duration::from_millis(SESSION_MS),
        rebalance_timeout: Duration::from_millis(REBALANCE_MS),
        protocol_type: "consumer",
        protocols: vec![("range", SUBSCRIPTION)],
        accepts_member_id: false,
        can_skip_assignment: false,
        nonce: Uuid::nil(),
    }
}

fn known(member_id: &str) -> Join<'_> {
    Join {
        identity: dynamic(member_id),
        ..newcomer("")
    }
}

fn subscription(topics: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    bytes.put_i16(3);
    bytes.put_length(topics.len());
    topics.iter().for_each(|topic| bytes.put_string(topic));
    bytes.put_slice(b"the fields of later versions");
    bytes
}

fn entry(topic: &str, partition: i32, offset: i64) -> PartitionCommit<'_> {
    PartitionCommit {
        topic: TopicRef::Name(topic),
        partition,
        offset,
        leader_epoch: None,
        metadata: "",
    }
}

/// A commit from a client that is no member.
fn standalone(partitions: Vec<PartitionCommit<'_>>) -> Commit<'_> {
    Commit {
        identity: Identity::default(),
        generation: -1,
        knows_member_epochs: true,
        retention: None,
        partitions,
    }
}

struct World {
    shard: GroupShard,
    image: Image,
    log: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    metrics: Metrics,
    start: Instant,
    now: Instant,
    topics_made: u128,
}

impl World {
    /// Has the topics `t` and `u`, with four partitions each.
    fn new(settings: &[(&str, &str)]) -> Self {
        let settings = Arc::new(Settings::from_pairs(settings.iter().copied()).unwrap());
        let rules = Rules::new(&settings);
        let (metrics, start) = (Metrics::new(), crate::env::monotonic());
        let mut world = Self {
            shard: GroupShard::new(rules, metrics.groups.clone()),
            image: Image::default(),
            log: Vec::new(),
            metrics,
            start,
            now: start,
            topics_made: 0,
        };
        world.create_topic("t");
        world.create_topic("u");
        world.step(GroupShard::handle_loaded);
        world
    }

    /// A group in generation 1, led by the first of `names`, and no longer young.
    fn stable(names: &[&str]) -> Self {
        let mut world = Self::new(&[]);
        world.form(names.iter().map(|name| newcomer(name)));
        world
    }

    fn form<'a>(&mut self, joins: impl IntoIterator<Item = Join<'a>>) {
        let calls: Vec<_> = joins.into_iter().map(|join| self.join(join)).collect();
        self.pass(100);
        let members: Vec<_> = calls.into_iter().map(|call| call.ok().member_id).collect();
        for member in &members {
            self.sync(member, 1).ok();
        }
        self.pass(10_000);
        for member in &members {
            self.heartbeat(member, 1).unwrap();
        }
    }

    fn step<T>(&mut self, operation: impl FnOnce(&mut GroupShard, &Image, &mut Step) -> T) -> T {
        let mut records = Records::default();
        let mut step = Step {
            now: self.now,
            timestamp: Timestamp(1_000_000) + (self.now - self.start),
            records: &mut records,
        };
        let answer = operation(&mut self.shard, &self.image, &mut step);
        let owned = |(key, value): (&[u8], Option<&[u8]>)| (key.to_vec(), value.map(Vec::from));
        self.log.extend(records.iter().map(owned));
        answer
    }

    /// Moves the clock, stopping at each deadline on the way.
    fn pass(&mut self, millis: u64) {
        let until = self.now + Duration::from_millis(millis);
        while let Some(deadline) = self.shard.next_deadline().filter(|&at| at <= until) {
            self.now = self.now.max(deadline);
            self.step(|shard, _, step| shard.handle_timeout(step));
            assert!(self.shard.next_deadline().is_none_or(|at| at > self.now));
        }
        self.now = until;
    }

    /// Like `pass`, while these members heartbeat every ten seconds.
    fn pass_alive(&mut self, mut millis: u64, members: &[&str], generation: i32) {
        while millis > 0 {
            for member in members {
                let outcome = self.heartbeat(member, generation);
                assert!(matches!(
                    outcome,
                    Ok(()) | Err(ErrorCode::RebalanceInProgress)
                ));
            }
            self.pass(millis.min(10_000));
            millis = millis.saturating_sub(10_000);
        }
    }

    fn replayed<'a>(&self, log: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>) -> GroupShard {
        let mut shard = GroupShard::new(self.shard.rules.clone(), self.metrics.groups.clone());
        log.for_each(|(key, value)| shard.replay(key, value).unwrap());
        shard
    }

    fn records(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        (self.log.iter()).map(|(key, value)| (key.as_slice(), value.as_deref()))
    }

    /// The last record of each key, unless that is a tombstone.
    fn compacted(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let last: BTreeMap<_, _> = self.records().map(|(key, _)| key).zip(0..).collect();
        let survivors = self.records().zip(0..);
        let survivors =
            survivors.filter(move |((key, value), at)| last[key] == *at && value.is_some());
        survivors.map(|(record, _)| record)
    }

    fn restart(&mut self) {
        self.shard = self.replayed(self.records());
        self.step(GroupShard::handle_loaded);
    }

    fn change_image(&mut self, change: impl FnOnce(&mut Self)) {
        let old = self.image.clone();
        change(self);
        self.step(|shard, new, step| shard.handle_image(&old, new, step));
    }

    fn create_topic(&mut self, name: &str) {
        self.topics_made += 1;
        self.image.replay(&metadata::Record::CreateTopic {
            name: name.into(),
            id: TopicId(Uuid::from_u128(self.topics_made)),
            placement: Placement {
                partitions: 4,
                pattern: vec![[NodeId(1)].into()],
            },
            configs: Default::default(),
            default_replicas: false,
        });
    }

    fn delete_topic(&mut self, name: &str) {
        let id = self.image.topic(name).unwrap().id;
        self.image.replay(&metadata::Record::DeleteTopic(id));
    }

    fn recreate_topic(&mut self, name: &str) {
        self.delete_topic(name);
        self.create_topic(name);
    }

    fn join(&mut self, join: Join) -> JoinCall {
        Call(Some(
            self.step(|shard, _, step| shard.join(GROUP, &join, step)),
        ))
    }

    /// A leader gives each member its own id as its assignment.
    fn sync(&mut self, member_id: &str, generation: i32) -> SyncCall {
        let members = self.members();
        let assignments = members.iter().map(|id| (id.as_str(), id.as_bytes()));
        self.sync_with(member_id, generation, assignments.collect())
    }

    fn sync_with(&mut self, id: &str, generation: i32, shares: Vec<(&str, &[u8])>) -> SyncCall {
        let sync = Sync {
            identity: dynamic(id),
            generation,
            protocol_type: None,
            protocol: None,
            assignments: shares,
        };
        Call(Some(
            self.step(|shard, _, step| shard.sync(GROUP, &sync, step)),
        ))
    }

    fn heartbeat(&mut self, member_id: &str, generation: i32) -> Result<(), ErrorCode> {
        self.step(|shard, _, step| shard.heartbeat(GROUP, dynamic(member_id), generation, step))
    }

    fn leave(&mut self, leaver: Identity) -> Result<(), ErrorCode> {
        self.step(|shard, _, step| shard.leave(GROUP, &[leaver], step))?[0]
    }

    fn commit(&mut self, commit: Commit) -> Vec<Result<(), ErrorCode>> {
        self.step(|shard, image, step| shard.commit(GROUP, &commit, image, step))
    }

    /// Commits offset 7 in partition 0 of `topic`.
    fn commit_as(
        &mut self,
        member_id: &str,
        generation: i32,
        topic: &str,
    ) -> Result<(), ErrorCode> {
        self.commit(Commit {
            identity: dynamic(member_id),
            generation,
            ..standalone(vec![entry(topic, 0, 7)])
        })[0]
    }

    /// As `topic:partition=offset`, with spaces between.
    fn offsets(&self) -> String {
        let mut all = Vec::new();
        for TopicOffsets {
            name, partitions, ..
        } in self.shard.all_offsets(GROUP)
        {
            let show = |(index, at): (i32, Committed)| format!("{name}:{index}={}", at.offset);
            all.extend(partitions.into_iter().map(show));
        }
        all.join(" ")
    }

    fn state(&self) -> Option<GroupState> {
        Some(self.shard.describe(GROUP).ok()?.state)
    }

    fn members(&self) -> Vec<String> {
        let members = self
            .shard
            .describe(GROUP)
            .into_iter()
            .flat_map(|group| group.members);
        members.map(|member| member.id.to_string()).collect()
    }
}
