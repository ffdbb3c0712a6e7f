//! ListOffsets, v1-11. v2 adds the isolation level; v4 leader epochs; v7 the greatest timestamp
//! (KIP-734); v8, v9 and v11 add offsets that only differ under tiered storage.

use foldhash::HashMap;
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use crate::api::Context;
use crate::broker::Records;
use crate::replica::{Isolation, Located, Lookup, Topic};
use crate::types::{ErrorCode, LeaderEpoch, Refusal, Timestamp};

pub async fn handle(
    records: &Records,
    cx: &Context,
    request: ListOffsetsRequest,
) -> ListOffsetsResponse {
    let mut mentions: HashMap<(&str, i32), usize> = HashMap::default();
    for topic in &request.topics {
        for asked in &topic.partitions {
            *mentions
                .entry((&topic.name, asked.partition_index))
                .or_default() += 1;
        }
    }
    let isolation = Isolation::from_wire(request.isolation_level);
    let mut topics = Vec::with_capacity(request.topics.len());
    for asked_topic in &request.topics {
        let name: &str = &asked_topic.name;
        let topic = records.searchable(&cx.principal, name);
        let mut partitions = Vec::with_capacity(asked_topic.partitions.len());
        for asked in &asked_topic.partitions {
            let located = match &topic {
                _ if mentions[&(name, asked.partition_index)] > 1 => {
                    Err(ErrorCode::InvalidRequest.into())
                }
                Ok(topic) => locate(topic, asked, isolation, cx.version).await,
                Err(refusal) => Err(refusal.clone()),
            };
            partitions.push(answer(asked.partition_index, &located, cx.version));
        }
        let response = ListOffsetsTopicResponse::default().with_name(asked_topic.name.clone());
        topics.push(response.with_partitions(partitions));
    }
    ListOffsetsResponse::default().with_topics(topics)
}

async fn locate(
    topic: &Topic,
    asked: &ListOffsetsPartition,
    isolation: Isolation,
    version: i16,
) -> Result<Option<Located>, Refusal> {
    let lookup = match (asked.timestamp, version) {
        (time @ 0.., _) => Some(Lookup::Time(Timestamp(time))),
        (-1, _) => Some(Lookup::Latest),
        (-2, _) | (-4, 8..) => Some(Lookup::Earliest),
        (-3, 7..) => Some(Lookup::GreatestTimestamp),
        // The last offset in tiered storage, and the first that waits for it.
        (-5, 9..) | (-6, 11..) => None,
        _ => return Err(ErrorCode::UnsupportedVersion.into()),
    };
    let partition = topic.partition(asked.partition_index)?;
    partition.check_epoch(LeaderEpoch::from_wire(asked.current_leader_epoch))?;
    let Some(lookup) = lookup else {
        return Ok(None);
    };
    match partition.look_up(lookup, isolation).await {
        // Older clients do not know this error, and would give up.
        Err(refusal) if refusal.code == ErrorCode::OffsetNotAvailable && version < 5 => {
            Err(ErrorCode::LeaderNotAvailable.into())
        }
        located => located,
    }
}

fn answer(
    index: i32,
    located: &Result<Option<Located>, Refusal>,
    version: i16,
) -> ListOffsetsPartitionResponse {
    let response = ListOffsetsPartitionResponse::default()
        .with_partition_index(index)
        .with_error_code(Refusal::code_of(located));
    let Ok(Some(located)) = located else {
        return response;
    };
    response
        .with_offset(located.offset.to_wire())
        .with_timestamp(located.timestamp.0)
        .with_leader_epoch(LeaderEpoch::to_wire(
            (version >= 4).then_some(located.epoch),
        ))
}
