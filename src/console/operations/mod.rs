//! What the pages call. `assets/types.d.ts` has each one's request and reply.

mod cluster;
mod groups;
mod paging;
mod quotas;
mod records;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use axum::http::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

pub use cluster::{AskPulse, Pulse};
pub use groups::WATCHES_MAX;

use super::Backend;
use super::problem::Problem;
use crate::api::relay;
use crate::client::Cluster;
use crate::types::Principal;

/// By which quotas can tell the console from a user's other clients.
const CLIENT_ID: &str = "klamm-console";

/// For each reply, and for retries. It outlasts a node's search for a controller.
const TIMEOUT: Duration = Duration::from_secs(8);

/// One user's way to the cluster.
struct Context {
    cluster: Cluster,
    principal: Principal,
    backend: Backend,
    watches: Arc<Semaphore>,
}

#[derive(Deserialize)]
struct Nothing {}

#[derive(Deserialize)]
struct Named {
    name: String,
}

/// Of a topic's or a group's setting. No value restores the default.
#[derive(Deserialize)]
struct Alteration {
    name: String,
    setting: String,
    value: Option<String>,
}

/// Returns the reply as JSON.
pub async fn run(
    backend: Backend,
    principal: Principal,
    watches: Arc<Semaphore>,
    name: &str,
    body: &[u8],
) -> Result<String, Problem> {
    let connecting = relay::connect(
        &backend.peers,
        backend.admin.node(),
        principal.clone(),
        TIMEOUT,
    );
    let cluster = connecting.await.map_err(anyhow::Error::from)?;
    let cx = Context {
        cluster: cluster.with_client_id(CLIENT_ID),
        principal,
        backend,
        watches,
    };
    macro_rules! operations {
        ($($name:literal => $operation:path,)*) => {
            match name {
                $($name => serde_json::to_string(&Box::pin($operation(&cx, parse(body)?)).await?),)*
                _ => return Err(Problem::new(StatusCode::NOT_FOUND, "there is no such operation")),
            }
        };
    }
    let json = operations! {
        "health" => cluster::health,
        "pulse" => cluster::pulse,
        "policies" => cluster::policies,
        "arrange" => cluster::arrange,

        "topics" => topics::list,
        "topic" => topics::describe,
        "create-topic" => topics::create,
        "alter-topic" => topics::alter,
        "grow-topic" => topics::grow,
        "delete-topic" => topics::delete,

        "records" => records::find,
        "record" => records::single,
        "send" => records::send,

        "groups" => groups::list,
        "group" => groups::describe,
        "group-settings" => groups::settings,
        "alter-group" => groups::alter,
        "delete-group" => groups::delete,
        "preview-reset" => groups::preview_reset,
        "reset" => groups::reset,
        "redrive" => groups::redrive,

        "quotas" => quotas::list,
        "throttling" => quotas::throttling,
        "alter-quota" => quotas::alter,
        "alter-limit" => quotas::alter_limit,
    };
    Ok(json.map_err(anyhow::Error::from)?)
}

/// By way of a value, so that an error names no place in JSON that the user never saw.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let value = serde_json::from_slice(body).context("the request is not JSON")?;
    Ok(serde_json::from_value(value)?)
}
