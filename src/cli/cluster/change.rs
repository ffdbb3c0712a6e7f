//! Changing settings, removing nodes, choosing voters, and unclean elections.

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use serde_json::json;

use crate::cli::confirm::Confirmation;
use crate::cli::output::{self, counted};
use crate::cli::{edits, key_value};
use crate::client::{Cluster, Placed};
use crate::diagnosis::words::listed;

#[derive(Debug, Args)]
pub struct Node {
    /// The node's id
    node: i32,
}

#[derive(Debug, Args)]
pub struct Remove {
    /// The node's id
    node: i32,

    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(Debug, Args)]
pub struct Elect {
    /// Only the partitions of these topics [default: all that have no leader]
    #[arg(value_name = "TOPIC")]
    topics: Vec<String>,

    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("change").required(true).multiple(true)))]
pub struct Alter {
    /// Set a setting, such as klamm.copy.bytes.per.second=10MiB. May be repeated
    #[arg(long, group = "change", value_name = "KEY=VALUE", value_parser = key_value)]
    set: Vec<(String, String)>,

    /// Return a setting to what each node was started with. May be repeated
    #[arg(long, group = "change", value_name = "KEY")]
    unset: Vec<String>,
}

impl Alter {
    pub async fn run(self, cluster: Cluster, json: bool) -> Result<()> {
        cluster
            .alter_cluster(&edits(&self.set, &self.unset))
            .await?;
        match json {
            true => output::print_json(&json!({ "status": "altered" }))?,
            false => output::print("Altered the cluster's settings.\n")?,
        }
        Ok(())
    }
}

impl Node {
    pub async fn set_votes(self, votes: bool, cluster: Cluster, json: bool) -> Result<()> {
        cluster.set_votes(self.node, votes).await?;
        let voters = cluster.retrying(|| cluster.quorum()).await?.voters;
        match json {
            true => output::print_json(&json!({ "voters": voters }))?,
            false => output::print(format_args!(
                "The voters are now: {}.\n",
                listed(voters.iter(), ", ")
            ))?,
        }
        Ok(())
    }
}

impl Remove {
    pub async fn run(self, cluster: Cluster, json: bool) -> Result<()> {
        let node = self.node;
        let mut stranded = leaderless(&cluster).await?;
        stranded.retain(|partition| partition.replicas.contains(&node));
        let loss = match stranded.is_empty() {
            true => String::new(),
            false => format!(
                ", which may hold the only whole copy of {}",
                listed(stranded.iter(), ", ")
            ),
        };
        let action = format!("remove node {node} and give up its data{loss}");
        self.confirmation.ask(&action)?;
        cluster.remove_node(node).await?;
        match json {
            true => output::print_json(&json!({ "node": node, "status": "removed" }))?,
            false => output::print(format_args!("Removed node {node}.\n"))?,
        }
        Ok(())
    }
}

impl Elect {
    pub async fn run(self, cluster: Cluster, json: bool) -> Result<()> {
        for topic in &self.topics {
            cluster.topic(topic).await?;
        }
        let mut partitions = leaderless(&cluster).await?;
        partitions.retain(|it| self.topics.is_empty() || self.topics.contains(&it.topic));
        let mut failed = Vec::new();
        if !partitions.is_empty() {
            self.confirmation.ask(&format!(
                "give up the records of {} that only nodes that are down have",
                listed(partitions.iter(), ", ")
            ))?;
            failed = cluster.elect_uncleanly(&partitions).await?;
        }
        let elected = partitions.len() - failed.len();
        let leaders = counted(elected as u64, "leader");
        match json {
            true => output::print_json(&json!({ "elected": elected }))?,
            false => output::print(format_args!("Elected {leaders}.\n"))?,
        }
        ensure!(
            failed.is_empty(),
            "no running replica can lead {}",
            listed(failed.iter(), ", ")
        );
        Ok(())
    }
}

async fn leaderless(cluster: &Cluster) -> Result<Vec<Placed>> {
    let mut partitions = cluster.partitions().await?;
    partitions.retain(|partition| partition.leader.is_none());
    Ok(partitions)
}
