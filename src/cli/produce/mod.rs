//! `klamm produce`.
//!
//! Reading, batching and sending overlap, each on its own thread. Nothing waits on a timer: a round
//! leaves when it is full or the input runs dry, so a typed line goes at once and a pipe fills
//! large batches while the broker works on the round before.

mod input;
mod round;

use std::fmt;
use std::io::{self, IsTerminal};

use anyhow::{Context, Result, anyhow};
use clap::builder::NonEmptyStringValueParser;
use memchr::memmem::Finder;
use serde::Serialize;
use tokio::sync::mpsc;

use self::round::{Gatherer, Outgoing, Round};
use super::key_value;
use super::output::{self, counted};
use crate::client::{self, Cluster, Producer, Topic};
use crate::config::TAG_HEADER;
use crate::env;
use crate::operator::json_line::JsonLine;
use crate::operator::topics::check_partition;
use crate::record::RecordHeader;
use crate::types::{Codec, Timestamp};

#[derive(Debug, clap::Args)]
pub struct Args {
    topic: String,

    /// Give every record this key
    #[arg(short, long, group = "keys")]
    key: Option<String>,

    /// Take each line as a key, this separator and a value
    #[arg(short = 'K', long, group = "keys", value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    key_separator: Option<String>,

    /// Take each line as a record in the form that `consume --json` prints
    #[arg(long, group = "keys")]
    from_json: bool,

    /// Write each record to the partition that its JSON names
    #[arg(long, requires = "from_json", conflicts_with_all = ["partition", "key", "key_separator"])]
    keep_partitions: bool,

    /// Add this header to every record. May be repeated
    #[arg(short = 'H', long = "header", value_name = "KEY=VALUE", value_parser = key_value)]
    headers: Vec<(String, String)>,

    /// Give every record this tag, for views to filter by. May be repeated
    #[arg(long = "tag", value_name = "TAG", value_parser = NonEmptyStringValueParser::new())]
    tags: Vec<String>,

    /// Write to this partition [default: by key, as Java clients choose]
    #[arg(short, long, value_name = "N")]
    partition: Option<i32>,

    /// How to compress batches
    #[arg(short = 'z', long, value_name = "CODEC", default_value = "none")]
    compression: Codec,
}

/// What the broker has acknowledged.
#[derive(Serialize)]
struct Written {
    topic: String,
    records: u64,
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Wrote {} to {}.",
            counted(self.records, "record"),
            self.topic
        )
    }
}

pub async fn run(mut args: Args, cluster: Cluster, json: bool) -> Result<()> {
    let tags = args.tags.drain(..).map(|tag| (TAG_HEADER.into(), tag));
    args.headers.extend(tags);
    let topic = match cluster.topic(&args.topic).await {
        Err(client::Error::UnknownTopic(_)) => {
            let topic = cluster.auto_create_topic(&args.topic).await?;
            output::note(format_args!("The broker created topic {}.", topic.name));
            topic
        }
        topic => topic?,
    };
    check_partition(&topic, args.partition.unwrap_or(0))?;
    // A user who may write to a topic need not be allowed to read its settings.
    let settings = cluster
        .topic_settings(&topic.name)
        .await
        .unwrap_or_default();
    let limit = (settings.into_iter())
        .find(|setting| setting.name == "max.message.bytes")
        .and_then(|setting| setting.value?.parse().ok());
    if io::stdin().is_terminal() {
        output::note("Type a record on each line, and Ctrl-D to finish.");
    }

    let (rounds, ready) = mpsc::channel(1);
    let producer = Producer::new(cluster, &topic.name);
    let sender = tokio::spawn(send(producer, ready));
    let mut feed = Feed {
        gatherer: Gatherer::new(args.compression, topic.partitions().end, limit),
        headers: Vec::from_iter(args.headers.iter().map(|(key, value)| RecordHeader {
            key: key.as_bytes(),
            value: Some(value.as_bytes()),
        })),
        finder: args.key_separator.as_ref().map(Finder::new),
        args: &args,
        topic: &topic,
        rounds,
        line: 1,
    };
    let fed = feed.run().await;
    let line = feed.finish().await;
    let records = sender.await??;
    fed.map_err(|error| {
        let written = counted(records, "record");
        anyhow!("line {line}: {error:#}\nWrote {written} before this line, and none after it.")
    })?;
    let topic = topic.name.clone();
    Ok(output::report(&Written { topic, records }, json)?)
}

/// Writes one round at a time, so that a retry cannot reorder records. Returns their number.
async fn send(mut producer: Producer, mut rounds: mpsc::Receiver<Round>) -> Result<u64> {
    let (mut records, mut first_line) = (0, 1);
    while let Some(round) = rounds.recv().await {
        producer.send(round.batches).await.map_err(|error| {
            let doubtful = match round.last_line {
                last if last == first_line => format!("Line {last} was"),
                last => format!("Lines {first_line} to {last} were"),
            };
            anyhow!(
                "{error}\n{doubtful} not acknowledged, and may or may not be in the topic. Wrote {} \
                 before that, and none after.",
                counted(records, "record")
            )
        })?;
        records += round.records;
        first_line = round.last_line + 1;
    }
    Ok(records)
}

/// Turns the input into rounds.
struct Feed<'a> {
    args: &'a Args,
    topic: &'a Topic,
    headers: Vec<RecordHeader<'a>>,
    /// Of the key's separator.
    finder: Option<Finder<'a>>,
    gatherer: Gatherer,
    rounds: mpsc::Sender<Round>,
    /// The number of the line in hand.
    line: u64,
}

impl Feed<'_> {
    /// Runs until the input ends, a line is bad, or the sender has failed.
    async fn run(&mut self) -> Result<()> {
        let mut blocks = input::stdin_blocks();
        loop {
            let block = tokio::select! {
                biased;
                () = self.rounds.closed() => return Ok(()),
                block = blocks.recv() => block,
                Ok(room) = self.rounds.reserve(), if !self.gatherer.is_empty() => {
                    room.send(self.gatherer.take());
                    continue;
                }
            };
            let Some(block) = block.transpose()? else {
                return Ok(());
            };
            let block = match self.line {
                1 => input::unmarked(&block)?,
                _ => &block[..],
            };
            let now = env::wall_clock();
            for line in input::lines(block) {
                let closed = match self.args.from_json {
                    true => self.push_json(line, now)?,
                    false => self.push_text(line, now)?,
                };
                if let Some(round) = closed {
                    self.rounds.send(round).await?;
                }
                self.line += 1;
            }
        }
    }

    /// Hands over the last round, and returns the line at which the input stopped.
    async fn finish(mut self) -> u64 {
        if !self.gatherer.is_empty() {
            // A sender that has stopped reports why.
            let _ = self.rounds.send(self.gatherer.take()).await;
        }
        self.line
    }

    fn push_text(&mut self, line: &[u8], now: Timestamp) -> Result<Option<Round>> {
        let (key, value) = match self.args.key_separator.as_ref().zip(self.finder.as_ref()) {
            None => (self.args.key.as_deref().map(str::as_bytes), line),
            Some((separator, finder)) => {
                let at = finder.find(line);
                let at = at.with_context(|| format!("there is no {separator:?} after a key"))?;
                (Some(&line[..at]), &line[at + separator.len()..])
            }
        };
        let record = Outgoing {
            partition: self.args.partition,
            timestamp: now,
            key,
            value: Some(value),
            headers: &self.headers,
        };
        Ok(self.gatherer.push(&record, self.line))
    }

    fn push_json(&mut self, line: &[u8], now: Timestamp) -> Result<Option<Round>> {
        if line.trim_ascii().is_empty() {
            return Ok(None);
        }
        let json: JsonLine = serde_json::from_slice(line)
            .map_err(|error| anyhow!(error.to_string().replace(" at line 1 ", " at ")))
            .context(r#"not a record such as {"key":"k","value":"v"}"#)?;
        let mut partition = self.args.partition;
        if self.args.keep_partitions {
            let named = json.partition.context("it names no partition")?;
            check_partition(self.topic, named)?;
            partition = Some(named);
        }
        let own = json.record_headers().into_iter();
        let record = Outgoing {
            partition,
            timestamp: json.time().unwrap_or(now),
            key: json.key.as_deref(),
            value: json.value.as_deref(),
            headers: &Vec::from_iter(own.chain(self.headers.iter().copied())),
        };
        Ok(self.gatherer.push(&record, self.line))
    }
}
