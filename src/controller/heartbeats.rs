//! A node's side of its session with the active controller.

use tokio::time::{sleep_until, timeout_at};

use super::messages::{Heartbeat, Pulse};
use super::route::Router;
use super::store::Store;
use super::{HEARTBEAT_INTERVAL, SESSION_TIMEOUT};
use crate::env::monotonic;
use crate::metadata::BrokerEpoch;
use crate::quota::Throughput;

/// Sends heartbeats until the cluster has expelled this run. `registered` is the version of an
/// image that has its registration.
pub async fn run(
    router: &Router,
    store: &Store,
    epoch: BrokerEpoch,
    registered: u64,
    throughput: &Throughput,
) {
    let (node, publisher) = (router.raft.me().node(), &router.publisher);
    let mut images = publisher.images.subscribe();
    let (mut owed, mut is_on_disk) = (registered, false);
    loop {
        let is_lone = images.borrow_and_update().is_lone();
        let mut keeps_up = publisher.version() >= owed;
        if is_lone && keeps_up && images.borrow().is_active(node) {
            let _ = images.changed().await;
            continue;
        }
        if keeps_up && !is_on_disk {
            // The controller takes the first heartbeat to mean that the registration is durable.
            is_on_disk = store.write_and_wait(Vec::new()).await.is_ok();
            keeps_up = is_on_disk;
        }
        let sent = monotonic();
        let heartbeat = Heartbeat {
            node,
            epoch,
            keeps_up,
            demands: throughput.demands(sent),
        };
        let Pulse::Noted {
            is_active,
            version,
            grants,
        } = router.canvass(&heartbeat).await
        else {
            return;
        };
        if let Some(grants) = grants {
            throughput.grant(grants, monotonic());
        }
        if keeps_up {
            owed = version;
        }
        let caught_up = timeout_at((sent + SESSION_TIMEOUT).into(), publisher.reached(owed));
        if caught_up.await.is_ok() && is_active {
            publisher.contact.renew(sent);
        }
        if keeps_up || publisher.version() < owed {
            sleep_until((sent + HEARTBEAT_INTERVAL).into()).await;
        }
    }
}
