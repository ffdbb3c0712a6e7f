//! The HTTP port: health checks, `/metrics` and the web console.
//!
//! The console is static `assets` that call `operations`. The `gate` says who is calling, and an
//! operation then runs as that user's Kafka client, over [`relay`](crate::api::relay).

mod assets;
mod calls;
mod connections;
mod gate;
mod lock;
mod operations;
mod problem;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use calls::{Backend, Console};
pub use lock::Lock;
pub use operations::{AskPulse, Pulse};

use crate::security::tls::Acceptor;

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// What the port reports of its node.
pub trait Status: Send + Sync + 'static {
    /// Whether Kafka clients are being served: not during recovery, while writes to the disk keep
    /// failing, or once the node is stopping.
    fn is_ready(&self) -> bool;

    /// Every metric, in Prometheus's text format. The future may be dropped unfinished.
    fn scrape(&self) -> impl Future<Output = String> + Send;
}

/// Serves until `stop` is cancelled. On return, the port and all its connections are closed.
pub async fn serve<S: Status>(
    listener: TcpListener,
    tls: Option<Arc<Acceptor>>,
    lock: Arc<Lock>,
    console: Arc<Console>,
    status: Arc<S>,
    stop: CancellationToken,
) {
    let routes = Router::new()
        .route("/metrics", get(metrics::<S>))
        .layer(from_fn_with_state(lock, lock::guard))
        // Only what follows is open to anybody, and the console has a gate of its own.
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness::<S>))
        .route("/", get(assets::index))
        .route("/assets/{*path}", get(assets::file))
        .route("/api/{name}", console.route())
        .with_state(status);
    connections::serve(listener, tls, routes, stop).await;
    console.wait_until_idle().await;
}

async fn readiness<S: Status>(State(status): State<Arc<S>>) -> impl IntoResponse {
    match status.is_ready() {
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    }
}

async fn metrics<S: Status>(State(status): State<Arc<S>>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, PROMETHEUS_TEXT)],
        status.scrape().await,
    )
}
