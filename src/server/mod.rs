//! Listeners and connections: requests in, replies out in the same order.
//!
//! It knows frames and nothing of what is in them; a [`Handler`] does.

mod connection;
mod inbox;
mod listener;
mod outbox;
mod standby;
#[cfg(test)]
mod tests;
mod timers;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;

pub use connection::serve_connection;
pub use listener::{Server, bind, turn_away};

use crate::env::Share;
use crate::protocol::Frame;
use crate::quota::Door;

/// The two ends of a connection.
#[derive(Clone, Debug)]
pub struct Peer {
    pub listener: Arc<str>,
    pub remote: SocketAddr,
    pub local: SocketAddr,
    /// The user that the client's certificate stands for.
    pub certified: Option<String>,
}

/// What a connection is good for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It has yet to log in, and gets small frames and little time for that.
    Stranger,
    Known,
    /// It is closed after the replies so far.
    Dismissed,
}

/// Requests that follow one another in the same lane overlap: the next starts as soon as `handle`
/// has returned for the last. Any other waits for all earlier replies, and holds back later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane(pub i16);

/// What a request comes to.
pub enum Reply {
    Send(Frame),
    /// The request has taken effect, and its reply must wait.
    Later(BoxFuture<'static, Reply>),
    Nothing,
    /// Closes the connection, after the replies before it.
    Close,
    /// Closes it after this one.
    Last(Frame),
}

impl Reply {
    pub fn last_if(self, is_last: bool) -> Self {
        match self {
            Self::Send(frame) if is_last => Self::Last(frame),
            other => other,
        }
    }
}

pub trait Handler: Send + Sync + 'static {
    /// What is kept for one connection.
    type Session: Send;

    fn open(&self, peer: Peer) -> Self::Session;

    fn standing(&self, _: &Self::Session) -> Standing {
        Standing::Known
    }

    fn lane(&self, request: &[u8]) -> Option<Lane>;

    /// Asked after each request: until when the connection is not to be read.
    fn muted_until(&self, session: &Self::Session) -> Option<Instant>;

    /// The future is dropped if the client hangs up while it waits.
    fn handle(
        &self,
        session: &mut Self::Session,
        request: Bytes,
    ) -> impl Future<Output = Reply> + Send;
}

/// What all connections together may take. Each use has its own share, so that clients which abuse
/// one leave the others alone.
pub struct Limits {
    /// The largest request.
    pub request_bytes: usize,
    /// `None` never closes an idle connection.
    pub idle: Option<Duration>,
    pub door: Arc<Door>,
    pub connections: Share,
    /// The rest are in bytes.
    pub windows: Share,
    pub requests: Share,
    pub large_requests: Share,
    pub replies: Share,
}
