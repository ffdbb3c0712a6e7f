//! A node as the cluster knows it.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::types::NodeId;

/// Names one run of one node. It rises across the whole cluster, so no two runs share one.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct BrokerEpoch(pub u64);

/// Where clients are told to connect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

/// What a node says about itself each time it starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    pub id: NodeId,
    pub rack: Option<String>,
    /// By listener name. A wildcard listener that advertises nothing has no address.
    pub listeners: BTreeMap<String, Option<Address>>,
}

/// A registered node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Broker {
    pub registration: Registration,
    pub epoch: BrokerEpoch,
    /// Tells a node that kept its data from one that came back with an empty directory.
    pub directory: Uuid,
}

impl Broker {
    pub fn id(&self) -> NodeId {
        self.registration.id
    }

    pub fn rack(&self) -> Option<&str> {
        self.registration.rack.as_deref()
    }

    /// The address for a client that came in on `listener` by connecting to `reached`, or `None`
    /// if this node has no such listener.
    pub fn address(&self, listener: &str, reached: SocketAddr) -> Option<Address> {
        let advertised = self.registration.listeners.get(listener)?;
        Some(advertised.clone().unwrap_or_else(|| Address {
            // A dual-stack socket reports an IPv4 client's address in its IPv6 form.
            host: reached.ip().to_canonical().to_string(),
            port: reached.port(),
        }))
    }
}
