//! Listing groups.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use crate::cli::output::{self, Table, or_dash};
use crate::client::{self, Cluster, GroupList};
use crate::diagnosis::words::listed;
use crate::diagnosis::{self, TopicPartition};
use crate::types::Offset;

/// Groups that are looked up at once.
const LOOKUPS_MAX: usize = 8;

#[derive(Debug, Args)]
pub struct List {
    /// Print only the names, one to a line
    #[arg(short = 'q', long)]
    names: bool,
}

/// A Streams group has only a name and a type.
#[derive(Serialize)]
struct Summary {
    name: String,
    r#type: String,
    state: Option<String>,
    members: Option<usize>,
    lag: Option<u64>,
    /// The partitions that `lag` leaves out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    offline: Vec<TopicPartition>,
    #[serde(skip)]
    offsets: BTreeMap<TopicPartition, Offset>,
}

impl List {
    pub async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        let GroupList {
            types: groups,
            offline,
        } = cluster.list_groups().await?;
        let names = groups.keys();
        match (self.names, json) {
            (true, true) => output::print_json(&Vec::from_iter(names))?,
            (true, false) => {
                let lines = names.map(|name| format!("{}\n", output::printable(name)));
                output::print(String::from_iter(lines))?;
            }
            (false, true) => output::print_json(&summarise(cluster, groups).await?)?,
            (false, false) => {
                let mut table = Table::new([&"GROUP", &"TYPE", &"STATE", &"MEMBERS", &"LAG"]);
                let groups = summarise(cluster, groups).await?;
                for group in &groups {
                    table.row([
                        &group.name,
                        &group.r#type,
                        &or_dash(group.state.as_ref()),
                        &or_dash(group.members),
                        &or_dash(group.lag),
                    ]);
                }
                output::print(table)?;
                for group in groups.iter().filter(|group| !group.offline.is_empty()) {
                    output::note(format_args!(
                        "warning: the lag of {:?} leaves out what is offline: {}",
                        group.name,
                        listed(group.offline.iter(), ", ")
                    ));
                }
            }
        }
        ensure!(
            offline.is_empty(),
            "the list leaves out the groups whose commits are offline, in {}; see the broker's log",
            listed(offline.iter(), ", ")
        );
        Ok(())
    }
}

async fn summarise(cluster: &Cluster, groups: BTreeMap<String, String>) -> Result<Vec<Summary>> {
    let lookups = groups.into_iter().map(async |(name, r#type)| {
        let group = cluster.describe_group(&name).await?;
        let (mut offsets, mut lag) = (BTreeMap::new(), None);
        match &group {
            Some(group) if group.is_share_group() => {
                lag = super::share::lag(cluster.share_positions(&name).await?.values());
            }
            Some(_) => offsets = cluster.group_offsets(&name).await?,
            None => {}
        }
        client::Result::Ok(Summary {
            name,
            r#type,
            members: group.as_ref().map(|group| group.members.len()),
            state: group.map(|group| group.state),
            lag,
            offline: Vec::new(),
            offsets,
        })
    });
    let mut summaries: Vec<_> = stream::iter(lookups)
        .buffered(LOOKUPS_MAX)
        .try_collect()
        .await?;

    let mut bounds = BTreeMap::<Arc<str>, _>::new();
    for summary in &mut summaries {
        for (id, &committed) in &summary.offsets {
            let bounds = match bounds.entry(id.topic.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(match cluster.bounds(&id.topic).await {
                    Err(client::Error::UnknownTopic(_)) => Vec::new(),
                    bounds => bounds?,
                }),
            };
            match bounds.get(id.partition as usize) {
                Some(&Some((start, end))) => {
                    let lag = diagnosis::lag(committed, start, end);
                    summary.lag = Some(summary.lag.unwrap_or(0).saturating_add(lag));
                }
                Some(None) => summary.offline.push(id.clone()),
                None => {}
            }
        }
    }
    Ok(summaries)
}
