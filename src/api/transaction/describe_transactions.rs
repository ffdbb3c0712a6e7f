//! DescribeTransactions, v0 (KIP-664).

use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};

use crate::api::items::distinct;
use crate::api::{Context, text};
use crate::broker::Transactions;
use crate::coordinator::transaction::Transaction;

pub async fn handle(
    transactions: &Transactions,
    cx: &Context,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    // Each id once, or a short request could ask for any amount of answer.
    let ids = distinct(&request.transactional_ids, |id| id);
    let ids = Vec::from_iter(ids.iter().map(|id| id.item.as_str()));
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
