//! IncrementalAlterConfigs, v0-1. It touches only the keys named (KIP-339). The versions differ only
//! in encoding.

use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::items::{carry_out, distinct};
use super::resource;
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::config::Operation;
use crate::controller::{ConfigChange, ConfigEdit};
use crate::types::Refusal;

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let asked = distinct(&request.resources, |each| {
        (each.resource_type, &each.resource_name)
    });
    let converted = (asked.iter()).map(|each| convert(admin, resource::alone(each)?));
    let alter = |changes| admin.alter_configs(&cx.principal, changes, request.validate_only);
    let outcomes = carry_out(converted.collect(), alter).await;

    let responses = asked.iter().zip(outcomes).map(|(asked, outcome)| {
        AlterConfigsResourceResponse::default()
            .with_resource_type(asked.item.resource_type)
            .with_resource_name(asked.item.resource_name.clone())
            .with_error_code(Refusal::code_of(&outcome))
            .with_error_message(Refusal::message_of(&outcome))
    });
    IncrementalAlterConfigsResponse::default().with_responses(responses.collect())
}

fn convert(admin: &Admin, asked: &AlterConfigsResource) -> Result<ConfigChange, Refusal> {
    Ok(ConfigChange {
        resource: resource::convert(admin, asked.resource_type, &asked.resource_name)?,
        replace: false,
        edits: asked.configs.iter().map(edit).collect::<Result<_, _>>()?,
    })
}

fn edit(config: &AlterableConfig) -> Result<ConfigEdit, Refusal> {
    let value = || resource::value(&config.name, &config.value);
    let operation = match config.config_operation {
        0 => Operation::Set(value()?),
        1 => Operation::Delete,
        2 => Operation::Append(value()?),
        3 => Operation::Subtract(value()?),
        other => {
            return Err(resource::invalid(format!(
                "Unknown operations type {other}"
            )));
        }
    };
    let key = config.name.to_string();
    Ok(ConfigEdit { key, operation })
}
