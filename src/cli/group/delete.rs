//! Deleting groups.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::cli::confirm::Confirmation;
use crate::cli::output;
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
        for id in &ids {
            require_deletable(cluster, id).await?;
        }
        self.confirmation.ask(&format!(
            "delete {} ({}) and every offset committed there",
            counted(ids.len() as u64, "group"),
            ids.join(", ")
        ))?;
        let mut deleted = Vec::new();
        for id in &ids {
            cluster.delete_group(id).await?;
            deleted.push(json!({ "name": id, "status": "deleted" }));
            if !json {
                output::print(format_args!("Deleted group {id:?}.\n"))?;
            }
        }
        if json {
            output::print_json(&deleted)?;
        }
        Ok(())
    }
}
