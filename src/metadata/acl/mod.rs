//! Kafka's model of access control: who may do what to which resources, from where.

mod filter;
mod index;
mod list;
#[cfg(test)]
pub(crate) mod tests;

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use filter::{AclFilter, PatternFilter};
pub use index::Acls;

use crate::types::{ErrorCode, Refusal};

/// As a literal name, every resource; as a host, every address.
pub const WILDCARD: &str = "*";
pub const EVERY_USER: &str = "User:*";

/// The name of the one resource of type `Cluster`.
pub const CLUSTER: &str = "kafka-cluster";

const TEXT_BYTES_MAX: usize = 1024;

macro_rules! wire_enums {
    ($($name:ident { $($variant:ident = $code:literal),* })*) => {$(
        /// Numbered as on the wire.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, clap::ValueEnum)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name {
            $($variant = $code),*
        }

        impl $name {
            pub fn from_wire(raw: i8) -> Result<Self, Refusal> {
                match raw {
                    $($code => Ok(Self::$variant),)*
                    _ => Err(invalid(format!("Invalid {} {raw}.", stringify!($name)))),
                }
            }
        }
    )*};
}

wire_enums! {
    ResourceType {
        Topic = 2, Group = 3, Cluster = 4, TransactionalId = 5, DelegationToken = 6, User = 7
    }
    Pattern { Literal = 3, Prefixed = 4 }
    Operation {
        All = 2, Read = 3, Write = 4, Create = 5, Delete = 6, Alter = 7, Describe = 8,
        ClusterAction = 9, DescribeConfigs = 10, AlterConfigs = 11, IdempotentWrite = 12,
        CreateTokens = 13, DescribeTokens = 14, TwoPhaseCommit = 15
    }
    Permission { Deny = 2, Allow = 3 }
}

/// The order of the fields keeps a resource's ACLs together, and within those a principal's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Acl {
    pub resource: ResourceType,
    pub pattern: Pattern,
    pub name: Arc<str>,
    pub principal: Arc<str>,
    /// The wildcard, an address or a range such as `10.0.0.0/8`. Anything else matches nobody.
    pub host: Arc<str>,
    pub operation: Operation,
    pub permission: Permission,
}

/// The addresses that share their first `bits`.
pub struct AddressRange {
    address: IpAddr,
    bits: u32,
}

impl ResourceType {
    /// Those that mean something for it, apart from `All`.
    pub fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Topic => &[
                Read,
                Write,
                Create,
                Delete,
                Alter,
                Describe,
                DescribeConfigs,
                AlterConfigs,
            ],
            Self::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::Cluster => &[
                Create,
                Alter,
                Describe,
                ClusterAction,
                DescribeConfigs,
                AlterConfigs,
                IdempotentWrite,
            ],
            Self::TransactionalId => &[Write, Describe, TwoPhaseCommit],
            Self::DelegationToken => &[Describe],
            Self::User => &[CreateTokens, DescribeTokens],
        }
    }
}

impl Acl {
    pub fn from_wire(
        [resource, pattern, operation, permission]: [i8; 4],
        [name, principal, host]: [&str; 3],
    ) -> Result<Self, Refusal> {
        Ok(Self {
            resource: ResourceType::from_wire(resource)?,
            pattern: Pattern::from_wire(pattern)?,
            name: name.into(),
            principal: principal.into(),
            host: host.into(),
            operation: Operation::from_wire(operation)?,
            permission: Permission::from_wire(permission)?,
        })
    }

    /// Whether it may be stored.
    pub fn check(&self) -> Result<(), Refusal> {
        let texts = [&self.name, &self.principal, &self.host];
        let complaint = if texts
            .iter()
            .any(|it| !(1..=TEXT_BYTES_MAX).contains(&it.len()))
        {
            format!("A resource's name, a principal and a host have 1 to {TEXT_BYTES_MAX} bytes.")
        } else if self.resource == ResourceType::Cluster && &*self.name != CLUSTER {
            format!("The cluster's name is {CLUSTER}.")
        } else if !self.principal.contains(':') {
            "A principal has a type and a name, as in User:alice.".into()
        } else if self.host.contains('/') && AddressRange::parse(&self.host).is_none() {
            format!("{:?} is no range of addresses.", self.host)
        } else {
            return Ok(());
        };
        Err(invalid(complaint))
    }

    /// Whether it has a say in `operation` from `host`. Leave to use a resource includes leave to
    /// describe it, but a ban does not.
    pub fn bears_on(&self, operation: Operation, host: IpAddr) -> bool {
        use Operation::*;
        let is_implied = matches!(
            (self.operation, operation),
            (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
        );
        let covers = [All, operation].contains(&self.operation)
            || (is_implied && self.permission == Permission::Allow);
        covers
            && (&*self.host == WILDCARD
                || AddressRange::parse(&self.host).is_some_and(|range| range.contains(host)))
    }
}

impl AddressRange {
    /// Reads `ADDRESS` or `ADDRESS/BITS`.
    pub fn parse(text: &str) -> Option<Self> {
        let (address, bits) = text.split_once('/').unzip();
        let address: IpAddr = address.unwrap_or(text).parse().ok()?;
        let width = if address.is_ipv4() { 32 } else { 128 };
        let bits = bits.map_or(Some(width), |bits| bits.parse().ok())?;
        (bits <= width).then_some(Self { address, bits })
    }

    fn contains(&self, host: IpAddr) -> bool {
        let shared_bits = match (self.address, host.to_canonical()) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        shared_bits >= self.bits
    }
}

fn invalid(message: String) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}
