//! The sockets, the clock and the controller's client for replication.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet, spawn_blocking};
use tokio::time::{sleep, sleep_until};

use super::upkeep::{Petitions, TICK};
use super::{Broken, End, Feed, Intake};
use crate::controller::{AskLogEnds, Client, Controller};
use crate::env::monotonic;
use crate::metadata::{BrokerEpoch, Image};
use crate::peer::{FrameWriter, Peers, Stream};
use crate::replica::Replicas;
use crate::types::NodeId;

const REDIAL_DELAY: Duration = Duration::from_millis(100);

struct Driver {
    replicas: Arc<Replicas>,
    broker_epoch: BrokerEpoch,
    images: watch::Receiver<Arc<Image>>,
    client: Client,
    peers: Peers,
}

/// Serves this node's followers from now on. The future follows its leaders and keeps its in-sync
/// sets, until it is dropped.
pub fn replicate(
    replicas: &Arc<Replicas>,
    controller: &Controller,
) -> impl Future<Output = ()> + Send + use<> {
    replicas.hub.contact.get_or_init(|| controller.contact());
    let (peers, leading, asked) = (controller.peers(), replicas.clone(), replicas.clone());
    peers.serve_streams(move |follower, stream| feed(leading.clone(), follower, stream));
    peers.serve(move |AskLogEnds(ids)| {
        let end = |id| asked.partition(id).ok()?.log_end();
        std::future::ready(ids.into_iter().map(end).collect())
    });
    let driver = Arc::new(Driver {
        replicas: replicas.clone(),
        broker_epoch: controller.broker_epoch(),
        images: controller.images(),
        client: controller.client(),
        peers,
    });
    async move {
        tokio::select! {
            () = driver.follow_all() => {}
            () = driver.keep_up() => {}
        }
    }
}

async fn feed(replicas: Arc<Replicas>, follower: NodeId, mut stream: Stream) {
    let feed = Mutex::new(Feed::new(replicas, follower, monotonic()));
    let receive = async {
        loop {
            let frame = stream.reader.read().await?;
            feed.lock().receive(frame, monotonic())?;
        }
    };
    let Err(broken) = tokio::select! {
        biased;
        ended = receive => ended,
        ended = send(&feed, &mut stream.writer, true) => ended,
    };
    tracing::debug!(follower = follower.0, "a follower's stream ended: {broken}");
}

/// Runs after whatever else its task polls, so it needs no wake-up for what those change. If it
/// `gathers`, it lets the requests that are in hand add to each frame.
async fn send(
    end: &Mutex<impl End>,
    writer: &mut FrameWriter,
    gathers: bool,
) -> Result<Infallible, Broken> {
    let mut timer = pin!(sleep_until(monotonic().into()));
    loop {
        let ready = poll_fn(|cx| {
            let mut end = end.lock();
            if end.poll_ready(cx, monotonic()).is_ready() {
                return Poll::Ready(());
            }
            let deadline = end.next_deadline().into();
            if timer.deadline() != deadline {
                timer.as_mut().reset(deadline);
            }
            timer.as_mut().poll(cx)
        });
        ready.await;
        if gathers {
            tokio::task::yield_now().await;
        }
        let frame = end.lock().send(monotonic())?;
        if let Some(chore) = end.lock().take_chore() {
            spawn_blocking(chore);
        }
        if let Some(parts) = frame {
            writer.write(&parts).await?;
        }
    }
}

impl Driver {
    /// Keeps a stream to each run of each other node, while that is active.
    async fn follow_all(self: &Arc<Self>) {
        let (mut images, mut tasks) = (self.images.clone(), JoinSet::new());
        let mut streams = BTreeMap::<(NodeId, BrokerEpoch), AbortHandle>::new();
        loop {
            let (image, mut ended) = (images.borrow_and_update().clone(), streams);
            let is_other = |node| node != self.replicas.hub.node();
            let others = (image.brokers()).filter(|it| it.is_active() && is_other(it.id()));
            let open = |run: (NodeId, BrokerEpoch)| {
                let task = ended.remove(&run);
                (
                    run,
                    task.unwrap_or_else(|| tasks.spawn(self.clone().follow(run.0))),
                )
            };
            streams = others.map(|it| (it.id(), it.epoch)).map(open).collect();
            ended.values().for_each(AbortHandle::abort);
            while let Some(joined) = tasks.try_join_next() {
                assert!(!joined.is_err_and(|error| error.is_panic()));
            }
            if images.changed().await.is_err() {
                return;
            }
        }
    }

    async fn follow(self: Arc<Self>, leader: NodeId) {
        loop {
            match self.peers.open_stream(leader).await {
                Ok(stream) => {
                    let Err(broken) = self.take_in(leader, stream).await;
                    tracing::debug!(leader = leader.0, "a leader's stream ended: {broken}");
                }
                Err(error) => tracing::debug!(leader = leader.0, "cannot reach a leader: {error}"),
            }
            sleep(REDIAL_DELAY).await;
        }
    }

    async fn take_in(&self, leader: NodeId, mut stream: Stream) -> Result<Infallible, Broken> {
        let intake = Intake::new(
            self.replicas.clone(),
            leader,
            self.broker_epoch,
            monotonic(),
        );
        let (intake, mut images) = (Mutex::new(intake), self.images.clone());
        let watch = async {
            images.mark_changed();
            while images.changed().await.is_ok() {
                let image = images.borrow_and_update().clone();
                intake.lock().handle_image(image, monotonic());
            }
            std::future::pending().await
        };
        let receive = async {
            loop {
                let frame = stream.reader.read().await?;
                // A full disk is the intake's business: it must still hear of trims.
                let _ = self.replicas.storage.admit().await;
                intake.lock().receive(frame, monotonic())?;
            }
        };
        tokio::select! {
            biased;
            ended = watch => ended,
            ended = receive => ended,
            ended = send(&intake, &mut stream.writer, false) => ended,
        }
    }

    /// Sleeps while no partition is watched. One call to the controller is under way at a time.
    async fn keep_up(self: &Arc<Self>) {
        let (mut petitions, mut calls) = (Petitions::default(), JoinSet::new());
        loop {
            self.replicas.hub.first_watched.notified().await;
            sleep(TICK).await;
            self.replicas.tick(monotonic(), &mut petitions);
            if let Some(call) = calls.try_join_next() {
                call.expect("a call does not panic");
            }
            if calls.is_empty() && !petitions.is_empty() {
                calls.spawn(self.clone().petition(std::mem::take(&mut petitions)));
            }
        }
    }

    async fn petition(self: Arc<Self>, Petitions { changes, damaged }: Petitions) {
        let mut outcomes = Vec::new();
        if !damaged.is_empty() {
            let (node, epoch) = (self.replicas.hub.node(), self.broker_epoch);
            outcomes.push(self.client.report_damage(node, epoch, damaged).await);
        }
        if !changes.is_empty() {
            let changes = changes.into_values().collect();
            outcomes.extend(self.client.alter_partitions(changes).await);
        }
        if let Some(refusal) = outcomes.into_iter().find_map(Result::err) {
            tracing::debug!("an in-sync set has to wait: {refusal}");
        }
    }
}
