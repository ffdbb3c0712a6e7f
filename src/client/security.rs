//! A cluster's users and ACLs.

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{AlterUserScramCredentialsRequest, CreateAclsRequest};
use kafka_protocol::messages::{
    DeleteAclsRequest, DescribeAclsRequest, DescribeUserScramCredentialsRequest,
};

use super::{Cluster, Error, ITEMS_AT_ONCE, Result, wire_name};
use crate::metadata::acl::{Acl, AclFilter};
use crate::security::sasl::keys::Salted;
use crate::types::ScramHash;

impl Cluster {
    /// The stored users in order, each with the hashes that it has a credential for.
    pub async fn users(&self) -> Result<Vec<(String, Vec<ScramHash>)>> {
        // A null list asks for all too, but Kafka never answers one that it denies.
        let request = DescribeUserScramCredentialsRequest::default().with_users(Some(Vec::new()));
        let reply = self.call_any(&request).await?;
        Error::check(reply.error_code, reply.error_message.as_ref(), || {
            "list the users".into()
        })?;
        let mut users = Vec::from_iter(reply.results.iter().map(|user| {
            let hashes = user.credential_infos.iter().map(|it| it.mechanism);
            (
                user.user.to_string(),
                Vec::from_iter(hashes.filter_map(ScramHash::from_wire)),
            )
        }));
        users.sort();
        Ok(users)
    }

    /// Gives the user a credential for `hash`, or with no password takes it away.
    pub async fn change_user(
        &self,
        name: &str,
        hash: ScramHash,
        password: Option<&str>,
    ) -> Result<()> {
        let mut request = AlterUserScramCredentialsRequest::default();
        match password.map(|password| Salted::new(hash, password)) {
            Some(salted) => request.upsertions.push(
                ScramCredentialUpsertion::default()
                    .with_name(wire_name(name))
                    .with_mechanism(hash as i8)
                    .with_iterations(salted.iterations as i32)
                    .with_salt(salted.salt.into())
                    .with_salted_password(salted.bytes.into()),
            ),
            None => request.deletions.push(
                ScramCredentialDeletion::default()
                    .with_name(wire_name(name))
                    .with_mechanism(hash as i8),
            ),
        }
        let reply = self.call_any(&request).await?;
        reply.results.iter().try_for_each(|it| {
            Error::check(it.error_code, it.error_message.as_ref(), || {
                format!("change user {name:?}")
            })
        })
    }

    /// In order.
    pub async fn acls(&self, filter: &AclFilter) -> Result<Vec<Acl>> {
        let [resource, pattern, operation, permission] = filter.codes();
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(resource)
            .with_pattern_type_filter(pattern)
            .with_operation(operation)
            .with_permission_type(permission)
            .with_resource_name_filter(filter.name.as_deref().map(wire_name))
            .with_principal_filter(filter.principal.as_deref().map(wire_name))
            .with_host_filter(filter.host.as_deref().map(wire_name));
        let reply = self.call_any(&request).await?;
        let action = || "list the ACLs".to_owned();
        Error::check(reply.error_code, reply.error_message.as_ref(), action)?;
        let mut acls = Vec::new();
        for on in &reply.resources {
            for it in &on.acls {
                let acl = Acl::from_wire(
                    [
                        on.resource_type,
                        on.pattern_type,
                        it.operation,
                        it.permission_type,
                    ],
                    [&on.resource_name, &it.principal, &it.host],
                );
                acls.push(acl.map_err(|refusal| Error::Refused {
                    action: action(),
                    refusal,
                })?);
            }
        }
        acls.sort();
        Ok(acls)
    }

    pub async fn add_acls(&self, acls: &[Acl]) -> Result<()> {
        for some in acls.chunks(ITEMS_AT_ONCE) {
            let creations = some.iter().map(|acl| {
                AclCreation::default()
                    .with_resource_type(acl.resource as i8)
                    .with_resource_pattern_type(acl.pattern as i8)
                    .with_operation(acl.operation as i8)
                    .with_permission_type(acl.permission as i8)
                    .with_resource_name(wire_name(&acl.name))
                    .with_principal(wire_name(&acl.principal))
                    .with_host(wire_name(&acl.host))
            });
            let request = CreateAclsRequest::default().with_creations(creations.collect());
            let reply = self.call_any(&request).await?;
            reply.results.iter().try_for_each(|it| {
                Error::check(it.error_code, it.error_message.as_ref(), || {
                    "add an ACL".into()
                })
            })?;
        }
        Ok(())
    }

    /// Just these, and no other that is like them.
    pub async fn remove_acls(&self, acls: &[Acl]) -> Result<()> {
        for some in acls.chunks(ITEMS_AT_ONCE) {
            let filters = some.iter().map(|acl| {
                DeleteAclsFilter::default()
                    .with_resource_type_filter(acl.resource as i8)
                    .with_pattern_type_filter(acl.pattern as i8)
                    .with_operation(acl.operation as i8)
                    .with_permission_type(acl.permission as i8)
                    .with_resource_name_filter(Some(wire_name(&acl.name)))
                    .with_principal_filter(Some(wire_name(&acl.principal)))
                    .with_host_filter(Some(wire_name(&acl.host)))
            });
            let request = DeleteAclsRequest::default().with_filters(filters.collect());
            let reply = self.call_any(&request).await?;
            reply.filter_results.iter().try_for_each(|it| {
                Error::check(it.error_code, it.error_message.as_ref(), || {
                    "remove an ACL".into()
                })
            })?;
        }
        Ok(())
    }
}
