//! ApiVersions, v0-5. v1 adds throttle time; v3 names the client's software (KIP-511); v5 lets the
//! client say which node of which cluster it means to reach (KIP-1242).

use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use super::Context;
use crate::broker::admin::features;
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
        Ok(()) => with_features(response).with_api_keys(Api::ALL.map(advertise).into()),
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

fn with_features(response: ApiVersionsResponse) -> ApiVersionsResponse {
    let supported = features::enabled().map(|(name, level)| {
        SupportedFeatureKey::default()
            .with_name(name.into())
            .with_min_version(level)
            .with_max_version(level)
    });
    let finalized = features::enabled().map(|(name, level)| {
        FinalizedFeatureKey::default()
            .with_name(name.into())
            .with_min_version_level(level)
            .with_max_version_level(level)
    });
    response
        .with_supported_features(supported.collect())
        .with_finalized_features(finalized.collect())
        .with_finalized_features_epoch(1)
}

fn advertise(api: Api) -> ApiVersion {
    let (min, max) = api.advertised_versions().into_inner();
    ApiVersion::default()
        .with_api_key(api.key())
        .with_min_version(min)
        .with_max_version(max)
}

#[cfg(test)]
mod tests {
    use bytes::Buf;

    use super::*;

    fn ask(version: i16, request: ApiVersionsRequest) -> ApiVersionsResponse {
        let cx = Context::anonymous(version, "127.0.0.1:1", "127.0.0.1:2");
        handle("ours", NodeId(1), &cx, request)
    }

    fn from_software(name: &'static str) -> ApiVersionsRequest {
        ApiVersionsRequest::default()
            .with_client_software_name(name.into())
            .with_client_software_version("1".into())
    }

    #[test]
    fn produce_alone_is_advertised_wider_than_it_is_served() {
        let response = ask(0, ApiVersionsRequest::default());
        assert_eq!(response.api_keys.len(), Api::COUNT);
        for (entry, api) in response.api_keys.iter().zip(Api::ALL) {
            let want = if api == Api::Produce {
                0..=13
            } else {
                api.versions()
            };
            assert_eq!(
                (entry.api_key, entry.min_version..=entry.max_version),
                (api.key(), want)
            );
        }
    }

    #[test]
    fn software_names_are_checked() {
        for (name, want) in [
            ("a", 0),
            ("kafka-go.2", 0),
            ("", 42),
            ("-a", 42),
            ("a.", 42),
            ("a b", 42),
            ("é", 42),
        ] {
            assert_eq!(ask(3, from_software(name)).error_code, want, "{name:?}");
        }
    }

    #[test]
    fn a_client_that_meant_another_node_is_told_to_bootstrap_again() {
        for (cluster_id, node_id, want) in [
            (None, -1, 0),
            (Some("ours"), 1, 0),
            (Some("ours"), 2, 129),
            (Some("theirs"), 1, 129),
            (Some("ours"), -1, 42),
            (None, 1, 42),
        ] {
            let request = from_software("a")
                .with_cluster_id(cluster_id.map(Into::into))
                .with_node_id(node_id);
            assert_eq!(ask(5, request).error_code, want, "{cluster_id:?} {node_id}");
        }
    }

    #[test]
    fn an_unknown_version_gets_the_bytes_that_kafka_sends() {
        let want = [
            0, 0, 0, 16, 0, 0, 0, 1, 0, 35, 0, 0, 0, 1, 0, 18, 0, 0, 0, 5,
        ];
        assert_eq!(unsupported_version(1).chunk(), want);
    }
}
