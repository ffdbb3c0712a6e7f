//! Groups of the consumer protocol, and clients that follow it.

mod bounds;
mod migration;
mod offsets;
mod rebalancing;
mod simulation;
mod static_members;
mod topics;

use super::*;
use crate::coordinator::group::consumer::{Heartbeat, Standing};
use crate::types::PartitionId;

/// The default `group.consumer.session.timeout.ms`.
const CONSUMER_SESSION_MS: u64 = 45_000;

/// Every heartbeat sees the group's latest assignment.
const AT_ONCE: (&str, &str) = ("group.consumer.assignment.interval.ms", "0");

/// A heartbeat that says nothing new.
fn bare(member_id: &str, epoch: i32) -> Heartbeat<'_> {
    Heartbeat {
        identity: dynamic(member_id),
        epoch,
        client_id: member_id,
        client_host: Ipv4Addr::LOCALHOST.into(),
        rack: None,
        rebalance_timeout: None,
        topics: None,
        pattern: None,
        assignor: None,
        owned: None,
    }
}

/// A join that subscribes to `t`.
fn joining(member_id: &str) -> Heartbeat<'_> {
    Heartbeat {
        rebalance_timeout: Some(Duration::from_millis(REBALANCE_MS)),
        topics: Some(vec!["t"]),
        owned: Some(Share::default()),
        ..bare(member_id, Heartbeat::JOIN)
    }
}

fn of_instance<'a>(instance_id: &'a str, mut beat: Heartbeat<'a>) -> Heartbeat<'a> {
    beat.identity.instance_id = Some(instance_id);
    beat
}

/// A member that does at once what it is told.
struct Consumer {
    id: String,
    epoch: i32,
    owned: Share,
}

impl Consumer {
    fn join(world: &mut World, beat: Heartbeat) -> Self {
        let id = beat.identity.member_id.to_owned();
        let standing = world.beat(beat).unwrap();
        Self {
            id,
            epoch: standing.epoch,
            owned: standing.assignment.unwrap(),
        }
    }

    /// A heartbeat that says what it owns.
    fn report(&self) -> Heartbeat<'_> {
        Heartbeat {
            owned: Some(self.owned.clone()),
            ..bare(&self.id, self.epoch)
        }
    }

    fn beat(&mut self, world: &mut World) {
        let standing = world.beat(self.report()).unwrap();
        self.follow(standing);
    }

    fn follow(&mut self, standing: Standing) {
        self.epoch = standing.epoch;
        if let Some(assignment) = standing.assignment {
            self.owned = assignment;
        }
    }
}

impl World {
    fn beat(&mut self, beat: Heartbeat) -> Result<Standing, ErrorCode> {
        let outcome = self.step(|shard, _, step| shard.consumer_heartbeat(GROUP, &beat, step));
        outcome.map_err(|refusal| refusal.code)
    }

    /// A stable group on `t`.
    fn with_consumers<const N: usize>(joins: [Heartbeat; N]) -> (Self, [Consumer; N]) {
        let mut world = Self::new(&[AT_ONCE]);
        let mut members = joins.map(|join| Consumer::join(&mut world, join));
        world.settle(members.each_mut());
        (world, members)
    }

    /// Has them heartbeat until the group is stable, and shows their shares.
    fn settle<const N: usize>(&mut self, mut members: [&mut Consumer; N]) -> [String; N] {
        for _ in 0..3 {
            members.iter_mut().for_each(|member| member.beat(self));
        }
        assert_eq!(self.listing(), ("consumer", GroupState::Stable));
        members.map(|member| self.show(&member.owned))
    }

    /// As `t0 t1 u0`.
    fn show(&self, share: &Share) -> String {
        let show = |it: PartitionId| {
            let topic = self.image.topic_by_id(it.topic);
            format!("{}{}", topic.map_or("?", |topic| &topic.name), it.index)
        };
        Vec::from_iter(share.iter().map(show)).join(" ")
    }

    fn listing(&self) -> (&'static str, GroupState) {
        let listing = self.shard.list().next().unwrap();
        (listing.group_type, listing.state)
    }

    fn described(&self) -> consumer::Description {
        self.shard.describe_consumer(GROUP).unwrap()
    }

    fn grow_topic(&mut self, name: &str, partitions: usize) {
        self.image.replay(&metadata::Record::AddPartitions {
            topic: self.image.topic(name).unwrap().id,
            placement: Placement {
                partitions,
                pattern: vec![[NodeId(1)].into()],
            },
        });
    }

    /// A classic consumer's metadata.
    fn classic_subscription(&self, topics: &[&str], owned: &Share) -> Vec<u8> {
        let mut bytes = vec![0, 1];
        bytes.put_length(topics.len());
        topics.iter().for_each(|topic| bytes.put_string(topic));
        bytes.put_i32(-1);
        let assignment = self.classic_assignment(owned);
        bytes.put_slice(&assignment[2..assignment.len() - 4]);
        bytes
    }

    fn classic_assignment(&self, share: &Share) -> bytes::Bytes {
        embedded::Assignment::encode(&share.named(&self.image))
    }

    fn share_in(&self, synced: &Synced) -> Share {
        let assignment = embedded::Assignment::decode(&synced.assignment, &self.image);
        assignment.unwrap().partitions
    }
}
