//! Describing a share group.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use super::describe::members_table;
use crate::cli::output::{self, Table, counted, or_dash};
use crate::client::{Cluster, SharePosition};
use crate::diagnosis::{Group, Member, TopicPartition};

#[derive(Serialize)]
struct Description<'a> {
    name: &'a str,
    state: &'a str,
    protocol_type: &'a str,
    lag: Option<u64>,
    members: &'a [Member],
    partitions: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    id: TopicPartition,
    #[serde(flatten)]
    position: SharePosition,
}

pub async fn describe(cluster: &Cluster, name: &str, group: &Group, json: bool) -> Result<()> {
    let positions = cluster.share_positions(name).await?;
    let description = Description {
        name,
        state: &group.state,
        protocol_type: &group.protocol_type,
        lag: lag(positions.values()),
        members: &group.members,
        partitions: (positions
            .into_iter()
            .map(|(id, position)| Row { id, position }))
        .collect(),
    };
    Ok(output::report(&description, json)?)
}

/// The sum of those that are known.
pub fn lag<'a>(positions: impl Iterator<Item = &'a SharePosition>) -> Option<u64> {
    positions
        .filter_map(|it| it.lag)
        .reduce(u64::saturating_add)
}

impl fmt::Display for Description<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut summary = Table::new([&"Share group", &self.name]);
        summary.row([&"State", &self.state]);
        summary.row([&"Members", &self.members.len()]);
        summary.row([&"Lag", &or_dash(self.lag.map(|lag| counted(lag, "record")))]);
        write!(f, "{summary}{}", members_table(self.members))?;
        if self.partitions.is_empty() {
            return Ok(());
        }
        let mut table = Table::new([&"TOPIC", &"PARTITION", &"START", &"LAG", &"HELD", &"DEAD"]);
        for Row { id, position } in &self.partitions {
            table.row([
                &id.topic,
                &id.partition,
                &position.start_offset,
                &or_dash(position.lag),
                &or_dash(position.waiting.map(|it| it.held)),
                &or_dash(position.waiting.map(|it| it.dead)),
            ]);
        }
        write!(f, "\n{table}")
    }
}
