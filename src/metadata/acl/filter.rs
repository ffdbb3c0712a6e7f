//! Choosing ACLs, to list or to delete them.

use serde::{Deserialize, Serialize};

use super::{Acl, Operation, Pattern, Permission, ResourceType, WILDCARD};
use crate::types::Refusal;

/// On the wire, a field that takes any value.
const ANY: i8 = 1;
const MATCH: i8 = 2;

/// A field that is `None` takes any value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AclFilter {
    pub resource: Option<ResourceType>,
    pub pattern: PatternFilter,
    pub name: Option<String>,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Option<Operation>,
    pub permission: Option<Permission>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PatternFilter {
    #[default]
    Any,
    /// Whatever applies to a resource of that name: wildcards and prefixes too.
    Match,
    Is(Pattern),
}

impl AclFilter {
    pub fn from_wire(
        [resource, pattern, operation, permission]: [i8; 4],
        texts: [Option<&str>; 3],
    ) -> Result<Self, Refusal> {
        fn unless_any<T>(
            raw: i8,
            read: fn(i8) -> Result<T, Refusal>,
        ) -> Result<Option<T>, Refusal> {
            (raw != ANY).then(|| read(raw)).transpose()
        }
        let [name, principal, host] = texts.map(|text| text.map(str::to_owned));
        Ok(Self {
            resource: unless_any(resource, ResourceType::from_wire)?,
            pattern: match pattern {
                ANY => PatternFilter::Any,
                MATCH => PatternFilter::Match,
                other => PatternFilter::Is(Pattern::from_wire(other)?),
            },
            name,
            principal,
            host,
            operation: unless_any(operation, Operation::from_wire)?,
            permission: unless_any(permission, Permission::from_wire)?,
        })
    }

    /// The numbers that [`Self::from_wire`] takes.
    pub fn codes(&self) -> [i8; 4] {
        [
            self.resource.map_or(ANY, |it| it as i8),
            match self.pattern {
                PatternFilter::Any => ANY,
                PatternFilter::Match => MATCH,
                PatternFilter::Is(pattern) => pattern as i8,
            },
            self.operation.map_or(ANY, |it| it as i8),
            self.permission.map_or(ANY, |it| it as i8),
        ]
    }

    pub fn accepts(&self, acl: &Acl) -> bool {
        let has_name = |name: &str| match (self.pattern, acl.pattern) {
            (PatternFilter::Match, Pattern::Literal) => [name, WILDCARD].contains(&&*acl.name),
            (PatternFilter::Match, Pattern::Prefixed) => name.starts_with(&*acl.name),
            _ => name == &*acl.name,
        };
        self.resource.is_none_or(|it| it == acl.resource)
            && !matches!(self.pattern, PatternFilter::Is(it) if it != acl.pattern)
            && self.name.as_deref().is_none_or(has_name)
            && (self.principal.as_deref()).is_none_or(|it| it == &*acl.principal)
            && self.host.as_deref().is_none_or(|it| it == &*acl.host)
            && self.operation.is_none_or(|it| it == acl.operation)
            && self.permission.is_none_or(|it| it == acl.permission)
    }
}
