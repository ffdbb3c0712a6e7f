//! IncrementalAlterConfigs, v0-1. It touches only the keys named (KIP-339). The versions differ only
//! in encoding.

use kafka_protocol::messages::incremental_alter_configs_request::AlterableConfig;
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::resource::{self, Alteration};
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::config::Operation;
use crate::controller::ConfigEdit;
use crate::types::Refusal;

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let asked = request.resources.iter().map(|each| Alteration {
        resource_type: each.resource_type,
        name: &each.resource_name,
        edits: each.configs.iter().map(edit).collect(),
    });
    let replace = false;
    let outcomes = resource::alter(admin, cx, asked.collect(), replace, request.validate_only);
    let responses = outcomes.await.into_iter().map(|(kind, name, outcome)| {
        AlterConfigsResourceResponse::default()
            .with_resource_type(kind)
            .with_resource_name(name)
            .with_error_code(Refusal::code_of(&outcome))
            .with_error_message(Refusal::message_of(&outcome))
    });
    IncrementalAlterConfigsResponse::default().with_responses(responses.collect())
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
