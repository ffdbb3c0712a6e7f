//! The command line: what every command shares, and which one runs.

mod acl;
mod check;
mod cluster;
mod confirm;
mod consume;
mod group;
mod outcomes;
mod output;
mod placement;
mod policy;
mod produce;
mod quota;
mod serve;
mod topic;
mod user;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::bench;
use crate::client::{Brokers, Cluster};
use crate::config::ServeArgs;

/// How long a command waits for a reply, and goes on retrying an error that may pass.
const TIMEOUT: Duration = Duration::from_secs(30);

/// A Kafka-compatible broker that syncs every record before it acknowledges it
#[derive(Debug, Parser)]
#[command(name = "klamm", version, max_term_width = 100)]
struct Cli {
    /// Write only JSON to standard output
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,

    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    brokers: Brokers,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run a broker
    Serve(ServeArgs),
    /// Create, list, describe, alter and delete topics
    #[command(subcommand)]
    Topic(topic::Command),
    /// List, describe, reset, configure and delete groups, or redrive their dead letters
    #[command(subcommand)]
    Group(group::Command),
    /// Show the cluster's nodes and moves, drain or remove a node, choose voters, or recover from a lost quorum
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Set quotas and the cluster's throughput limit, and show who is throttled and why
    #[command(subcommand)]
    Quota(quota::Command),
    /// Say how many replicas the topics that match a pattern have, or on which nodes
    #[command(subcommand)]
    Policy(policy::Command),
    /// Create, list and delete users, and change their passwords
    #[command(subcommand)]
    User(user::Command),
    /// Say what users may do
    #[command(subcommand)]
    Acl(acl::Command),
    /// Write a record to a topic for each line of standard input
    Produce(produce::Args),
    /// Print a topic's records, and wait for more
    Consume(consume::Args),
    /// Verify a data directory that no broker is using, and salvage it if asked
    Check(check::Args),
    /// Put load on any Kafka-compatible broker, and measure how it holds up
    #[command(subcommand)]
    Bench(Box<bench::Command>),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match cli.command {
        Command::Serve(args) => serve::run(&args),
        Command::Topic(command) => online(&cli.brokers, |at| topic::run(command, at, cli.json)),
        Command::Group(command) => online(&cli.brokers, |at| {
            group::run(command, at, &cli.brokers.addresses, cli.json)
        }),
        Command::Cluster(command) => cluster::run(command, &cli.brokers, cli.json),
        Command::Quota(command) => online(&cli.brokers, |at| quota::run(command, at, cli.json)),
        Command::Policy(command) => online(&cli.brokers, |at| policy::run(command, at, cli.json)),
        Command::User(command) => online(&cli.brokers, |at| user::run(command, at, cli.json)),
        Command::Acl(command) => online(&cli.brokers, |at| acl::run(command, at, cli.json)),
        Command::Produce(args) => online(&cli.brokers, |at| produce::run(args, at, cli.json)),
        Command::Consume(args) => online(&cli.brokers, |at| consume::run(args, at, cli.json)),
        Command::Check(args) => check::run(&args, cli.json),
        Command::Bench(command) => bench::run(*command, &cli.brokers, cli.json),
        Command::Completions { shell } => completions(shell),
    };
    outcome.unwrap_or_else(|error| {
        // Whoever reads our output has had enough, as `head` does.
        if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        output::note(format_args!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

/// Connects to the cluster, and runs `command` against it.
fn online<F>(brokers: &Brokers, command: impl FnOnce(Cluster) -> F) -> Result<ExitCode>
where
    F: Future<Output = Result<()>>,
{
    // The command has this thread to itself, so it may block on a pipe or a prompt while the
    // worker keeps up a group's heartbeats.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    runtime.block_on(async { command(brokers.connect(TIMEOUT).await?).await })?;
    Ok(ExitCode::SUCCESS)
}

fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "klamm", &mut script);
    output::print(String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}

fn key_value(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("give KEY=VALUE"),
    }
}

/// The changes that `--set` and `--unset` ask for.
fn edits<'a>(set: &'a [(String, String)], unset: &'a [String]) -> Vec<(&'a str, Option<&'a str>)> {
    let set = set.iter().map(|(key, value)| (&**key, Some(&**value)));
    set.chain(unset.iter().map(|key| (&**key, None))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_options_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn global_options_stand_anywhere() {
        for line in [
            "klamm --brokers a:1,[::1]:2 --json bench e2e",
            "klamm bench --json e2e --brokers a:1,[::1]:2",
        ] {
            let cli = Cli::parse_from(line.split(' '));
            assert_eq!(cli.brokers.addresses, ["a:1", "[::1]:2"], "{line}");
            assert!(cli.json, "{line}");
        }
    }
}
