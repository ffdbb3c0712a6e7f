//! How the config APIs name a resource, and what the two that alter one have in common.

use kafka_protocol::protocol::StrBytes;

use super::items::{carry_out, distinct};
use super::placement;
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::controller::{ConfigChange, ConfigEdit, ConfigResource};
use crate::coordinator::group::NAME_BYTES_MAX;
use crate::protocol::PLACEMENT;
use crate::types::{ErrorCode, Refusal};

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const BROKER_LOGGER: i8 = 8;
pub const CLIENT_METRICS: i8 = 16;
pub const GROUP: i8 = 32;

/// One resource of a request that alters configs.
pub struct Alteration<'a> {
    pub resource_type: i8,
    pub name: &'a StrBytes,
    pub edits: Result<Vec<ConfigEdit>, Refusal>,
}

pub fn convert(admin: &Admin, resource_type: i8, name: &str) -> Result<ConfigResource, Refusal> {
    let own = admin.node();
    match (resource_type, name) {
        (TOPIC, name) => Ok(ConfigResource::Topic(name.to_owned())),
        (BROKER, "") => Ok(ConfigResource::Cluster),
        (BROKER, name) if name == own.to_string() => Ok(ConfigResource::Broker(own)),
        (BROKER, name) => Err(invalid(format!(
            "Unexpected broker id, expected {own} or empty string, but received {name}"
        ))),
        (GROUP, name) if (1..=NAME_BYTES_MAX).contains(&name.len()) => {
            Ok(ConfigResource::Group(name.to_owned()))
        }
        (GROUP, _) => Err(invalid(format!(
            "A group's id has 1 to {NAME_BYTES_MAX} bytes."
        ))),
        (other, _) => Err(invalid(format!(
            "Unsupported resource type {other}: only topics, groups and brokers have configs."
        ))),
    }
}

/// Carries out the alterations, each on top of its resource's overrides unless it is to `replace`
/// them. Gives the type, name and outcome of each resource.
pub async fn alter(
    admin: &Admin,
    cx: &Context,
    alterations: Vec<Alteration<'_>>,
    replace: bool,
    validate_only: bool,
) -> Vec<(i8, StrBytes, Result<(), Refusal>)> {
    let asked = distinct(&alterations, |each| (each.resource_type, each.name));
    let changes = asked.iter().map(|each| {
        let each = each.alone("Each resource must appear at most once.")?;
        Ok(ConfigChange {
            resource: convert(admin, each.resource_type, each.name)?,
            replace,
            edits: each.edits.clone()?,
        })
    });
    let alter = |changes| admin.alter_configs(&cx.principal, changes, validate_only);
    let mut outcomes = carry_out(changes.collect(), alter).await;
    for (each, outcome) in asked.iter().zip(&mut outcomes) {
        if let (PLACEMENT, false, Ok(edits)) =
            (each.item.resource_type, each.repeated, &each.item.edits)
        {
            *outcome = placement::alter(admin, cx, each.item.name, edits, validate_only).await;
        }
    }
    (asked.iter().zip(outcomes))
        .map(|(each, outcome)| (each.item.resource_type, each.item.name.clone(), outcome))
        .collect()
}

/// The value given for `key`, where one is needed.
pub fn value(key: &str, value: &Option<StrBytes>) -> Result<String, Refusal> {
    let value = value.as_ref().map(StrBytes::to_string);
    value.ok_or_else(|| invalid(format!("Null value not supported for : {key}")))
}

pub fn invalid(message: String) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}
