//! What the HTTP port reports, from before recovery until the end.

use std::sync::Arc;

use parking_lot::Mutex;

use super::scrape;
use crate::broker::Broker;
use crate::console;
use crate::metrics::Metrics;
use crate::replica::Replicas;

pub struct Status {
    pub metrics: Arc<Metrics>,
    /// `Some` while clients are served.
    pub serving: Mutex<Option<(Arc<Broker>, Arc<Replicas>)>>,
}

impl console::Status for Status {
    fn is_ready(&self) -> bool {
        self.serving.lock().is_some()
    }

    async fn scrape(&self) -> String {
        let (metrics, serving) = (self.metrics.clone(), self.serving.lock().clone());
        // With many partitions this takes too long for a thread that serves clients.
        let render = tokio::task::spawn_blocking(move || {
            let mut text = metrics.render();
            if let Some((broker, replicas)) = serving {
                scrape::write(&mut text, &broker, &replicas);
            }
            text.finish()
        });
        render.await.unwrap_or_default()
    }
}
