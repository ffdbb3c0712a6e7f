//! Accepting TCP connections.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connection::{FAREWELL_TIME, STRANGER_TIME};
use super::{Handler, Limits, Peer, serve_connection};
use crate::env::{Lease, machine};
use crate::metrics::ConnectionMetrics;
use crate::security::Audit;
use crate::security::tls::Acceptor;

/// Room for every client of a large fleet to reconnect at once.
const BACKLOG: u32 = 4096;

/// The wait after `accept` fails, which it does at once while descriptors are short.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// One socket holds at most this share of the memory for replies.
const UNSENT_SHARES: usize = 128;

/// Listens on the first address that `host` has.
pub async fn bind(host: &str, port: u16) -> io::Result<TcpListener> {
    let addresses = tokio::net::lookup_host((host, port)).await?;
    // Clients mostly try IPv4 first for a name that has both.
    let address = addresses.min_by_key(|address| address.is_ipv6());
    let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = match address.is_ipv4() {
        true => TcpSocket::new_v4()?,
        false => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Hangs up on each client, so that it asks another node.
pub async fn turn_away(socket: &TcpListener) {
    loop {
        if socket.accept().await.is_err() {
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
    }
}

/// All of a node's listeners and connections.
pub struct Server<H> {
    handler: Arc<H>,
    limits: Limits,
    metrics: ConnectionMetrics,
    audit: Audit,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl<H: Handler> Server<H> {
    pub fn new(handler: Arc<H>, limits: Limits, metrics: ConnectionMetrics) -> Arc<Self> {
        metrics.set_max(limits.connections.limit());
        Arc::new(Self {
            handler,
            limits,
            metrics,
            audit: Audit::default(),
            tasks: TaskTracker::new(),
            stop: CancellationToken::new(),
        })
    }

    /// Serves the clients of `socket`, which they know as `name`.
    pub fn listen(self: &Arc<Self>, name: &str, socket: TcpListener, tls: Option<Arc<Acceptor>>) {
        let accepting = self.clone().accept(name.into(), socket, tls);
        let stop = self.stop.clone();
        self.tasks.spawn(stop.run_until_cancelled_owned(accepting));
    }

    /// Closes the listeners, and each connection once it has the replies to its writes.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn accept(
        self: Arc<Self>,
        name: Arc<str>,
        socket: TcpListener,
        tls: Option<Arc<Acceptor>>,
    ) {
        let mut refusing = false;
        loop {
            match socket.accept().await {
                Ok((stream, _)) => {
                    let slot = self.slot().await;
                    let spawn = |slot| self.spawn(&name, tls.clone(), stream, slot);
                    let refused = slot.map(spawn).is_none();
                    if refused && !refusing {
                        let limit = self.limits.connections.limit();
                        tracing::warn!(limit, "refusing connections: too many are open");
                    }
                    refusing = refused;
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    /// Room for another connection, at the cost of a stalled one if need be.
    async fn slot(&self) -> Option<Lease> {
        let slots = &self.limits.connections;
        match slots.try_lease(1) {
            None if slots.has_stalled() => timeout(FAREWELL_TIME, slots.claim(1)).await.ok(),
            slot => slot,
        }
    }

    fn spawn(
        self: &Arc<Self>,
        name: &Arc<str>,
        tls: Option<Arc<Acceptor>>,
        stream: TcpStream,
        slot: Lease,
    ) {
        let (server, listener) = (self.clone(), name.clone());
        self.tasks.spawn(async move {
            // In this order, the descriptor is closed before its slot is free.
            let (mut slot, mut stream, _open) = (slot, stream, server.metrics.opened());
            stream.set_nodelay(true)?;
            machine::limit_unsent(&stream, server.limits.replies.limit() / UNSENT_SHARES);
            let peer = Peer {
                listener,
                remote: stream.peer_addr()?,
                local: stream.local_addr()?,
                certified: None,
            };
            // A token of its own, so that busy connections do not share a lock.
            let stop = server.stop.child_token();
            let (handler, limits) = (&*server.handler, &server.limits);
            let admitted = stop.run_until_cancelled(limits.door.admit(peer.remote.ip()));
            let Some(_pass) = Box::pin(admitted).await.flatten() else {
                return Ok(());
            };
            let left_unread = match tls {
                None => {
                    serve_connection(handler, &mut stream, peer, limits, &mut slot, &stop).await
                }
                // Boxed, so that a plain connection's task need not have room for it.
                Some(tls) => {
                    Box::pin(server.serve_tls(&tls, &mut stream, peer, &mut slot, &stop)).await
                }
            };
            if left_unread {
                // Or the kernel would keep them for minutes.
                stream.set_zero_linger()?;
            }
            io::Result::Ok(())
        });
    }

    /// As [`serve_connection`], after a handshake.
    async fn serve_tls(
        &self,
        tls: &Acceptor,
        socket: &mut TcpStream,
        peer: Peer,
        slot: &mut Lease,
        stop: &CancellationToken,
    ) -> bool {
        let handshake = stop.run_until_cancelled(timeout(STRANGER_TIME, tls.accept(socket)));
        let (mut stream, certified) = match handshake.await {
            Some(Ok(Ok(accepted))) => accepted,
            // Any other failure is a client that left, as a check of the port does.
            Some(Ok(Err(error))) if error.kind() == io::ErrorKind::InvalidData => {
                let reason = format_args!("the TLS handshake failed: {error}");
                (self.audit).refused(&peer.listener, None, peer.remote.ip(), reason);
                return false;
            }
            _ => return false,
        };
        let (handler, limits, peer) = (&*self.handler, &self.limits, Peer { certified, ..peer });
        let left_unread = serve_connection(handler, &mut stream, peer, limits, slot, stop).await;
        stream.shutdown().now_or_never();
        left_unread
    }
}
