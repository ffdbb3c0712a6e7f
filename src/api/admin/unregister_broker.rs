//! UnregisterBroker, v0.

use kafka_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use crate::api::Context;
use crate::broker::admin::Admin;
use crate::types::{NodeId, Refusal};

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: UnregisterBrokerRequest,
) -> UnregisterBrokerResponse {
    let node = NodeId(request.broker_id.0);
    let outcome = admin.remove_node(&cx.principal, node).await;
    UnregisterBrokerResponse::default()
        .with_error_code(Refusal::code_of(&outcome))
        .with_error_message(Refusal::message_of(&outcome))
}
