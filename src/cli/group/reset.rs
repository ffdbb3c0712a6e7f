//! Moving a group's offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use kafka_protocol::messages::OffsetCommitRequest;
use serde::Serialize;

use super::{require_no_members, unknown};
use crate::cli::confirm::Confirmation;
use crate::cli::output::{self, Table, or_dash};
use crate::client::{Cluster, Isolation, Position, commit_request, wire_name};
use crate::diagnosis::words::counted;
use crate::diagnosis::{self, Group, TopicPartition};
use crate::types::Offset;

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
struct Change {
    #[serde(flatten)]
    id: TopicPartition,
    old_offset: Option<Offset>,
    new_offset: Option<Offset>,
    new_lag: Option<u64>,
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
        let group = cluster.describe_group(id).await?;
        let names_topics = !self.topic.is_empty() || !self.offsets.is_empty();
        ensure!(group.is_some() || names_topics, unknown(id));
        let is_free = group
            .as_ref()
            .map_or(Ok(()), |it| require_no_members(id, it, "reset"));
        match is_free {
            Err(refusal) if self.dry_run => output::note(format_args!("warning: {refusal}")),
            is_free => is_free?,
        }

        let shares = group.as_ref().is_some_and(Group::is_share_group);
        let partitions = self.plan(cluster, shares).await?;
        // At the same start, a share group still forgets what it has finished beyond it.
        let is_change =
            |c: &&Change| c.old_offset != c.new_offset || (shares && c.new_lag > Some(0));
        let changes = Vec::from_iter(partitions.iter().filter(is_change));
        let mut plan = Plan {
            group: id,
            partitions: &partitions,
            undo: undo(id, &changes, brokers),
            applied: false,
        };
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
        self.confirmation.ask(&match group {
            Some(_) => format!("change {count} of group {id:?}"),
            None => format!("create group {id:?} with {count}"),
        })?;
        if let Err(error) = apply(cluster, id, shares, &changes).await {
            // The coordinator refuses if someone has joined since.
            if let Ok(Some(group)) = cluster.describe_group(id).await {
                require_no_members(id, &group, "reset")?;
            }
            return Err(error);
        }
        plan.applied = true;
        match json {
            true => output::print_json(&plan)?,
            false => output::print(format_args!("Changed {count}.\n"))?,
        }
        Ok(())
    }

    async fn plan(&self, cluster: &Cluster, shares: bool) -> Result<Vec<Change>> {
        let committed = match shares {
            true => (cluster.share_positions(&self.group).await?.into_iter())
                .map(|(id, position)| (id, position.start_offset))
                .collect(),
            false => cluster.group_offsets(&self.group).await?,
        };
        let exact = BTreeMap::from_iter(self.offsets.iter().map(|exact| (&exact.0, exact.1)));
        let named = self.topic.iter().map(|topic| Arc::from(topic.as_str()));
        let mut topics = BTreeSet::from_iter(named.chain(exact.keys().map(|id| id.topic.clone())));
        if topics.is_empty() {
            topics.extend(committed.keys().map(|id| id.topic.clone()));
        }

        let mut changes = Vec::new();
        for topic in &topics {
            let all = cluster
                .retrying(|| cluster.topic(topic))
                .await?
                .partitions();
            let given = exact
                .keys()
                .filter(|id| id.topic == *topic)
                .map(|id| &id.partition);
            let chosen = BTreeSet::from_iter(self.partition.iter().chain(given).copied());
            for &partition in &chosen {
                ensure!(
                    (partition as usize) < all.len(),
                    "topic {topic:?} has no partition {partition}; it has {}, counted from 0",
                    all.len()
                );
            }
            let chosen = Vec::from_iter(all.filter(|it| chosen.is_empty() || chosen.contains(it)));
            let list = |at| cluster.offsets_in(topic, &chosen, at, Isolation::ReadUncommitted);
            let (starts, ends) = (list(Position::Start).await?, list(Position::End).await?);
            let targets = match self.to {
                Some(position) => list(position).await?,
                None => BTreeMap::new(),
            };
            for partition in chosen {
                let (start, end) = (starts[&partition], ends[&partition]);
                let id = TopicPartition::new(topic, partition);
                let old_offset = committed.get(&id).copied();
                let new_offset = match (self.shift, exact.get(&id)) {
                    (Some(by), _) => old_offset.map(|old| shifted(old, by, start, end)),
                    (_, Some(&offset)) => offset,
                    _ => targets.get(&partition).copied().or(old_offset),
                };
                changes.push(Change {
                    id,
                    old_offset,
                    new_offset,
                    new_lag: new_offset.map(|new| diagnosis::lag(new, start, end)),
                });
            }
        }
        ensure!(
            !exact.is_empty() || changes.iter().any(|change| change.new_offset.is_some()),
            "group {:?} has no offsets to move; give it some with --topic and --to",
            self.group
        );
        Ok(changes)
    }
}

/// Stays within what the partition holds.
fn shifted(old: Offset, by: i64, start: Offset, end: Offset) -> Offset {
    Offset(old.0.saturating_add_signed(by)).min(end).max(start)
}

async fn apply(cluster: &Cluster, group: &str, shares: bool, changes: &[&Change]) -> Result<()> {
    if shares {
        let starts = Vec::from_iter(changes.iter().map(|it| (&it.id, it.new_offset)));
        return Ok(cluster.reset_share_group(group, &starts).await?);
    }
    let topics = || changes.chunk_by(|a, b| a.id.topic == b.id.topic);
    // In one request, so that a consumer that joins meanwhile finds all of it or none.
    let mut request = OffsetCommitRequest::default().with_group_id(wire_name(group));
    for changes in topics() {
        let offsets = changes
            .iter()
            .filter_map(|c| Some((c.id.partition, c.new_offset?)));
        request
            .topics
            .extend(commit_request(group, &changes[0].id.topic, offsets).topics);
    }
    request.topics.retain(|topic| !topic.partitions.is_empty());
    if !request.topics.is_empty() {
        cluster.commit(&request).await?;
    }
    for changes in topics() {
        let deleted = changes.iter().filter(|change| change.new_offset.is_none());
        let deleted = Vec::from_iter(deleted.map(|change| change.id.partition));
        if !deleted.is_empty() {
            cluster
                .delete_offsets(group, &changes[0].id.topic, &deleted)
                .await?;
        }
    }
    Ok(())
}

fn undo(group: &str, changes: &[&Change], brokers: &[String]) -> Option<String> {
    let old = changes
        .iter()
        .map(|c| Exact(c.id.clone(), c.old_offset).to_string());
    let offsets = Vec::from_iter(old).join(",");
    let options_end = if group.starts_with('-') { "-- " } else { "" };
    (!changes.is_empty()).then(|| {
        format!(
            "klamm group reset --brokers={} --offsets={} {options_end}{}",
            shell_word(&brokers.join(",")),
            shell_word(&offsets),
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
    fn a_shift_stops_at_the_ends_of_the_log() {
        for (by, want) in [(3, 18), (-3, 12), (6, 20), (i64::MAX, 20), (i64::MIN, 10)] {
            assert_eq!(
                shifted(Offset(15), by, Offset(10), Offset(20)),
                Offset(want)
            );
        }
    }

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
}
