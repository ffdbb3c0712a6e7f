//! AddRaftVoter, v0-1. The node's address comes from its registration, and not from the request.
//! v1 lets the client do without waiting for the commit; the answer waits all the same.

use kafka_protocol::messages::{AddRaftVoterRequest, AddRaftVoterResponse};

use super::voter::Voter;
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::types::{NodeId, Refusal};

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: AddRaftVoterRequest,
) -> AddRaftVoterResponse {
    let voter = Voter {
        cluster_id: request.cluster_id,
        node: NodeId(request.voter_id),
        directory: request.voter_directory_id,
    };
    let outcome = voter.set_votes(admin, cx, true).await;
    AddRaftVoterResponse::default()
        .with_error_code(Refusal::code_of(&outcome))
        .with_error_message(Refusal::message_of(&outcome))
}
