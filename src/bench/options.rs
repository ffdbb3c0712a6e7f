//! What a user can ask of a load test.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use bytesize::ByteSize;
use clap::builder::RangedU64ValueParser;
use clap::{Args, Subcommand, value_parser};

use super::payload::Payload;
use crate::client::{Acks, Position};
use crate::types::{Codec, parse_duration};

/// Kafka's default `socket.request.max.bytes`.
const REQUEST_BYTES_MAX: u64 = 100 << 20;
/// Each request in flight is kept in memory, in case it must be sent again.
const IN_FLIGHT_BYTES_MAX: u64 = 4 << 30;
const SPAN_MAX: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Write records, and measure the time to each acknowledgement
    Produce {
        /// Records a second in all, or max
        #[arg(long, default_value = "max", value_parser = rate)]
        rate: Rate,
        #[command(flatten)]
        load: Load,
        #[command(flatten)]
        run: Run,
    },
    /// Read a topic's history; without --topic, write one first
    Consume {
        /// Where to begin: start, end, an offset, a time (2027-01-02T15:04:05Z) or an age (10m)
        #[arg(long, default_value = "start", value_name = "POSITION")]
        from: Position,
        /// Go on at the end of the topic, until --duration, --records or Ctrl-C
        #[arg(long, requires = "topic")]
        follow: bool,
        #[command(flatten)]
        reading: Reading,
        #[command(flatten)]
        load: Load,
        #[command(flatten)]
        run: Run,
    },
    /// Have a share group accept a topic's history; without --topic, write one first
    Share {
        #[command(flatten)]
        sharing: Sharing,
        #[command(flatten)]
        load: Load,
        #[command(flatten)]
        run: Run,
    },
    /// Write and read at once, and check that every record comes back once and in order
    E2e {
        /// Records a second in all, or max
        #[arg(long, default_value = "20k", value_parser = rate)]
        rate: Rate,
        #[command(flatten)]
        load: Load,
        #[command(flatten)]
        reading: Reading,
        #[command(flatten)]
        run: Run,
    },
    /// Find the highest rate that holds a p99, and what limits it
    Capacity {
        /// The end-to-end delay that 99% of records must stay within
        #[arg(long, default_value = "50ms", value_name = "TIME", value_parser = span)]
        p99: Duration,
        /// Run no consumers, and hold the time to the acknowledgement to --p99
        #[arg(long, conflicts_with = "Reading")]
        produce_only: bool,
        #[command(flatten)]
        load: Load,
        #[command(flatten)]
        reading: Reading,
        #[command(flatten)]
        run: Run,
    },
    /// Commit offsets from many groups, each waiting for its reply
    Commit {
        /// Commits a second in all, or max
        #[arg(long, default_value = "max", value_parser = rate)]
        rate: Rate,
        #[command(flatten)]
        commits: Commits,
        #[command(flatten)]
        run: Run,
    },
    /// Commit transactions from many producers, each with a record for each of some partitions
    Transact {
        /// Transactions a second in all, or max
        #[arg(long, default_value = "max", value_parser = rate)]
        rate: Rate,
        #[command(flatten)]
        transactions: Transactions,
        #[command(flatten)]
        run: Run,
    },
}

/// Per second; `None` is as fast as replies allow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate(pub Option<f64>);

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Producers")]
pub struct Load {
    /// Connections, each an idempotent producer; at least one for each leader
    #[arg(long, default_value_t = 4, value_name = "N", value_parser = up_to(100_000))]
    pub connections: usize,
    /// Requests that a connection sends ahead of their replies
    #[arg(long, default_value_t = 5, value_name = "N", value_parser = up_to(1000))]
    pub in_flight: usize,
    /// Partitions in a request, each with one batch
    #[arg(long, default_value_t = 4, value_name = "N", value_parser = up_to(100_000))]
    pub partitions_per_request: usize,
    /// Records in a batch
    #[arg(long, default_value_t = 16, value_name = "N", value_parser = up_to(1_000_000))]
    pub batch_size: usize,
    /// Size of a record's value
    #[arg(long, default_value = "1KiB", value_name = "SIZE")]
    pub record_size: ByteSize,
    /// What values hold
    #[arg(long, default_value = "random")]
    pub payload: Payload,
    /// Give records keys, drawn from this many
    #[arg(long, value_name = "N", value_parser = count)]
    pub keys: Option<u64>,
    /// How batches are compressed
    #[arg(long, default_value = "none")]
    pub codec: Codec,
    /// Who must have a batch before the reply
    #[arg(long, default_value = "all", allow_negative_numbers = true)]
    pub acks: Acks,
}

impl Load {
    /// Roughly what a record takes in a batch, before compression.
    pub fn record_bytes(&self) -> u64 {
        let framing = if self.keys.is_some() { 24 } else { 8 };
        self.record_size.as_u64().saturating_add(framing)
    }

    pub fn records_per_request(&self) -> u64 {
        self.partitions_per_request as u64 * self.batch_size as u64
    }

    pub fn request_bytes(&self) -> u64 {
        let batch_headers = (self.partitions_per_request * crate::record::HEADER_BYTES) as u64;
        (self.record_bytes())
            .saturating_mul(self.records_per_request())
            .saturating_add(batch_headers)
    }

    pub fn validate(&self) -> anyhow::Result<()> {
        let request = ByteSize(self.request_bytes());
        ensure!(
            request.0 <= REQUEST_BYTES_MAX,
            "a request would hold {request}, and brokers take at most {}; lower --record-size, \
             --batch-size or --partitions-per-request",
            ByteSize(REQUEST_BYTES_MAX)
        );
        let in_flight = ByteSize(request.0 * (self.connections * self.in_flight) as u64);
        ensure!(
            in_flight.0 <= IN_FLIGHT_BYTES_MAX,
            "the requests in flight would take {in_flight} of memory; lower --connections, \
             --in-flight or the size of a request"
        );
        Ok(())
    }
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Consumers")]
pub struct Reading {
    /// Independent consumers, each of which reads everything
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = up_to(1000))]
    pub consumers: usize,
    /// Make each consumer a group of this many members
    #[arg(long, value_name = "N", value_parser = up_to(1000))]
    pub members: Option<usize>,
    /// Time that a member spends on each record
    #[arg(long, value_name = "TIME", value_parser = span)]
    pub processing_time: Option<Duration>,
    /// Share of attempts at a record that fail, and are made again: 0 to 0.99
    #[arg(long, default_value_t = 0.0, value_name = "SHARE", value_parser = failure_rate)]
    pub failure_rate: f64,
}

#[derive(Clone, Debug, Args)]
pub struct Sharing {
    /// Members, each of which accepts one fetch's records in its next
    #[arg(long, default_value_t = 8, value_name = "N", value_parser = up_to(1000))]
    pub members: usize,
    /// Records that a member asks for at once
    #[arg(long, default_value_t = 500, value_name = "N", value_parser = up_to(1_000_000))]
    pub records_per_fetch: usize,
}

#[derive(Clone, Debug, Args)]
pub struct Commits {
    /// Groups that commit at once
    #[arg(long, default_value_t = 50, value_name = "N", value_parser = up_to(100_000))]
    pub groups: usize,
    /// Partitions in a commit
    #[arg(long, default_value_t = 4, value_name = "N", value_parser = up_to(100_000))]
    pub partitions_per_commit: usize,
}

#[derive(Clone, Debug, Args)]
pub struct Transactions {
    /// Producers, each with one transaction at a time
    #[arg(long, default_value_t = 20, value_name = "N", value_parser = up_to(10_000))]
    pub producers: usize,
    /// Partitions in a transaction
    #[arg(long, default_value_t = 4, value_name = "N", value_parser = up_to(100))]
    pub partitions_per_transaction: usize,
    /// Size of a record's value, up to 1MB
    #[arg(long, default_value = "1KiB", value_name = "SIZE", value_parser = small_size)]
    pub record_size: usize,
}

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Topic and run")]
pub struct Run {
    /// Use this topic and keep it. Without this, the test makes a topic and deletes it
    #[arg(long, value_name = "NAME")]
    pub topic: Option<String>,
    /// Partitions, if the topic must be created
    #[arg(long, default_value_t = 16, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    pub partitions: i32,
    /// Replicas, if the topic must be created [default: the broker's]
    #[arg(long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
    pub replicas: Option<i16>,
    /// A setting, if the topic must be created; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    pub topic_config: Vec<(String, String)>,
    /// Stop after this long [default: 10s or 2 GB; 3s for each trial of capacity]
    #[arg(long, value_name = "TIME", value_parser = span)]
    pub duration: Option<Duration>,
    /// Stop after this many records or commits, rounded up to whole requests
    #[arg(long, value_name = "N", value_parser = count)]
    pub records: Option<u64>,
    /// Leave this much of the start out of the percentiles
    #[arg(long, value_name = "TIME", value_parser = span)]
    pub warmup: Option<Duration>,
    /// How long to wait for a reply, to retry, and for consumers to catch up
    #[arg(long, default_value = "15s", value_name = "TIME", value_parser = span)]
    pub timeout: Duration,
    /// The name that quotas know the generator by
    #[arg(long, default_value = crate::client::CLIENT_ID, value_name = "ID")]
    pub client_id: String,
    /// Threads for the generator
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = up_to(256))]
    pub threads: usize,
    /// Draw rate and latency in this file
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

/// A positive number, perhaps with `k` or `M`.
fn number(text: &str) -> Option<f64> {
    let scaled = |suffix, scale| Some((text.strip_suffix(suffix)?, scale));
    let (digits, scale) = (scaled('k', 1e3).or(scaled('M', 1e6))).unwrap_or((text, 1.0));
    let number = digits.parse::<f64>().ok()? * scale;
    (0.001..=1e15).contains(&number).then_some(number)
}

fn count(text: &str) -> Result<u64, &'static str> {
    let count = number(text).filter(|&number| number >= 1.0);
    (count.map(|count| count.round() as u64))
        .ok_or("give a number from 1 up, such as 500, 20k or 1.5M")
}

fn rate(text: &str) -> Result<Rate, &'static str> {
    match number(text) {
        None if text != "max" => Err("give max, or a number above 0, such as 500, 20k or 1.5M"),
        rate => Ok(Rate(rate)),
    }
}

fn span(text: &str) -> Result<Duration, &'static str> {
    let span = parse_duration(text);
    span.filter(|span| !span.is_zero() && *span <= SPAN_MAX)
        .ok_or("give a time above zero with its unit, such as 500us, 20ms, 10s or 5m")
}

fn small_size(text: &str) -> Result<usize, &'static str> {
    let size = text.parse().ok().filter(|size| *size <= ByteSize::mb(1));
    (size.map(|ByteSize(bytes)| bytes as usize)).ok_or("give a size up to 1MB, such as 100 or 4KiB")
}

fn failure_rate(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok();
    (share.filter(|share| (0.0..=0.99).contains(share))).ok_or("give a number from 0 to 0.99")
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("give KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

#[cfg(test)]
pub(super) mod tests {
    use clap::FromArgMatches;

    use super::*;

    pub fn load(options: &str) -> Load {
        let command = Load::augment_args(clap::Command::new("load").no_binary_name(true));
        Load::from_arg_matches(&command.get_matches_from(options.split(' '))).unwrap()
    }

    #[test]
    fn loads_too_large_to_hold_are_refused() {
        for (options, fits) in [
            ("--batch-size 500", true),
            ("--record-size 2MiB", false),
            ("--record-size 15EiB --batch-size 1000000", false),
            ("--connections 100000", false),
        ] {
            assert_eq!(load(options).validate().is_ok(), fits, "{options}");
        }
    }

    #[test]
    fn rates_are_positive_and_may_be_abbreviated() {
        for (text, want) in [
            ("max", Some(None)),
            ("0.5", Some(Some(0.5))),
            ("20k", Some(Some(20_000.0))),
            ("1.5M", Some(Some(1_500_000.0))),
            ("0", None),
            ("-5", None),
            ("NaN", None),
            ("inf", None),
            ("k", None),
        ] {
            assert_eq!(rate(text).ok(), want.map(Rate), "{text}");
        }
    }
}
