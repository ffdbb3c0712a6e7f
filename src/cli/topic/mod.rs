//! `klamm topic`.

mod change;
mod describe;

use anyhow::Result;
use clap::Subcommand;

use crate::client::Cluster;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Create topics
    Create(change::Create),
    /// List the topics
    #[command(visible_alias = "ls")]
    List(describe::List),
    /// Show a topic's partitions, offsets and settings
    Describe(describe::Describe),
    /// Change a topic's settings or its number of replicas, or add partitions
    Alter(change::Alter),
    /// Delete topics and their records
    #[command(visible_alias = "rm")]
    Delete(change::Delete),
}

pub async fn run(command: Command, cluster: Cluster, json: bool) -> Result<()> {
    match command {
        Command::Create(create) => create.run(&cluster, json).await,
        Command::List(list) => list.run(&cluster, json).await,
        Command::Describe(describe) => describe.run(&cluster, json).await,
        Command::Alter(alter) => alter.run(&cluster, json).await,
        Command::Delete(delete) => delete.run(&cluster, json).await,
    }
}
