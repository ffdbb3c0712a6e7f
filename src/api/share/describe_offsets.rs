//! DescribeShareGroupOffsets, v0-1. v1 adds the lag (KIP-1226). A request may ask in a tagged field
//! how many records are waiting.

use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestTopic as Asked;
use kafka_protocol::messages::describe_share_group_offsets_response::{
    DescribeShareGroupOffsetsResponseGroup as Group,
    DescribeShareGroupOffsetsResponsePartition as Partition,
    DescribeShareGroupOffsetsResponseTopic as Topic,
};
use kafka_protocol::messages::{
    DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse, TopicName,
};

use crate::api::{Context, items, text};
use crate::broker::Shares;
use crate::broker::shares::Position;
use crate::metadata::Image;
use crate::protocol::share_tags::{Tagged, Waiting};
use crate::types::{ErrorCode, LeaderEpoch, PartitionId, TopicId};

pub async fn handle(
    shares: &Shares,
    cx: &Context,
    request: DescribeShareGroupOffsetsRequest,
) -> DescribeShareGroupOffsetsResponse {
    let tells_waiting = <()>::from_fields(&request.unknown_tagged_fields).is_some();
    let mut groups = Vec::new();
    for asked in items::distinct(&request.groups, |group| &group.group_id) {
        let (id, asked) = (&asked.item.group_id, asked.item.topics.as_deref());
        let group = Group::default().with_group_id(id.clone());
        groups.push(match shares.positions(&cx.principal, id).await {
            Ok((positions, image)) => group.with_topics(match asked {
                Some(asked) => Vec::from_iter(asked.iter().map(|asked| {
                    match shares.check_visible(&cx.principal, &asked.topic_name) {
                        Ok(()) => one(asked, &positions, &image, tells_waiting),
                        Err(error) => denied(asked, error),
                    }
                })),
                None => all(&positions, &image, tells_waiting),
            }),
            Err(error) => group.with_error_code(error.code()),
        });
    }
    DescribeShareGroupOffsetsResponse::default().with_groups(groups)
}

fn all(positions: &[Position], image: &Image, tells_waiting: bool) -> Vec<Topic> {
    let topic_of = |position: &Position| position.summary.partition.topic;
    let topics = positions.chunk_by(|a, b| topic_of(a) == topic_of(b));
    let topics = topics.filter_map(|positions| {
        let topic = image.topic_by_id(topic_of(&positions[0]))?;
        let partitions = positions.iter().map(|it| partition(it, tells_waiting));
        let answer = Topic::default().with_topic_name(TopicName(text(&topic.name)));
        Some((answer.with_topic_id(topic.id.0)).with_partitions(partitions.collect()))
    });
    topics.collect()
}

fn one(asked: &Asked, positions: &[Position], image: &Image, tells_waiting: bool) -> Topic {
    let topic = (image.topic(&asked.topic_name)).map_or(TopicId::NONE, |topic| topic.id);
    let partitions = asked.partitions.iter().map(|&index| {
        let id = PartitionId { topic, index };
        match positions.binary_search_by_key(&id, |it| it.summary.partition) {
            Ok(at) => partition(&positions[at], tells_waiting),
            Err(_) => unknown(index),
        }
    });
    let answer = Topic::default().with_topic_name(asked.topic_name.clone());
    (answer.with_topic_id(topic.0)).with_partitions(partitions.collect())
}

fn denied(asked: &Asked, error: ErrorCode) -> Topic {
    let partitions = (asked.partitions.iter()).map(|&it| unknown(it).with_error_code(error.code()));
    let answer = Topic::default().with_topic_name(asked.topic_name.clone());
    answer.with_partitions(partitions.collect())
}

fn unknown(index: i32) -> Partition {
    (Partition::default().with_partition_index(index)).with_start_offset(-1)
}

fn partition(Position { summary, lag }: &Position, tells_waiting: bool) -> Partition {
    let (held, dead) = (summary.held, summary.dead);
    let waiting = tells_waiting.then(|| Waiting { held, dead }.to_fields());
    Partition::default()
        .with_partition_index(summary.partition.index)
        .with_start_offset(summary.start.to_wire())
        .with_leader_epoch(LeaderEpoch::to_wire(summary.leader_epoch).max(0))
        .with_lag(lag.map_or(-1, |lag| lag as i64))
        .with_unknown_tagged_fields(waiting.unwrap_or_default())
}
