//! Decisions about the cluster, agreed through Raft.
//!
//! A call goes from a [`Client`] to the `driver`, which has the pure core in `decide` turn it into
//! records and proposes those through the `consensus` trait. `raft` implements that trait on
//! openraft, over our own `store`. Committed records become a new image, which the `publisher`
//! shows to the node before the call is answered.

mod client;
mod consensus;
mod decide;
mod driver;
mod publisher;
mod quorum;
mod raft;
mod request;
#[doc(hidden)]
pub mod store;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use client::Client;
#[doc(hidden)]
pub use consensus::{Applied, Proposal};
pub use publisher::OnImage;
pub use quorum::{Quorum, QuorumMember};
pub use request::{ConfigChange, ConfigEdit, ConfigResource, CreatedTopic, DeletedTopic};
pub use request::{NewPartitions, NewTopic, TopicRef};
pub use store::{OpenError as StoreError, PATH as LOG_PATH, stored_image};

use crate::client::local;
use crate::config::Settings;
use crate::env::Disk;
use crate::metadata::{BrokerEpoch, Image, Registration};
use crate::types::{NodeId, Refusal};
use publisher::Publisher;
use raft::Raft;
use request::NewBroker;
use store::{Store, Writer};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] store::OpenError),
    #[error("node.id is {configured}, but the data directory belongs to node {stored}")]
    OtherNode { configured: NodeId, stored: NodeId },
    #[error("cannot start the metadata log: {0:#}")]
    Raft(anyhow::Error),
    #[error("cannot register this node: {}", .0.message.as_deref().unwrap_or_default())]
    Refused(Refusal),
}

/// This node's part in the cluster's metadata, from its registration on.
pub struct Controller {
    client: Client,
    images: watch::Receiver<Arc<Image>>,
    broker_epoch: BrokerEpoch,
    service: Service,
}

/// What has to be stopped.
struct Service {
    stop: DropGuard,
    driver: JoinHandle<()>,
    raft: Raft,
    writer: Writer,
}

impl Controller {
    /// Recovers the metadata in `disk`, or founds a cluster there, and registers this node.
    ///
    /// `on_image` first runs before this returns, on an image that has that registration and all
    /// that was ever acknowledged. It runs on a runtime thread, and never twice at once.
    pub async fn start(
        disk: Arc<dyn Disk>,
        settings: Arc<Settings>,
        registration: Registration,
        on_image: OnImage,
    ) -> Result<Self, StartError> {
        let node = registration.id;
        let opening = tokio::task::spawn_blocking(move || Store::open(disk, node));
        let (store, writer) = opening.await.expect("opening the store does not panic")?;
        let identity = store.read(|contents| contents.identity);
        let publisher = Arc::new(Publisher::default());
        let raft = match start_raft(store, node, publisher.clone()).await {
            Ok(raft) => raft,
            Err(error) => {
                writer.stop().await;
                return Err(error);
            }
        };

        let broker = NewBroker {
            registration,
            directory: identity.directory,
            cluster_id: settings.cluster_id.clone(),
        };
        let (caller, queue) = local::channel(driver::CALLS_MAX);
        let stop = CancellationToken::new();
        let service = Service {
            driver: tokio::spawn(driver::run(raft.clone(), settings, queue, stop.clone())),
            stop: stop.drop_guard(),
            raft,
            writer,
        };
        let client = Client(caller);
        let registered = async {
            service.raft.lead_alone().await.map_err(StartError::Raft)?;
            client.register(broker).await.map_err(StartError::Refused)
        };
        match registered.await {
            Ok(broker_epoch) => Ok(Self {
                images: publisher.open(on_image),
                client,
                broker_epoch,
                service,
            }),
            Err(error) => {
                service.stop().await;
                Err(error)
            }
        }
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.clone()
    }

    /// The epoch of this run of this node.
    pub fn broker_epoch(&self) -> BrokerEpoch {
        self.broker_epoch
    }

    /// Finishes the calls in hand, refuses the rest, and joins the store's thread.
    pub async fn stop(self) {
        self.service.stop().await;
    }
}

async fn start_raft(
    store: Store,
    configured: NodeId,
    publisher: Arc<Publisher>,
) -> Result<Raft, StartError> {
    let stored = store.read(|contents| contents.identity.node);
    if stored != configured {
        return Err(StartError::OtherNode { configured, stored });
    }
    let observer = Arc::new(move |image: &_| publisher.publish(image));
    Raft::start(store, observer).await.map_err(StartError::Raft)
}

impl Service {
    async fn stop(self) {
        drop(self.stop);
        self.driver.await.expect("the driver does not panic");
        self.raft.stop().await;
        self.writer.stop().await;
    }
}
