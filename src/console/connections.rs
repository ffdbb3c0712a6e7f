//! Accepts HTTP connections, and bounds their number and their life. `axum::serve` does neither,
//! and they draw on the same file descriptors as Kafka clients and logs.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::lock::Caller;
use crate::security::tls::Acceptor;

pub(super) const CONNECTIONS_MAX: usize = 64;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection carries one request, so this also ends a client that never reads its response.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);
const HEADER_BYTES_MAX: usize = 32 * 1024;
/// The first byte of one.
const TLS_HANDSHAKE: u8 = 0x16;

pub(super) async fn serve(
    mut listener: TcpListener,
    tls: Option<Arc<Acceptor>>,
    routes: Router,
    stop: CancellationToken,
) {
    let mut open: VecDeque<JoinHandle<()>> = VecDeque::new();
    // axum's `accept` waits out errors such as a lack of file descriptors.
    while let Some((stream, remote)) = stop
        .run_until_cancelled(Listener::accept(&mut listener))
        .await
    {
        open.retain(|task| !task.is_finished());
        // The oldest makes way, so that idle connections cannot keep a health check out.
        if open.len() == CONNECTIONS_MAX
            && let Some(oldest) = open.pop_front()
        {
            close(oldest).await;
        }
        open.push_back(tokio::spawn(answer(
            stream,
            remote.ip(),
            tls.clone(),
            routes.clone(),
        )));
    }
    for task in open {
        close(task).await;
    }
}

async fn close(task: JoinHandle<()>) {
    task.abort();
    // Finished or cancelled, it has dropped its socket.
    let _ = task.await;
}

/// A port with TLS answers plain requests too, since many health checks can make no other.
async fn answer(stream: TcpStream, from: IpAddr, tls: Option<Arc<Acceptor>>, routes: Router) {
    let routes = |lacks_tls| routes.clone().layer(Extension(Caller { from, lacks_tls }));
    let answered = async {
        let Some(tls) = tls else {
            return speak(stream, routes(false)).await;
        };
        let mut first = [0];
        timeout(HEADER_TIMEOUT, stream.peek(&mut first)).await??;
        if first != [TLS_HANDSHAKE] {
            return speak(stream, routes(true)).await;
        }
        let (stream, _) = timeout(HEADER_TIMEOUT, tls.accept(stream)).await??;
        speak(stream, routes(false)).await
    };
    match timeout(CONNECTION_TIMEOUT, answered).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::debug!(%error, "HTTP connection failed"),
        Err(_) => tracing::debug!("HTTP connection timed out"),
    }
}

async fn speak(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) -> anyhow::Result<()> {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(HEADER_BYTES_MAX)
        .keep_alive(false)
        // A health check through `nc` closes its side before the answer comes.
        .half_close(true)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    Ok(connection.await?)
}
