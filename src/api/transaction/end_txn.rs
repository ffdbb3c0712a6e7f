//! EndTxn, v0-5. v2 adds PRODUCER_FENCED; v5 answers with the next transaction's epoch (KIP-890).

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::{fenced_code, producer};
use crate::api::Context;
use crate::broker::Transactions;
use crate::record::Outcome;

pub async fn handle(
    transactions: &Transactions,
    cx: &Context,
    request: EndTxnRequest,
) -> EndTxnResponse {
    let producer = producer(request.producer_id, request.producer_epoch);
    let outcome = match request.committed {
        true => Outcome::Commit,
        false => Outcome::Abort,
    };
    let (id, bumps) = (&request.transactional_id, cx.version >= 5);
    let ended = (transactions.end(&cx.principal, id, producer, outcome, bumps)).await;
    let response = EndTxnResponse::default().with_error_code(fenced_code(&ended, cx.version >= 2));
    match ended {
        Ok(next) if bumps => response
            .with_producer_id(next.id.0.into())
            .with_producer_epoch(next.epoch),
        _ => response,
    }
}
