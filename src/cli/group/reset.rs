//! Moving a group's offsets.

use std::fmt;
use std::str::FromStr;

use anyhow::Result;
use clap::{ArgGroup, Args};
use serde::Serialize;

use crate::cli::confirm::Confirmation;
use crate::cli::output::{self, Table, or_dash};
use crate::client::{Cluster, Position};
use crate::diagnosis::TopicPartition;
use crate::diagnosis::words::counted;
use crate::operator::reset::{self, Change, Target};
use crate::types::Offset;

/// Linux takes no argument of more than 128 KiB, and an offset with its topic has up to 281 bytes.
const OFFSETS_PER_OPTION: usize = 400;

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("target").required(true))]
pub struct Reset {
    group: String,

    /// start, end, an offset, a time such as 2027-01-02T15:04:05Z, or an age such as -1h
    #[arg(
        long,
        group = "target",
        value_name = "POSITION",
        allow_hyphen_values = true
    )]
    to: Option<Position>,

    /// Skip N records in each partition, or go back if N is negative
    #[arg(
        long,
        group = "target",
        value_name = "N",
        allow_negative_numbers = true
    )]
    shift: Option<i64>,

    /// Set exactly these offsets, as an undo does. An offset of none deletes the commit
    #[arg(
        long,
        group = "target",
        value_name = "TOPIC/PARTITION=OFFSET,...",
        value_delimiter = ',',
        conflicts_with_all = ["topic", "partition"]
    )]
    offsets: Vec<Exact>,

    /// Only these topics, instead of all that the group has offsets for
    #[arg(short, long, value_delimiter = ',')]
    topic: Vec<String>,

    /// Only these partitions
    #[arg(short, long, requires = "topic", value_delimiter = ',')]
    partition: Vec<i32>,

    /// Show what would change, and stop
    #[arg(short = 'n', long)]
    dry_run: bool,

    #[command(flatten)]
    confirmation: Confirmation,
}

/// A partition and its commit, if it is to have one.
#[derive(Clone, Debug, PartialEq)]
struct Exact(TopicPartition, Option<Offset>);

impl FromStr for Exact {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (place, offset) = text.split_once('=')?;
            let (topic, partition) = place.split_once('/')?;
            let offset = match offset {
                "none" => None,
                _ => Some(Offset::from_wire(offset.parse().ok()?)?),
            };
            let id = TopicPartition::new(&topic.into(), partition.parse().ok()?);
            Some(Self(id, offset))
        };
        parse().ok_or("give TOPIC/PARTITION=OFFSET, such as orders/0=1500 or orders/1=none")
    }
}

impl fmt::Display for Exact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1 {
            Some(offset) => write!(f, "{}={offset}", self.0),
            None => write!(f, "{}=none", self.0),
        }
    }
}

#[derive(Serialize)]
struct Plan<'a> {
    group: &'a str,
    partitions: &'a [Change],
    /// A command that restores the old offsets; `None` if nothing changes.
    undo: Option<String>,
    applied: bool,
}

impl Reset {
    pub async fn run(self, cluster: &Cluster, brokers: &[String], json: bool) -> Result<()> {
        let id = self.group.as_str();
        let exact = self.offsets.iter().map(|it| (it.0.clone(), it.1));
        let target = Target {
            to: self.to,
            shift: self.shift,
            exact: exact.collect(),
            topics: self.topic,
            partitions: self.partition,
        };
        let reset = reset::Reset::begin(cluster, id, target).await?;
        match reset.require_no_members() {
            Err(refusal) if self.dry_run => output::note(format_args!("warning: {refusal}")),
            is_free => is_free?,
        }

        let partitions = reset.plan().await?;
        let changes = reset.changes(&partitions);
        let mut plan = Plan {
            group: id,
            partitions: &partitions,
            undo: undo(id, &changes, brokers),
            applied: false,
        };
        if reset.is_of_share_group() && !changes.is_empty() {
            output::note(
                "warning: a reset makes a share group forget every delivery and acknowledgement, \
                 and its undo restores only the start offsets",
            );
        }
        if self.dry_run || changes.is_empty() {
            output::report(&plan, json)?;
            output::note(match changes.is_empty() {
                true => "The group is there already.",
                false => "Nothing was changed; leave out --dry-run to go ahead.",
            });
            return Ok(());
        }

        // The way back is shown first, in case the command fails halfway. Under --json it goes to
        // standard error, which leaves the output to the result.
        match json {
            true => output::note(plan.to_string().trim_end()),
            false => output::print(&plan)?,
        }
        let count = counted(changes.len() as u64, "offset");
        self.confirmation.ask(&match reset.creates_group() {
            false => format!("change {count} of group {id:?}"),
            true => format!("create group {id:?} with {count}"),
        })?;
        reset.apply(&changes).await?;
        plan.applied = true;
        match json {
            true => output::print_json(&plan)?,
            false => output::print(format_args!("Changed {count}.\n"))?,
        }
        Ok(())
    }
}

fn undo(group: &str, changes: &[&Change], brokers: &[String]) -> Option<String> {
    let old = changes
        .iter()
        .map(|c| Exact(c.id.clone(), c.old_offset).to_string());
    let old = Vec::from_iter(old);
    let option = |some: &[String]| format!("--offsets={} ", shell_word(&some.join(",")));
    let offsets = String::from_iter(old.chunks(OFFSETS_PER_OPTION).map(option));
    let options_end = if group.starts_with('-') { "-- " } else { "" };
    (!changes.is_empty()).then(|| {
        format!(
            "klamm group reset --brokers={} {offsets}{options_end}{}",
            shell_word(&brokers.join(",")),
            shell_word(group)
        )
    })
}

/// Any client may name a group, and the undo command is meant to be pasted.
fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-/=,:".contains(c);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

impl fmt::Display for Plan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new([
            &"TOPIC",
            &"PARTITION",
            &"OLD",
            &"NEW",
            &"NEW-LAG",
            &"EFFECT",
        ]);
        for change in self.partitions {
            let effect = match (change.old_offset, change.new_offset) {
                (old, new) if old == new => "unchanged".to_owned(),
                (Some(old), Some(new)) if new < old => format!("rereads {}", old.since(new)),
                (Some(old), Some(new)) => format!("skips {}", new.since(old)),
                (None, _) => "first commit".to_owned(),
                (_, None) => "commit deleted".to_owned(),
            };
            table.row([
                &change.id.topic,
                &change.id.partition,
                &or_dash(change.old_offset),
                &or_dash(change.new_offset),
                &or_dash(change.new_lag),
                &effect,
            ]);
        }
        table.fmt(f)?;
        (self.undo.iter()).try_for_each(|undo| writeln!(f, "\nTo undo:\n  {undo}\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_offsets_read_back_as_they_are_written() {
        for text in ["orders/0=15", "a.b-c/12=none"] {
            assert_eq!(text.parse::<Exact>().unwrap().to_string(), text);
        }
        for text in ["", "orders=1", "orders/0", "orders/x=1", "orders/0=-1"] {
            assert!(text.parse::<Exact>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_undo_command_is_safe_to_paste() {
        let change = Change {
            id: TopicPartition::new(&"t".into(), 1),
            old_offset: None,
            new_offset: Some(Offset(4)),
            new_lag: Some(0),
        };
        assert_eq!(
            undo("-it's $(x)", &[&change], &["[::1]:9092".into()]).unwrap(),
            r"klamm group reset --brokers='[::1]:9092' --offsets=t/1=none -- '-it'\''s $(x)'"
        );
        assert_eq!(undo("g", &[], &[]), None);
    }

    #[test]
    fn no_argument_of_a_long_undo_is_too_long_for_linux() {
        let change = Change {
            id: TopicPartition::new(&"t".repeat(249).into(), i32::MAX),
            old_offset: Some(Offset::MAX),
            new_offset: None,
            new_lag: None,
        };
        let undo = undo("g", &[&change; 1000], &[]).unwrap();
        assert_eq!(undo.matches('/').count(), 1000);
        assert!(undo.split(' ').all(|word| word.len() < 128 << 10));
    }
}
