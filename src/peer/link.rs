//! The calling end of a connection, on which many calls can be under way.
//!
//! A call's frame holds its number, its service's name and its body. The reply's frame holds that
//! number, and either the body or why the call was not carried out.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::frames::{self, FrameReader, FrameWriter};
use super::{Error, Hello, Peers, Service, Stream};

/// The frames that may wait for a connection. Further senders wait.
pub const OUTBOX_FRAMES: usize = 64;

pub type Outgoing = [Bytes; 2];

/// The connection closes when the last of those who use it lets go.
pub struct Link {
    /// What the other end said of itself.
    pub hello: Hello,
    outbox: mpsc::Sender<Outgoing>,
    calls: Arc<Mutex<Calls>>,
}

#[derive(Default)]
struct Calls {
    made: u64,
    answered: u64,
    waiting: HashMap<u64, oneshot::Sender<Result<Bytes, String>>>,
    /// A caller gave up, and nothing at all had come back while it waited.
    silent: bool,
}

/// Forgets a call whose caller has gone.
struct Waiting<'a> {
    calls: &'a Mutex<Calls>,
    number: u64,
    answered_before: u64,
}

impl Link {
    pub fn start(peers: &Peers, hello: Hello, stream: Stream) -> Arc<Self> {
        let (outbox, queue) = mpsc::channel(OUTBOX_FRAMES);
        let calls = Arc::<Mutex<Calls>>::default();
        let answering = calls.clone();
        peers.spawn(async move {
            tokio::select! {
                _ = send_all(queue, stream.writer) => {}
                _ = take_replies(stream.reader, &answering) => {}
            }
        });
        Arc::new(Self {
            hello,
            outbox,
            calls,
        })
    }

    /// Whether new calls should use it. TCP takes minutes to notice a machine that has vanished.
    pub fn is_sound(&self) -> bool {
        !self.outbox.is_closed() && !self.calls.lock().silent
    }

    pub async fn call<C: Service>(&self, call: &C) -> Result<C::Reply, Error> {
        let (reply, replied) = oneshot::channel();
        let waiting = Waiting::new(&self.calls, reply);
        let frame = [
            frames::encode(&(waiting.number, C::NAME)),
            frames::encode(call),
        ];
        let about = |reason: &dyn std::fmt::Display| format!("{}: {reason}", self.hello.address);
        let closed = || about(&"the connection closed");
        (self.outbox.send(frame).await).map_err(|_| Error::Unreachable(closed()))?;
        let body = tokio::select! {
            biased;
            Ok(body) = replied => body.map_err(|reason| Error::Unreachable(about(&reason)))?,
            () = self.outbox.closed() => return Err(Error::Unanswered(closed())),
        };
        let decoded = frames::decode(&body).map_err(|error| Error::Unanswered(about(&error)));
        Ok(decoded?.0)
    }
}

impl<'a> Waiting<'a> {
    fn new(calls: &'a Mutex<Calls>, reply: oneshot::Sender<Result<Bytes, String>>) -> Self {
        let mut locked = calls.lock();
        locked.made += 1;
        let number = locked.made;
        locked.waiting.insert(number, reply);
        Self {
            calls,
            number,
            answered_before: locked.answered,
        }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut calls = self.calls.lock();
        calls.waiting.remove(&self.number);
        calls.silent |= calls.answered == self.answered_before;
    }
}

pub async fn send_all(
    mut queue: mpsc::Receiver<Outgoing>,
    mut writer: FrameWriter,
) -> io::Result<()> {
    while let Some(frame) = queue.recv().await {
        writer.write(&frame).await?;
    }
    Ok(())
}

async fn take_replies(mut reader: FrameReader, calls: &Mutex<Calls>) -> io::Result<()> {
    loop {
        let ((number, outcome), body): ((u64, Result<(), String>), _) =
            frames::decode(&reader.read().await?)?;
        let mut calls = calls.lock();
        calls.answered += 1;
        calls.silent = false;
        if let Some(reply) = calls.waiting.remove(&number) {
            let _ = reply.send(outcome.map(|()| body));
        }
    }
}
