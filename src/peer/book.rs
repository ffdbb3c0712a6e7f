//! Where the other nodes are.
//!
//! A registration has a node's address, but registering takes a quorum, and the quorum may have
//! moved. So what a node says when it connects counts too, until it registers again.

use std::collections::BTreeMap;

use crate::config::Address;
use crate::metadata::{BrokerEpoch, Image, MemberId};
use crate::types::NodeId;

#[derive(Default)]
pub struct Book {
    pub cluster_id: Option<String>,
    registered: BTreeMap<NodeId, (BrokerEpoch, MemberId)>,
    addresses: BTreeMap<MemberId, Address>,
}

impl Book {
    /// While a node replays its log, it meets images that are older than what it knows.
    pub fn learn(&mut self, image: &Image) {
        if self.cluster_id.is_none() {
            self.cluster_id = image.cluster_id().map(str::to_owned);
        }
        for broker in image.brokers() {
            let known = self.registered.get(&broker.id());
            if known.is_none_or(|(epoch, _)| *epoch < broker.epoch) {
                let member = broker.member();
                self.registered.insert(broker.id(), (broker.epoch, member));
                let address = broker.registration.peer.clone();
                self.addresses.extend(address.map(|at| (member, at)));
            }
        }
    }

    pub fn heard(&mut self, member: MemberId, address: &Address) {
        self.addresses.insert(member, address.clone());
    }

    pub fn member_of(&self, node: NodeId) -> Option<MemberId> {
        self.registered.get(&node).map(|(_, member)| *member)
    }

    pub fn address_of(&self, member: MemberId) -> Option<Address> {
        self.addresses.get(&member).cloned()
    }

    pub fn addresses_but(&self, own: MemberId) -> Vec<Address> {
        let members = self.registered.values().map(|(_, member)| *member);
        let others = members.filter(|member| *member != own);
        others.filter_map(|other| self.address_of(other)).collect()
    }
}
