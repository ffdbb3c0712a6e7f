//! The order in which a node's parts start and stop.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Addresses;
use super::data_dir::DataDir;
use super::locks::{self, Locks};
use super::ports::{self, bind, send_clients_on};
use super::scrape::{Scraper, pulse};
use super::status::Status;
use crate::api::data::FetchSessions;
use crate::api::{Dispatcher, relay};
use crate::broker::{Admin, Broker, Groups, LogDir, Quotas, Records, Shares, Transactions};
use crate::config::{Address, Settings};
use crate::console::{Backend, Console};
use crate::controller::{Arrival, Controller};
use crate::env::{Share, machine, monotonic};
use crate::metadata::{Image, Registration};
use crate::metrics::Metrics;
use crate::quota::{Door, Throttles};
use crate::replica::{Cleaner, Replicas, replicate};
use crate::security::sasl::Accounts;
use crate::server::{Limits, Server};
use crate::view::Views;
use crate::{console, storage};

/// Descriptors that connections must leave for files and the HTTP port.
const OWN_DESCRIPTORS: u64 = 128;

pub struct Running {
    pub addresses: Addresses,
    status: Arc<Status>,
    server: Arc<Server<Dispatcher>>,
    background: Background,
    pub controller: Controller,
    cleaner: Cleaner,
    storage_threads: storage::Threads,
    data_dir: DataDir,
}

/// Tasks that run until they are told to stop.
#[derive(Default)]
struct Background {
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Running {
    pub async fn start(settings: Settings, give_up: CancellationToken) -> Result<Self> {
        let settings = Arc::new(settings);
        let secret = ports::read_secret(&settings)?;
        let locks = Locks::read(&settings)?;
        // Ports first: they fail soonest, and clients can queue on them during recovery.
        let mut sockets = Vec::new();
        for listener in &settings.listeners {
            sockets.push(bind(&listener.bind, "Kafka clients", "--listen").await?);
        }
        let (http_socket, http) = bind(&settings.http, "HTTP", "--http").await?;
        let console = Arc::new(Console::new(&settings.security, http.ip())?);
        let kafka: Vec<SocketAddr> = sockets.iter().map(|(_, address)| *address).collect();

        let metrics = Arc::new(Metrics::new());
        let status = Arc::new(Status::new(metrics.clone()));
        let background = Background::default();
        let stop = background.stop.clone();
        for tls in locks.tls.iter().chain([&locks.http_tls]).flatten() {
            background.spawn(tls.clone().follow_files());
        }
        let serving_http = console::serve(
            http_socket,
            locks.http_tls,
            locks.http.clone(),
            console.clone(),
            status.clone(),
            stop,
        );
        background.tasks.spawn(serving_http);

        // This is the node's own thread, which may wait for the disk.
        let data_dir = DataDir::open(&settings)?;
        let replicas = Arc::new(Replicas::new(data_dir.storage.clone(), settings.clone()));
        let registration = Registration::new(&settings, kafka.iter().map(SocketAddr::port));
        let throttles = Arc::new(Throttles::default());
        let arrival = Arrival {
            // Only now: while the port refuses connections, the others do not wait for this node.
            port: ports::open_port(&settings, secret).await?,
            join: Vec::from_iter(settings.peering.iter().flat_map(|it| it.join.clone())),
            give_up,
            losses: replicas.losses(),
            registration,
            throughput: throttles.throughput.clone(),
        };
        let (applying, following, own) = (replicas.clone(), throttles.clone(), settings.clone());
        let on_image = Box::new(move |image: &Arc<Image>, version_on_disk| {
            applying.storage().vouch_for_metadata(version_on_disk);
            applying.apply(image);
            following.follow(image, &own, monotonic());
        });
        let disk = data_dir.disk.clone();
        let controller = tokio::select! {
            started = Controller::start(disk, settings.clone(), arrival, on_image) => started?,
            never = send_clients_on(&sockets), if settings.peering.is_some() => never,
        };
        let admin = Admin::new(&controller, settings.clone());
        if let Err(refusal) = admin.create_configured_topics().await {
            controller.stop().await;
            return Err(refusal).context("cannot create the topics in klamm.create.topics");
        }

        let accounts = Arc::new(Accounts::new(locks.passwords, controller.images()));
        let authorizer = admin.authorizer().clone();
        (locks.http).admit_users(accounts.clone(), authorizer.clone());
        locks::warn_if_all_are_shut_out(&settings, &admin.image());

        let storage = data_dir.storage.clone();
        let storage_threads = storage::Threads::start(storage, metrics.journal.clone())?;
        let cleaner = Cleaner::start(replicas.clone(), metrics.compaction.clone())?;
        background.spawn(replicate(&replicas, &controller));
        let groups = Groups::new(
            &controller,
            admin.clone(),
            replicas.clone(),
            settings.clone(),
            metrics.groups.clone(),
        );
        let connection_limits = settings.connection_limits.clone();
        let door = Arc::new(Door::new(throttles.clone(), connection_limits, monotonic()));
        let limits = limits(&settings, door.clone());
        let records = Records::new(
            replicas.clone(),
            authorizer,
            &settings,
            limits.replies.clone(),
        );
        let broker = Arc::new(Broker {
            shares: Shares::new(
                admin.clone(),
                groups.clone(),
                records.clone(),
                controller.peers(),
                settings.clone(),
                metrics.shares.clone(),
            ),
            transactions: Transactions::new(
                &controller,
                admin.clone(),
                groups.clone(),
                replicas.clone(),
                settings.clone(),
            ),
            groups,
            log_dir: LogDir::new(&data_dir.path, admin.clone(), replicas.clone()),
            quotas: Quotas::new(&controller, admin.clone(), throttles),
            records,
            views: Views::new(&controller, replicas.clone(), &settings),
            admin,
        });
        let coordinating = broker.clone();
        background.spawn(async move { coordinating.groups.run().await });
        let transactions = broker.transactions.clone();
        background.spawn(async move { transactions.run().await });
        let shares = broker.shares.clone();
        background.spawn(async move { shares.run().await });
        let (tasks, stop) = (background.tasks.clone(), background.stop.clone());
        background.spawn(broker.views.clone().run(tasks, stop));

        let dispatcher = Arc::new(Dispatcher {
            broker: broker.clone(),
            node: settings.node_id,
            forwarders: settings.forwarders.clone(),
            listeners: settings.listeners.clone(),
            accounts: accounts.clone(),
            sessions: FetchSessions::new(
                settings.fetch_session_slots,
                settings.memory.fetched_partitions(),
                fastrand::u64(..),
            ),
            fields: Share::new(settings.memory.request_fields()),
            metrics: metrics.clone(),
        });
        relay::serve(&controller.peers(), dispatcher.clone());
        let server = Server::new(dispatcher, limits, metrics.connections.clone());
        for ((listener, (socket, _)), tls) in settings.listeners.iter().zip(sockets).zip(locks.tls)
        {
            server.listen(&listener.name, socket, tls);
        }
        let listener = (settings.listeners[0].name.clone(), kafka[0]);
        let (admin, peers) = (broker.admin.clone(), controller.peers());
        let scraper = Arc::new(Scraper::new(
            broker,
            replicas,
            peers.clone(),
            listener,
            door,
        ));
        pulse::serve(&peers, scraper.clone(), metrics);
        console.open(Backend {
            admin,
            peers,
            accounts,
        });
        *status.serving.lock() = Some(scraper);

        let addresses = Addresses { kafka, http };
        announce(&settings, &addresses, &data_dir, &console);
        Ok(Self {
            addresses,
            status,
            server,
            background,
            controller,
            cleaner,
            storage_threads,
            data_dir,
        })
    }

    /// Each part stops before those that it writes through.
    pub async fn stop(self) -> Result<()> {
        self.status.serving.lock().take();
        self.controller.hand_over().await;
        self.server.stop().await;
        self.background.stop.cancel();
        self.background.tasks.close();
        self.background.tasks.wait().await;
        self.controller.stop().await;
        self.cleaner.stop();
        (self.storage_threads.stop()).context("cannot write the last checkpoint")?;
        drop(self.data_dir);
        Ok(())
    }
}

impl Background {
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let stop = self.stop.clone();
        self.tasks.spawn(stop.run_until_cancelled_owned(task));
    }
}

fn limits(settings: &Settings, door: Arc<Door>) -> Limits {
    let descriptors = machine::open_files_max().saturating_sub(OWN_DESCRIPTORS);
    let memory = settings.memory;
    let connections = settings.max_connections.min(memory.connections());
    Limits {
        request_bytes: (settings.socket_request_max_bytes).min(memory.large_request_bytes()),
        idle: settings.connections_max_idle,
        door,
        connections: Share::new((connections as u64).min(descriptors.max(1)) as usize),
        windows: Share::new(memory.window_bytes()),
        requests: Share::new(memory.request_bytes()),
        large_requests: Share::new(memory.large_request_bytes()),
        replies: Share::new(memory.reply_bytes()),
    }
}

fn announce(settings: &Settings, addresses: &Addresses, data_dir: &DataDir, console: &Console) {
    let kafka: Vec<String> = addresses.kafka.iter().map(|a| a.to_string()).collect();
    let scheme = (settings.security.http_tls.as_ref()).map_or("http", |_| "https");
    tracing::info!(
        node = settings.node_id.0,
        kafka = %kafka.join(","),
        http = %format_args!("{scheme}://{}", addresses.http),
        memory = %ByteSize(settings.memory.bytes),
        data = %data_dir.path.display(),
        "Klamm {} is serving",
        env!("CARGO_PKG_VERSION"),
    );
    let advertised = settings.listeners[0].advertised_host.clone();
    let host = match addresses.http.ip() {
        any if any.is_unspecified() => advertised.unwrap_or("localhost".into()),
        own => own.to_string(),
    };
    let port = addresses.http.port();
    // A browser keeps what follows the `#` to itself, and so out of any proxy's log.
    let token = (console.made_up_token()).map(|token| format!("#token={}", token.reveal()));
    let (address, token) = (Address { host, port }, token.unwrap_or_default());
    tracing::info!("the console is at {scheme}://{address}/{token}");
}
