//! The transport to a service on this same node.
//!
//! Requests and replies are moved rather than encoded, but must be serialisable, so that a caller
//! works unchanged when the service is on another node.

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};

/// A message that asks for a reply.
pub trait Call: Serialize + DeserializeOwned + Send + 'static {
    type Reply: Serialize + DeserializeOwned + Send + 'static;
}

/// The service stopped before it replied. It may have carried out the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the service has stopped")]
pub struct Stopped;

/// A call as its service receives it.
pub struct Incoming<C: Call> {
    pub call: C,
    pub reply: oneshot::Sender<C::Reply>,
}

/// The calling end of a service's queue.
pub struct Caller<C: Call>(mpsc::Sender<Incoming<C>>);

/// Makes a queue for `capacity` calls. Further callers wait, and get their turns in order.
pub fn channel<C: Call>(capacity: usize) -> (Caller<C>, mpsc::Receiver<Incoming<C>>) {
    let (sender, receiver) = mpsc::channel(capacity);
    (Caller(sender), receiver)
}

impl<C: Call> Caller<C> {
    /// Dropping the future does not withdraw a call that is already queued.
    pub async fn call(&self, call: C) -> Result<C::Reply, Stopped> {
        let (reply, replied) = oneshot::channel();
        let incoming = Incoming { call, reply };
        self.0.send(incoming).await.map_err(|_| Stopped)?;
        replied.await.map_err(|_| Stopped)
    }
}

impl<C: Call> Clone for Caller<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
