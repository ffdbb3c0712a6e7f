//! Creating, altering and deleting topics.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, anyhow, bail};
use clap::{ArgGroup, Args, value_parser};

use crate::cli::confirm::Confirmation;
use crate::cli::outcomes::{self, Status};
use crate::cli::output::counted;
use crate::cli::placement::arrange;
use crate::cli::{edits, key_value};
use crate::client::{self, Cluster, NewTopic};
use crate::config::{VIEW_SOURCE, VIEW_TAGS};
use crate::controller::Order;
use crate::types::ErrorCode;

#[derive(Debug, Args)]
pub struct Create {
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<String>,

    /// How many partitions [default: the broker's num.partitions]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,

    /// How many copies of each partition [default: the broker's default.replication.factor]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
    replicas: Option<i16>,

    /// A topic setting, such as retention.ms=86400000. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    set: Vec<(String, String)>,

    /// Make it a read-only view, which the broker fills from this topic
    #[arg(long, value_name = "TOPIC", requires = "tags")]
    view_of: Option<String>,

    /// The tags whose records the view takes, such as 'paid||refunded'
    #[arg(long, value_name = "FILTER", requires = "view_of")]
    tags: Option<String>,

    /// Leave a topic that exists as it is, and succeed
    #[arg(long)]
    if_not_exists: bool,
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("change").required(true).multiple(true)))]
pub struct Alter {
    topic: String,

    /// Raise the partition count to this. Keys then map to other partitions than before
    #[arg(short, long, group = "change", value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,

    /// How many copies of each partition. This also ends any explicit assignment
    #[arg(short, long, group = "change", value_name = "N", value_parser = value_parser!(u16).range(1..))]
    replicas: Option<u16>,

    /// Set a topic setting. May be repeated
    #[arg(long, group = "change", value_name = "KEY=VALUE", value_parser = key_value)]
    set: Vec<(String, String)>,

    /// Return a setting to the broker's default. May be repeated
    #[arg(long, group = "change", value_name = "KEY")]
    unset: Vec<String>,

    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(Debug, Args)]
pub struct Delete {
    #[arg(required = true, value_name = "TOPIC")]
    topics: Vec<String>,

    /// Pass over a topic that does not exist, and succeed
    #[arg(long)]
    if_exists: bool,

    #[command(flatten)]
    confirmation: Confirmation,
}

fn line(name: &str, status: Status) -> String {
    match status {
        Status::Created => format!("Created topic {name}.\n"),
        Status::Exists => format!("Topic {name} already exists.\n"),
        Status::Altered => format!("Altered topic {name}.\n"),
        Status::Unchanged => format!("Topic {name} already has that many partitions.\n"),
        Status::Deleted => format!("Deleted topic {name}.\n"),
        Status::Absent => format!("Topic {name} does not exist.\n"),
    }
}

impl Create {
    pub async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        let mut configs = self.set;
        configs.extend(self.view_of.map(|source| (VIEW_SOURCE.into(), source)));
        configs.extend(self.tags.map(|tags| (VIEW_TAGS.into(), tags)));
        let mut seen = HashSet::new();
        let names = self.topics.iter().filter(|&name| seen.insert(name));
        let topics = Vec::from_iter(names.map(|name| NewTopic {
            name: name.clone(),
            partitions: self.partitions,
            replicas: self.replicas,
            configs: configs.clone(),
        }));
        let mut answers = cluster.create_topics(&topics).await;
        let created = answers.iter().filter(|(_, answer)| answer.is_ok());
        let served = cluster
            .await_topics(&Vec::from_iter(created.map(|(name, _)| *name)))
            .await;

        let status = |name: &str, answer: client::Result<()>| match answer {
            Ok(()) => Ok(Status::Created),
            Err(error) if error.code() != Some(ErrorCode::TopicAlreadyExists) => Err(error.into()),
            Err(_) if self.if_not_exists => Ok(Status::Exists),
            Err(_) => Err(anyhow!(
                "topic {name:?} already exists; add --if-not-exists to accept that, or change it \
                 with `klamm topic alter`"
            )),
        };
        let names = topics.iter().map(|new| new.name.as_str());
        let statuses = names.filter_map(|name| Some((name, status(name, answers.remove(name)?))));
        outcomes::report(statuses, line, json)?;
        Ok(served?)
    }
}

impl Alter {
    pub async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        outcomes::report([(&*self.topic, self.alter(cluster).await)], line, json)
    }

    async fn alter(&self, cluster: &Cluster) -> Result<Status> {
        let name = self.topic.as_str();
        let count = cluster.topic(name).await?.partitions().end;
        let wanted = self.partitions.unwrap_or(count);
        if wanted < count {
            bail!(
                "topic {name:?} has {count} partitions, and the count cannot be lowered, \
                 because each partition holds records and offsets of its own. Copy it to a \
                 new topic and move your clients there:\n  \
                 klamm topic create {name}-new --partitions {wanted}\n  \
                 klamm consume {name} --until-end --json | klamm produce {name}-new --from-json"
            );
        }
        let changes = edits(&self.set, &self.unset);
        if changes.is_empty() && wanted == count && self.replicas.is_none() {
            return Ok(Status::Unchanged);
        }
        // The question comes before any change, and the step that cannot be undone after all.
        if let Some(replicas) = self.replicas {
            let (topic, action) = (
                name.into(),
                format!("change the replicas of topic {name:?}"),
            );
            let order = Order::SetReplicas { topic, replicas };
            arrange(cluster, order, self.confirmation, &action).await?;
        }
        if !changes.is_empty() {
            cluster.alter_topic(name, &changes).await?;
        }
        if wanted > count {
            cluster.grow_topic(name, wanted).await?;
        }
        Ok(Status::Altered)
    }
}

impl Delete {
    pub async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        // A mistyped name stops the command before anything is deleted.
        let names = Vec::from_iter(BTreeSet::from_iter(self.topics.iter().map(String::as_str)));
        let (mut found, mut statuses) = (Vec::new(), BTreeMap::new());
        for (&name, topic) in names.iter().zip(cluster.topics(&names).await?) {
            match topic {
                Err(client::Error::UnknownTopic(_)) if self.if_exists => {
                    statuses.insert(name, Ok(Status::Absent));
                }
                topic => found.push(topic?.name.clone()),
            }
        }
        if !found.is_empty() {
            self.confirmation.ask(&format!(
                "delete {} ({}) and every record there",
                counted(found.len() as u64, "topic"),
                found.join(", ")
            ))?;
        }
        statuses.extend(outcomes::deleted(cluster.delete_topics(&found).await));
        outcomes::report(statuses, line, json)
    }
}
