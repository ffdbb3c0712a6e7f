//! ListConfigResources, v0-1. v0 lists only subscriptions to clients' metrics, of which Klamm has
//! none; v1 lists resources of any type (KIP-1142).

use kafka_protocol::messages::list_config_resources_response::ConfigResource as Listed;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::resource::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC};
use super::text;
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::controller::ConfigResource;
use crate::types::ErrorCode;

const TYPES: [i8; 5] = [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP];

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: ListConfigResourcesRequest,
) -> ListConfigResourcesResponse {
    let (response, asked) = (
        ListConfigResourcesResponse::default(),
        request.resource_types,
    );
    let resources = match admin.config_resources(&cx.principal) {
        Ok(resources) => resources,
        Err(denial) => return response.with_error_code(denial.code()),
    };
    if asked.iter().any(|kind| !TYPES.contains(kind)) {
        return response.with_error_code(ErrorCode::UnsupportedVersion.code());
    }
    let wanted: Vec<_> = (TYPES.into_iter())
        .filter(|kind| cx.version >= 1 && (asked.is_empty() || asked.contains(kind)))
        .collect();
    let listed = resources.into_iter().map(|resource| {
        let (kind, name) = match resource {
            ConfigResource::Cluster => (BROKER, String::new()),
            ConfigResource::Broker(id) => (BROKER, id.to_string()),
            ConfigResource::Topic(name) => (TOPIC, name),
            ConfigResource::Group(id) => (GROUP, id),
        };
        Listed::default()
            .with_resource_type(kind)
            .with_resource_name(text(name))
    });
    let listed = listed.filter(|each| wanted.contains(&each.resource_type));
    response.with_config_resources(listed.collect())
}
