//! Operations on the cluster, its topics and their configs.

mod configs;
mod producer_ids;
mod topics;

use std::sync::Arc;

use tokio::sync::watch;

use crate::config::Settings;
use crate::controller::{self, Controller};
use crate::metadata::Image;
use crate::types::{NodeId, Principal, ProducerId, Refusal};
use producer_ids::ProducerIds;

/// Kafka's numbers for ACL operations, as bits.
mod operation {
    const READ: i32 = 1 << 3;
    const WRITE: i32 = 1 << 4;
    const CREATE: i32 = 1 << 5;
    const DELETE: i32 = 1 << 6;
    const ALTER: i32 = 1 << 7;
    const DESCRIBE: i32 = 1 << 8;
    const CLUSTER_ACTION: i32 = 1 << 9;
    const DESCRIBE_CONFIGS: i32 = 1 << 10;
    const ALTER_CONFIGS: i32 = 1 << 11;
    const IDEMPOTENT_WRITE: i32 = 1 << 12;

    const MANAGE: i32 = CREATE | ALTER | DESCRIBE | DESCRIBE_CONFIGS | ALTER_CONFIGS;
    pub const ALL_ON_TOPIC: i32 = MANAGE | READ | WRITE | DELETE;
    pub const ALL_ON_CLUSTER: i32 = MANAGE | CLUSTER_ACTION | IDEMPOTENT_WRITE;
}

/// The part of the broker that reads metadata and asks the controller to change it. Clones are
/// the same part.
#[derive(Clone)]
pub struct Admin {
    controller: controller::Client,
    images: watch::Receiver<Arc<Image>>,
    settings: Arc<Settings>,
    producer_ids: Arc<ProducerIds>,
}

impl Admin {
    /// Make one for a controller: two would hand out the same producer ids.
    pub fn new(controller: &Controller, settings: Arc<Settings>) -> Self {
        Self {
            controller: controller.client(),
            images: controller.images(),
            settings,
            producer_ids: Arc::new(ProducerIds::new(controller.broker_epoch())),
        }
    }

    /// The latest image.
    pub fn image(&self) -> Arc<Image> {
        self.images.borrow().clone()
    }

    pub fn node(&self) -> NodeId {
        self.settings.node_id
    }

    /// What the principal may do to the cluster, with a bit for each ACL operation.
    pub fn cluster_operations(&self, _: &Principal) -> i32 {
        operation::ALL_ON_CLUSTER
    }

    /// What the principal may do to a topic, with a bit for each ACL operation.
    pub fn topic_operations(&self, _: &Principal, _topic: &str) -> i32 {
        operation::ALL_ON_TOPIC
    }

    /// An id for an idempotent producer, which starts at epoch 0.
    pub fn new_producer_id(&self, _: &Principal) -> Result<ProducerId, Refusal> {
        self.next_producer_id()
    }

    pub(super) fn next_producer_id(&self) -> Result<ProducerId, Refusal> {
        self.producer_ids.next()
    }
}
