//! A cluster's nodes, its quorum, and where its partitions are.

use std::fmt;

use kafka_protocol::messages::DescribeQuorumRequest;
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::{AddRaftVoterRequest, BrokerId, DescribeClusterRequest};
use kafka_protocol::messages::{
    ElectLeadersRequest, RemoveRaftVoterRequest, UnregisterBrokerRequest,
};

use super::cluster::address;
use super::{Cluster, Error, Result, wire_millis, wire_name};
use crate::types::ErrorCode;

/// Kafka's number for an unclean election.
const UNCLEAN: i8 = 1;

/// A registered node.
pub struct Listed {
    pub id: i32,
    pub address: String,
    pub rack: Option<String>,
    pub is_fenced: bool,
}

pub struct Quorum {
    pub leader: i32,
    pub voters: Vec<i32>,
}

/// A partition and its replicas.
pub struct Placed {
    pub topic: String,
    pub index: i32,
    pub leader: Option<i32>,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
}

impl fmt::Display for Placed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}

impl Cluster {
    /// The cluster's id, and its nodes, running or not.
    pub async fn nodes(&self) -> Result<(String, Vec<Listed>)> {
        let request = DescribeClusterRequest::default().with_include_fenced_brokers(true);
        let reply = self.call_any(&request).await?;
        Error::check(reply.error_code, reply.error_message.as_ref(), || {
            "describe the cluster".into()
        })?;
        let nodes = reply.brokers.iter().map(|broker| Listed {
            id: broker.broker_id.0,
            address: address(&broker.host, broker.port).to_string(),
            rack: broker.rack.as_ref().map(ToString::to_string),
            is_fenced: broker.is_fenced,
        });
        Ok((reply.cluster_id.to_string(), nodes.collect()))
    }

    pub async fn quorum(&self) -> Result<Quorum> {
        let log = TopicData::default()
            .with_topic_name(wire_name("__cluster_metadata"))
            .with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![log]);
        let reply = self.call_any(&request).await?;
        let action = || "describe the quorum".to_owned();
        Error::check(reply.error_code, reply.error_message.as_ref(), action)?;
        let log = reply.topics.first().and_then(|it| it.partitions.first());
        let log = log.ok_or_else(|| Error::refused(action(), ErrorCode::UnknownServerError))?;
        Error::check(log.error_code, log.error_message.as_ref(), action)?;
        Ok(Quorum {
            leader: log.leader_id.0,
            voters: (log.current_voters.iter().map(|it| it.replica_id.0)).collect(),
        })
    }

    /// Of every topic. Those of one topic stand together.
    pub async fn partitions(&self) -> Result<Vec<Placed>> {
        let ids = |nodes: &[BrokerId]| nodes.iter().map(|node| node.0).collect();
        let mut placed = Vec::new();
        for topic in self.metadata(None).await?.topics {
            let name = topic.name.unwrap_or_default();
            placed.extend(topic.partitions.iter().map(|partition| Placed {
                topic: name.to_string(),
                index: partition.partition_index,
                leader: Some(partition.leader_id.0).filter(|id| *id >= 0),
                replicas: ids(&partition.replica_nodes),
                isr: ids(&partition.isr_nodes),
            }));
        }
        Ok(placed)
    }

    pub async fn remove_node(&self, node: i32) -> Result<()> {
        let request = UnregisterBrokerRequest::default().with_broker_id(BrokerId(node));
        let reply = self.call_any(&request).await?;
        Error::check(reply.error_code, reply.error_message.as_ref(), || {
            format!("remove node {node}")
        })
    }

    pub async fn set_votes(&self, node: i32, votes: bool) -> Result<()> {
        let (action, code, message) = if votes {
            let request = AddRaftVoterRequest::default().with_cluster_id(None);
            let reply = self.call_any(&request.with_voter_id(node)).await?;
            ("promote", reply.error_code, reply.error_message)
        } else {
            let request = RemoveRaftVoterRequest::default().with_cluster_id(None);
            let reply = self.call_any(&request.with_voter_id(node)).await?;
            ("demote", reply.error_code, reply.error_message)
        };
        Error::check(code, message.as_ref(), || format!("{action} node {node}"))
    }

    /// Returns the names of the partitions that no running replica can lead.
    pub async fn elect_uncleanly(&self, partitions: &[Placed]) -> Result<Vec<String>> {
        let topics = partitions.chunk_by(|a, b| a.topic == b.topic).map(|same| {
            TopicPartitions::default()
                .with_topic(wire_name(&same[0].topic))
                .with_partitions(same.iter().map(|partition| partition.index).collect())
        });
        let request = ElectLeadersRequest::default()
            .with_election_type(UNCLEAN)
            .with_topic_partitions(Some(topics.collect()))
            .with_timeout_ms(wire_millis(self.timeout()));
        let reply = self.call_any(&request).await?;
        let action = || "elect leaders".to_owned();
        Error::check(reply.error_code, None, action)?;
        let mut failed = Vec::new();
        for topic in &reply.replica_election_results {
            for result in &topic.partition_result {
                match ErrorCode::try_from_code(result.error_code) {
                    Some(ErrorCode::ElectionNotNeeded) => {}
                    Some(ErrorCode::EligibleLeadersNotAvailable) => {
                        failed.push(format!("{}-{}", topic.topic.as_str(), result.partition_id));
                    }
                    _ => Error::check(result.error_code, result.error_message.as_ref(), action)?,
                }
            }
        }
        Ok(failed)
    }
}
