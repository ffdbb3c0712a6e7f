//! A node as the cluster knows it.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::config::{Address, Overrides, Settings};
use crate::types::NodeId;

/// Names one run of one node. It rises across the whole cluster, so no two runs share one.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct BrokerEpoch(pub u64);

/// A member of the Raft group. It belongs to a data directory, because a member that comes back
/// without its log could undo a commit. The node's id is in the upper half.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MemberId(pub u64);

impl MemberId {
    pub fn new(node: NodeId, directory: Uuid) -> Self {
        Self((node.0 as u64) << 32 | u64::from(directory.as_u128() as u32))
    }

    pub fn node(self) -> NodeId {
        NodeId((self.0 >> 32) as i32)
    }
}

/// The settings that decide which replicas can be trusted, and so must not differ between nodes.
pub const MIN_ISR: &str = "min.insync.replicas";
pub(super) const DURABILITY: &str = "klamm.durability";

/// Stands for the way by which a node's console reaches every node. Real names are in upper case.
pub const RELAY_LISTENER: &str = "relay";

/// A node's address on that listener, which is only a name for it.
pub fn relay_address(node: NodeId) -> Address {
    let host = format!("node-{node}");
    Address { host, port: 0 }
}

/// The reverse, from `HOST:PORT`.
pub fn relayed_node(address: &str) -> Option<NodeId> {
    let id = address.strip_prefix("node-")?.strip_suffix(":0")?;
    id.parse().ok().map(NodeId)
}

/// What one listener advertises.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// On a node that runs alone, a wildcard listener that was given no name has none.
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
    /// Where other nodes reach it. A node that runs alone needs no such port.
    pub peer: Option<Address>,
    /// What it was started with for `min.insync.replicas` and `klamm.durability`.
    pub topic_defaults: Overrides,
}

impl Registration {
    /// `bound_ports` has the port that each of `settings.listeners` was given, in their order.
    pub fn new(settings: &Settings, bound_ports: impl IntoIterator<Item = u16>) -> Self {
        // The address at which a client reached one node says nothing of where the others are.
        let peer_host = (settings.peering.as_ref()).map(|it| it.advertised.host.clone());
        let listeners = settings.listeners.iter().zip(bound_ports);
        let listeners = listeners.map(|(listener, bound_port)| {
            let endpoint = Endpoint {
                host: listener.advertised_host.clone().or(peer_host.clone()),
                port: listener.advertised_port.unwrap_or(bound_port),
            };
            (listener.name.clone(), endpoint)
        });
        Self {
            id: settings.node_id,
            rack: settings.rack.clone(),
            listeners: listeners.collect(),
            peer: None,
            topic_defaults: settings.given_for(&[MIN_ISR, DURABILITY]),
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
    /// Is random for each run, so that asking to register twice does no harm.
    pub run: Uuid,
    /// The last epoch that its directory is known to hold. One that comes back with less has been
    /// restored from a copy.
    pub on_disk: Option<BrokerEpoch>,
    pub standing: Standing,
    pub role: Role,
    /// Its replicas are to go to other nodes.
    pub is_draining: bool,
    /// It has been down for so long that its replicas are replaced.
    pub is_lost: bool,
}

/// Only an active node leads partitions, is in sync, and is named to clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    Active,
    /// It fell silent, and is active again once it is heard from.
    Fenced,
    /// It said that it was stopping. Only a new run is active again.
    Stopped,
}

/// Whether the operator wants a node to vote on the metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    Voter,
    /// It votes if it is needed to make up 1, 3 or 5 voters.
    Automatic,
    Learner,
}

impl Broker {
    /// An active node, on its first run.
    pub fn new(registration: Registration, epoch: BrokerEpoch, directory: Uuid) -> Self {
        Self {
            registration,
            epoch,
            directory,
            run: Uuid::nil(),
            on_disk: None,
            standing: Standing::Active,
            role: Role::Automatic,
            is_draining: false,
            is_lost: false,
        }
    }

    pub fn member(&self) -> MemberId {
        MemberId::new(self.id(), self.directory)
    }

    pub fn is_active(&self) -> bool {
        self.standing == Standing::Active
    }

    /// Whether this run has sent a heartbeat, which it does once it has caught up with the log.
    pub fn has_arrived(&self) -> bool {
        self.on_disk == Some(self.epoch)
    }

    pub fn id(&self) -> NodeId {
        self.registration.id
    }

    pub fn rack(&self) -> Option<&str> {
        self.registration.rack.as_deref()
    }

    /// The address for a client that came in on `listener` by connecting to `reached`, or `None`
    /// if this node has no such listener.
    pub fn address(&self, listener: &str, reached: SocketAddr) -> Option<Address> {
        if listener == RELAY_LISTENER {
            return Some(relay_address(self.id()));
        }
        let Endpoint { host, port } = self.registration.listeners.get(listener)?.clone();
        // A dual-stack socket reports an IPv4 address in its IPv6 form.
        let host = host.unwrap_or_else(|| reached.ip().to_canonical().to_string());
        Some(Address { host, port })
    }
}
