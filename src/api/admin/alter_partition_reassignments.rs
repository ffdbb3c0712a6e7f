//! AlterPartitionReassignments, v0-1. v1 can forbid a change in the number of replicas (KIP-860).

use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};

use super::items::{carry_out, code_of};
use super::nodes;
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::controller::Reassignment;
use crate::metadata::NAME_BYTES_MAX;
use crate::security::Action;
use crate::types::{ErrorCode, Refusal};

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let may_resize = request.allow_replication_factor_change;
    let allowed = (admin.authorizer()).check_cluster(&cx.principal, Action::MoveReplicas);
    let wanted = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| {
            allowed?;
            // The name is copied for each partition, so its length must have a bound.
            if topic.name.len() > NAME_BYTES_MAX {
                return Err(ErrorCode::UnknownTopicOrPartition.into());
            }
            Ok(Reassignment {
                topic: topic.name.to_string(),
                index: partition.partition_index,
                replicas: partition.replicas.as_deref().map(nodes),
                may_resize,
            })
        })
    });
    let reassign = |partitions| admin.reassign(&cx.principal, partitions);
    let mut outcomes = carry_out(wanted.collect(), reassign).await.into_iter();

    let responses = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes);
        let partitions = partitions.map(|(partition, outcome)| {
            ReassignablePartitionResponse::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(Refusal::code_of(&outcome))
                .with_error_message(Refusal::message_of(&outcome))
        });
        ReassignableTopicResponse::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    AlterPartitionReassignmentsResponse::default()
        .with_allow_replication_factor_change(may_resize || allowed.is_err())
        .with_error_code(code_of(&allowed))
        .with_error_message(None)
        .with_responses(responses.collect())
}
