//! Describing a group, and explaining its backlog.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use crate::cli::output::{self, Table, or_dash};
use crate::client::Cluster;
use crate::diagnosis::words::{counted, span};
use crate::diagnosis::{Member, Watch};
use crate::operator::groups::{self, Description};
use crate::operator::shares;
use crate::types::parse_duration;

#[derive(Debug, Args)]
pub struct Describe {
    group: String,

    /// How long to watch a backlog that is older than this. It should hold two of the group's
    /// commits. With 0s, skip the findings that take time to see
    #[arg(short, long, default_value = "12s", value_name = "TIME", value_parser = window)]
    window: Duration,
}

fn window(text: &str) -> Result<Duration, &'static str> {
    let window = parse_duration(text);
    (window.filter(|&window| window <= Duration::from_hours(1)))
        .ok_or("give a time of up to an hour, such as 30s or 2m")
}

impl Describe {
    pub async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        let id = &self.group;
        let first = groups::snapshot(cluster, id).await?;
        if first.group.is_share_group() {
            let description = shares::describe(cluster, id, &first.group).await?;
            return Ok(output::report(&description, json)?);
        }
        let mut watch = Watch::new(&first, self.window);
        if !json && watch.pause().is_some() && watch.length() > Duration::from_secs(1) {
            let length = span(watch.length());
            output::note(format_args!("Watching the backlog for up to {length}..."));
        }
        let now = groups::after_watch(cluster, id, first, &mut watch).await?;
        Ok(output::report(&Description::new(id, &now, &watch), json)?)
    }
}

impl fmt::Display for Description<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let age = |seconds: Option<f64>| seconds.map(|s| span(Duration::from_secs_f64(s)));
        let mut summary = Table::new([&"Group", &self.name]);
        summary.row([&"State", &self.state]);
        summary.row([&"Members", &self.members.len()]);
        if !self.assignor.is_empty() {
            summary.row([&"Assignor", &self.assignor]);
        }
        let is_partial = self.partitions.iter().any(|row| row.end_offset.is_none());
        let lag = match (self.lag, age(self.lag_seconds)) {
            (None, _) if is_partial => "unknown".to_owned(),
            (Some(lag), _) if is_partial => format!("at least {}", counted(lag, "record")),
            (None, _) => "unknown, as nothing is committed".to_owned(),
            (Some(lag @ 1..), Some(age)) => {
                format!("{}, the oldest {age} old", counted(lag, "record"))
            }
            (Some(lag), _) => counted(lag, "record"),
        };
        summary.row([&"Lag", &lag]);
        summary.fmt(f)?;

        members_table(self.members).fmt(f)?;

        if !self.partitions.is_empty() {
            let mut table = Table::new([
                &"TOPIC",
                &"PARTITION",
                &"COMMITTED",
                &"END",
                &"LAG",
                &"LAG-SECONDS",
                &"CLIENT",
                &"HOST",
            ]);
            for row in &self.partitions {
                table.row([
                    &row.id.topic,
                    &row.id.partition,
                    &or_dash(row.committed_offset),
                    &or_dash(row.end_offset),
                    &or_dash(row.lag),
                    &or_dash(row.lag_seconds.map(|seconds| seconds as u64)),
                    &or_dash(row.owner.map(|owner| &owner.client_id)),
                    &or_dash(row.owner.map(|owner| &owner.host)),
                ]);
            }
            write!(f, "\n{table}")?;
        }

        if self.findings.is_empty() {
            return writeln!(f, "\nNo findings.");
        }
        writeln!(f, "\nFindings")?;
        (self.findings.iter()).try_for_each(|it| writeln!(f, "- {}\n  {}", it.message, it.advice))
    }
}

/// With an empty line before it, or nothing if there are none.
pub fn members_table(members: &[Member]) -> String {
    if members.is_empty() {
        return String::new();
    }
    let mut table = Table::new([&"MEMBER", &"INSTANCE", &"CLIENT", &"HOST", &"PARTITIONS"]);
    for member in members {
        let process = &member.process;
        table.row([
            &process.member_id,
            &or_dash(process.instance_id.as_ref()),
            &process.client_id,
            &process.host,
            &or_dash(share(member)),
        ]);
    }
    format!("\n{table}")
}

/// A member's partitions, as in `orders/0,1,2 refunds/4`.
fn share(member: &Member) -> Option<String> {
    let mut topics = BTreeMap::<&str, Vec<String>>::new();
    for id in &member.partitions {
        topics
            .entry(&id.topic)
            .or_default()
            .push(id.partition.to_string());
    }
    let topics = topics
        .iter()
        .map(|(topic, partitions)| format!("{topic}/{}", partitions.join(",")));
    (!member.partitions.is_empty()).then(|| Vec::from_iter(topics).join(" "))
}
