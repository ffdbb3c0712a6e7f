//! Telling a client that has come to the wrong node where the leader is, which saves it a request
//! for metadata and a pause (KIP-951).

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::StrBytes;

use crate::api::Context;
use crate::metadata::Broker;
use crate::replica::Partition;
use crate::types::{ErrorCode, NodeId, Refusal};

/// The leaders that one response names.
pub struct Hints {
    names_leaders: bool,
    /// What decides their addresses, in a version that carries those.
    listener: Option<(Arc<str>, SocketAddr)>,
    named: BTreeMap<NodeId, Arc<Broker>>,
}

impl Hints {
    /// For an API that has leaders, and their addresses, from these versions on.
    pub fn new(cx: &Context, leaders_from: i16, addresses_from: i16) -> Self {
        Self {
            names_leaders: cx.version >= leaders_from,
            listener: (cx.version >= addresses_from).then(|| (cx.listener.clone(), cx.local)),
            named: BTreeMap::new(),
        }
    }

    /// The leader and its epoch, if they are what the client had wrong.
    pub fn leader(&mut self, partition: &Partition, refusal: &Refusal) -> Option<(BrokerId, i32)> {
        let wrong = [ErrorCode::NotLeaderOrFollower, ErrorCode::FencedLeaderEpoch];
        if !self.names_leaders || !wrong.contains(&refusal.code) {
            return None;
        }
        let (broker, epoch) = partition.leader_elsewhere()?;
        let id = broker.id();
        self.named.insert(id, broker);
        Some((id.0.into(), epoch.0))
    }

    /// Each API has its own type for a node's id, host, port and rack.
    pub fn endpoints<T>(&self, new: fn(BrokerId, StrBytes, i32, Option<StrBytes>) -> T) -> Vec<T> {
        let endpoint = |broker: &Arc<Broker>| {
            let (listener, reached) = self.listener.as_ref()?;
            let address = broker.address(listener, *reached)?;
            let rack = broker.rack().map(|rack| rack.to_owned().into());
            Some(new(
                broker.id().0.into(),
                address.host.into(),
                address.port.into(),
                rack,
            ))
        };
        self.named.values().filter_map(endpoint).collect()
    }
}
