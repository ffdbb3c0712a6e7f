//! WriteTxnMarkers, v1-2, for an operator's abort. The transaction version in v2 changes nothing,
//! since the epoch is checked against the transaction that is open.

use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use super::producer;
use crate::api::Context;
use crate::broker::Transactions;
use crate::record::{Marker, Outcome};
use crate::types::Refusal;

pub async fn handle(
    transactions: &Transactions,
    cx: &Context,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    let mut response = WriteTxnMarkersResponse::default();
    for asked in request.markers {
        let marker = Marker {
            producer: producer(asked.producer_id, asked.producer_epoch),
            outcome: match asked.transaction_result {
                true => Outcome::Commit,
                false => Outcome::Abort,
            },
            coordinator_epoch: asked.coordinator_epoch,
        };
        let mut result = WritableTxnMarkerResult::default().with_producer_id(asked.producer_id);
        for topic in asked.topics {
            let mut partitions = Vec::new();
            for index in topic.partition_indexes {
                let aborted = transactions.abort(&cx.principal, &topic.name, index, marker);
                let partition = WritableTxnMarkerPartitionResult::default()
                    .with_partition_index(index)
                    .with_error_code(Refusal::code_of(&aborted.await));
                partitions.push(partition);
            }
            let topic = WritableTxnMarkerTopicResult::default().with_name(topic.name);
            result.topics.push(topic.with_partitions(partitions));
        }
        response.markers.push(result);
    }
    response
}
