//! Showing the moves between nodes, and draining a node.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use clap::Args;
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::cli::confirm::Confirmation;
use crate::cli::output::{self, Table, commas, counted, or_dash};
use crate::cli::placement::arrange;
use crate::client::{Cluster, Listed};
use crate::controller::{Copying, Order, Outlook};
use crate::operator::placement::{outlook, summary};
use crate::types::NodeId;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Args)]
pub struct Moves {
    /// Show the progress until no move is under way or planned. Fails if some cannot end
    #[arg(short, long)]
    wait: bool,
}

#[derive(Debug, Args)]
pub struct Drain {
    /// The node's id
    node: i32,

    /// Return at once. The drain goes on either way
    #[arg(long)]
    no_wait: bool,

    /// Let the node have replicas again
    #[arg(long, conflicts_with = "no_wait")]
    cancel: bool,

    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(Serialize)]
struct Progress {
    #[serde(flatten)]
    outlook: Outlook,
    /// For each of the outlook's copies.
    sizes: Vec<Size>,
}

#[derive(Serialize)]
struct Size {
    copied_bytes: u64,
    total_bytes: u64,
}

impl Moves {
    pub async fn run(self, cluster: Cluster, json: bool) -> Result<()> {
        let progress = follow(&cluster, |it| !self.wait || it.is_at_rest()).await?;
        let outlook = &progress.outlook;
        if self.wait && outlook.stalled > 0 {
            bail!(
                "{} cannot end for now:\n  {}",
                counted(outlook.stalled as u64, "move"),
                outlook.reasons.join("\n  ")
            );
        }
        Ok(output::report(&progress, json)?)
    }
}

impl Drain {
    pub async fn run(self, cluster: Cluster, json: bool) -> Result<()> {
        let node = NodeId(self.node);
        let (order, action) = match self.cancel {
            true => (Order::CancelDrain(node), "cancel the drain of"),
            false => (Order::Drain(node), "drain"),
        };
        let action = format!("{action} node {node}");
        arrange(&cluster, order, self.confirmation, &action).await?;
        let (status, text) = if self.cancel {
            ("cancelled", "takes replicas again".into())
        } else if self.no_wait {
            let text = "is draining. `klamm cluster moves` shows the progress";
            ("draining", text.into())
        } else {
            await_drain(node, &cluster).await?;
            let text = format!("is empty. Stop it, and run `klamm cluster remove {node}`");
            ("drained", text)
        };
        match json {
            true => output::print_json(&json!({ "node": node, "status": status }))?,
            false => output::print(format_args!("Node {node} {text}.\n"))?,
        }
        Ok(())
    }
}

async fn await_drain(node: NodeId, cluster: &Cluster) -> Result<()> {
    let is_over = |outlook: &Outlook| {
        let drain = outlook.draining.iter().find(|it| it.node == node);
        // A node that is down may be the one that the rest are waiting for.
        drain.is_none_or(|it| it.replicas == 0 || it.replicas == it.staying && !outlook.is_paused)
    };
    let draining = follow(cluster, is_over).await?.outlook.draining;
    let drain = draining.into_iter().find(|it| it.node == node);
    let drain = drain.with_context(|| format!("node {node} is no longer being drained"))?;
    if drain.replicas > 0 {
        bail!(
            "node {node} still has {}, which will leave once they can:\n  {}",
            counted(drain.replicas as u64, "replica"),
            drain.reasons.join("\n  ")
        );
    }
    Ok(())
}

/// Writes a line whenever the progress changes, until it `is_over`.
async fn follow(cluster: &Cluster, is_over: impl Fn(&Outlook) -> bool) -> Result<Progress> {
    let mut shown = String::new();
    loop {
        let progress = Progress::read(cluster).await?;
        if is_over(&progress.outlook) {
            return Ok(progress);
        }
        let line = progress.lines().join(" ");
        if line != shown {
            output::note(&line);
            shown = line;
        }
        sleep(POLL_INTERVAL).await;
    }
}

impl Progress {
    async fn read(cluster: &Cluster) -> Result<Self> {
        let outlook = outlook(cluster).await?;
        let (_, mut nodes) = cluster.retrying(|| cluster.nodes()).await?;
        nodes.retain(|it| !it.is_fenced && !outlook.copies.is_empty());
        // A node that fails meanwhile only leaves its figures out.
        let ask = async |node: &Listed| {
            let partitions = outlook.copies.iter().map(|it| (&*it.topic, it.partition));
            let sizes = timeout(
                2 * POLL_INTERVAL,
                cluster.replica_sizes(&node.address, partitions),
            );
            Some((NodeId(node.id), sizes.await.ok()?.ok()?))
        };
        let answers = join_all(nodes.iter().map(ask)).await;
        let held: HashMap<_, _> = answers.into_iter().flatten().collect();
        let size = |copy: &Copying| {
            let partition = (copy.topic.clone(), copy.partition);
            let on = |node: &NodeId| held.get(node)?.get(&partition).copied();
            let whole = copy.leader.as_ref().and_then(on).unwrap_or(0);
            Size {
                copied_bytes: copy
                    .adding
                    .iter()
                    .filter_map(on)
                    .map(|it| it.min(whole))
                    .sum(),
                total_bytes: whole * copy.adding.len() as u64,
            }
        };
        let sizes = outlook.copies.iter().map(size).collect();
        Ok(Self { outlook, sizes })
    }

    fn lines(&self) -> Vec<String> {
        let Self { outlook, sizes } = self;
        let mut lines = vec![format!("{}.", summary(outlook))];
        if !sizes.is_empty() {
            // A move that ends leaves the list, so a sum of what is copied would keep falling back.
            let left = sizes.iter().map(|it| it.total_bytes - it.copied_bytes);
            let left = ByteSize(left.sum());
            let rate = ByteSize(outlook.copy_bytes_per_second);
            lines.push(format!(
                "Those under way have {left} left to copy, at up to {rate}/s for each node."
            ));
        }
        for drain in &outlook.draining {
            let left = counted(drain.replicas as u64, "replica");
            lines.push(format!(
                "Node {} is draining, with {left} left.",
                drain.node
            ));
        }
        lines.extend((outlook.lost.iter()).map(|node| format!("Node {node} counts as lost.")));
        if !outlook.balances {
            lines.push("Balancing is off.".into());
        } else if outlook.is_paused {
            lines.push("Balancing waits for a node that is down.".into());
        }
        lines
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (copied, total) = (ByteSize(self.copied_bytes), ByteSize(self.total_bytes));
        write!(f, "{copied} of {total}")
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.sizes.is_empty() {
            let mut table =
                Table::new([&"PARTITION", &"LEADER", &"ADDING", &"REMOVING", &"COPIED"]);
            let nodes = |nodes: &[NodeId]| or_dash((!nodes.is_empty()).then(|| commas(nodes)));
            for (copy, size) in self.outlook.copies.iter().zip(&self.sizes) {
                table.row([
                    &format_args!("{}-{}", copy.topic, copy.partition),
                    &or_dash(copy.leader),
                    &nodes(&copy.adding),
                    &nodes(&copy.removing),
                    size,
                ]);
            }
            writeln!(f, "{table}")?;
        }
        let of_drains = self.outlook.draining.iter().flat_map(|it| &it.reasons);
        let reasons = self.outlook.reasons.iter().chain(of_drains);
        (self.lines().iter().chain(reasons)).try_for_each(|line| writeln!(f, "{line}"))
    }
}
