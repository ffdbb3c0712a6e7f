//! Listing and describing topics.

use std::fmt;

use anyhow::Result;
use clap::Args;
use kafka_protocol::messages::BrokerId;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use serde::Serialize;

use crate::cli::output::{self, Table, commas, counted, or_dash};
use crate::cli::placement::if_told;
use crate::client::{Cluster, TopicSetting};
use crate::config::{VIEW_SOURCE, VIEW_SOURCE_DELETED, VIEW_TAGS};
use crate::controller::TopicRule;
use crate::types::{NodeId, Offset, TopicId};

#[derive(Debug, Args)]
pub struct List {
    /// Print only the names, one to a line
    #[arg(short = 'q', long)]
    names: bool,

    /// Include the broker's own topics, such as __consumer_offsets
    #[arg(short, long)]
    internal: bool,
}

#[derive(Debug, Args)]
pub struct Describe {
    topic: String,

    /// Show every setting, not only those set on the topic
    #[arg(short, long)]
    all_settings: bool,
}

#[derive(Serialize)]
struct Summary {
    name: String,
    partitions: usize,
    replicas: usize,
    internal: bool,
}

#[derive(Serialize)]
struct Description {
    name: String,
    id: Option<String>,
    internal: bool,
    #[serde(flatten)]
    rule: Option<TopicRule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    view: Option<View>,
    partitions: Vec<Partition>,
    settings: Vec<TopicSetting>,
}

#[derive(Serialize)]
struct View {
    source: String,
    tags: String,
    source_deleted: bool,
}

impl View {
    fn among(settings: &[TopicSetting]) -> Option<Self> {
        let value = |name: &str| settings.iter().find(|it| it.name == name)?.value.clone();
        Some(Self {
            source: value(VIEW_SOURCE)?,
            tags: value(VIEW_TAGS)?,
            source_deleted: value(VIEW_SOURCE_DELETED).is_some(),
        })
    }
}

#[derive(Serialize)]
struct Partition {
    partition: i32,
    leader: Option<NodeId>,
    replicas: Vec<i32>,
    in_sync: Vec<i32>,
    start_offset: Option<Offset>,
    end_offset: Option<Offset>,
}

impl List {
    pub async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        let metadata = cluster.metadata(None).await?;
        let mut topics: Vec<_> = (metadata.topics.iter())
            .filter(|topic| self.internal || !topic.is_internal)
            .filter_map(summarise)
            .collect();
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        let names = topics.iter().map(|topic| &topic.name);
        match (self.names, json) {
            (true, true) => output::print_json(&Vec::from_iter(names))?,
            (true, false) => output::print(String::from_iter(names.flat_map(|name| [name, "\n"])))?,
            (false, true) => output::print_json(&topics)?,
            (false, false) => {
                let mut table = Table::new([&"TOPIC", &"PARTITIONS", &"REPLICAS"]);
                for topic in &topics {
                    table.row([&topic.name, &topic.partitions, &topic.replicas]);
                }
                output::print(table)?;
            }
        }
        Ok(())
    }
}

fn summarise(topic: &MetadataResponseTopic) -> Option<Summary> {
    Some(Summary {
        name: topic.name.as_ref()?.to_string(),
        partitions: topic.partitions.len(),
        replicas: (topic.partitions.first()).map_or(0, |first| first.replica_nodes.len()),
        internal: topic.is_internal,
    })
}

impl Describe {
    pub async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        let name = self.topic;
        let topic = cluster.topic(&name).await?;
        // A topic with a partition that is offline is the one most in need of describing.
        let [starts, ends] = cluster.known_bounds(&name).await?;
        let mut settings = cluster.topic_settings(&name).await?;
        let view = View::among(&settings);
        settings.retain(|setting| self.all_settings || setting.overridden);

        let metadata = cluster.metadata(Some(&[&name])).await?;
        let ids = |nodes: &[BrokerId]| nodes.iter().map(|node| node.0).collect();
        let mut partitions: Vec<_> = (metadata.topics.iter().flat_map(|topic| &topic.partitions))
            .map(|partition| Partition {
                partition: partition.partition_index,
                leader: NodeId::from_wire(partition.leader_id.0),
                replicas: ids(&partition.replica_nodes),
                in_sync: ids(&partition.isr_nodes),
                start_offset: starts.get(&partition.partition_index).copied(),
                end_offset: ends.get(&partition.partition_index).copied(),
            })
            .collect();
        partitions.sort_by_key(|partition| partition.partition);
        let description = Description {
            rule: if_told(cluster, &name).await?,
            name,
            id: TopicId::from_wire(topic.id).map(|id| id.to_string()),
            internal: metadata.topics.iter().any(|topic| topic.is_internal),
            view,
            partitions,
            settings,
        };
        Ok(output::report(&description, json)?)
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut summary = Table::new([&"Topic", &self.name]);
        summary.row([&"Id", &or_dash(self.id.as_ref())]);
        if let Some(view) = &self.view {
            let note = match view.source_deleted {
                true => " (deleted: the view gains no more records)",
                false => "",
            };
            summary.row([&"View of", &format_args!("{}{note}", view.source)]);
            summary.row([&"Tags", &view.tags]);
        }
        summary.row([&"Partitions", &self.partitions.len()]);
        if let Some(rule) = &self.rule {
            if rule.pinned_partitions < self.partitions.len() {
                summary.row([&"Replicas", &rule.replicas]);
            }
            if let Some(policy) = &rule.policy {
                summary.row([&"Policy", policy]);
            }
            if rule.pinned_partitions > 0 {
                let pinned = counted(rule.pinned_partitions as u64, "partition");
                summary.row([&"Assigned", &format_args!("{pinned}, explicitly")]);
            }
        }

        let mut partitions = Table::new([
            &"PARTITION",
            &"LEADER",
            &"REPLICAS",
            &"IN-SYNC",
            &"START",
            &"END",
        ]);
        for partition in &self.partitions {
            partitions.row([
                &partition.partition,
                &or_dash(partition.leader),
                &commas(&partition.replicas),
                &commas(&partition.in_sync),
                &or_dash(partition.start_offset),
                &or_dash(partition.end_offset),
            ]);
        }
        write!(f, "{summary}\n{partitions}\n")?;

        if self.settings.is_empty() {
            return writeln!(
                f,
                "Every setting is the broker's default; --all-settings shows them."
            );
        }
        let mut settings = Table::new([&"SETTING", &"VALUE", &"SOURCE"]);
        for setting in &self.settings {
            let source = match (setting.overridden, &self.view) {
                (true, _) => "topic",
                (false, None) => "broker",
                (false, Some(_)) => "inherited",
            };
            settings.row([&setting.name, &or_dash(setting.value.as_ref()), &source]);
        }
        settings.fmt(f)
    }
}
