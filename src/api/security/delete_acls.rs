//! DeleteAcls, v1-3. v3 adds users as resources (KIP-373).

use kafka_protocol::messages::delete_acls_response::{
    DeleteAclsFilterResult, DeleteAclsMatchingAcl,
};
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};

use crate::api::items::carry_out;
use crate::api::{Context, text};
use crate::broker::Admin;
use crate::metadata::acl::{Acl, AclFilter};
use crate::types::Refusal;

pub async fn handle(admin: &Admin, cx: &Context, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let filters = request.filters.iter().map(|it| {
        AclFilter::from_wire(
            [
                it.resource_type_filter,
                it.pattern_type_filter,
                it.operation,
                it.permission_type,
            ],
            [
                &it.resource_name_filter,
                &it.principal_filter,
                &it.host_filter,
            ]
            .map(Option::as_deref),
        )
    });
    let remove = |filters| admin.remove_acls(&cx.principal, filters);
    let outcomes = carry_out(filters.collect(), remove).await;
    let results = outcomes.iter().map(|outcome| {
        DeleteAclsFilterResult::default()
            .with_error_code(Refusal::code_of(outcome))
            .with_error_message(Refusal::message_of(outcome))
            .with_matching_acls(outcome.iter().flatten().map(removed).collect())
    });
    DeleteAclsResponse::default().with_filter_results(results.collect())
}

fn removed(acl: &Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(acl.resource as i8)
        .with_pattern_type(acl.pattern as i8)
        .with_resource_name(text(&acl.name))
        .with_principal(text(&acl.principal))
        .with_host(text(&acl.host))
        .with_operation(acl.operation as i8)
        .with_permission_type(acl.permission as i8)
}
