//! RemoveRaftVoter, v0. The node stays in the cluster, as a learner.

use kafka_protocol::messages::{RemoveRaftVoterRequest, RemoveRaftVoterResponse};

use super::voter::Voter;
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::types::{NodeId, Refusal};

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: RemoveRaftVoterRequest,
) -> RemoveRaftVoterResponse {
    let voter = Voter {
        cluster_id: request.cluster_id,
        node: NodeId(request.voter_id),
        directory: request.voter_directory_id,
    };
    let outcome = voter.set_votes(admin, cx, false).await;
    RemoveRaftVoterResponse::default()
        .with_error_code(Refusal::code_of(&outcome))
        .with_error_message(Refusal::message_of(&outcome))
}
