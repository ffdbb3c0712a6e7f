//! A node as the cluster knows it.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::config::{Address, Settings};
use crate::types::NodeId;

/// Names one run of one node. It rises across the whole cluster, so no two runs share one.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct BrokerEpoch(pub u64);

/// What one listener advertises.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// A wildcard listener that was given no name has none.
    pub host: Option<String>,
    pub port: u16,
}

/// What a node says about itself each time it starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    pub id: NodeId,
    pub rack: Option<String>,
    /// By listener name.
    pub listeners: BTreeMap<String, Endpoint>,
}

impl Registration {
    /// `bound_ports` has the port that each of `settings.listeners` was given, in their order.
    pub fn new(settings: &Settings, bound_ports: impl IntoIterator<Item = u16>) -> Self {
        let listeners = settings.listeners.iter().zip(bound_ports);
        let listeners = listeners.map(|(listener, bound_port)| {
            let endpoint = Endpoint {
                host: listener.advertised_host.clone(),
                port: listener.advertised_port.unwrap_or(bound_port),
            };
            (listener.name.clone(), endpoint)
        });
        Self {
            id: settings.node_id,
            rack: settings.rack.clone(),
            listeners: listeners.collect(),
        }
    }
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
        let Endpoint { host, port } = self.registration.listeners.get(listener)?.clone();
        // A dual-stack socket reports an IPv4 address in its IPv6 form.
        let host = host.unwrap_or_else(|| reached.ip().to_canonical().to_string());
        Some(Address { host, port })
    }
}
