//! The series that are read off the node at each scrape, and so vanish with their topic or group.
//!
//! Those named `kafka_*` are kafka_exporter's. Each comes from one node only, so that a sum over a
//! cluster counts nothing twice.

mod ages;
mod cluster;
mod groups;
mod health;
mod leaders;
pub mod process;
pub mod pulse;
mod quotas;
mod replication;
mod shares;
mod storage;
mod topics;

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::broker::Broker;
use crate::metrics::Exposition;
use crate::peer::Peers;
use crate::quota::Door;
use crate::replica::Replicas;
use crate::storage::Storage;
use ages::Ages;
use leaders::Leaders;

/// What a serving node's series are read from.
pub struct Scraper {
    broker: Arc<Broker>,
    replicas: Arc<Replicas>,
    /// The name of the first listener, and where it is bound.
    listener: (String, SocketAddr),
    door: Arc<Door>,
    leaders: Leaders,
    ages: Mutex<Ages>,
}

impl Scraper {
    pub fn new(
        broker: Arc<Broker>,
        replicas: Arc<Replicas>,
        peers: Peers,
        listener: (String, SocketAddr),
        door: Arc<Door>,
    ) -> Self {
        Self {
            leaders: Leaders::new(replicas.clone(), peers),
            broker,
            replicas,
            listener,
            door,
            ages: Mutex::default(),
        }
    }

    pub fn storage(&self) -> &Storage {
        self.replicas.storage()
    }

    pub fn is_in_sync(&self) -> bool {
        let admin = &self.broker.admin;
        admin.image().is_in_sync(admin.node())
    }

    /// May wait for the disk.
    pub fn write(&self, text: &mut Exposition) {
        let (image, node) = (self.broker.admin.image(), self.broker.admin.node());
        let mut topics = self.replicas.topics();
        topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        storage::write(text, self.replicas.storage());
        topics::write(text, &topics);
        topics::write_views(text, &self.broker.views);
        cluster::write_brokers(text, &image, node, &self.listener);
        health::write(text, &self.broker.admin);
        cluster::write_partitions(text, &image, node, &topics);
        replication::write_partitions(text, &image, node, &topics);
        replication::write_counts(text, self.replicas.counts());
        quotas::write(text, &self.broker.quotas, &self.door, node);
        let groups = self.broker.groups.summary();
        groups::write(text, &groups, &image, &self.leaders, &mut self.ages.lock());
        shares::write(text, &groups, &image, &self.leaders);
    }
}
