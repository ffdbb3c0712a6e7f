//! What is being used, who is throttled, and why.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use super::{amount, cells};
use crate::cli::output::{self, Table};
use crate::client::Cluster;
use crate::diagnosis::words::listed;
use crate::operator::quotas::reasons;
use crate::quota::{LimitStatus, Status};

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
            reasons(limit).try_for_each(|reason| writeln!(f, "\n{reason}"))?;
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
