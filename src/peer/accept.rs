//! The port, and the answering end of connections.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::frames::{self, FrameReader};
use super::link::{OUTBOX_FRAMES, Outgoing, send_all};
use super::{Lane, Peers, hello};

/// The most connections that have yet to prove the secret. Further ones wait in the backlog.
const STRANGERS_MAX: usize = 64;

/// The most calls under way on one connection. It is not read while it has that many.
const CALLS_MAX: usize = 4096;

/// The wait after `accept` fails, which it does at once while descriptors are short.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub async fn run(peers: Peers, port: TcpListener) {
    let strangers = Arc::new(Semaphore::new(STRANGERS_MAX));
    while let Ok(stranger) = strangers.clone().acquire_owned().await {
        let Ok((socket, from)) = port.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let serving = peers.clone();
        peers.spawn(async move {
            // The node that dialled reports its failures. Anybody could fill the log from here.
            if let Err(error) = serve(&serving, socket, stranger).await {
                tracing::debug!(%from, "a connection to the peer port ended: {error}");
            }
        });
    }
}

async fn serve(peers: &Peers, socket: TcpStream, stranger: OwnedSemaphorePermit) -> io::Result<()> {
    let (hello, stream) = hello::answer(peers, socket).await?;
    drop(stranger);
    if hello.lane == Some(Lane::Replication) {
        (peers.0.services.take_stream(hello.member.node(), stream)).await;
        return Ok(());
    }
    let (outbox, queue) = mpsc::channel(OUTBOX_FRAMES);
    tokio::select! {
        ended = send_all(queue, stream.writer) => ended,
        ended = take_calls(peers, stream.reader, outbox) => ended,
    }
}

/// A call is carried out to its end, even if its connection closes.
async fn take_calls(
    peers: &Peers,
    mut reader: FrameReader,
    outbox: mpsc::Sender<Outgoing>,
) -> io::Result<()> {
    let turns = Arc::new(Semaphore::new(CALLS_MAX));
    while let Ok(turn) = turns.clone().acquire_owned().await {
        let ((number, name), body): ((u64, String), _) = frames::decode(&reader.read().await?)?;
        let answering = peers.0.services.answer(&name, &body);
        let outbox = outbox.clone();
        peers.spawn(async move {
            let (outcome, body) = match answering {
                Ok(answering) => (Ok(()), answering.await),
                Err(reason) => (Err(reason), Bytes::new()),
            };
            let _ = outbox
                .send([frames::encode(&(number, outcome)), body])
                .await;
            drop(turn);
        });
    }
    Ok(())
}
