//! OffsetForLeaderEpoch, v2-4. Consumers ask it to learn whether the log was cut (KIP-320).

use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use crate::api::Context;
use crate::broker::Records;
use crate::replica::Topic;
use crate::types::{LeaderEpoch, Offset, Refusal};

pub async fn handle(
    records: &Records,
    cx: &Context,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let topics = request.topics.into_iter().map(|asked| {
        let topic = records.with_epochs(&cx.principal, &asked.topic);
        let partitions = asked.partitions.iter().map(|asked| {
            let end = topic.clone().and_then(|topic| end_of_epoch(&topic, asked));
            let response = EpochEndOffset::default()
                .with_partition(asked.partition)
                .with_error_code(Refusal::code_of(&end));
            match end {
                Ok(Some((epoch, end))) => response
                    .with_leader_epoch(epoch.0)
                    .with_end_offset(end.to_wire()),
                _ => response,
            }
        });
        OffsetForLeaderTopicResult::default()
            .with_partitions(partitions.collect())
            .with_topic(asked.topic)
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}

fn end_of_epoch(
    topic: &Topic,
    asked: &OffsetForLeaderPartition,
) -> Result<Option<(LeaderEpoch, Offset)>, Refusal> {
    let partition = topic.partition(asked.partition)?;
    partition.check_epoch(LeaderEpoch::from_wire(asked.current_leader_epoch))?;
    let epoch = LeaderEpoch::from_wire(asked.leader_epoch);
    epoch.map_or(Ok(None), |epoch| partition.end_of_epoch(epoch))
}
