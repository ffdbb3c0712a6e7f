//! The ACLs of one resource, in order.

use std::sync::Arc;

use imbl::OrdSet;

use super::{Acl, Operation, Permission};

const FEW_MAX: usize = 32;

/// Most resources have a few, for which a tree's node would waste a KiB. Some have thousands, which
/// each change to a plain list would copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum List {
    Few(Arc<Vec<Acl>>),
    /// Always more than `FEW_MAX`, so that equal lists have the same form.
    Many(Arc<OrdSet<Acl>>),
}

impl Default for List {
    fn default() -> Self {
        Self::Few(Arc::new(Vec::with_capacity(1)))
    }
}

impl List {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Few(few) if few.is_empty())
    }

    pub fn contains(&self, acl: &Acl) -> bool {
        match self {
            Self::Few(few) => few.binary_search(acl).is_ok(),
            Self::Many(many) => many.contains(acl),
        }
    }

    /// Those that name `principal`, or with `None` all.
    pub fn of<'a>(&'a self, principal: Option<&str>) -> impl Iterator<Item = &'a Acl> {
        let least = principal.unwrap_or_default();
        let (few, many) = match self {
            Self::Few(few) => (
                &few[few.partition_point(|it| &*it.principal < least)..],
                None,
            ),
            Self::Many(many) => {
                let first = many.get_min().map(|any| Acl {
                    principal: least.into(),
                    host: Arc::default(),
                    operation: Operation::All,
                    permission: Permission::Deny,
                    ..any.clone()
                });
                (&[][..], first.map(|first| many.range(first..)))
            }
        };
        let onward = few.iter().chain(many.into_iter().flatten());
        onward.take_while(move |acl| principal.is_none_or(|it| it == &*acl.principal))
    }

    /// For one that it lacks.
    pub fn insert(&mut self, acl: Acl) {
        match self {
            Self::Few(few) if few.len() == FEW_MAX => {
                *self = Self::Many(Arc::new(few.iter().cloned().chain([acl]).collect()));
            }
            Self::Few(few) => {
                let place = few.partition_point(|it| *it < acl);
                Arc::make_mut(few).insert(place, acl);
            }
            Self::Many(many) => drop(Arc::make_mut(many).insert(acl)),
        }
    }

    pub fn remove(&mut self, acl: &Acl) {
        match self {
            Self::Few(few) => Arc::make_mut(few).retain(|it| it != acl),
            Self::Many(many) => {
                Arc::make_mut(many).remove(acl);
                if many.len() <= FEW_MAX {
                    *self = Self::Few(Arc::new(many.iter().cloned().collect()));
                }
            }
        }
    }
}
