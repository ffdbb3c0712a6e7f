//! `POST /api/NAME`, with JSON both ways: through the gate, and on to an operation.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::thread;

use anyhow::Result;
use axum::Extension;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, post};
use bytes::Bytes;
use serde_json::json;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};

use super::gate::Gate;
use super::lock::Caller;
use super::operations::{self, WATCHES_MAX, parse};
use super::problem::Problem;
use crate::broker::Admin;
use crate::config::{Hidden, Security};
use crate::metadata::acl::CLUSTER;
use crate::peer::Peers;
use crate::security::Action;
use crate::security::sasl::Accounts;
use crate::types::Principal;

const OPERATIONS_MAX: u32 = 24;
const REQUEST_BYTES_MAX: usize = 2 << 20;
/// What a visitor who is not logged in can make the node parse.
const LOGIN_BYTES_MAX: usize = 4 << 10;

pub struct Console {
    gate: Gate,
    /// Empty until the node serves clients.
    backend: OnceLock<Backend>,
    turns: Arc<Semaphore>,
    watches: Arc<Semaphore>,
}

/// What the console needs of its node.
#[derive(Clone)]
pub struct Backend {
    pub admin: Admin,
    pub peers: Peers,
    pub accounts: Arc<Accounts>,
}

impl Console {
    /// For a port that is bound to `address`.
    pub fn new(settings: &Security, address: IpAddr) -> Result<Self> {
        Ok(Self {
            gate: Gate::new(settings, address)?,
            backend: OnceLock::new(),
            turns: Arc::new(Semaphore::new(OPERATIONS_MAX as usize)),
            watches: Arc::new(Semaphore::new(WATCHES_MAX)),
        })
    }

    pub fn open(&self, backend: Backend) {
        self.backend.get_or_init(|| backend);
    }

    /// The token that lets a visitor in, if the node chose it and so has to make it known.
    pub fn made_up_token(&self) -> Option<&Hidden> {
        self.gate.made_up_token()
    }

    pub(super) fn route<S>(self: &Arc<Self>) -> MethodRouter<S> {
        let route = post(call).layer(DefaultBodyLimit::max(REQUEST_BYTES_MAX));
        route.with_state(self.clone())
    }

    /// An operation's thread must not outlive the runtime.
    pub(super) async fn wait_until_idle(&self) {
        drop(self.turns.acquire_many(OPERATIONS_MAX).await);
    }

    async fn answer(
        &self,
        name: String,
        from: IpAddr,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<String, Problem> {
        self.gate.check_site(headers)?;
        let starting = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the node is starting");
        let backend = self.backend.get().ok_or_else(starting)?;
        let principal = self.gate.admit(headers, from, &backend.accounts);
        let reply = match (name.as_str(), principal) {
            ("session", principal) => json!({
                "asks_for": self.gate.asks_for(),
                "inside": principal.map(|it| describe_session(&backend.admin, &it)),
            }),
            ("log-in", _) if body.len() <= LOGIN_BYTES_MAX => {
                let login = self.gate.log_in(parse(&body)?, from, &backend.accounts);
                json!(login.await?)
            }
            ("log-in", _) => {
                return Err(Problem::new(
                    StatusCode::BAD_REQUEST,
                    "the login is too long",
                ));
            }
            ("log-out", _) => {
                self.gate.log_out(headers);
                json!(null)
            }
            (_, Some(principal)) => return self.run(backend.clone(), principal, name, body).await,
            (_, None) => return Err(Problem::new(StatusCode::UNAUTHORIZED, "log in first")),
        };
        Ok(reply.to_string())
    }

    /// On a thread of its own, so that sorting topics or unpacking records delays no Kafka client.
    async fn run(
        &self,
        backend: Backend,
        principal: Principal,
        name: String,
        body: Bytes,
    ) -> Result<String, Problem> {
        let busy = || {
            Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the console is busy; try again",
            )
        };
        let turn = self.turns.clone().try_acquire_owned().map_err(|_| busy())?;
        let (runtime, watches) = (Handle::current(), self.watches.clone());
        let (mut reply, replied) = oneshot::channel();
        let work = move || {
            let outcome = runtime.block_on(async {
                tokio::select! {
                    outcome = operations::run(backend, principal, watches, &name, &body) => Some(outcome),
                    () = reply.closed() => None,
                }
            });
            drop(turn);
            outcome.map(|outcome| reply.send(outcome))
        };
        let spawned = thread::Builder::new().name("console".into()).spawn(work);
        spawned.map_err(|_| busy())?;
        replied.await.map_err(|_| busy())?
    }
}

async fn call(
    State(console): State<Arc<Console>>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<impl IntoResponse, Problem> {
    caller.require_tls()?;
    let json = console.answer(name, caller.from, &headers, body).await?;
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, json))
}

fn describe_session(admin: &Admin, principal: &Principal) -> serde_json::Value {
    let authorizer = admin.authorizer();
    json!({
        "user": authorizer.is_on().then(|| principal.user()),
        "may_describe_cluster": authorizer.allows(principal, Action::DescribeCluster, CLUSTER),
        "node": admin.node(),
        "version": env!("CARGO_PKG_VERSION"),
    })
}
