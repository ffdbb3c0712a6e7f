//! The commands that change quotas and the throughput limit.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use crate::cli::{key_value, output, user};
use crate::client::{Cluster, EntityQuotas};
use crate::config::Split;
use crate::metadata::{EntityType, QuotaEntity, QuotaKey};
use crate::operator::quotas::{parse_amount, set_limit};

#[derive(Debug, Args)]
#[group(required = true)]
struct Entity {
    /// All the connections of this user together. Without a login, that is ANONYMOUS
    #[arg(long, value_name = "NAME", conflicts_with = "default_user")]
    user: Option<String>,

    /// Each user that has no quota of its own
    #[arg(long)]
    default_user: bool,

    /// All the connections with this client id together
    #[arg(long, value_name = "ID", conflicts_with = "default_client_id")]
    client_id: Option<String>,

    /// Each client id that has no quota of its own
    #[arg(long)]
    default_client_id: bool,

    /// The connections from this address
    #[arg(long, value_name = "ADDRESS", conflicts_with = "default_ip")]
    ip: Option<IpAddr>,

    /// Each address that has no quota of its own
    #[arg(long)]
    default_ip: bool,
}

#[derive(Debug, Args)]
pub struct Set {
    #[command(flatten)]
    entity: Entity,

    /// producer_byte_rate or consumer_byte_rate (such as 10MiB), request_percentage (of one thread)
    /// or controller_mutation_rate; for an address, connection_creation_rate. Each is for a second
    /// on each node
    #[arg(value_name = "QUOTA=VALUE", required = true, value_parser = quota_and_value)]
    quotas: Vec<(QuotaKey, f64)>,
}

#[derive(Debug, Args)]
pub struct Delete {
    #[command(flatten)]
    entity: Entity,

    /// The quotas to remove [default: all]
    #[arg(value_name = "QUOTA", value_parser = quota)]
    quotas: Vec<QuotaKey>,
}

#[derive(Debug, Args)]
#[group(required = true)]
pub struct Limit {
    /// Messages a second, produced and consumed together, or "off". A record is a message for each
    /// 4 KiB that it has begun
    #[arg(value_name = "MESSAGES", value_parser = messages)]
    messages: Option<u64>,

    /// The parts for producing and consuming, from 2:8 to 8:2
    #[arg(long, value_name = "PRODUCE:CONSUME")]
    split: Option<Split>,
}

impl Entity {
    fn read(self) -> QuotaEntity {
        let ip = self.ip.map(|ip| ip.to_canonical().to_string());
        let parts = [
            (EntityType::User, self.user, self.default_user),
            (EntityType::ClientId, self.client_id, self.default_client_id),
            (EntityType::Ip, ip, self.default_ip),
        ];
        let given =
            (parts.into_iter()).filter(|(_, name, is_default)| name.is_some() || *is_default);
        QuotaEntity(
            given
                .map(|(kind, name, _)| (kind, name.map(Into::into)))
                .collect(),
        )
    }
}

impl Set {
    pub async fn run(self, cluster: Cluster, json: bool) -> Result<()> {
        if let Some(name) = &self.entity.user {
            user::check_name(name)?;
        }
        let entity = self.entity.read();
        let changes = Vec::from_iter(self.quotas.iter().map(|&(key, value)| (key, Some(value))));
        cluster.alter_quotas(&entity, &changes).await?;
        let set = (self.quotas.iter()).map(|&(key, value)| (key.name().to_owned(), value));
        let quotas = set.collect();
        Ok(match json {
            true => output::print_json(&EntityQuotas { entity, quotas }),
            false => output::print(format_args!("Set the quotas of {entity}.\n")),
        }?)
    }
}

impl Delete {
    pub async fn run(self, cluster: Cluster, json: bool) -> Result<()> {
        let (entity, all) = (self.entity.read(), cluster.quotas().await?);
        let present = all.iter().filter(|it| it.entity == entity);
        let mut keys: Vec<_> = (present.flat_map(|it| it.quotas.keys()))
            .filter_map(|name| QuotaKey::named(name))
            .collect();
        keys.retain(|key| self.quotas.is_empty() || self.quotas.contains(key));
        ensure!(
            !keys.is_empty(),
            "{entity} has no such quota; `klamm quota list` shows those that are set"
        );
        let changes = Vec::from_iter(keys.iter().map(|&key| (key, None)));
        cluster.alter_quotas(&entity, &changes).await?;
        let names = Vec::from_iter(keys.iter().map(|key| key.name())).join(", ");
        Ok(match json {
            true => output::print_json(&json!({ "entity": entity, "removed": keys })),
            false => output::print(format_args!("Removed {names} from {entity}.\n")),
        }?)
    }
}

impl Limit {
    pub async fn run(self, cluster: Cluster, json: bool) -> Result<()> {
        set_limit(&cluster, self.messages, self.split).await?;
        // The node that took the change has it by now, and is asked first.
        let limit = cluster.quota_status().await?.throughput;
        Ok(match json {
            true => output::print_json(&json!({ "throughput": limit })),
            false => output::print(super::status::headline(limit.as_ref())),
        }?)
    }
}

fn quota(text: &str) -> Result<QuotaKey, String> {
    let names = || QuotaKey::ALL.map(QuotaKey::name).join(", ");
    QuotaKey::named(text).ok_or_else(|| format!("give one of {}", names()))
}

fn quota_and_value(text: &str) -> Result<(QuotaKey, f64), String> {
    let (key, value) = key_value(text)?;
    let key = quota(&key)?;
    Ok((key, parse_amount(key, &value)?))
}

fn messages(text: &str) -> Result<u64, &'static str> {
    match text {
        "off" => Ok(0),
        _ => (text.parse().ok().filter(|it| *it > 0)).ok_or("give a whole number above 0, or off"),
    }
}
