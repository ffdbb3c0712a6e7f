//! The command line: what every command shares, and which one runs.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::bench;

/// A Kafka-compatible broker that syncs every record before it acknowledges it
#[derive(Debug, Parser)]
#[command(name = "klamm", version, max_term_width = 100)]
struct Cli {
    /// Where to reach the cluster
    #[arg(
        long,
        global = true,
        help_heading = "Global options",
        value_name = "HOST:PORT,...",
        value_delimiter = ',',
        value_parser = broker_address,
        default_value = "127.0.0.1:9092"
    )]
    brokers: Vec<String>,

    /// Write only JSON to standard output
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,

    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Put load on any Kafka-compatible broker, and measure how it holds up
    #[command(subcommand)]
    Bench(bench::Command),
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match cli.command {
        Command::Bench(command) => bench::run(command, &cli.brokers, cli.json),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn broker_address(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    match text.rsplit_once(':') {
        Some((host, port))
            if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() =>
        {
            Ok(text.to_owned())
        }
        _ => Err("give HOST:PORT, such as 127.0.0.1:9092"),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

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
            assert_eq!(cli.brokers, ["a:1", "[::1]:2"], "{line}");
            assert!(cli.json, "{line}");
        }
    }

    #[test]
    fn a_broker_needs_a_host_and_a_port() {
        for text in ["localhost", ":9092", "a:70000", "PLAINTEXT://a:9092", ""] {
            assert!(broker_address(text).is_err(), "{text}");
        }
    }
}
