//! AddOffsetsToTxn, v0-4. v2 adds PRODUCER_FENCED.

use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::{fenced_code, producer};
use crate::api::Context;
use crate::broker::Transactions;

pub async fn handle(
    transactions: &Transactions,
    cx: &Context,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let producer = producer(request.producer_id, request.producer_epoch);
    let (id, group) = (&request.transactional_id, &request.group_id);
    let added = async {
        let home = transactions.home_of_group(&cx.principal, id, group).await?;
        transactions.add(&cx.principal, id, producer, &home).await
    };
    AddOffsetsToTxnResponse::default().with_error_code(fenced_code(&added.await, cx.version >= 2))
}
