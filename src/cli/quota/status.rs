//! What is being used, who is throttled, and why.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::{amount, cells};
use crate::cli::output::{self, Table};
use crate::client::Cluster;
use crate::diagnosis::words::{listed, span};
use crate::quota::{Cause, Finding, Flow, FlowStatus, LimitStatus, Status};

#[derive(Serialize)]
struct Shown(Status);

pub async fn run(cluster: Cluster, json: bool) -> Result<()> {
    Ok(output::report(&Shown(cluster.quota_status().await?), json)?)
}

pub fn headline(limit: Option<&LimitStatus>) -> String {
    limit.map_or("The cluster has no throughput limit.\n".into(), |limit| {
        format!(
            "The cluster is limited to {} messages a second, split {} between producing and \
             consuming.\n",
            limit.messages_per_second, limit.split
        )
    })
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = &self.0;
        f.write_str(&headline(status.throughput.as_ref()))?;
        if let Some(limit) = &status.throughput {
            write!(f, "\n{}", flows(limit))?;
            for flow in &limit.flows {
                if let Some(finding) = flow.throttled {
                    writeln!(f, "\n{}", explain(flow, finding))?;
                }
            }
        }
        if !status.clients.is_empty() {
            write!(f, "\n{}", clients(status))?;
        }
        if !status.silent_nodes.is_empty() {
            let nodes = listed(status.silent_nodes.iter(), ", ");
            writeln!(
                f,
                "\nThese nodes did not answer, and are left out: {nodes}."
            )?;
        }
        Ok(())
    }
}

fn flows(limit: &LimitStatus) -> Table {
    let rate = |rate: f64| format!("{rate:.0}/s");
    let mut table = Table::new([&"FLOW", &"NODE", &"LIMIT", &"LAST 10s", &"LAST MINUTE"]);
    for it in &limit.flows {
        let [limit, recent, minute] = [it.limit, it.last_10_seconds, it.last_minute].map(rate);
        table.row([&it.flow.name(), &"all", &limit, &recent, &minute]);
        for node in it.nodes.iter().filter(|_| it.nodes.len() > 1) {
            let [share, recent] = [node.share, node.last_10_seconds].map(rate);
            table.row([&it.flow.name(), &node.node, &share, &recent, &"-"]);
        }
    }
    table
}

fn clients(status: &Status) -> Table {
    let mut table = Table::new([
        &"USER",
        &"CLIENT ID",
        &"IP",
        &"QUOTA",
        &"NODE",
        &"LIMIT",
        &"LAST 10s",
        &"THROTTLED",
    ]);
    for it in &status.clients {
        let ([user, id, ip], quota) = (cells(&it.entity), it.quota.name());
        let [limit, used] = [it.limit, it.last_10_seconds].map(|value| amount(it.quota, value));
        let throttled = if it.throttled { "yes" } else { "no" };
        table.row([&user, &id, &ip, &quota, &it.node, &limit, &used, &throttled]);
    }
    table
}

fn explain(status: &FlowStatus, finding: Finding) -> String {
    let (own, other) = match status.flow {
        Flow::Produce => ("Producing", "consuming"),
        Flow::Consume => ("Consuming", "producing"),
    };
    let reason = match finding.cause {
        Cause::LargeRecords {
            messages_per_record,
        } => format!(
            "large records. Each counted as {messages_per_record:.1} messages, so only {:.0} fit in \
             a second. Send smaller records, or raise the limit.",
            status.limit / messages_per_record
        ),
        Cause::Burst {
            peak,
            minute_average,
        } => format!(
            "a short burst. It reached {peak:.0} messages a second, while the minute's average was \
             {minute_average:.0}. Spread the traffic out, or raise the limit."
        ),
        Cause::Split { other_flow, better } => format!(
            "a split that does not fit the traffic, since {other} needed only {other_flow:.0} \
             messages a second. Try `klamm quota limit --split {better}`."
        ),
        Cause::Overload => "steady traffic over the limit, which no other split would ease. Raise \
                            the limit."
            .into(),
    };
    let ago = span(Duration::from_secs(finding.seconds_ago));
    format!("{own} was throttled {ago} ago, by {reason}")
}
