//! CreateAcls, v1-3. v3 adds users as resources (KIP-373).

use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};

use crate::api::Context;
use crate::api::items::carry_out;
use crate::broker::Admin;
use crate::metadata::acl::Acl;
use crate::types::Refusal;

pub async fn handle(admin: &Admin, cx: &Context, request: CreateAclsRequest) -> CreateAclsResponse {
    let acls = request.creations.iter().map(|it| {
        Acl::from_wire(
            [
                it.resource_type,
                it.resource_pattern_type,
                it.operation,
                it.permission_type,
            ],
            [&it.resource_name, &it.principal, &it.host],
        )
    });
    let outcomes = carry_out(acls.collect(), |acls| admin.add_acls(&cx.principal, acls)).await;
    let results = outcomes.iter().map(|outcome| {
        AclCreationResult::default()
            .with_error_code(Refusal::code_of(outcome))
            .with_error_message(Refusal::message_of(outcome))
    });
    CreateAclsResponse::default().with_results(results.collect())
}
