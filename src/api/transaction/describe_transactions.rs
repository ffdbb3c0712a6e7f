//! DescribeTransactions, v0 (KIP-664).

use std::collections::HashSet;

use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};

use crate::api::Context;
use crate::api::text;
use crate::broker::Transactions;
use crate::coordinator::transaction::Transaction;

pub async fn handle(
    transactions: &Transactions,
    cx: &Context,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    // Each id once, or a short request could ask for any amount of answer.
    let mut seen = HashSet::new();
    let ids = request.transactional_ids.iter().map(|id| id.as_str());
    let ids: Vec<&str> = ids.filter(|&id| seen.insert(id)).collect();
    let outcomes = transactions.describe(&cx.principal, &ids).await;
    let states = ids.iter().zip(outcomes).map(|(id, outcome)| {
        let state = TransactionState::default().with_transactional_id(text(id).into());
        match outcome {
            Ok(transaction) => describe(state, &transaction),
            Err(error) => state.with_error_code(error.code()),
        }
    });
    DescribeTransactionsResponse::default().with_transaction_states(states.collect())
}

fn describe(state: TransactionState, transaction: &Transaction) -> TransactionState {
    let topics = transaction.topics().into_iter().map(|(name, indexes)| {
        TopicData::default()
            .with_topic(text(name).into())
            .with_partitions(indexes)
    });
    state
        .with_transaction_state(transaction.state.name().into())
        .with_transaction_timeout_ms(transaction.timeout.as_millis() as i32)
        .with_transaction_start_time_ms(transaction.started.0)
        .with_producer_id(transaction.producer.id.0.into())
        .with_producer_epoch(transaction.producer.epoch)
        .with_topics(topics.collect())
}
