//! How the three config APIs name a resource, and what the two that alter one have in common.

use kafka_protocol::protocol::StrBytes;

use super::items::Distinct;
use crate::broker::admin::Admin;
use crate::controller::ConfigResource;
use crate::types::{ErrorCode, Refusal};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

pub fn convert(admin: &Admin, resource_type: i8, name: &str) -> Result<ConfigResource, Refusal> {
    let own = admin.node();
    match (resource_type, name) {
        (TOPIC, name) => Ok(ConfigResource::Topic(name.to_owned())),
        (BROKER, "") => Ok(ConfigResource::Cluster),
        (BROKER, name) if name == own.to_string() => Ok(ConfigResource::Broker(own)),
        (BROKER, name) => Err(invalid(format!(
            "Unexpected broker id, expected {own} or empty string, but received {name}"
        ))),
        (other, _) => Err(invalid(format!(
            "Unsupported resource type {other}: only topics and brokers have configs."
        ))),
    }
}

/// A resource to alter, unless it was named twice.
pub fn alone<'a, T>(resource: &Distinct<'a, T>) -> Result<&'a T, Refusal> {
    resource.alone("Each resource must appear at most once.")
}

/// The value given for `key`, where one is needed.
pub fn value(key: &str, value: &Option<StrBytes>) -> Result<String, Refusal> {
    let value = value.as_ref().map(StrBytes::to_string);
    value.ok_or_else(|| invalid(format!("Null value not supported for : {key}")))
}

pub fn invalid(message: String) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}
