//! ShareAcknowledge, v1-2. v2 renews locks (KIP-1222).

use kafka_protocol::messages::share_acknowledge_response::{
    LeaderIdAndEpoch, NodeEndpoint, PartitionData, ShareAcknowledgeTopicResponse,
};
use kafka_protocol::messages::{ShareAcknowledgeRequest, ShareAcknowledgeResponse};

use super::{leader, partition_id};
use crate::api::Context;
use crate::api::data::Hints;
use crate::broker::Shares;
use crate::broker::shares::Visit;
use crate::share::Run;
use crate::types::Refusal;

pub async fn handle(
    shares: &Shares,
    cx: &Context,
    request: ShareAcknowledgeRequest,
) -> ShareAcknowledgeResponse {
    let served = async {
        shares
            .acknowledge(&cx.principal, convert(shares, cx, &request)?)
            .await
    }
    .await;
    let mut response = ShareAcknowledgeResponse::default()
        .with_error_code(Refusal::code_of(&served))
        .with_error_message(Refusal::message_of(&served));
    let Ok(served) = served else { return response };

    let mut hints = Hints::new(cx, 0, 0);
    let outcomes = Vec::from_iter(served.partitions);
    for outcomes in outcomes.chunk_by(|(a, _), (b, _)| a.topic == b.topic) {
        let partitions = outcomes.iter().map(|(id, outcome)| {
            let outcome = &outcome.acknowledged;
            let (node, epoch) = leader(shares, *id, outcome.as_ref().err(), &mut hints);
            let leader = LeaderIdAndEpoch::default().with_leader_id(node);
            PartitionData::default()
                .with_partition_index(id.index)
                .with_error_code(Refusal::code_of(outcome))
                .with_error_message(Refusal::message_of(outcome))
                .with_current_leader(leader.with_leader_epoch(epoch))
        });
        let topic = ShareAcknowledgeTopicResponse::default().with_topic_id(outcomes[0].0.topic.0);
        (response.responses).push(topic.with_partitions(partitions.collect()));
    }
    let endpoints = hints.endpoints(|id, host, port, rack| {
        let endpoint = NodeEndpoint::default().with_node_id(id).with_host(host);
        endpoint.with_port(port).with_rack(rack)
    });
    response
        .with_acquisition_lock_timeout_ms(served.lock_duration.as_millis() as i32)
        .with_node_endpoints(endpoints)
}

fn convert(
    shares: &Shares,
    cx: &Context,
    request: &ShareAcknowledgeRequest,
) -> Result<Visit, Refusal> {
    let group = request.group_id.as_ref().map(|id| id.as_str());
    let mut visit = shares.visit(
        &cx.principal,
        group,
        request.member_id.as_deref(),
        request.share_session_epoch,
    )?;
    for topic in &request.topics {
        for partition in &topic.partitions {
            let batches = (partition.acknowledgement_batches.iter())
                .map(|it| (it.first_offset, it.last_offset, &*it.acknowledge_types));
            let runs = Run::from_wire(batches, request.is_renew_ack);
            (visit.partitions).insert(
                partition_id(topic.topic_id, partition.partition_index),
                runs,
            );
        }
    }
    Ok(visit)
}
