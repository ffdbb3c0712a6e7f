//! The handlers of calls and streams.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::RwLock;

use super::{Error, Service, Stream, frames};
use crate::client::local::Call;
use crate::types::NodeId;

type Answering<T> = BoxFuture<'static, T>;
type StreamHandler = Arc<dyn Fn(NodeId, Stream) -> Answering<()> + Send + Sync>;

#[derive(Default)]
pub struct Services {
    calls: RwLock<HashMap<&'static str, Arc<dyn Encoded>>>,
    streams: RwLock<Option<StreamHandler>>,
}

struct Handler<C: Call>(Box<dyn Fn(C) -> Answering<C::Reply> + Send + Sync>);

/// A handler of any type, as the wire meets it.
trait Encoded: Any + Send + Sync {
    fn answer(&self, body: &Bytes) -> Result<Answering<Bytes>, String>;
}

impl<C: Call> Encoded for Handler<C> {
    fn answer(&self, body: &Bytes) -> Result<Answering<Bytes>, String> {
        let (call, _) = frames::decode(body).map_err(|error| error.to_string())?;
        Ok(self.0(call).map(|reply| frames::encode(&reply)).boxed())
    }
}

impl Services {
    pub fn add<C: Service, F>(&self, handler: impl Fn(C) -> F + Send + Sync + 'static)
    where
        F: Future<Output = C::Reply> + Send + 'static,
    {
        let handler = Handler::<C>(Box::new(move |call| handler(call).boxed()));
        let earlier = self.calls.write().insert(C::NAME, Arc::new(handler));
        assert!(earlier.is_none(), "{} is served twice", C::NAME);
    }

    pub fn add_streams<F>(&self, handler: impl Fn(NodeId, Stream) -> F + Send + Sync + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        *self.streams.write() = Some(Arc::new(move |from, stream| handler(from, stream).boxed()));
    }

    pub fn clear(&self) {
        self.calls.write().clear();
        self.streams.write().take();
    }

    pub fn answer(&self, name: &str, body: &Bytes) -> Result<Answering<Bytes>, String> {
        self.find(name)?.answer(body)
    }

    /// Nothing is encoded for a call from this same node.
    pub fn answer_own<C: Service>(&self, call: C) -> Result<Answering<C::Reply>, Error> {
        let handler = self.find(C::NAME).map_err(Error::Unreachable)?;
        let handler = (&*handler as &dyn Any).downcast_ref::<Handler<C>>();
        Ok(handler.expect("a name stands for one type").0(call))
    }

    /// A node that is still starting closes the stream.
    pub async fn take_stream(&self, from: NodeId, stream: Stream) {
        let handler = self.streams.read().clone();
        if let Some(handler) = handler {
            handler(from, stream).await;
        }
    }

    fn find(&self, name: &str) -> Result<Arc<dyn Encoded>, String> {
        let handler = self.calls.read().get(name).cloned();
        handler.ok_or_else(|| format!("the node does not serve {name:?} now"))
    }
}
