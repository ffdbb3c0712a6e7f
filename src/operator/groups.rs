//! Listing groups, and describing one with the reasons for its backlog.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Error, Result, anyhow, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::shares;
use crate::client::{self, Cluster};
use crate::diagnosis::words::{counted, listed};
use crate::diagnosis::{self, Finding, Group, Member, Process, Snapshot, TopicPartition, Watch};
use crate::types::Offset;

/// Groups that are looked up at once.
const LOOKUPS_MAX: usize = 8;

/// A Streams group has only a name and a type, and so has one that the user may only list.
#[derive(Default, Serialize)]
pub struct Summary {
    pub name: String,
    pub r#type: String,
    pub state: Option<String>,
    pub members: Option<usize>,
    pub lag: Option<u64>,
    /// The partitions that `lag` leaves out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub offline: Vec<TopicPartition>,
    #[serde(skip)]
    offsets: BTreeMap<TopicPartition, Offset>,
}

#[derive(Serialize)]
pub struct Description<'a> {
    pub name: &'a str,
    pub state: &'a str,
    pub protocol_type: &'a str,
    pub assignor: &'a str,
    pub lag: Option<u64>,
    pub lag_seconds: Option<f64>,
    pub members: &'a [Member],
    pub partitions: Vec<Row<'a>>,
    pub watched_seconds: f64,
    pub findings: Vec<Explained>,
}

#[derive(Serialize)]
pub struct Row<'a> {
    #[serde(flatten)]
    pub id: &'a TopicPartition,
    /// `None`, as the end is, while the partition is offline.
    pub start_offset: Option<Offset>,
    pub committed_offset: Option<Offset>,
    pub end_offset: Option<Offset>,
    pub lag: Option<u64>,
    pub lag_seconds: Option<f64>,
    pub owner: Option<&'a Process>,
}

#[derive(Serialize)]
pub struct Explained {
    #[serde(flatten)]
    pub finding: Finding,
    pub message: String,
    pub advice: &'static str,
}

/// For the partitions of the offsets topic that a list of the groups found `offline`.
pub fn require_whole_list(offline: &[TopicPartition]) -> Result<()> {
    ensure!(
        offline.is_empty(),
        "the list leaves out the groups whose commits are offline, in {}; see the broker's log",
        listed(offline.iter(), ", ")
    );
    Ok(())
}

/// For each name and type.
pub async fn summarise(
    cluster: &Cluster,
    groups: impl IntoIterator<Item = (String, String)>,
) -> Result<Vec<Summary>> {
    let lookups = stream::iter(groups).map(|(name, r#type)| look_up(cluster, name, r#type));
    let mut summaries: Vec<_> = lookups.buffered(LOOKUPS_MAX).try_collect().await?;

    let places = summaries.iter().flat_map(|it| it.offsets.keys());
    let topics = Vec::from_iter(BTreeSet::from_iter(places.map(|id| &*id.topic)));
    let bounds = cluster.bounds(&topics).await?;

    for summary in &mut summaries {
        for (id, &committed) in &summary.offsets {
            match bounds.get(id) {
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

async fn look_up(cluster: &Cluster, name: String, r#type: String) -> client::Result<Summary> {
    let mut summary = Summary {
        name,
        r#type,
        ..Summary::default()
    };
    let group = match cluster.describe_group(&summary.name).await {
        Err(error) if error.is_denial() => None,
        group => group?,
    };
    if let Some(group) = group {
        if group.is_share_group() {
            summary.lag = shares::lag(cluster.share_positions(&summary.name).await?.values());
        } else {
            summary.offsets = cluster.group_offsets(&summary.name).await?;
        }
        (summary.members, summary.state) = (Some(group.members.len()), Some(group.state));
    }
    Ok(summary)
}

pub async fn snapshot(cluster: &Cluster, id: &str) -> Result<Snapshot> {
    cluster.snapshot(id).await?.ok_or_else(|| unknown(id))
}

/// The group as it is once `watch` has had the readings that it asks for.
pub async fn after_watch(
    cluster: &Cluster,
    id: &str,
    first: Snapshot,
    watch: &mut Watch,
) -> Result<Snapshot> {
    if watch.pause().is_none() {
        return Ok(first);
    }
    cluster.watch(id, &first, watch).await?;
    snapshot(cluster, id).await
}

impl<'a> Description<'a> {
    pub fn new(name: &'a str, now: &'a Snapshot, watch: &Watch) -> Self {
        let owners = now.group.owners();
        let owner = |id| owners.get(id).map(|member| &member.process);
        let mut partitions = Vec::from_iter(now.partitions.iter().map(|(id, partition)| Row {
            id,
            start_offset: Some(partition.start),
            committed_offset: partition.committed,
            end_offset: Some(partition.end),
            lag: partition.lag(),
            lag_seconds: partition.lag_time(now.at).map(|age| age.as_secs_f64()),
            owner: owner(id),
        }));
        partitions.extend(now.offline.iter().map(|(id, &committed_offset)| Row {
            id,
            start_offset: None,
            committed_offset,
            end_offset: None,
            lag: None,
            lag_seconds: None,
            owner: owner(id),
        }));
        partitions.sort_by_key(|row| row.id);
        let findings = diagnosis::findings(now, watch).into_iter();
        let findings = findings.map(|finding| Explained {
            message: finding.to_string(),
            advice: finding.advice(),
            finding,
        });
        let rows = || partitions.iter();
        Self {
            name,
            state: &now.group.state,
            protocol_type: &now.group.protocol_type,
            assignor: &now.group.assignor,
            lag: rows().filter_map(|row| row.lag).reduce(u64::saturating_add),
            lag_seconds: rows().filter_map(|row| row.lag_seconds).reduce(f64::max),
            members: &now.group.members,
            partitions,
            watched_seconds: watch.elapsed().as_secs_f64(),
            findings: findings.collect(),
        }
    }
}

pub async fn require_deletable(cluster: &Cluster, ids: &[String]) -> Result<()> {
    let checks = stream::iter(ids).map(|id| async move {
        let group = cluster.describe_group(id).await?;
        require_no_members(id, &group.ok_or_else(|| unknown(id))?, "delete")
    });
    checks.buffered(LOOKUPS_MAX).try_collect().await
}

pub(super) fn unknown(id: &str) -> Error {
    anyhow!("group {id:?} does not exist; `klamm group list` shows those that do")
}

/// `action` completes "cannot ... the group".
pub(super) fn require_no_members(id: &str, group: &Group, action: &str) -> Result<()> {
    ensure!(
        group.members.is_empty(),
        "cannot {action} group {id:?} while it has {}: {}; stop them first. A static or crashed \
         member stays until its session times out",
        counted(group.members.len() as u64, "live member"),
        listed(group.members.iter().map(|member| &member.process), ", "),
    );
    Ok(())
}
