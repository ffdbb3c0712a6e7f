//! ElectLeaders, v0-2. v1 adds unclean elections (KIP-460).

use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse, TopicName};

use super::items::{carry_out, code_of};
use super::text;
use crate::api::Context;
use crate::broker::admin::{Admin, Election};
use crate::metadata::{Image, Partition};
use crate::security::Action;
use crate::types::{ErrorCode, PartitionId, Refusal};

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: ElectLeadersRequest,
) -> ElectLeadersResponse {
    let election = match request.election_type {
        0 => Election::Preferred,
        1 => Election::Unclean,
        _ => {
            let code = ErrorCode::InvalidRequest.code();
            return ElectLeadersResponse::default().with_error_code(code);
        }
    };
    let image = admin.image();
    let allowed = (admin.authorizer()).check_cluster(&cx.principal, Action::ElectLeaders);
    let topics = match request.topic_partitions {
        Some(topics) => Vec::from_iter(topics.into_iter().map(|it| (it.topic, it.partitions))),
        None if allowed.is_err() => Vec::new(),
        None => all_in_need(&image, election),
    };
    let named = (topics.iter()).flat_map(|(name, all)| all.iter().map(move |index| (name, *index)));
    let found = named
        .map(|(name, index)| {
            allowed
                .map_err(Refusal::from)
                .and_then(|()| find(&image, name, index))
        })
        .collect();
    let elect = |partitions| admin.elect_leaders(&cx.principal, election, partitions);
    let mut outcomes = carry_out(found, elect).await.into_iter();

    let results = topics.into_iter().map(|(name, indexes)| {
        let partitions = indexes.into_iter().zip(&mut outcomes);
        let partitions = partitions.map(|(index, outcome)| {
            PartitionResult::default()
                .with_partition_id(index)
                .with_error_code(Refusal::code_of(&outcome))
                .with_error_message(Refusal::message_of(&outcome))
        });
        ReplicaElectionResult::default()
            .with_topic(name)
            .with_partition_result(partitions.collect())
    });
    ElectLeadersResponse::default()
        // v0 has no such field.
        .with_error_code(if cx.version > 0 { code_of(&allowed) } else { 0 })
        .with_replica_election_results(results.collect())
}

/// A request for all partitions is told only of those that needed an election.
fn all_in_need(image: &Image, election: Election) -> Vec<(TopicName, Vec<i32>)> {
    let is_in_need = |partition: &Partition| match election {
        Election::Preferred => partition.leader != Some(partition.replicas[0]),
        Election::Unclean => partition.leader.is_none(),
    };
    let topics = image.topics().map(|topic| {
        let in_need = topic.partitions_by_id().filter(|(_, it)| is_in_need(it));
        let indexes = in_need.map(|(id, _)| id.index).collect();
        (TopicName(text(&*topic.name)), indexes)
    });
    topics.collect()
}

fn find(image: &Image, name: &str, index: i32) -> Result<PartitionId, Refusal> {
    match image.topic(name) {
        Some(topic) if topic.partition(index).is_some() => {
            let topic = topic.id;
            Ok(PartitionId { topic, index })
        }
        // A request can pair one long name with many indexes, so the name is not repeated.
        _ => Err(ErrorCode::UnknownTopicOrPartition.into()),
    }
}
