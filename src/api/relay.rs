//! Kafka requests that a node makes for a user of its console, to itself or to another node.
//!
//! They need no listener and no second login. The nodes trust each other, so a request travels
//! with its principal, and then meets the same handlers, ACLs and quotas as one from a socket.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::dispatch::Session;
use super::{Context, Dispatcher};
use crate::client::local::Call;
use crate::client::{self, Access, Carrier, Cluster};
use crate::metadata::{RELAY_LISTENER, relay_address, relayed_node};
use crate::peer::{Lane, Peers, Service};
use crate::server::{Handler, Reply};
use crate::types::{NodeId, Principal};

/// Longer than any client here waits, so that it only ends a call that was given up.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Relayed {
    user: String,
    host: IpAddr,
    request: Frame,
}

/// Is encoded as a whole, which a bare `Vec` is not.
struct Frame(Vec<u8>);

impl Serialize for Frame {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Frame {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(<&[u8]>::deserialize(deserializer)?.to_vec()))
    }
}

impl Call for Relayed {
    /// `None` where a connection would have been closed.
    type Reply = Option<Frame>;
}

impl Service for Relayed {
    const NAME: &'static str = "relayed";
    const LANE: Lane = Lane::Console;
}

struct Relay {
    peers: Peers,
    principal: Principal,
}

/// Answers relayed requests from now on.
pub fn serve(peers: &Peers, dispatcher: Arc<Dispatcher>) {
    peers.serve(move |relayed| answer(dispatcher.clone(), relayed));
}

/// A client of the whole cluster that acts as `principal`, and asks `node` first.
pub async fn connect(
    peers: &Peers,
    node: NodeId,
    principal: Principal,
    timeout: Duration,
) -> client::Result<Cluster> {
    let peers = peers.clone();
    let access = Access::through(Arc::new(Relay { peers, principal }));
    Cluster::connect(&[relay_address(node).to_string()], access, timeout).await
}

async fn answer(dispatcher: Arc<Dispatcher>, relayed: Relayed) -> Option<Frame> {
    let principal = Principal::new(&relayed.user, relayed.host);
    let from = SocketAddr::new(relayed.host, 0);
    let mut session = Session::known(Context::new(principal, RELAY_LISTENER.into(), from, from));
    let request = relayed.request.0.into();
    let mut reply = dispatcher.handle(&mut session, request).await;
    loop {
        match reply {
            Reply::Later(later) => reply = later.await,
            Reply::Send(frame) | Reply::Last(frame) => {
                let mut bytes = Vec::with_capacity(frame.remaining());
                bytes.put(frame);
                return Some(Frame(bytes));
            }
            Reply::Nothing => return Some(Frame(Vec::new())),
            Reply::Close => return None,
        }
    }
}

impl Carrier for Relay {
    fn carry(&self, address: &str, request: Vec<u8>) -> BoxFuture<'_, io::Result<Vec<u8>>> {
        let node = relayed_node(address);
        let relayed = Relayed {
            user: self.principal.user().to_owned(),
            host: self.principal.host,
            request: Frame(request),
        };
        Box::pin(async move {
            let node = node.ok_or(io::ErrorKind::AddrNotAvailable)?;
            let reply = self.peers.call(node, relayed, PATIENCE).await;
            let reply = reply.map_err(io::Error::other)?;
            Ok(reply.ok_or(io::ErrorKind::ConnectionAborted)?.0)
        })
    }
}
