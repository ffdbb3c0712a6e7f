//! Decides whether a principal may do something, by the latest image's ACLs.

use std::sync::Arc;

use foldhash::HashSet;
use tokio::sync::watch;

use super::{Action, Audit};
use crate::config::Security;
use crate::metadata::Image;
use crate::metadata::acl::{Acls, CLUSTER, Operation, ResourceType, WILDCARD};
use crate::types::{ErrorCode, Principal, TopicId};

/// Clones are the same authorizer. With ACLs off it holds nothing, and a check is one branch.
#[derive(Clone)]
pub struct Authorizer(Option<Arc<Enforcer>>);

struct Enforcer {
    images: watch::Receiver<Arc<Image>>,
    super_users: HashSet<Arc<str>>,
    allows_unlisted: bool,
    audit: Audit,
}

impl Authorizer {
    pub fn new(settings: &Security, images: watch::Receiver<Arc<Image>>) -> Self {
        Self(settings.authorizes.then(|| {
            Arc::new(Enforcer {
                images,
                super_users: settings
                    .super_users
                    .iter()
                    .map(|it| (**it).into())
                    .collect(),
                allows_unlisted: settings.allows_unlisted,
                audit: Audit::default(),
            })
        }))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// For the resource `name`, which need not exist. A denial is logged.
    pub fn check(&self, who: &Principal, action: Action, name: &str) -> Result<(), ErrorCode> {
        let denier = self.binding(who).filter(|it| !it.allows(who, action, name));
        denier.map_or(Ok(()), |enforcer| {
            enforcer.audit.denied(who, action, name);
            Err(match action.needs().resource {
                ResourceType::Topic => ErrorCode::TopicAuthorizationFailed,
                ResourceType::Group => ErrorCode::GroupAuthorizationFailed,
                ResourceType::TransactionalId => ErrorCode::TransactionalIdAuthorizationFailed,
                _ => ErrorCode::ClusterAuthorizationFailed,
            })
        })
    }

    pub fn check_cluster(&self, who: &Principal, action: Action) -> Result<(), ErrorCode> {
        self.check(who, action, CLUSTER)
    }

    /// An id that is unknown here is refused, since it may be known by the time it is used.
    pub fn check_topic_id(
        &self,
        who: &Principal,
        action: Action,
        id: TopicId,
    ) -> Result<(), ErrorCode> {
        let Some(enforcer) = self.binding(who) else {
            return Ok(());
        };
        let name = (enforcer.images.borrow().topic_by_id(id)).map(|topic| topic.name.clone());
        self.check(who, action, &name.ok_or(ErrorCode::UnknownTopicId)?)
    }

    /// For leaving out of a list what was not asked for by name. Nothing is logged.
    pub fn allows(&self, who: &Principal, action: Action, name: &str) -> bool {
        self.binding(who)
            .is_none_or(|it| it.allows(who, action, name))
    }

    /// What the principal may do to a resource, as the bits of an `authorized_operations` field.
    pub fn operations(&self, who: &Principal, resource: ResourceType, name: &str) -> i32 {
        let enforcer = self.binding(who);
        let allowed = resource.operations().iter().filter(|&&operation| {
            enforcer.is_none_or(|it| {
                it.permits(it.images.borrow().acls(), who, operation, resource, name)
            })
        });
        allowed.map(|&operation| 1 << operation as i32).sum()
    }

    /// `None` if the principal may do anything.
    fn binding(&self, who: &Principal) -> Option<&Enforcer> {
        (self.0.as_deref()).filter(|it| !it.super_users.contains(&who.name))
    }
}

impl Enforcer {
    fn allows(&self, who: &Principal, action: Action, name: &str) -> bool {
        let (need, image) = (action.needs(), self.images.borrow());
        let permits =
            |operation, resource, name| self.permits(image.acls(), who, operation, resource, name);
        let writes_somewhere = || {
            permits(Operation::Write, ResourceType::Topic, WILDCARD)
                || image.acls().allows_some_write(who)
        };
        permits(need.operation, need.resource, name)
            || (need.or_on_cluster).is_some_and(|it| permits(it, ResourceType::Cluster, CLUSTER))
            || (action == Action::GetProducerId && writes_somewhere())
    }

    fn permits(
        &self,
        acls: &Acls,
        who: &Principal,
        operation: Operation,
        resource: ResourceType,
        name: &str,
    ) -> bool {
        (acls.verdict(who, operation, resource, name)).unwrap_or(self.allows_unlisted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::metadata::Record;
    use crate::metadata::acl::tests::acl;

    fn authorizer(setting: (&str, &str), acls: &[&str]) -> Authorizer {
        let settings = Settings::from_pairs([("listeners", "SASL_PLAINTEXT://:0"), setting]);
        let mut image = Image::default();
        (acls.iter()).for_each(|line| image.replay(&Record::AddAcl(acl(line))));
        Authorizer::new(
            &settings.unwrap().security,
            watch::channel(Arc::new(image)).1,
        )
    }

    #[test]
    fn what_is_not_allowed_is_denied_unless_the_settings_say_otherwise() {
        let alice = Principal::new("alice", [127, 0, 0, 1].into());
        let (strict, lenient) = (
            ("super.users", "User:bob"),
            ("allow.everyone.if.no.acl.found", "true"),
        );
        for (setting, acls, action, want) in [
            (strict, &[][..], Action::Fetch, false),
            (lenient, &[], Action::Fetch, true),
            (lenient, &["allow bob write topic t"], Action::Fetch, false),
            (
                ("super.users", "User:alice"),
                &["deny * all topic *"],
                Action::Fetch,
                true,
            ),
            (
                strict,
                &["allow alice create cluster kafka-cluster"],
                Action::CreateTopic,
                true,
            ),
            (
                strict,
                &["allow alice all cluster kafka-cluster"],
                Action::Produce,
                false,
            ),
            (
                strict,
                &["allow alice write topic u"],
                Action::GetProducerId,
                true,
            ),
            (
                strict,
                &["allow alice read topic u"],
                Action::GetProducerId,
                false,
            ),
        ] {
            let name = if action == Action::GetProducerId {
                CLUSTER
            } else {
                "t"
            };
            let allowed = authorizer(setting, acls)
                .check(&alice, action, name)
                .is_ok();
            assert_eq!(allowed, want, "{setting:?} {acls:?} {action:?}");
        }
    }
}
