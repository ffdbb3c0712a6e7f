//! `klamm policy`.

use std::fmt;

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand, value_parser};
use serde::Serialize;
use serde_json::json;

use super::confirm::Confirmation;
use super::output::{self, Table, counted, or_dash};
use super::placement::arrange;
use crate::client::Cluster;
use crate::controller::Order;
use crate::metadata::{Pattern, Policy, Replicas, Syncing};
use crate::operator::placement::{Mode, PolicyRow, outlook, policies, summary};
use crate::types::NodeId;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Create or replace a policy, for the topics that match now and those that will
    Set(Set),
    /// List the policies, the strongest first
    #[command(visible_alias = "ls")]
    List,
    /// Remove a policy. Its topics follow the next that matches, or have their own count again
    Clear(Clear),
    /// Begin the copies that a manual policy has planned
    Sync {
        /// [default: every manual policy]
        name: Option<String>,
    },
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("where").required(true)))]
pub struct Set {
    name: String,

    /// A regular expression, which may match anywhere in a topic's name, such as '^orders\.'
    #[arg(value_parser = |text: &str| Pattern::try_from(text.to_owned()))]
    pattern: Pattern,

    /// How many copies of each partition, or `all` for one on every node
    #[arg(short, long, group = "where", value_name = "all|N", value_parser = replicas)]
    replicas: Option<Replicas>,

    /// Keep a copy on each of these nodes, and on no other
    #[arg(long, group = "where", value_name = "ID,...", value_delimiter = ',', value_parser = value_parser!(i32).range(0..))]
    nodes: Vec<i32>,

    /// Whether copies are made at once, or wait for `klamm policy sync`
    #[arg(long, value_enum, default_value_t = Mode::Automatic)]
    sync: Mode,

    /// Of the policies that match a topic, the highest decides
    #[arg(
        long,
        value_name = "P",
        default_value_t = 0,
        allow_negative_numbers = true
    )]
    priority: i32,

    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(Debug, Args)]
pub struct Clear {
    name: String,

    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(Serialize)]
struct Rows(Vec<PolicyRow>);

pub async fn run(command: Command, cluster: Cluster, json: bool) -> Result<()> {
    match command {
        Command::Set(set) => set.run(&cluster, json).await,
        Command::List => Ok(output::report(
            &Rows(policies(&outlook(&cluster).await?)),
            json,
        )?),
        Command::Clear(Clear { name, confirmation }) => {
            let action = format!("clear policy {name:?}");
            arrange(
                &cluster,
                Order::ClearPolicy(name.clone()),
                confirmation,
                &action,
            )
            .await?;
            match json {
                true => output::print_json(&json!({ "name": name, "status": "cleared" }))?,
                false => output::print(format_args!("Cleared policy {name}.\n"))?,
            }
            Ok(())
        }
        Command::Sync { name } => sync(name, &cluster, json).await,
    }
}

impl Set {
    async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        let nodes = || Replicas::Nodes(self.nodes.iter().copied().map(NodeId).collect());
        let (name, replicas) = (self.name, self.replicas.unwrap_or_else(nodes));
        let policy = Policy {
            name: name.clone(),
            pattern: self.pattern,
            replicas: replicas.clone(),
            sync: match self.sync {
                Mode::Automatic => Syncing::Automatic,
                Mode::Manual => Syncing::Manual,
            },
            priority: self.priority,
        };
        let action = format!("set policy {name:?}");
        arrange(
            cluster,
            Order::SetPolicy(policy),
            self.confirmation,
            &action,
        )
        .await?;

        let nodes = cluster.nodes().await?.1.len();
        if matches!(replicas, Replicas::Count(count) if usize::from(count) > nodes) {
            let nodes = counted(nodes as u64, "node");
            output::note(format_args!(
                "The cluster has only {nodes}. The topics gain the other replicas as nodes join."
            ));
        }
        let outlook = outlook(cluster).await?;
        let own = outlook.policies.iter().find(|it| it.policy.name == name);
        let (topics, waiting) = own.map_or((0, 0), |it| (it.topics, it.waiting));
        match json {
            true => output::print_json(
                &json!({ "name": name, "status": "set", "topics": topics, "waiting": waiting }),
            )?,
            false => output::print(format_args!(
                "Set policy {name}, which decides for {}. {}.\n",
                counted(topics as u64, "topic"),
                summary(&outlook)
            ))?,
        }
        Ok(())
    }
}

async fn sync(name: Option<String>, cluster: &Cluster, json: bool) -> Result<()> {
    let mut rows = policies(&outlook(cluster).await?);
    rows.retain(|it| it.sync == Mode::Manual && name.as_ref().is_none_or(|name| it.name == *name));
    // The cluster says so if there is no policy of that name.
    let all = || rows.iter().map(|it| it.name.clone()).collect();
    for name in name.map_or_else(all, |name| vec![name]) {
        let action = format!("sync policy {name:?}");
        arrange(cluster, Order::Sync(name), Confirmation::default(), &action).await?;
    }
    let released: usize = rows.iter().map(|it| it.waiting).sum();
    match (json, released) {
        (true, _) => output::print_json(&json!({ "released": released }))?,
        (false, 0) => output::print("No moves were waiting.\n")?,
        (false, _) => output::print(format_args!(
            "Released {}. `klamm cluster moves` shows the progress.\n",
            counted(released as u64, "move")
        ))?,
    }
    Ok(())
}

impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new([
            &"POLICY",
            &"PATTERN",
            &"REPLICAS",
            &"NODES",
            &"SYNC",
            &"PRIORITY",
            &"TOPICS",
            &"WAITING",
        ]);
        for row in &self.0 {
            table.row([
                &row.name,
                &row.pattern,
                &row.replicas.to_string().trim_matches('"'),
                &or_dash(row.nodes.as_deref().map(output::commas)),
                &format!("{:?}", row.sync).to_lowercase(),
                &row.priority,
                &row.topics,
                &row.waiting,
            ]);
        }
        table.fmt(f)
    }
}

fn replicas(text: &str) -> Result<Replicas, &'static str> {
    match text.parse() {
        Ok(count @ 1..) => Ok(Replicas::Count(count)),
        _ if text == "all" => Ok(Replicas::All),
        _ => Err("give `all`, or a number from 1 to 65535"),
    }
}
