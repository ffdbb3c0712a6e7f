//! A group's settings.

use anyhow::Result;
use clap::Args;

use crate::cli::output::{self, Table, or_dash};
use crate::cli::{edits, key_value};
use crate::client::Cluster;

#[derive(Debug, Args)]
pub struct Config {
    /// It need not exist yet
    group: String,

    /// Set a group setting, such as klamm.retry.backoff=10s,1m. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    set: Vec<(String, String)>,

    /// Return a setting to the broker's default. May be repeated
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
}

impl Config {
    pub async fn run(self, cluster: &Cluster, json: bool) -> Result<()> {
        let id = self.group.as_str();
        let changes = edits(&self.set, &self.unset);
        if !changes.is_empty() {
            cluster.alter_group(id, &changes).await?;
            return Ok(match json {
                true => output::print_json(&serde_json::json!({ "name": id, "status": "altered" })),
                false => output::print(format_args!("Altered group {id:?}.\n")),
            }?);
        }
        let settings = cluster.group_settings(id).await?;
        if json {
            return Ok(output::print_json(&settings)?);
        }
        let mut table = Table::new([&"SETTING", &"VALUE", &"SOURCE"]);
        for setting in settings {
            let source = if setting.overridden {
                "group"
            } else {
                "default"
            };
            let value = setting.value.filter(|value| !value.is_empty());
            table.row([&setting.name, &or_dash(value), &source]);
        }
        Ok(output::print(table)?)
    }
}
