//! Gives the planner its turns while this node is the controller.

use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::office::Office;
use super::planner::Dispatcher;
use crate::env::monotonic;

const INTERVAL: Duration = Duration::from_millis(500);

impl Office {
    /// Never ends. A plan for many partitions takes long enough to need a thread of its own.
    pub(super) async fn plan(&self) {
        let (mut images, mut last) = (self.images.clone(), None);
        loop {
            let is_lone = images.borrow_and_update().is_lone();
            sleep(INTERVAL).await;
            let (known, Some(term)) = (last.take(), self.raft.term_led()) else {
                continue;
            };
            let known = known.filter(|(its_term, _)| *its_term == term);
            let mut dispatcher = known.map_or_else(Dispatcher::default, |(_, it)| it);
            let (image, settings) = (self.raft.latest().image, self.settings.clone());
            let planning = move || (dispatcher.due(&image, &settings, monotonic()), dispatcher);
            let (due, dispatcher) = match spawn_blocking(planning).await {
                Err(error) if error.is_cancelled() => continue,
                planned => planned.expect("the planner does not panic"),
            };
            last = Some((term, dispatcher));
            // A lone node waits for no other, and so sets no timer.
            if is_lone && due.is_empty() {
                let _ = images.changed().await;
            }
            self.carry_out(due).await;
        }
    }
}
