//! DescribeProducers, v0 (KIP-664).

use std::collections::HashSet;

use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};

use crate::api::Context;
use crate::broker::Transactions;
use crate::storage;
use crate::types::{Offset, Refusal};

pub async fn handle(
    transactions: &Transactions,
    cx: &Context,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    // Each partition once, or a short request could ask for any amount of answer.
    let mut seen = HashSet::new();
    let topics = request.topics.iter().map(|topic| {
        let indexes = topic.partition_indexes.iter();
        let indexes = indexes.filter(|&&index| seen.insert((&topic.name, index)));
        let partitions = indexes.map(|&index| {
            let producers = transactions.producers(&cx.principal, &topic.name, index);
            PartitionResponse::default()
                .with_partition_index(index)
                .with_error_code(Refusal::code_of(&producers))
                .with_error_message(Refusal::message_of(&producers))
                .with_active_producers(producers.iter().flatten().map(describe).collect())
        });
        TopicResponse::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

fn describe(producer: &storage::ProducerState) -> ProducerState {
    ProducerState::default()
        .with_producer_id(producer.id.0.into())
        .with_producer_epoch(producer.epoch.into())
        .with_last_sequence(producer.last_sequence)
        .with_last_timestamp(producer.last_timestamp.0)
        .with_coordinator_epoch(producer.coordinator_epoch)
        .with_current_txn_start_offset(producer.transaction_start.map_or(-1, Offset::to_wire))
}
