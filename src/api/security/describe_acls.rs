//! DescribeAcls, v1-3. v3 adds users as resources (KIP-373).

use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use crate::api::{Context, text};
use crate::broker::Admin;
use crate::metadata::acl::{Acl, AclFilter};
use crate::types::Refusal;

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: DescribeAclsRequest,
) -> DescribeAclsResponse {
    let filter = AclFilter::from_wire(
        [
            request.resource_type_filter,
            request.pattern_type_filter,
            request.operation,
            request.permission_type,
        ],
        [
            &request.resource_name_filter,
            &request.principal_filter,
            &request.host_filter,
        ]
        .map(Option::as_deref),
    );
    let found = filter.and_then(|filter| admin.acls(&cx.principal, &filter));
    let resources = (found.as_deref().unwrap_or_default())
        .chunk_by(|a, b| (a.resource, a.pattern, &a.name) == (b.resource, b.pattern, &b.name))
        .map(|acls| {
            DescribeAclsResource::default()
                .with_resource_type(acls[0].resource as i8)
                .with_pattern_type(acls[0].pattern as i8)
                .with_resource_name(text(&acls[0].name))
                .with_acls(acls.iter().map(describe).collect())
        });
    DescribeAclsResponse::default()
        .with_error_code(Refusal::code_of(&found))
        .with_error_message(Refusal::message_of(&found))
        .with_resources(resources.collect())
}

fn describe(acl: &Acl) -> AclDescription {
    AclDescription::default()
        .with_principal(text(&acl.principal))
        .with_host(text(&acl.host))
        .with_operation(acl.operation as i8)
        .with_permission_type(acl.permission as i8)
}
