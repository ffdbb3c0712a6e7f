//! ListTransactions, v0-2. v1 filters by age (KIP-994); v2 by a pattern of the id (KIP-1152).

use std::time::Duration;

use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};
use kafka_protocol::protocol::StrBytes;
use regex::{Regex, RegexBuilder};

use crate::api::Context;
use crate::api::items::code_of;
use crate::api::text;
use crate::broker::Transactions;
use crate::coordinator::transaction::{Filter, State};
use crate::types::{ErrorCode, ProducerId};

/// Kafka knows these, and no transaction is ever in them here.
const OTHER_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

const PATTERN_BYTES_MAX: usize = 4096;
const COMPILED_BYTES_MAX: usize = 1 << 20;

pub async fn handle(
    transactions: &Transactions,
    cx: &Context,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    let listed = async { transactions.list(&cx.principal, &filter(&request)?).await };
    let listed = listed.await;
    let states = listed.iter().flatten().map(|listing| {
        TransactionState::default()
            .with_transactional_id(text(&listing.id).into())
            .with_producer_id(listing.producer.0.into())
            .with_transaction_state(listing.state.name().into())
    });
    let is_unknown =
        |name: &StrBytes| State::named(name).is_none() && !OTHER_STATES.contains(&&**name);
    let unknown = request.state_filters.into_iter().filter(is_unknown);
    ListTransactionsResponse::default()
        .with_error_code(code_of(&listed))
        .with_unknown_state_filters(unknown.collect())
        .with_transaction_states(states.collect())
}

fn filter(request: &ListTransactionsRequest) -> Result<Filter, ErrorCode> {
    let (states, producers) = (&request.state_filters, &request.producer_id_filters);
    let known_states = states.iter().filter_map(|name| State::named(name));
    let producer_ids = producers.iter().map(|id| ProducerId(id.0));
    let pattern = request.transactional_id_pattern.as_deref();
    let pattern = pattern.filter(|pattern| !pattern.is_empty());
    Ok(Filter {
        states: (!states.is_empty()).then(|| known_states.collect()),
        producers: (!producers.is_empty()).then(|| producer_ids.collect()),
        older_than: (request.duration_filter.try_into().ok()).map(Duration::from_millis),
        pattern: pattern.map(whole_match).transpose()?,
    })
}

fn whole_match(pattern: &str) -> Result<Regex, ErrorCode> {
    if pattern.len() > PATTERN_BYTES_MAX {
        return Err(ErrorCode::InvalidRegularExpression);
    }
    let compile = |pattern: &str| {
        let compiled = RegexBuilder::new(pattern)
            .size_limit(COMPILED_BYTES_MAX)
            .build();
        compiled.or(Err(ErrorCode::InvalidRegularExpression))
    };
    // Alone first, or a stray parenthesis could pair up with ours.
    compile(pattern)?;
    compile(&format!("^(?:{pattern})$"))
}
