//! DescribeConfigs, v1-4. v3 adds each setting's type and documentation (KIP-569).

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::StrBytes;

use super::items::distinct;
use super::{placement, resource, text};
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::config::{Entry, Synonym, ValueType};
use crate::protocol::PLACEMENT;
use crate::types::Refusal;

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    // Each resource is answered once, or a small request could ask for gigabytes.
    let resources = distinct(&request.resources, |each| {
        (each.resource_type, &each.resource_name)
    });
    let mut results = Vec::new();
    for asked in resources.into_iter().map(|each| each.item) {
        let converted = |entries: Vec<Entry>| {
            let wanted = entries.into_iter().filter(|entry| is_wanted(entry, asked));
            wanted.map(|entry| convert(entry, &request)).collect()
        };
        let outcome = match asked.resource_type {
            PLACEMENT => placement::describe(admin, cx, &asked.resource_name).await,
            kind => resource::convert(admin, kind, &asked.resource_name)
                .and_then(|resource| admin.describe_configs(&cx.principal, &resource))
                .map(converted),
        };
        let result = DescribeConfigsResult::default()
            .with_resource_type(asked.resource_type)
            .with_resource_name(asked.resource_name.clone())
            .with_error_code(Refusal::code_of(&outcome))
            .with_error_message(Refusal::message_of(&outcome));
        results.push(result.with_configs(outcome.unwrap_or_default()));
        // Tools ask for every topic at once.
        tokio::task::coop::consume_budget().await;
    }
    DescribeConfigsResponse::default().with_results(results)
}

/// An empty list of keys asks for all of them, as a null one does.
fn is_wanted(entry: &Entry, asked: &DescribeConfigsResource) -> bool {
    let keys = asked.configuration_keys.as_deref().unwrap_or_default();
    keys.is_empty() || keys.iter().any(|key| key.as_str() == entry.name)
}

fn convert(entry: Entry, request: &DescribeConfigsRequest) -> DescribeConfigsResourceResult {
    let synonym = |synonym: Synonym| {
        DescribeConfigsSynonym::default()
            .with_name(StrBytes::from_static_str(synonym.name))
            .with_value(Some(text(synonym.value)))
            .with_source(synonym.source as i8)
    };
    let synonyms = (entry.synonyms.into_iter()).filter(|_| request.include_synonyms);
    let documentation = StrBytes::from_static_str(entry.documentation);
    DescribeConfigsResourceResult::default()
        .with_name(StrBytes::from_static_str(entry.name))
        .with_value(entry.value.map(text))
        .with_read_only(entry.read_only)
        .with_is_sensitive(entry.value_type == ValueType::Password)
        .with_config_source(entry.source as i8)
        .with_synonyms(synonyms.map(synonym).collect())
        .with_config_type(entry.value_type as i8)
        .with_documentation(request.include_documentation.then_some(documentation))
}
