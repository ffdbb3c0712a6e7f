//! DescribeCluster, v0-2. v1 can ask for controllers instead (KIP-919); v2 for fenced brokers too.

use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{BrokerId, DescribeClusterRequest, DescribeClusterResponse};

use super::{OPERATIONS_OMITTED, text};
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::types::ErrorCode;

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    match request.endpoint_type {
        BROKERS => {}
        CONTROLLERS => {
            let message = "The request was sent to an endpoint of type BROKER, but we wanted an \
                           endpoint of type CONTROLLER";
            return failed(ErrorCode::MismatchedEndpointType, message);
        }
        other => {
            let message = format!("Unsupported endpoint type {other}");
            return failed(ErrorCode::UnsupportedEndpointType, &message);
        }
    }
    let image = admin.image();
    let brokers = (image.brokers()).filter(|it| it.is_active() || request.include_fenced_brokers);
    let brokers = brokers.filter_map(|broker| {
        let address = broker.address(&cx.listener, cx.local)?;
        Some(
            DescribeClusterBroker::default()
                .with_broker_id(BrokerId(broker.id().0))
                .with_host(text(address.host))
                .with_port(address.port.into())
                .with_is_fenced(!broker.is_active())
                .with_rack(broker.rack().map(text)),
        )
    });
    let operations = match request.include_cluster_authorized_operations {
        true => admin.cluster_operations(&cx.principal),
        false => OPERATIONS_OMITTED,
    };
    DescribeClusterResponse::default()
        .with_cluster_id(text(image.cluster_id().unwrap_or_default()))
        .with_controller_id(BrokerId(admin.node().0))
        .with_brokers(brokers.collect())
        .with_cluster_authorized_operations(operations)
}

fn failed(code: ErrorCode, message: &str) -> DescribeClusterResponse {
    DescribeClusterResponse::default()
        .with_error_code(code.code())
        .with_error_message(Some(text(message)))
}
