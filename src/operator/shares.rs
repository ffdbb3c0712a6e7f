//! Describing a share group, and giving it its dead letters back.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::groups::unknown;
use crate::client::{Cluster, SharePosition};
use crate::diagnosis::{Group, Member, TopicPartition};
use crate::protocol::share_tags::{Cursor, Redrive, Redriven};

#[derive(Serialize)]
pub struct Description<'a> {
    pub name: &'a str,
    pub state: &'a str,
    pub protocol_type: &'a str,
    pub lag: Option<u64>,
    pub members: &'a [Member],
    pub partitions: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub id: TopicPartition,
    #[serde(flatten)]
    pub position: SharePosition,
}

pub async fn describe<'a>(
    cluster: &Cluster,
    name: &'a str,
    group: &'a Group,
) -> Result<Description<'a>> {
    let positions = cluster.share_positions(name).await?;
    Ok(Description {
        name,
        state: &group.state,
        protocol_type: &group.protocol_type,
        lag: lag(positions.values()),
        members: &group.members,
        partitions: (positions
            .into_iter()
            .map(|(id, position)| Row { id, position }))
        .collect(),
    })
}

/// The sum of those that are known.
pub(super) fn lag<'a>(positions: impl Iterator<Item = &'a SharePosition>) -> Option<u64> {
    positions
        .filter_map(|it| it.lag)
        .reduce(u64::saturating_add)
}

/// Says what is wrong with a redrive, before anybody is asked about it.
pub async fn check_redrive(cluster: &Cluster, id: &str, topics: &[String]) -> Result<()> {
    let group = cluster.describe_group(id).await?;
    ensure!(
        group.ok_or_else(|| unknown(id))?.is_share_group(),
        "group {id:?} is not a share group, and only those have dead letters"
    );
    for topic in topics {
        cluster.retrying(|| cluster.topic(topic)).await?;
    }
    Ok(())
}

/// Of the records of `topics`, or of all if there are none.
pub async fn redrive(
    cluster: &Cluster,
    id: &str,
    topics: &[String],
    dry_run: bool,
) -> Result<Redriven> {
    let (mut total, mut next) = (Redriven::default(), Some(Cursor::default()));
    while let Some(from) = next {
        let topics = topics.to_vec();
        let step = Redrive {
            topics,
            dry_run,
            from,
        };
        let redriven = cluster.redrive(id, &step).await?;
        total.include(redriven);
        next = redriven.next;
    }
    Ok(total)
}
