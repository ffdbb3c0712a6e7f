//! AddPartitionsToTxn, v0-3. v2 adds PRODUCER_FENCED. Later versions pass only between Kafka's
//! brokers.

use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::{fenced_code, producer};
use crate::api::Context;
use crate::broker::Transactions;
use crate::coordinator::transaction::Partitions;
use crate::types::ErrorCode;

/// Adds all the partitions, or none.
pub async fn handle(
    transactions: &Transactions,
    cx: &Context,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let topics = &request.v3_and_below_topics;
    let id = &request.v3_and_below_transactional_id;
    let allowed = transactions.check_producer(&cx.principal, id);
    let found: Vec<_> = (topics.iter())
        .flat_map(|topic| topic.partitions.iter().map(|&index| (&topic.name, index)))
        .map(|(name, index)| {
            allowed.and_then(|()| transactions.writable(&cx.principal, name, index))
        })
        .collect();
    let producer = producer(
        request.v3_and_below_producer_id,
        request.v3_and_below_producer_epoch,
    );
    let added = match found.iter().cloned().collect::<Result<Partitions, _>>() {
        Ok(all) => transactions.add(&cx.principal, id, producer, &all).await,
        Err(_) => Err(ErrorCode::OperationNotAttempted),
    };

    let mut outcomes = found.into_iter().map(|found| found.and(added));
    let results = topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes);
        let partitions = partitions.map(|(&index, outcome)| {
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(index)
                .with_partition_error_code(fenced_code(&outcome, cx.version >= 2))
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(partitions.collect())
    });
    AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(results.collect())
}
