use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::*;
use uuid::Uuid;

use super::*;
use crate::api::admin::*;

#[tokio::test]
async fn a_lone_node_needs_no_election() {
    let node = Node::start(&[]).await;
    node.create("t").await;
    let topic = TopicPartitions::default()
        .with_topic(name("t"))
        .with_partitions(vec![0, 1]);
    for (version, election_type) in [(0, 0), (1, 1), (2, 0), (2, 1)] {
        let request = ElectLeadersRequest::default().with_election_type(election_type);
        let all = request.clone().with_topic_partitions(None);
        let response = node.ask(elect_leaders::handle, version, all).await;
        assert_eq!(response.replica_election_results[0].partition_result, []);

        let named = request.with_topic_partitions(Some(vec![topic.clone()]));
        let response = node.ask(elect_leaders::handle, version, named).await;
        assert_codes!(
            response.replica_election_results[0].partition_result,
            [Some(ElectionNotNeeded), Some(UnknownTopicOrPartition)]
        );
    }
    let unknown = ElectLeadersRequest::default().with_election_type(2);
    let response = node.ask(elect_leaders::handle, 2, unknown).await;
    assert_codes!([response], [Some(InvalidRequest)]);
}

#[tokio::test]
async fn each_reassignment_has_its_own_outcome() {
    let node = Node::start(&[]).await;
    node.create("t").await;
    let partition = |index, replicas: Option<&[i32]>| {
        ReassignablePartition::default()
            .with_partition_index(index)
            .with_replicas(replicas.map(|ids| ids.iter().copied().map(BrokerId).collect()))
    };
    let topic = ReassignableTopic::default()
        .with_name(name("t"))
        .with_partitions(vec![
            partition(0, Some(&[1])),
            partition(0, Some(&[2])),
            partition(0, Some(&[])),
            partition(0, None),
            partition(1, Some(&[1])),
        ]);
    for version in Api::AlterPartitionReassignments.versions() {
        let request =
            AlterPartitionReassignmentsRequest::default().with_topics(vec![topic.clone()]);
        let response = node.ask(alter_partition_reassignments::handle, version, request);
        assert_codes!(
            response.await.responses.remove(0).partitions,
            [
                OK,
                Some(InvalidReplicaAssignment),
                Some(InvalidReplicaAssignment),
                Some(NoReassignmentInProgress),
                Some(UnknownTopicOrPartition)
            ]
        );
    }
    let all = ListPartitionReassignmentsRequest::default().with_topics(None);
    let response = node.ask(list_partition_reassignments::handle, 0, all).await;
    assert_eq!(response.topics, []);
}

#[tokio::test]
async fn the_only_node_stays_and_votes() {
    let node = Node::start(&[]).await;
    for (id, want) in [(1, InvalidRequest), (2, BrokerIdNotRegistered)] {
        let request = UnregisterBrokerRequest::default().with_broker_id(BrokerId(id));
        let response = node.ask(unregister_broker::handle, 0, request).await;
        assert_codes!([response], [Some(want)]);
        let request = RemoveRaftVoterRequest::default().with_cluster_id(None);
        let response = node.ask(remove_raft_voter::handle, 0, request.with_voter_id(id));
        assert_codes!([response.await], [Some(want)]);
    }
    for version in Api::AddRaftVoter.versions() {
        for (cluster_id, directory, want) in [
            (None, Uuid::nil(), OK),
            (None, Uuid::max(), Some(VoterNotFound)),
            (
                Some(text("other")),
                Uuid::nil(),
                Some(InconsistentClusterId),
            ),
        ] {
            let request = AddRaftVoterRequest::default()
                .with_cluster_id(cluster_id)
                .with_voter_id(1)
                .with_voter_directory_id(directory);
            let response = node.ask(add_raft_voter::handle, version, request).await;
            assert_codes!([response], [want]);
        }
    }
}
