//! All ACLs, arranged so that a decision reads only those of its resource and its principal.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::list::List;
use super::{Acl, AclFilter, EVERY_USER, Operation, Pattern, PatternFilter, Permission};
use super::{ResourceType, WILDCARD};
use crate::types::Principal;

/// No list is empty.
type ByName = OrdMap<Arc<str>, List>;

/// An ACL after its principal, and of a principal's first those that allow writing to topics. `None`
/// is only for seeking the first.
type Owned = (Arc<str>, Option<(Reverse<bool>, Acl)>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acls {
    /// None is empty.
    tables: BTreeMap<(ResourceType, Pattern), ByName>,
    by_principal: OrdSet<Owned>,
}

impl Acls {
    pub fn count(&self) -> usize {
        self.by_principal.len()
    }

    pub fn contains(&self, acl: &Acl) -> bool {
        let table = self.tables.get(&(acl.resource, acl.pattern));
        let list = table.and_then(|table| table.get(&acl.name));
        list.is_some_and(|list| list.contains(acl))
    }

    /// In order. Only a filter with neither a name nor a principal reads them all.
    pub fn matching<'a>(&'a self, filter: &AclFilter) -> impl Iterator<Item = &'a Acl> + use<'a> {
        let principal = filter.principal.as_deref();
        let mut found = match (filter.name.as_deref(), principal) {
            (None, Some(principal)) => Vec::from_iter(self.of_principal(principal.into())),
            (name, _) => {
                let lists = self.lists(name, filter.pattern).into_iter();
                lists.flat_map(|list| list.of(principal)).collect()
            }
        };
        found.retain(|acl| filter.accepts(acl));
        found.sort_unstable();
        found.into_iter()
    }

    /// Those in which a filter with this name and pattern could find something.
    fn lists(&self, name: Option<&str>, wanted: PatternFilter) -> Vec<&List> {
        let mut lists = Vec::new();
        for ((_, pattern), table) in &self.tables {
            match (name, wanted, pattern) {
                (None, ..) => lists.extend(table.values()),
                (Some(name), PatternFilter::Match, Pattern::Prefixed) => {
                    lists.extend(prefixes(table, name));
                }
                (Some(name), PatternFilter::Match, Pattern::Literal) if name != WILDCARD => {
                    lists.extend(table.get(WILDCARD).into_iter().chain(table.get(name)));
                }
                (Some(name), ..) => lists.extend(table.get(name)),
            }
        }
        lists
    }

    fn of_principal(&self, principal: Arc<str>) -> impl Iterator<Item = &Acl> {
        let onward = self.by_principal.range((principal.clone(), None)..);
        let acls = onward.filter_map(|(_, owned)| owned.as_ref().map(|(_, acl)| acl));
        acls.take_while(move |acl| acl.principal == principal)
    }

    pub fn add(&mut self, acl: &Acl) {
        let table = self.tables.entry((acl.resource, acl.pattern)).or_default();
        let list = table.entry(acl.name.clone()).or_default();
        if !list.contains(acl) {
            list.insert(acl.clone());
            self.by_principal.insert(owned(acl.clone()));
        }
    }

    pub fn remove(&mut self, filter: &AclFilter) {
        for acl in Vec::from_iter(self.matching(filter).cloned()) {
            let table = self.tables.get_mut(&(acl.resource, acl.pattern));
            let table = table.expect("it has a match");
            let list = table.get_mut(&acl.name).expect("it has a match");
            list.remove(&acl);
            if list.is_empty() {
                table.remove(&acl.name);
            }
            self.by_principal.remove(&owned(acl));
        }
        self.tables.retain(|_, table| !table.is_empty());
    }

    /// Whether some ACL allows it and none denies it; `None` if the resource has none, for anybody.
    pub fn verdict(
        &self,
        who: &Principal,
        operation: Operation,
        resource: ResourceType,
        name: &str,
    ) -> Option<bool> {
        let table = |pattern| self.tables.get(&(resource, pattern)).into_iter();
        let literal = table(Pattern::Literal).flat_map(|it| [it.get(name), it.get(WILDCARD)]);
        let prefixed = table(Pattern::Prefixed).flat_map(|it| prefixes(it, name));
        let mut verdict = None;
        for list in literal.flatten().chain(prefixed) {
            let allowed = verdict.get_or_insert(false);
            for acl in bearing(list, who, operation) {
                match acl.permission {
                    Permission::Deny => return Some(false),
                    Permission::Allow => *allowed = true,
                }
            }
        }
        verdict
    }

    /// Whether there is a topic, existing or not, that the principal may write to.
    pub fn allows_some_write(&self, who: &Principal) -> bool {
        let principals = [who.name.clone(), EVERY_USER.into()].into_iter();
        let own = principals.flat_map(|it| self.of_principal(it).take_while(|it| allows_write(it)));
        own.filter(|acl| acl.bears_on(Operation::Write, who.host))
            .any(|acl| {
                // A ban on the name that is just the prefix leaves all the longer ones.
                let name = match acl.pattern {
                    Pattern::Prefixed => [&*acl.name, WILDCARD].concat(),
                    Pattern::Literal => acl.name.to_string(),
                };
                self.verdict(who, Operation::Write, ResourceType::Topic, &name) == Some(true)
            })
    }
}

fn owned(acl: Acl) -> Owned {
    (
        acl.principal.clone(),
        Some((Reverse(allows_write(&acl)), acl)),
    )
}

fn allows_write(acl: &Acl) -> bool {
    (acl.resource, acl.permission) == (ResourceType::Topic, Permission::Allow)
        && matches!(acl.operation, Operation::Write | Operation::All)
}

fn bearing<'a>(
    list: &'a List,
    who: &'a Principal,
    operation: Operation,
) -> impl Iterator<Item = &'a Acl> {
    let principals = [&*who.name, EVERY_USER].into_iter();
    let own = principals.flat_map(move |principal| list.of(Some(principal)));
    own.filter(move |acl| acl.bears_on(operation, who.host))
}

/// The lists whose name starts `name`, longest first.
fn prefixes<'a>(table: &'a ByName, name: &str) -> impl Iterator<Item = &'a List> {
    let mut rest = name;
    iter::from_fn(move || {
        while !rest.is_empty() {
            // Every prefix of `rest` in the table is a prefix of the last name up to `rest` too.
            let (found, list) = table.get_prev(rest)?;
            let shared = iter::zip(found.bytes(), rest.bytes()).take_while(|(a, b)| a == b);
            let shared = shared.count();
            if shared == found.len() {
                rest = &rest[..rest.floor_char_boundary(shared.saturating_sub(1))];
                return Some(list);
            }
            rest = &rest[..rest.floor_char_boundary(shared)];
        }
        None
    })
}
