//! Operations on the cluster, its topics and their configs.

mod cluster;
mod configs;
pub mod features;
mod placement;
mod producer_ids;
mod security;
mod topics;

use std::sync::Arc;

use tokio::sync::{Mutex, watch};

pub use cluster::Election;

use crate::config::Settings;
use crate::controller::{self, Contact, Controller, Quorum};
use crate::metadata::Image;
use crate::metadata::acl::{CLUSTER, ResourceType};
use crate::security::{Action, Authorizer};
use crate::types::{NodeId, Principal, ProducerId, Refusal};
use producer_ids::ProducerIds;

/// The part of the broker that reads metadata and asks the controller to change it. Clones are
/// the same part.
#[derive(Clone)]
pub struct Admin {
    controller: controller::Client,
    authorizer: Authorizer,
    contact: Contact,
    images: watch::Receiver<Arc<Image>>,
    settings: Arc<Settings>,
    producer_ids: Arc<ProducerIds>,
    /// Is held while an outlook is worked out, so that many callers take one core.
    planning: Arc<Mutex<()>>,
}

impl Admin {
    /// Make one for a controller: two would hand out the same producer ids.
    pub fn new(controller: &Controller, settings: Arc<Settings>) -> Self {
        Self {
            controller: controller.client(),
            authorizer: Authorizer::new(&settings.security, controller.images()),
            contact: controller.contact(),
            images: controller.images(),
            settings,
            planning: Arc::default(),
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

    /// Operations ask it themselves. A handler does only for what it reads off the image, or where
    /// a denial has a field of its own.
    pub fn authorizer(&self) -> &Authorizer {
        &self.authorizer
    }

    /// What the principal may do to the cluster, with a bit for each ACL operation.
    pub fn cluster_operations(&self, principal: &Principal) -> i32 {
        match (self.authorizer).allows(principal, Action::DescribeCluster, CLUSTER) {
            true => (self.authorizer).operations(principal, ResourceType::Cluster, CLUSTER),
            false => 0,
        }
    }

    /// What the principal may do to a topic, with a bit for each ACL operation.
    pub fn topic_operations(&self, principal: &Principal, topic: &str) -> i32 {
        (self.authorizer).operations(principal, ResourceType::Topic, topic)
    }

    /// The nodes that agree on the metadata, as their leader sees them.
    pub async fn describe_quorum(&self, principal: &Principal) -> Result<Quorum, Refusal> {
        (self.authorizer).check_cluster(principal, Action::DescribeCluster)?;
        self.controller.describe_quorum().await
    }

    /// An id for an idempotent producer, which starts at epoch 0.
    pub fn new_producer_id(&self, principal: &Principal) -> Result<ProducerId, Refusal> {
        (self.authorizer).check_cluster(principal, Action::GetProducerId)?;
        self.next_producer_id()
    }

    pub(super) fn next_producer_id(&self) -> Result<ProducerId, Refusal> {
        self.producer_ids.next()
    }
}
