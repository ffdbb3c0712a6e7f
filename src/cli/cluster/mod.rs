//! `klamm cluster`.

mod change;
mod moves;
mod recover;
mod status;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::online;
use crate::client::Brokers;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show the nodes, and how many more of them the cluster can lose
    Status,
    /// Show the replicas that are moving between nodes, and how far they have come
    Moves(moves::Moves),
    /// Move every replica off a node, so that it can be removed
    Drain(moves::Drain),
    /// Change the settings that every node takes while it runs
    Alter(change::Alter),
    /// Remove a node that has stopped, and copy its replicas to others
    Remove(change::Remove),
    /// Make a node a voter, in place of another if that keeps their number odd
    Promote(change::Node),
    /// Make a node a learner, which holds replicas but never votes
    Demote(change::Node),
    /// Give a leader to partitions that have no complete replica left, which may lose records
    Elect(change::Elect),
    /// Go on from one stopped node's data directory, when most voters are lost for good
    Recover(recover::Recover),
}

pub fn run(command: Command, brokers: &Brokers, json: bool) -> Result<ExitCode> {
    match command {
        Command::Status => online(brokers, |at| status::run(at, json)),
        Command::Moves(moves) => online(brokers, |at| moves.run(at, json)),
        Command::Drain(drain) => online(brokers, |at| drain.run(at, json)),
        Command::Alter(alter) => online(brokers, |at| alter.run(at, json)),
        Command::Remove(remove) => online(brokers, |at| remove.run(at, json)),
        Command::Promote(node) => online(brokers, |at| node.set_votes(true, at, json)),
        Command::Demote(node) => online(brokers, |at| node.set_votes(false, at, json)),
        Command::Elect(elect) => online(brokers, |at| elect.run(at, json)),
        Command::Recover(recover) => recover.run(json).map(|()| ExitCode::SUCCESS),
    }
}
