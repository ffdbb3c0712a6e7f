//! AlterConfigs, v0-2. It replaces all of a resource's overrides. The versions differ only in
//! encoding and throttling.

use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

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
    request: AlterConfigsRequest,
) -> AlterConfigsResponse {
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
    AlterConfigsResponse::default().with_responses(responses.collect())
}

fn convert(admin: &Admin, asked: &AlterConfigsResource) -> Result<ConfigChange, Refusal> {
    Ok(ConfigChange {
        resource: resource::convert(admin, asked.resource_type, &asked.resource_name)?,
        replace: true,
        edits: asked.configs.iter().map(edit).collect::<Result<_, _>>()?,
    })
}

fn edit(config: &AlterableConfig) -> Result<ConfigEdit, Refusal> {
    Ok(ConfigEdit {
        key: config.name.to_string(),
        operation: Operation::Set(resource::value(&config.name, &config.value)?),
    })
}
