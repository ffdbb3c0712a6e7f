//! InitProducerId, v0-5. From v3 a producer says which id it had (KIP-360); without a transactional
//! id it is given a new one all the same.

use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use crate::api::Context;
use crate::broker::admin::Admin;
use crate::types::{ErrorCode, ProducerId, Refusal};

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let outcome = allocate(admin, cx, &request);
    InitProducerIdResponse::default()
        .with_error_code(Refusal::code_of(&outcome))
        .with_producer_epoch(if outcome.is_ok() { 0 } else { -1 })
        .with_producer_id(ProducerId::to_wire(outcome.ok()).into())
}

fn allocate(
    admin: &Admin,
    cx: &Context,
    request: &InitProducerIdRequest,
) -> Result<ProducerId, Refusal> {
    if (request.producer_id == -1) != (request.producer_epoch == -1) {
        return Err(ErrorCode::InvalidRequest.into());
    }
    match &request.transactional_id {
        None => admin.new_producer_id(&cx.principal),
        Some(id) if id.is_empty() => Err(ErrorCode::InvalidRequest.into()),
        Some(_) => {
            // The reply has no room for a reason, and librdkafka retries any more general code.
            tracing::warn!(
                peer = %cx.peer,
                "refused a producer with a transactional.id: transactions are not supported"
            );
            Err(ErrorCode::TransactionalIdAuthorizationFailed.into())
        }
    }
}
