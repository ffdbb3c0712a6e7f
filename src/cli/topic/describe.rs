//! Listing and describing topics.

use std::fmt;

use anyhow::Result;
use clap::Args;

use crate::cli::output::{self, Table, commas, counted, or_dash};
use crate::client::Cluster;
use crate::operator::topics::{self, Description};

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

impl List {
    pub async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        let topics = topics::list(cluster, self.internal).await?;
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

impl Describe {
    pub async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        let mut description = topics::describe(cluster, &self.topic).await?;
        description.add_settings(cluster).await?;
        (description.settings).retain(|setting| self.all_settings || setting.overridden);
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
