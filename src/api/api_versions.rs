//! ApiVersions, v0-5. v1 adds throttle time; v3 names the client's software (KIP-511); v5 lets the
//! client say which node of which cluster it means to reach (KIP-1242).

use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use super::Context;
use crate::protocol::{self, Api, Frame};
use crate::types::{ErrorCode, NodeId};

/// Answers for node `node` of the cluster `cluster_id`.
pub fn handle(
    cluster_id: &str,
    node: NodeId,
    cx: &Context,
    request: ApiVersionsRequest,
) -> ApiVersionsResponse {
    let response = ApiVersionsResponse::default();
    match check(cluster_id, node, cx.version, &request) {
        Ok(()) => response.with_api_keys(Api::ALL.map(advertise).into()),
        Err(error) => response.with_error_code(error.code()),
    }
}

/// The reply to a version that is not served, in the layout of v0, which every client can read.
/// The client then asks again with a version from the range given.
pub fn unsupported_version(correlation_id: i32) -> Frame {
    let response = ApiVersionsResponse::default()
        .with_error_code(ErrorCode::UnsupportedVersion.code())
        .with_api_keys(vec![advertise(Api::ApiVersions)]);
    protocol::encode_response(correlation_id, 0, &response).expect("v0 has these fields")
}

fn check(
    cluster_id: &str,
    node: NodeId,
    version: i16,
    request: &ApiVersionsRequest,
) -> Result<(), ErrorCode> {
    let software = [
        &request.client_software_name,
        &request.client_software_version,
    ];
    if version >= 3 && !software.into_iter().all(|label| is_software_label(label)) {
        return Err(ErrorCode::InvalidRequest);
    }
    match (request.cluster_id.as_deref(), request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (_, -1) => Err(ErrorCode::InvalidRequest),
        meant if meant == (Some(cluster_id), node.0) => Ok(()),
        // The address that the client remembers now belongs to another node.
        _ => Err(ErrorCode::RebootstrapRequired),
    }
}

fn is_software_label(label: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    label.starts_with(alphanumeric)
        && label.ends_with(alphanumeric)
        && label
            .chars()
            .all(|c| alphanumeric(c) || c == '-' || c == '.')
}

fn advertise(api: Api) -> ApiVersion {
    let (min, max) = api.advertised_versions().into_inner();
    ApiVersion::default()
        .with_api_key(api.key())
        .with_min_version(min)
        .with_max_version(max)
}
