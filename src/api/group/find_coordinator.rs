//! FindCoordinator, v0-6. v1 adds transactional ids as keys; v4 takes many keys (KIP-699); v6 adds
//! share partitions.

use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use super::text;
use crate::api::Context;
use crate::broker::groups::Groups;
use crate::metadata::Broker;
use crate::types::{ErrorCode, OFFSETS_TOPIC, Refusal, TRANSACTIONS_TOPIC};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

pub async fn handle(
    groups: &Groups,
    cx: &Context,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let keys = match cx.version {
        ..4 => vec![request.key],
        4.. => request.coordinator_keys,
    };
    let directory = match internal_topic(request.key_type) {
        Ok(topic) => groups.directory(topic).await,
        Err(refusal) => Err(refusal),
    };
    // One copy of the message, however many keys there are.
    let message = Refusal::message_of(&directory);
    let answer = |key: StrBytes| {
        let found = match &directory {
            Ok(directory) => (directory.coordinator(&cx.principal, &key))
                .and_then(|broker| reachable(broker, cx).ok_or(ErrorCode::CoordinatorNotAvailable)),
            Err(refusal) => Err(refusal.code),
        };
        let coordinator = found.unwrap_or_else(|error| {
            Coordinator::default()
                .with_error_code(error.code())
                .with_node_id(BrokerId(-1))
                .with_port(-1)
        });
        coordinator
            .with_key(key)
            .with_error_message(message.clone())
    };
    let mut coordinators: Vec<_> = keys.into_iter().map(answer).collect();
    match coordinators.pop_if(|_| cx.version < 4) {
        Some(only) => FindCoordinatorResponse::default()
            .with_error_code(only.error_code)
            .with_error_message(only.error_message)
            .with_node_id(only.node_id)
            .with_host(only.host)
            .with_port(only.port),
        None => FindCoordinatorResponse::default().with_coordinators(coordinators),
    }
}

/// The topic whose leaders coordinate keys of that type.
pub fn internal_topic(key_type: i8) -> Result<&'static str, Refusal> {
    let reason = match key_type {
        GROUP => return Ok(OFFSETS_TOPIC),
        TRANSACTION => return Ok(TRANSACTIONS_TOPIC),
        SHARE => {
            "Klamm has no share coordinator: a group's own coordinator keeps its state.".to_owned()
        }
        other => format!("Unknown coordinator type {other}."),
    };
    Err(Refusal::new(ErrorCode::InvalidRequest, reason))
}

fn reachable(broker: &Broker, cx: &Context) -> Option<Coordinator> {
    let address = broker.address(&cx.listener, cx.local)?;
    Some(
        Coordinator::default()
            .with_node_id(BrokerId(broker.id().0))
            .with_host(text(&address.host))
            .with_port(address.port.into()),
    )
}
