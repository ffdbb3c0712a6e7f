//! InitProducerId, v0-5. From v3 a producer says which id it had (KIP-360); without a transactional
//! id it is given a new one all the same. v4 adds PRODUCER_FENCED.

use std::time::Duration;

use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::{fenced_code, producer};
use crate::api::Context;
use crate::broker::Transactions;
use crate::types::{ErrorCode, ProducerIdAndEpoch};

pub async fn handle(
    transactions: &Transactions,
    cx: &Context,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let outcome = initialize(transactions, cx, &request).await;
    let (id, epoch) = outcome.map_or((-1, -1), |given| (given.id.0, given.epoch));
    InitProducerIdResponse::default()
        .with_error_code(fenced_code(&outcome, cx.version >= 4))
        .with_producer_id(id.into())
        .with_producer_epoch(epoch)
}

async fn initialize(
    transactions: &Transactions,
    cx: &Context,
    request: &InitProducerIdRequest,
) -> Result<ProducerIdAndEpoch, ErrorCode> {
    let held = match (request.producer_id.0, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ErrorCode::InvalidRequest),
        (_, epoch) => Some(producer(request.producer_id, epoch)),
    };
    let id = request.transactional_id.as_ref().map(|id| id.as_str());
    let timeout = Duration::from_millis(request.transaction_timeout_ms.max(0) as u64);
    (transactions.initialize(&cx.principal, id, timeout, held)).await
}
