//! DeleteRecords, v0-2.

use std::time::Duration;

use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use crate::api::Context;
use crate::broker::Records;
use crate::types::{Offset, Refusal};

const HIGH_WATERMARK: i64 = -1;

pub async fn handle(
    records: &Records,
    cx: &Context,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let mut deletions = Vec::new();
    for topic in &request.topics {
        deletions.extend(topic.partitions.iter().map(|asked| {
            // Any other negative offset is out of range, as the greatest one is.
            let before = Offset::from_wire(asked.offset).unwrap_or(Offset::MAX);
            let before = (asked.offset != HIGH_WATERMARK).then_some(before);
            (topic.name.as_str(), asked.partition_index, before)
        }));
    }
    let patience = Duration::from_millis(request.timeout_ms.max(0) as u64);
    let starts = (records.delete_records(&cx.principal, deletions, patience)).await;
    let mut starts = starts.into_iter();
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut starts);
        let partitions = partitions.map(|(asked, start)| {
            DeleteRecordsPartitionResult::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(Refusal::code_of(&start))
                .with_low_watermark(start.map_or(-1, Offset::to_wire))
        });
        DeleteRecordsTopicResult::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    DeleteRecordsResponse::default().with_topics(topics.collect())
}
