//! Listing and describing topics.

use anyhow::{Result, ensure};
use kafka_protocol::messages::BrokerId;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use serde::Serialize;

use super::placement::if_told;
use crate::client::{Cluster, Isolation, Topic, TopicSetting};
use crate::config::{VIEW_SOURCE, VIEW_SOURCE_DELETED, VIEW_TAGS};
use crate::controller::TopicRule;
use crate::types::{NodeId, Offset, TopicId};

#[derive(Serialize)]
pub struct Summary {
    pub name: String,
    pub partitions: usize,
    pub replicas: usize,
    pub internal: bool,
    /// How many partitions have no leader, and how many lack a replica in sync.
    pub offline: usize,
    pub under_replicated: usize,
}

#[derive(Serialize)]
pub struct Description {
    pub name: String,
    pub id: Option<String>,
    pub internal: bool,
    #[serde(flatten)]
    pub rule: Option<TopicRule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<View>,
    pub partitions: Vec<Partition>,
    pub settings: Vec<TopicSetting>,
}

impl Description {
    pub async fn add_settings(&mut self, cluster: &Cluster) -> Result<()> {
        self.settings = cluster.topic_settings(&self.name).await?;
        self.view = View::among(&self.settings);
        Ok(())
    }
}

#[derive(Serialize)]
pub struct View {
    pub source: String,
    pub tags: String,
    pub source_deleted: bool,
}

impl View {
    pub fn among(settings: &[TopicSetting]) -> Option<Self> {
        let value = |name: &str| settings.iter().find(|it| it.name == name)?.value.clone();
        Some(Self {
            source: value(VIEW_SOURCE)?,
            tags: value(VIEW_TAGS)?,
            source_deleted: value(VIEW_SOURCE_DELETED).is_some(),
        })
    }
}

#[derive(Serialize)]
pub struct Partition {
    pub partition: i32,
    pub leader: Option<NodeId>,
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
    pub start_offset: Option<Offset>,
    pub end_offset: Option<Offset>,
}

/// In order of name.
pub async fn list(cluster: &Cluster, with_internal: bool) -> Result<Vec<Summary>> {
    let metadata = cluster.metadata(None).await?;
    let mut topics: Vec<_> = (metadata.topics.iter())
        .filter(|topic| with_internal || !topic.is_internal)
        .filter_map(summarise)
        .collect();
    topics.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(topics)
}

fn summarise(topic: &MetadataResponseTopic) -> Option<Summary> {
    let partitions = || topic.partitions.iter();
    Some(Summary {
        name: topic.name.as_ref()?.to_string(),
        partitions: topic.partitions.len(),
        replicas: (topic.partitions.first()).map_or(0, |first| first.replica_nodes.len()),
        internal: topic.is_internal,
        offline: partitions().filter(|it| it.leader_id.0 < 0).count(),
        under_replicated: (partitions().filter(|it| it.isr_nodes.len() < it.replica_nodes.len()))
            .count(),
    })
}

/// All but the settings, which take a right of their own.
pub async fn describe(cluster: &Cluster, name: &str) -> Result<Description> {
    let topic = cluster.topic(name).await?;
    // A topic with a partition that is offline is the one most in need of describing.
    let bounds = cluster
        .known_bounds(name, Isolation::ReadUncommitted)
        .await?;
    let metadata = cluster.metadata(Some(&[name])).await?;
    let ids = |nodes: &[BrokerId]| nodes.iter().map(|node| node.0).collect();
    let mut partitions: Vec<_> = (metadata.topics.iter().flat_map(|topic| &topic.partitions))
        .map(|partition| Partition {
            partition: partition.partition_index,
            leader: NodeId::from_wire(partition.leader_id.0),
            replicas: ids(&partition.replica_nodes),
            in_sync: ids(&partition.isr_nodes),
            start_offset: bounds.get(&partition.partition_index).map(|it| it.start),
            end_offset: bounds.get(&partition.partition_index).map(|it| it.end),
        })
        .collect();
    partitions.sort_by_key(|partition| partition.partition);
    Ok(Description {
        name: name.to_owned(),
        id: TopicId::from_wire(topic.id).map(|id| id.to_string()),
        internal: metadata.topics.iter().any(|topic| topic.is_internal),
        rule: if_told(cluster, name).await?,
        partitions,
        view: None,
        settings: Vec::new(),
    })
}

pub fn check_partition(topic: &Topic, partition: i32) -> Result<()> {
    ensure!(
        topic.partitions().contains(&partition),
        "topic {:?} has no partition {partition}; it has {}, numbered from 0",
        topic.name,
        topic.partitions().end
    );
    Ok(())
}
