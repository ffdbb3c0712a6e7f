//! The range assignor, and the bytes in which members of a consumer group speak to their leader.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use kafka_protocol::protocol::{Decodable, Encodable};

use super::{Error, Result, wire_name};
use crate::protocol;

/// Later versions only add fields at the end, so this one reads them all.
const VERSION: i16 = 0;

/// Partitions by topic.
pub type Assignment = BTreeMap<String, Vec<i32>>;

/// Gives each subscriber of a topic a run of its partitions, in the order of member ids. The first
/// members take one more each where they do not divide evenly.
pub fn assign_ranges(
    subscriptions: &BTreeMap<String, BTreeSet<String>>,
    partition_counts: &BTreeMap<String, usize>,
) -> BTreeMap<String, Assignment> {
    let mut assignments: BTreeMap<_, _> = (subscriptions.keys())
        .map(|member| (member.clone(), Assignment::new()))
        .collect();
    for (topic, &count) in partition_counts {
        let subscribers: Vec<_> = (assignments.iter_mut())
            .filter(|(member, _)| subscriptions[*member].contains(topic))
            .collect();
        let members = subscribers.len();
        let mut partitions = 0..count as i32;
        for (rank, (_, assignment)) in subscribers.into_iter().enumerate() {
            let share = count / members + usize::from(rank < count % members);
            assignment.insert(topic.clone(), partitions.by_ref().take(share).collect());
        }
    }
    assignments
}

pub fn encode_subscription(topic: &str) -> Result<Bytes> {
    encode(&ConsumerProtocolSubscription::default().with_topics(vec![wire_name(topic)]))
}

/// The topics that a member asks for; none if its bytes make no sense.
pub fn decode_subscription(bytes: Bytes) -> BTreeSet<String> {
    let subscription: ConsumerProtocolSubscription = decode(bytes);
    subscription.topics.iter().map(|t| t.to_string()).collect()
}

pub fn encode_assignment(assignment: Assignment) -> Result<Bytes> {
    let topics = assignment.into_iter().map(|(topic, partitions)| {
        TopicPartition::default()
            .with_topic(wire_name(&topic))
            .with_partitions(partitions)
    });
    encode(&ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect()))
}

/// A member that was left out gets empty bytes.
pub fn decode_assignments(bytes: Bytes) -> Assignment {
    let mut assignment = Assignment::new();
    for assigned in decode::<ConsumerProtocolAssignment>(bytes).assigned_partitions {
        let partitions = assignment.entry(assigned.topic.to_string()).or_default();
        partitions.extend(assigned.partitions);
    }
    assignment
}

/// The partitions of `topic` in an assignment.
pub fn decode_assignment(bytes: Bytes, topic: &str) -> Vec<i32> {
    decode_assignments(bytes).remove(topic).unwrap_or_default()
}

fn encode(message: &impl Encodable) -> Result<Bytes> {
    let mut bytes = Vec::new();
    bytes.put_i16(VERSION);
    (message.encode(&mut bytes, VERSION)).map_err(Error::unencodable)?;
    Ok(bytes.into())
}

fn decode<M: Decodable + Default>(mut bytes: Bytes) -> M {
    match bytes.try_get_i16() {
        Ok(_version) => protocol::decode(&mut bytes, VERSION).unwrap_or_default(),
        Err(_) => M::default(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_topic_is_cut_into_runs_among_its_own_subscribers() {
        let subscriptions = [("a", "x y"), ("b", "x"), ("c", "x y gone")]
            .map(|(member, topics)| (member.into(), topics.split(' ').map(Into::into).collect()));
        let counts = [("x".into(), 7), ("y".into(), 1), ("unread".into(), 3)];
        let assigned = assign_ranges(&subscriptions.into(), &counts.into());
        for (member, topic, want) in [
            ("a", "x", vec![0, 1, 2]),
            ("b", "x", vec![3, 4]),
            ("c", "x", vec![5, 6]),
            ("a", "y", vec![0]),
            ("b", "y", vec![]),
            ("c", "y", vec![]),
            ("c", "gone", vec![]),
        ] {
            let bytes = encode_assignment(assigned[member].clone()).unwrap();
            assert_eq!(decode_assignment(bytes, topic), want, "{member} {topic}");
        }
    }

    #[test]
    fn subscriptions_of_later_versions_and_of_none_are_read() {
        let mut newer = vec![0, 3];
        ConsumerProtocolSubscription::default()
            .with_topics(vec![wire_name("x")])
            .with_generation_id(9)
            .encode(&mut newer, 3)
            .unwrap();
        assert_eq!(decode_subscription(newer.into()), ["x".into()].into());
        assert!(decode_subscription(Bytes::new()).is_empty());
        assert!(decode_subscription(Bytes::from_static(&[0, 0, 0x7f, 1, 2, 3])).is_empty());
    }
}
