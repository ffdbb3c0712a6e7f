//! Deleting groups.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::Args;

use crate::cli::confirm::Confirmation;
use crate::cli::outcomes;
use crate::client::Cluster;
use crate::diagnosis::words::counted;
use crate::operator::groups::require_deletable;

#[derive(Debug, Args)]
pub struct Delete {
    #[arg(required = true, value_name = "GROUP")]
    groups: Vec<String>,

    #[command(flatten)]
    confirmation: Confirmation,
}

impl Delete {
    pub async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        // A mistyped name or a live member stops the command before anything is deleted.
        let ids = Vec::from_iter(BTreeSet::from_iter(self.groups));
        require_deletable(cluster, &ids).await?;
        self.confirmation.ask(&format!(
            "delete {} ({}) and every offset committed there",
            counted(ids.len() as u64, "group"),
            ids.join(", ")
        ))?;
        let deleted = outcomes::deleted(cluster.delete_groups(&ids).await);
        outcomes::report(deleted, |id, _| format!("Deleted group {id:?}.\n"), json)
    }
}
