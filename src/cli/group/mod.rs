//! `klamm group`.

mod config;
mod delete;
mod describe;
mod list;
mod redrive;
mod reset;
mod share;

use anyhow::Result;
use clap::Subcommand;

use crate::client::Cluster;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the groups, with their members and lag
    #[command(visible_alias = "ls")]
    List(list::List),
    /// Show a group's members and lag, and explain a backlog
    Describe(describe::Describe),
    /// Move a group's offsets to a time, an offset, the start or the end, or shift them
    Reset(reset::Reset),
    /// Show or change a group's settings
    Config(config::Config),
    /// Deliver a share group's dead letters to it again
    Redrive(redrive::Redrive),
    /// Delete groups and their offsets
    #[command(visible_alias = "rm")]
    Delete(delete::Delete),
}

pub async fn run(command: Command, cluster: Cluster, brokers: &[String], json: bool) -> Result<()> {
    match command {
        Command::List(list) => list.run(&cluster, json).await,
        Command::Describe(describe) => describe.run(&cluster, json).await,
        Command::Reset(reset) => reset.run(&cluster, brokers, json).await,
        Command::Config(config) => config.run(&cluster, json).await,
        Command::Redrive(redrive) => redrive.run(&cluster, json).await,
        Command::Delete(delete) => delete.run(&cluster, json).await,
    }
}
