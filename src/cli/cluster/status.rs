//! `klamm cluster status`.

use std::fmt;

use anyhow::Result;

use crate::cli::output::{self, Table, counted, or_dash};
use crate::client::Cluster;
use crate::operator::health::{self, Status};

pub async fn run(cluster: Cluster, json: bool) -> Result<()> {
    Ok(output::report(
        &health::status(&cluster, |_| None).await?,
        json,
    )?)
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new([
            &"NODE", &"ADDRESS", &"RACK", &"STATE", &"ROLE", &"LEADS", &"IN SYNC",
        ]);
        for node in &self.nodes {
            let role = node.votes.map(|votes| match votes {
                true if self.controller == Some(node.id) => "controller",
                true => "voter",
                false => "learner",
            });
            table.row([
                &node.id,
                &node.address,
                &or_dash(node.rack.as_ref()),
                &match (node.up, node.draining, node.lost) {
                    (true, false, _) => "up",
                    (true, true, _) => "draining",
                    (false, _, false) => "down",
                    (false, _, true) => "lost",
                },
                &or_dash(role),
                &node.leads,
                &format_args!("{}/{}", node.in_sync, node.replicas),
            ]);
        }
        let failures = counted(self.failures_tolerated as u64, "failure");
        writeln!(
            f,
            "{table}\nCluster {} can take {failures}.",
            self.cluster_id
        )?;
        (self.moves.iter()).try_for_each(|moves| writeln!(f, "{moves}."))?;
        (self.warnings.iter()).try_for_each(|warning| writeln!(f, "Warning: {warning}"))
    }
}
