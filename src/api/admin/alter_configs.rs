//! AlterConfigs, v0-2. It replaces all of a resource's overrides. The versions differ only in
//! encoding and throttling.

use kafka_protocol::messages::alter_configs_request::AlterableConfig;
use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::resource::{self, Alteration};
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::config::Operation;
use crate::controller::ConfigEdit;
use crate::types::Refusal;

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: AlterConfigsRequest,
) -> AlterConfigsResponse {
    let asked = request.resources.iter().map(|each| Alteration {
        resource_type: each.resource_type,
        name: &each.resource_name,
        edits: each.configs.iter().map(edit).collect(),
    });
    let replace = true;
    let outcomes = resource::alter(admin, cx, asked.collect(), replace, request.validate_only);
    let responses = outcomes.await.into_iter().map(|(kind, name, outcome)| {
        AlterConfigsResourceResponse::default()
            .with_resource_type(kind)
            .with_resource_name(name)
            .with_error_code(Refusal::code_of(&outcome))
            .with_error_message(Refusal::message_of(&outcome))
    });
    AlterConfigsResponse::default().with_responses(responses.collect())
}

fn edit(config: &AlterableConfig) -> Result<ConfigEdit, Refusal> {
    Ok(ConfigEdit {
        key: config.name.to_string(),
        operation: Operation::Set(resource::value(&config.name, &config.value)?),
    })
}
