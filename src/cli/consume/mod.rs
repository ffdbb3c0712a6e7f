//! `klamm consume`.

mod print;

use std::collections::BTreeMap;
use std::future::pending;
use std::io;

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio_util::sync::CancellationToken;

use self::print::{Layout, Printer};
use super::output;
use crate::client::{Cluster, Consumer, Event, Fetched, Isolation, Position, format_time};
use crate::env::interruption;
use crate::operator::topics::check_partition;
use crate::types::Offset;

#[derive(Debug, clap::Args)]
pub struct Args {
    topic: String,

    /// Where to begin in each partition: start, end, an offset, a time (2027-01-02T15:04:05Z,
    /// @EPOCH_MILLIS), a date in UTC, or an age (-1h). A group's committed offsets come first
    #[arg(
        short,
        long,
        value_name = "WHERE",
        default_value = "start",
        allow_hyphen_values = true
    )]
    from: Position,

    /// Stop after this many records
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u64>,

    /// Stop at the end of the topic as it is now, rather than wait for new records
    #[arg(short = 'e', long)]
    until_end: bool,

    /// Read only these partitions
    #[arg(short, long = "partition", value_name = "N,...", value_delimiter = ',')]
    partitions: Vec<i32>,

    /// Share the topic with this group's members, and commit what is printed
    #[arg(short, long, conflicts_with = "partitions", value_parser = NonEmptyStringValueParser::new())]
    group: Option<String>,

    /// Include the records of open and aborted transactions
    #[arg(long)]
    uncommitted: bool,

    #[command(flatten)]
    layout: Layout,
}

pub async fn run(args: Args, cluster: Cluster, json: bool) -> Result<()> {
    let topic = cluster.topic(&args.topic).await?;
    for &partition in &args.partitions {
        check_partition(&topic, partition)?;
    }
    let isolation = match args.uncommitted {
        true => Isolation::ReadUncommitted,
        false => Isolation::ReadCommitted,
    };
    let partitions = match args.partitions.is_empty() {
        true => topic.partitions().collect(),
        false => args.partitions.clone(),
    };
    let list = |at, isolation| cluster.offsets_in(&topic.name, &partitions, at, isolation);
    let ends = list(Position::End, isolation).await?;
    let starts = match args.from {
        Position::End => ends.clone(),
        from => list(from, Isolation::ReadUncommitted).await?,
    };
    if let Position::Time(time) = args.from {
        output::note(format_args!("Reading from {}.", format_time(time)));
    }

    let mut reader = Reader {
        consumer: Consumer::new(cluster, &topic.name, args.group.as_deref(), starts)
            .with_isolation(isolation),
        printer: Printer::new(&topic.name, (!json).then_some(&args.layout)),
        ends: args.until_end.then_some(ends),
        positions: None,
        left: args.count.unwrap_or(u64::MAX),
    };
    // Only a group's member has anything to do before it exits.
    let interrupted = match args.group {
        Some(_) => interruption()?,
        None => CancellationToken::new(),
    };
    let read = tokio::select! {
        read = reader.run() => read,
        () = interrupted.cancelled() => Ok(()),
        () = stdout_closed() => Ok(()),
    };
    let closed = reader.consumer.close().await;
    read.and(closed.map_err(Into::into))
}

struct Reader<'a> {
    consumer: Consumer,
    printer: Printer<'a>,
    /// Where to stop in each partition, unless it follows the topic.
    ends: Option<BTreeMap<i32, Offset>>,
    /// The next offset in each assigned partition, once there is an assignment.
    positions: Option<BTreeMap<i32, Offset>>,
    /// How many more records are wanted.
    left: u64,
}

impl Reader<'_> {
    async fn run(&mut self) -> Result<()> {
        let mut failing = false;
        while self.left > 0 && !self.is_at_end() {
            let event = self.consumer.poll().await?;
            let failed_before =
                std::mem::replace(&mut failing, matches!(event, Event::Retrying(_)));
            match event {
                Event::Assigned { positions, .. } => {
                    self.positions = Some(BTreeMap::new());
                    for (partition, offset) in positions {
                        self.advance(partition, offset);
                    }
                }
                Event::Records { fetched, .. } => {
                    for fetched in fetched {
                        let next = self.print(&fetched)?;
                        // A group must not commit a record that is still in our buffer.
                        self.printer.flush()?;
                        if let Some(next) = next {
                            self.advance(fetched.partition, next);
                        }
                    }
                }
                Event::Skipped(moved) => {
                    for (partition, offset) in moved {
                        output::note(format_args!(
                            "warning: partition {partition} does not hold the next offset; going \
                             on from {offset}"
                        ));
                        self.advance(partition, offset);
                    }
                }
                Event::Retrying(_) if failed_before => {}
                Event::Retrying(kind) => {
                    output::note(format_args!("warning: a fetch failed ({kind}); retrying"));
                }
            }
        }
        Ok(())
    }

    /// Prints the records that are wanted, and returns the partition's new position if it has one.
    fn print(&mut self, fetched: &Fetched) -> Result<Option<Offset>> {
        let partition = fetched.partition;
        let end = self.end(partition);
        // The consumer fetches ahead, so an earlier fetch may have held records that were left.
        if self.left == 0 || fetched.from >= end {
            return Ok(None);
        }
        for batch in fetched.visible() {
            let base = batch.header().base_offset();
            let damaged = || format!("partition {partition} is damaged at offset {base}");
            for record in batch.records().with_context(damaged)?.iter() {
                let record = record.with_context(damaged)?;
                if record.offset < fetched.from {
                    continue;
                }
                if self.left == 0 || record.offset >= end {
                    return Ok(Some(record.offset));
                }
                self.printer.print(partition, &record)?;
                self.left -= 1;
            }
        }
        let last = fetched.batches.last();
        Ok(last.map(|batch| batch.header().next_offset()))
    }

    fn advance(&mut self, partition: i32, next: Offset) {
        self.consumer.processed(partition, next);
        self.positions
            .get_or_insert_default()
            .insert(partition, next);
    }

    fn end(&self, partition: i32) -> Offset {
        match &self.ends {
            // A partition that was added since had nothing when we began.
            Some(ends) => ends.get(&partition).copied().unwrap_or_default(),
            None => Offset::MAX,
        }
    }

    fn is_at_end(&self) -> bool {
        let reached = |(&partition, &next): (&i32, &Offset)| next >= self.end(partition);
        self.ends.is_some() && (self.positions.as_ref()).is_some_and(|at| at.iter().all(reached))
    }
}

/// Resolves when a pipe's reader has gone. A quiet topic gives no write that could tell us.
async fn stdout_closed() {
    // SAFETY: standard output stays open, on the same file, for the life of the process.
    match unsafe { AsyncFd::register_with_interest(io::stdout(), Interest::ERROR) } {
        Ok(stdout) => drop(stdout.ready(Interest::ERROR).await),
        // A file cannot be watched, and does not close.
        Err(_) => pending().await,
    }
}
