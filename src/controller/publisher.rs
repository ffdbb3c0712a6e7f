//! Shows images to the rest of the node.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Contact;
use super::consensus::Applied;
use crate::env::monotonic;
use crate::metadata::{BrokerEpoch, Image};
use crate::peer::Peers;
use crate::types::NodeId;

/// Runs on an image before it is published, and before the change in it is acknowledged. It is also
/// given the latest version that is certain to be on this node's disk.
pub type OnImage = Box<dyn Fn(&Arc<Image>, u64) + Send + Sync>;

/// Shows the node only those images that have this run's registration. Earlier ones may lack
/// topics, and the leader epochs in any other are not this run's to use.
pub struct Publisher {
    audience: Mutex<Option<Audience>>,
    peers: Peers,
    pub contact: Contact,
    pub images: watch::Sender<Arc<Image>>,
    /// Of the latest image.
    versions: watch::Sender<u64>,
    version_on_disk: AtomicU64,
}

struct Audience {
    node: NodeId,
    epoch: BrokerEpoch,
    on_image: OnImage,
}

impl Publisher {
    pub fn new(peers: Peers) -> Self {
        Self {
            audience: Mutex::default(),
            peers,
            contact: Contact::new(monotonic()),
            images: watch::Sender::default(),
            versions: watch::Sender::default(),
            version_on_disk: AtomicU64::default(),
        }
    }

    pub fn publish(&self, Applied { version, image }: &Applied, is_on_disk: bool) {
        self.peers.learn(image);
        let audience = self.audience.lock();
        if is_on_disk {
            self.version_on_disk.store(*version, Ordering::Relaxed);
        }
        if audience.as_ref().is_none_or(|it| self.show(it, image)) {
            self.images.send_replace(image.clone());
            self.versions.send_replace(*version);
        }
    }

    /// Runs `on_image` on the latest image, and on each from now on. Returns `false` if that image
    /// is of a later run.
    pub fn open(&self, node: NodeId, epoch: BrokerEpoch, on_image: OnImage) -> bool {
        let mut slot = self.audience.lock();
        let latest = self.images.borrow().clone();
        let audience = Audience {
            node,
            epoch,
            on_image,
        };
        self.show(slot.insert(audience), &latest)
    }

    /// Lets go of `on_image`, which may hold a client, and so this.
    pub fn close(&self) {
        self.audience.lock().take();
    }

    pub fn version(&self) -> u64 {
        *self.versions.borrow()
    }

    /// Resolves once an image of that version or a later one has been published.
    pub async fn reached(&self, version: u64) {
        let mut versions = self.versions.subscribe();
        let _ = versions.wait_for(|latest| *latest >= version).await;
    }

    fn show(&self, audience: &Audience, image: &Arc<Image>) -> bool {
        let is_ours = image.run_of(audience.node, audience.epoch).is_some();
        (self.contact).set_lone(is_ours && image.is_lone(), monotonic());
        if is_ours {
            (audience.on_image)(image, self.version_on_disk.load(Ordering::Relaxed));
        }
        is_ours
    }
}
