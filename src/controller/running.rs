//! The order in which a node's part in the metadata starts and stops.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{SetOnce, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use super::office::Office;
use super::publisher::{OnImage, Publisher};
use super::raft::Raft;
use super::request::{Losses, NewBroker, Request};
use super::route::Router;
use super::store::{self, Store, Writer};
use super::{Client, Contact, driver, heartbeats, joining, news};
use crate::client::local;
use crate::config::{Address, Settings};
use crate::env::Disk;
use crate::metadata::{BrokerEpoch, Image, Registration};
use crate::peer::{Peers, Port};
use crate::quota::Throughput;
use crate::types::{NodeId, Refusal};

/// How long a node that is stopping tries to hand over. The rest may be stopping too.
const HAND_OVER_PATIENCE: Duration = Duration::from_secs(3);

/// Time for the others to learn of the hand-over, and for clients to be told.
const LINGER: Duration = Duration::from_millis(200);

const EXPELLED: &str = "it was removed from its cluster, or another process has taken its node.id";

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
    #[error(
        "the data directory is empty, and --join names no other node; to run one node, leave out \
         --peer-listen"
    )]
    NobodyToJoin,
    #[error("the --join list of the node at {0} begins with another address than this node's")]
    OtherList(Address),
    #[error(
        "the data directory holds a cluster of its own, and the node at {0} is in another; only \
         an empty directory can join"
    )]
    OtherCluster(Address),
    #[error(
        "the data directory belongs to a cluster of several nodes, so this node needs \
         --peer-listen and --secret-file"
    )]
    NoPort,
    #[error("this node cannot go on: {0}")]
    Failed(String),
    #[error("stopped while waiting for the cluster")]
    GaveUp,
}

/// What a node brings to the cluster.
pub struct Arrival {
    pub registration: Registration,
    pub losses: Losses,
    /// Without one, the node can only be a cluster of its own.
    pub port: Option<Port>,
    /// Where to look for the others, besides the addresses that the log has.
    pub join: Vec<Address>,
    /// Ends the wait for them.
    pub give_up: CancellationToken,
    /// Its demands go out on the heartbeats, and its share of the limit comes back.
    pub throughput: Arc<Throughput>,
}

impl From<Registration> for Arrival {
    fn from(registration: Registration) -> Self {
        Self {
            registration,
            losses: Losses::default(),
            port: None,
            join: Vec::new(),
            give_up: CancellationToken::new(),
            throughput: Arc::default(),
        }
    }
}

/// This node's part in the cluster's metadata, from its registration on.
pub struct Controller {
    broker_epoch: BrokerEpoch,
    service: Service,
}

/// What has to be stopped.
struct Service {
    router: Arc<Router>,
    store: Store,
    writer: Writer,
    tasks: TaskTracker,
    failure: Arc<SetOnce<String>>,
    stop: DropGuard,
}

impl Controller {
    /// Recovers the metadata in `disk`, finds or founds its cluster, and registers this node. That
    /// takes as long as the cluster has no quorum.
    ///
    /// `on_image` first runs before this returns, on an image that has that registration and all
    /// that was ever acknowledged. It runs on a runtime thread, and never twice at once.
    pub async fn start(
        disk: Arc<dyn Disk>,
        settings: Arc<Settings>,
        arrival: impl Into<Arrival>,
        on_image: OnImage,
    ) -> Result<Self, StartError> {
        let mut arrival = arrival.into();
        let node = arrival.registration.id;
        arrival.registration.peer = arrival.port.as_ref().map(|port| port.advertised.clone());
        let opening = tokio::task::spawn_blocking(move || Store::open(disk, node));
        let (store, writer) = opening.await.expect("opening the store does not panic")?;
        let (router, stored) = match connect(&store, node, arrival.port, arrival.join).await {
            Ok(connected) => connected,
            Err(error) => {
                writer.stop().await;
                return Err(error);
            }
        };

        let directory = store.read(|contents| contents.identity.directory);
        let last_run = stored.broker(node).filter(|it| it.directory == directory);
        let broker = NewBroker {
            registration: arrival.registration,
            directory,
            cluster_id: settings.cluster_id.clone(),
            run: Uuid::new_v4(),
            last_epoch: last_run.map(|broker| broker.epoch),
            losses: arrival.losses,
        };
        let service = Service::start(router, store, writer, settings);
        let arrived = tokio::select! {
            arrived = service.arrive(stored, broker, on_image, arrival.throughput) => arrived,
            never = joining::call_around(&service.router) => never,
            reason = service.failure.wait() => Err(StartError::Failed(reason.clone())),
            () = arrival.give_up.cancelled() => Err(StartError::GaveUp),
        };
        match arrived {
            Ok(broker_epoch) => Ok(Self {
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
        Client(self.service.router.clone())
    }

    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.service.router.publisher.images.subscribe()
    }

    pub fn peers(&self) -> Peers {
        self.service.router.peers.clone()
    }

    pub fn contact(&self) -> Contact {
        self.service.router.publisher.contact.clone()
    }

    /// The epoch of this run of this node.
    pub fn broker_epoch(&self) -> BrokerEpoch {
        self.broker_epoch
    }

    /// Resolves with the reason if this run can take no further part in the cluster.
    pub async fn failed(&self) -> String {
        self.service.failure.wait().await.clone()
    }

    /// Gives this node's partitions, and the controller's office, to other nodes.
    pub async fn hand_over(&self) {
        let raft = &self.service.router.raft;
        let node = raft.me().node();
        let has_others = (raft.latest().image.active_brokers()).any(|it| it.id() != node);
        if !has_others || self.service.failure.initialized() {
            return;
        }
        let (client, stop) = (self.client(), Request::Stop(node, self.broker_epoch));
        let stopped = async {
            while client.call_one(stop.clone()).await.is_err() {
                sleep(LINGER / 4).await;
            }
        };
        if timeout(HAND_OVER_PATIENCE, stopped).await.is_err() {
            return tracing::warn!("stopping without a hand-over: no controller has answered");
        }
        tokio::join!(raft.resign(), sleep(LINGER));
    }

    /// Finishes the calls in hand, refuses the rest, and joins the store's thread.
    pub async fn stop(self) {
        self.service.stop().await;
    }
}

/// Starts Raft and its network. Also returns the image after all that the log on disk holds.
async fn connect(
    store: &Store,
    configured: NodeId,
    port: Option<Port>,
    seeds: Vec<Address>,
) -> Result<(Arc<Router>, Arc<Image>), StartError> {
    let (identity, replayed) = store.read(|contents| (contents.identity, contents.replayed()));
    if identity.node != configured {
        let stored = identity.node;
        return Err(StartError::OtherNode { configured, stored });
    }
    let stored = replayed.map_err(store::OpenError::from)?.image;
    let peers = Peers::start(identity.member(), port, &stored);
    let publisher = Arc::new(Publisher::new(peers.clone()));
    let publishing = publisher.clone();
    let observer = Arc::new(move |applied: &_, is_on_disk| publishing.publish(applied, is_on_disk));
    let raft = Raft::start(store.clone(), &peers, observer).await;
    if raft.is_err() {
        peers.stop().await;
    }
    let router = Router {
        raft: raft.map_err(StartError::Raft)?,
        peers,
        publisher,
        seeds,
        stop: CancellationToken::new(),
        turn: 0.into(),
    };
    Ok((Arc::new(router), stored))
}

impl Service {
    fn start(router: Arc<Router>, store: Store, writer: Writer, settings: Arc<Settings>) -> Self {
        let (raft, stop) = (router.raft.clone(), router.stop.clone());
        let (driver, queue) = local::channel(driver::CALLS_MAX);
        let office = Office {
            raft: raft.clone(),
            peers: router.peers.clone(),
            driver,
            settings: settings.clone(),
            images: router.publisher.images.subscribe(),
            steward: None.into(),
            divider: Default::default(),
        };
        let service = Self {
            router,
            store,
            writer,
            tasks: TaskTracker::new(),
            failure: Arc::default(),
            stop: stop.clone().drop_guard(),
        };
        (service.tasks).spawn(driver::run(raft.clone(), settings, queue, stop));
        service.spawn(office.open());
        if service.router.peers.has_port() {
            service.spawn(raft.clone().pace_elections());
        }
        service.spawn_vital(async move { raft.failed().await });
        service
    }

    async fn arrive(
        &self,
        stored: Arc<Image>,
        broker: NewBroker,
        on_image: OnImage,
        throughput: Arc<Throughput>,
    ) -> Result<BrokerEpoch, StartError> {
        let (node, is_new) = (broker.registration.id, broker.last_epoch.is_none());
        let address = broker.registration.peer.clone();
        let (epoch, version) =
            joining::register(&self.router, &self.store, &stored, broker).await?;
        drop(stored);
        let (router, store) = (self.router.clone(), self.store.clone());
        self.spawn_vital(async move {
            heartbeats::run(&router, &store, epoch, version, &throughput).await;
            EXPELLED.to_owned()
        });
        joining::catch_up(&self.router, version, address).await;
        let publisher = &self.router.publisher;
        if !publisher.open(node, epoch, on_image) {
            return Err(StartError::Failed(EXPELLED.to_owned()));
        }
        self.spawn(news::report(publisher.images.subscribe()));
        if is_new && !self.router.seeds.is_empty() {
            joining::await_company(&self.router).await;
        }
        Ok(epoch)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let stop = self.router.stop.clone();
        self.tasks.spawn(stop.run_until_cancelled_owned(task));
    }

    /// For a task that ends only with a reason for the node to stop.
    fn spawn_vital(&self, task: impl Future<Output = String> + Send + 'static) {
        let failure = self.failure.clone();
        self.spawn(async move { drop(failure.set(task.await)) });
    }

    async fn stop(self) {
        drop(self.stop);
        self.store.give_up_waiting();
        self.tasks.close();
        self.tasks.wait().await;
        self.router.raft.stop().await;
        self.router.peers.stop().await;
        self.router.publisher.close();
        self.writer.stop().await;
    }
}
