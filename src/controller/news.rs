//! Logs what happens to the cluster's nodes, as each node sees it.

use std::sync::Arc;

use tokio::sync::watch;

use crate::metadata::{Image, Standing};

pub async fn report(mut images: watch::Receiver<Arc<Image>>) {
    let mut old = images.borrow_and_update().clone();
    while images.changed().await.is_ok() {
        let new = images.borrow_and_update().clone();
        for broker in new.brokers() {
            let node = broker.id().0;
            let before = old.broker(broker.id()).map(|it| (it.epoch, it.standing));
            match (before, broker.standing) {
                (Some(before), now) if before == (broker.epoch, now) => {}
                (None, Standing::Active) => tracing::info!(node, "a node has joined"),
                (Some(_), Standing::Active) => tracing::info!(node, "a node is back"),
                (_, Standing::Fenced) => tracing::warn!(node, "a node is down"),
                (_, Standing::Stopped) => tracing::info!(node, "a node has stopped"),
            }
        }
        for gone in old.brokers().filter(|it| new.broker(it.id()).is_none()) {
            tracing::info!(node = gone.id().0, "a node was removed");
        }
        old = new;
    }
}
