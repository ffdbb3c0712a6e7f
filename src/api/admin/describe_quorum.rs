//! DescribeQuorum, v0-2. v1 adds when each member was last heard (KIP-836); v2 directory ids and
//! addresses (KIP-853). Kafka's clients know the metadata log as a partition.

use kafka_protocol::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use kafka_protocol::messages::{
    BrokerId, DescribeQuorumRequest, DescribeQuorumResponse, TopicName,
};

use super::text;
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::controller::{Quorum, QuorumMember};
use crate::env::wall_clock;
use crate::types::{ErrorCode, Refusal};

const METADATA_TOPIC: &str = "__cluster_metadata";

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: DescribeQuorumRequest,
) -> DescribeQuorumResponse {
    let response = DescribeQuorumResponse::default();
    if !names_the_metadata_log(&request) {
        return response.with_topics(all_unknown(request));
    }
    let outcome = admin.describe_quorum(&cx.principal).await;
    let Ok(quorum) = &outcome else {
        return response
            .with_error_code(Refusal::code_of(&outcome))
            .with_error_message(Refusal::message_of(&outcome));
    };
    let topic = TopicData::default()
        .with_topic_name(TopicName(text(METADATA_TOPIC)))
        .with_partitions(vec![partition(quorum, cx.version)]);

    let image = admin.image();
    let voters = (quorum.members.iter()).filter(|member| member.votes && cx.version >= 2);
    let nodes = voters.map(|voter| {
        let broker = image.broker(voter.node);
        let address = broker.and_then(|broker| broker.address(&cx.listener, cx.local));
        let listener = address.map(|address| {
            Listener::default()
                .with_name(text(&cx.listener))
                .with_host(text(address.host))
                .with_port(address.port)
        });
        Node::default()
            .with_node_id(BrokerId(voter.node.0))
            .with_listeners(Vec::from_iter(listener))
    });
    response
        .with_topics(vec![topic])
        .with_nodes(nodes.collect())
}

fn names_the_metadata_log(request: &DescribeQuorumRequest) -> bool {
    matches!(&request.topics[..], [topic] if topic.topic_name.as_str() == METADATA_TOPIC
        && matches!(&topic.partitions[..], [partition] if partition.partition_index == 0))
}

fn all_unknown(request: DescribeQuorumRequest) -> Vec<TopicData> {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            PartitionData::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(ErrorCode::UnknownTopicOrPartition.code())
        });
        TopicData::default()
            .with_partitions(partitions.collect())
            .with_topic_name(topic.topic_name)
    });
    topics.collect()
}

fn partition(quorum: &Quorum, version: i16) -> PartitionData {
    let now = wall_clock();
    let state = |member: &QuorumMember| {
        let heard = (member.silent_for).map_or(-1, |span| now.0 - span.as_millis() as i64);
        let is_caught_up = member.log_end >= Some(quorum.high_watermark);
        let state = ReplicaState::default()
            .with_replica_id(BrokerId(member.node.0))
            .with_log_end_offset(member.log_end.map_or(-1, |end| end as i64))
            .with_last_fetch_timestamp(heard)
            .with_last_caught_up_timestamp(if is_caught_up { heard } else { -1 });
        match version {
            ..2 => state,
            2.. => state.with_replica_directory_id(member.directory),
        }
    };
    let those = |votes| {
        let members = quorum.members.iter().filter(|member| member.votes == votes);
        members.map(state).collect()
    };
    PartitionData::default()
        .with_leader_id(BrokerId(quorum.leader.0))
        .with_leader_epoch(quorum.term.try_into().unwrap_or(i32::MAX))
        .with_high_watermark(quorum.high_watermark as i64)
        .with_current_voters(those(true))
        .with_observers(those(false))
}
