//! What the HTTP port reports, from before recovery until the end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::scrape::{self, Scraper};
use crate::console;
use crate::metrics::Metrics;

pub struct Status {
    metrics: Arc<Metrics>,
    /// `Some` while clients are served.
    pub serving: Mutex<Option<Arc<Scraper>>>,
    has_caught_up: AtomicBool,
    /// Scrapes take turns, so that they leave the other reader threads to consumers.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Status {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            metrics,
            serving: Mutex::default(),
            has_caught_up: AtomicBool::new(false),
            turn: Arc::default(),
        }
    }
}

impl console::Status for Status {
    fn is_ready(&self) -> bool {
        let serving = self.serving.lock().clone();
        serving.is_some_and(|serving| {
            // Falling behind later is no reason to keep clients away.
            let is_ready = self.has_caught_up.load(Ordering::Relaxed) || serving.is_in_sync();
            self.has_caught_up.fetch_or(is_ready, Ordering::Relaxed);
            is_ready && !serving.storage().is_stuck()
        })
    }

    async fn scrape(&self) -> String {
        let turn = self.turn.clone().lock_owned().await;
        let (metrics, serving) = (self.metrics.clone(), self.serving.lock().clone());
        let render = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let mut text = metrics.render();
            scrape::process::write(&mut text);
            if let Some(scraper) = serving {
                scraper.write(&mut text);
            }
            text.finish()
        });
        render.await.unwrap_or_default()
    }
}
