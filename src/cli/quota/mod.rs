//! `klamm quota`.

mod change;
mod status;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Subcommand;

use super::output::{self, Table, or_dash};
use crate::client::Cluster;
use crate::metadata::{EntityType, QuotaEntity, QuotaKey};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the quotas of users, client ids and addresses
    List,
    /// Set quotas for a user, a client id, both together, or an address
    Set(change::Set),
    /// Remove quotas
    Delete(change::Delete),
    /// Limit the messages a second of the whole cluster
    Limit(change::Limit),
    /// Show what is being used, who is throttled, and why
    Status,
}

pub async fn run(command: Command, cluster: Cluster, json: bool) -> Result<()> {
    match command {
        Command::List => list(cluster, json).await,
        Command::Set(set) => set.run(cluster, json).await,
        Command::Delete(delete) => delete.run(cluster, json).await,
        Command::Limit(limit) => limit.run(cluster, json).await,
        Command::Status => status::run(cluster, json).await,
    }
}

async fn list(cluster: Cluster, json: bool) -> Result<()> {
    let found = cluster.quotas().await?;
    if json {
        return Ok(output::print_json(&found)?);
    }
    let mut table = Table::new([&"USER", &"CLIENT ID", &"IP", &"QUOTA", &"LIMIT"]);
    for entry in &found {
        let [user, client_id, ip] = cells(&entry.entity);
        for (name, &value) in &entry.quotas {
            let limit = QuotaKey::named(name).map_or(value.to_string(), |key| amount(key, value));
            table.row([&user, &client_id, &ip, name, &limit]);
        }
    }
    Ok(output::print(table)?)
}

fn cells(entity: &QuotaEntity) -> [String; 3] {
    EntityType::ALL.map(|kind| or_dash(entity.shown(kind)))
}

/// A figure in a quota's unit.
fn amount(key: QuotaKey, value: f64) -> String {
    let rounded = (value * 1000.0).round() / 1000.0;
    match key {
        QuotaKey::ProducerByteRate | QuotaKey::ConsumerByteRate => {
            format!("{}/s", ByteSize(value as u64))
        }
        QuotaKey::RequestPercentage => format!("{rounded}%"),
        QuotaKey::ControllerMutationRate | QuotaKey::ConnectionCreationRate => {
            format!("{rounded}/s")
        }
    }
}
