//! What the cluster keeps of users' passwords: enough to check one, and not enough to log in.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::types::ScramHash;

/// A verifier of RFC 5802.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

/// Gives a user a credential for one hash, or takes it away.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserChange {
    pub name: Arc<str>,
    pub hash: ScramHash,
    pub credential: Option<Credential>,
}

/// A user exists for as long as it has a credential.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Users(OrdMap<Arc<str>, Arc<[Option<Credential>; 2]>>);

impl Credential {
    /// Kafka's bounds.
    pub const ITERATIONS: RangeInclusive<u32> = 4096..=16384;
}

/// Guesses can be tried against the keys.
impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

impl Users {
    /// In order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &Arc<str>> {
        self.0.keys()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn credential(&self, name: &str, hash: ScramHash) -> Option<&Credential> {
        self.0.get(name)?[hash as usize - 1].as_ref()
    }

    pub fn apply(&mut self, change: &UserChange) {
        let old = self.0.remove(&change.name);
        let mut credentials = old.map(Arc::unwrap_or_clone).unwrap_or_default();
        credentials[change.hash as usize - 1] = change.credential.clone();
        if credentials.iter().any(Option::is_some) {
            self.0.insert(change.name.clone(), Arc::new(credentials));
        }
    }

    /// The changes that make these users from none.
    pub(super) fn to_changes(&self) -> impl Iterator<Item = UserChange> {
        self.names().flat_map(move |name| {
            ScramHash::ALL.into_iter().filter_map(move |hash| {
                Some(UserChange {
                    name: name.clone(),
                    hash,
                    credential: Some(self.credential(name, hash)?.clone()),
                })
            })
        })
    }
}
