//! Shows images to the rest of the node.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::metadata::Image;

/// Runs before an image is published, and before the change in it is acknowledged.
pub type OnImage = Box<dyn Fn(&Arc<Image>) + Send + Sync>;

/// Holds images back until it is opened. Those from before this run's registration may lack
/// topics, and have leader epochs that are no longer this node's to use.
#[derive(Default)]
pub struct Publisher {
    on_image: Mutex<Option<OnImage>>,
    images: watch::Sender<Arc<Image>>,
}

impl Publisher {
    pub fn publish(&self, image: &Arc<Image>) {
        let on_image = self.on_image.lock();
        if let Some(on_image) = &*on_image {
            on_image(image);
        }
        self.images.send_replace(image.clone());
    }

    /// Runs `on_image` on the latest image, and on each from now on.
    pub fn open(&self, on_image: OnImage) -> watch::Receiver<Arc<Image>> {
        let mut slot = self.on_image.lock();
        let latest = self.images.borrow().clone();
        slot.insert(on_image)(&latest);
        self.images.subscribe()
    }
}
