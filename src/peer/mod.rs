//! Connections between nodes: typed calls, and streams of frames for replica traffic.
//!
//! A connection is TLS 1.3, and both ends prove that they hold the cluster's `secret`. They then
//! exchange a `hello`, which names them and settles the protocol's version. Calls share one `link`
//! for each address and [`Lane`], and are answered by the `services` of the node that accepted it.

mod accept;
mod book;
mod frames;
mod hello;
mod link;
mod names;
mod secret;
mod services;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use frames::{FRAME_BYTES_MAX, FrameWriter, Stream, decode, encode};
pub use hello::Hello;
pub use secret::Secret;

use crate::client::local::Call;
use crate::config::Address;
use crate::metadata::{Image, MemberId};
use crate::types::{ErrorCode, NodeId, Refusal};
use book::Book;
use link::Link;
use names::Names;
use services::Services;

/// Each lane has its own connections, so that bulk on one delays nothing on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Lane {
    Raft,
    Heartbeats,
    Calls,
    Console,
    Replication,
    Views,
}

/// A call that one node can make to another.
pub trait Service: Call {
    /// Tells it from other calls on the wire.
    const NAME: &'static str;
    const LANE: Lane = Lane::Calls;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The call was not carried out.
    #[error("{0}")]
    Unreachable(String),
    /// The call may have been carried out, or may yet be.
    #[error("{0}")]
    Unanswered(String),
}

/// Whom a call is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callee {
    /// The node with this data directory, and no other that has taken its id or its address.
    Member(MemberId),
    /// Whoever listens there.
    At(Address),
}

/// What a node needs to reach others, and to be reached.
pub struct Port {
    pub socket: TcpListener,
    pub advertised: Address,
    pub secret: Secret,
}

/// This node's way to the others, and theirs to it. Clones are the same.
#[derive(Clone)]
pub struct Peers(Arc<Shared>);

struct Shared {
    me: MemberId,
    /// `None` on a node that has no port, and so can call only itself.
    credentials: Option<(Address, Secret)>,
    book: Mutex<Book>,
    links: Mutex<HashMap<(Address, Lane), Dial>>,
    names: Names,
    services: Services,
    tasks: TaskTracker,
    stop: CancellationToken,
}

/// A link, or the attempt to make one, which its callers share.
type Dial = future::Shared<BoxFuture<'static, Result<Arc<Link>, Arc<io::Error>>>>;

impl Peers {
    /// `known` is the latest image on this node's disk.
    pub fn start(me: MemberId, port: Option<Port>, known: &Image) -> Self {
        let (socket, credentials) = port
            .map(|port| (port.socket, (port.advertised, port.secret)))
            .unzip();
        let peers = Self(Arc::new(Shared {
            me,
            credentials,
            book: Mutex::default(),
            links: Mutex::default(),
            names: Names::default(),
            services: Services::default(),
            tasks: TaskTracker::new(),
            stop: CancellationToken::new(),
        }));
        peers.learn(known);
        if let Some(socket) = socket {
            peers.spawn(accept::run(peers.clone(), socket));
        }
        peers
    }

    /// Closes the port and every connection, and drops the handlers.
    pub async fn stop(&self) {
        self.0.stop.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
        self.0.services.clear();
        self.0.links.lock().clear();
    }

    pub fn has_port(&self) -> bool {
        self.0.credentials.is_some()
    }

    /// Takes note of the cluster's id, and of the addresses in its registrations.
    pub fn learn(&self, image: &Image) {
        self.0.book.lock().learn(image);
    }

    pub fn address_of(&self, member: MemberId) -> Option<Address> {
        self.0.book.lock().address_of(member)
    }

    /// Where the other registered nodes were last known to be.
    pub fn addresses(&self) -> Vec<Address> {
        self.0.book.lock().addresses_but(self.0.me)
    }

    /// Answers calls of one type from now on. They run concurrently, in no order.
    pub fn serve<C: Service, F>(&self, handler: impl Fn(C) -> F + Send + Sync + 'static)
    where
        F: Future<Output = C::Reply> + Send + 'static,
    {
        self.0.services.add(handler);
    }

    /// Runs `handler`, as a task, on each stream that another node opens.
    pub fn serve_streams<F>(&self, handler: impl Fn(NodeId, Stream) -> F + Send + Sync + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.0.services.add_streams(handler);
    }

    /// Calls a registered node, which may be this one.
    pub async fn call<C: Service>(
        &self,
        node: NodeId,
        call: C,
        patience: Duration,
    ) -> Result<C::Reply, Error> {
        let callee = Callee::Member(self.member_of(node)?);
        self.ask_within(&callee, call, patience).await
    }

    /// Calls a partition's leader. To have none, or no answer, is a refusal like its own.
    pub async fn call_leader<T, C>(
        &self,
        leader: Option<NodeId>,
        call: C,
        patience: Duration,
    ) -> Result<T, Refusal>
    where
        C: Service + Call<Reply = Result<T, Refusal>>,
    {
        let leader = leader.ok_or(ErrorCode::LeaderNotAvailable)?;
        let reply = self.call(leader, call, patience).await;
        reply.map_err(|error| Refusal::new(ErrorCode::NetworkException, error.to_string()))?
    }

    pub async fn ask_within<C: Service>(
        &self,
        callee: &Callee,
        call: C,
        patience: Duration,
    ) -> Result<C::Reply, Error> {
        let late = |_| Error::Unanswered(format!("no answer within {patience:?}"));
        (timeout(patience, self.ask(callee, call)).await).map_err(late)?
    }

    /// Waits for the reply as long as the connection lasts.
    pub async fn ask<C: Service>(&self, callee: &Callee, call: C) -> Result<C::Reply, Error> {
        if *callee == Callee::Member(self.0.me) {
            return Ok(self.0.services.answer_own(call)?.await);
        }
        let link = self.link(callee, C::LANE).await.map_err(unreachable)?;
        link.call(&call).await
    }

    /// Makes a connection of its own to another node's handler of streams.
    pub async fn open_stream(&self, node: NodeId) -> Result<Stream, Error> {
        let callee = Callee::Member(self.member_of(node)?);
        let address = self.locate(&callee).map_err(unreachable)?;
        let dialled = hello::dial(self, &address, Lane::Replication).await;
        let (hello, stream) = dialled.map_err(unreachable)?;
        hello.check_is(&callee).map_err(unreachable)?;
        Ok(stream)
    }

    /// Asks who is at `address` now, even one of another cluster, and tells it where this node is.
    pub async fn greet(&self, address: &Address) -> Result<Hello, Error> {
        hello::greet(self, address).await.map_err(unreachable)
    }

    /// Whether nothing listens on the member's port. This keeps a connection to it, and costs
    /// nothing while that lasts.
    pub async fn is_refused_by(&self, member: MemberId) -> bool {
        let link = self.link(&Callee::Member(member), Lane::Heartbeats).await;
        link.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    }

    fn member_of(&self, node: NodeId) -> Result<MemberId, Error> {
        let own = (node == self.0.me.node()).then_some(self.0.me);
        own.or_else(|| self.0.book.lock().member_of(node))
            .ok_or_else(|| Error::Unreachable(format!("node {node} is not registered")))
    }

    fn locate(&self, callee: &Callee) -> io::Result<Address> {
        match callee {
            Callee::At(address) => Ok(address.clone()),
            Callee::Member(member) => self
                .address_of(*member)
                .ok_or_else(|| io::Error::other(format!("node {} has no address", member.node()))),
        }
    }

    async fn link(&self, callee: &Callee, lane: Lane) -> io::Result<Arc<Link>> {
        let address = self.locate(callee)?;
        let is_usable = |dial: &&Dial| match dial.peek() {
            None => true,
            Some(Ok(link)) => link.is_sound() && link.hello.check_is(callee).is_ok(),
            Some(Err(_)) => false,
        };
        let dial = {
            let (mut links, key) = (self.0.links.lock(), (address.clone(), lane));
            let known = links.get(&key).filter(is_usable).cloned();
            let dial = known.unwrap_or_else(|| self.dial(address, lane));
            links.insert(key, dial.clone());
            dial
        };
        let link = (dial.await).map_err(|error| io::Error::new(error.kind(), error))?;
        link.hello.check_is(callee)?;
        Ok(link)
    }

    /// It outlives its callers. Those who wait for less than a handshake takes, on a busy machine or
    /// over a long distance, would otherwise each start afresh, and none would ever get through.
    fn dial(&self, address: Address, lane: Lane) -> Dial {
        let peers = self.clone();
        let dialling = async move {
            let (hello, stream) = hello::dial(&peers, &address, lane).await?;
            Ok(Link::start(&peers, hello, stream))
        };
        let dial = dialling.boxed().shared();
        self.spawn(dial.clone().map(drop));
        dial
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let stop = self.0.stop.clone();
        self.0.tasks.spawn(stop.run_until_cancelled_owned(task));
    }
}

fn unreachable(error: io::Error) -> Error {
    Error::Unreachable(error.to_string())
}
