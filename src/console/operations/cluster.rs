//! Health, traffic and policies.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Context, Nothing};
use crate::client::Error;
use crate::client::local::Call;
use crate::config::Address;
use crate::controller::Arrangement;
use crate::metadata::Endpoint;
use crate::operator::health::{self, Status};
use crate::operator::placement;
use crate::peer::{Lane, Service};
use crate::security::Action;
use crate::types::{NodeId, is_internal_topic};

/// A node that takes longer is left out of the charts.
const PULSE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct AskPulse;

impl Call for AskPulse {
    type Reply = Option<Pulse>;
}

impl Service for AskPulse {
    const NAME: &'static str = "pulse";
    const LANE: Lane = Lane::Console;
}

/// One node's figures. The page makes rates of its counters.
#[derive(Serialize, Deserialize)]
pub struct Pulse {
    pub node: NodeId,
    /// By the node's clock, in milliseconds.
    pub at: i64,
    pub records_in: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub stored_bytes: u64,
    /// Seconds, and how many produce requests took no longer.
    pub produce_times: Vec<(f64, u64)>,
    /// The rest is of the groups that it coordinates.
    pub groups: usize,
    pub lag: u64,
    pub laggards: Vec<(Arc<str>, u64)>,
}

pub(super) async fn health(cx: &Context, _: Nothing) -> Result<Status> {
    let image = cx.backend.admin.image();
    let spell = |Endpoint { host, port }: &Endpoint| {
        let host = host.clone().unwrap_or("*".into());
        Address { host, port: *port }.to_string()
    };
    let address_of = |id| {
        let broker = image.brokers().find(|it| it.id().0 == id)?;
        let endpoints = broker.registration.listeners.values();
        Some(Vec::from_iter(endpoints.map(spell)).join(", "))
    };
    health::status(&cx.cluster, address_of).await
}

/// These are figures of `/metrics`, and take the same right.
pub(super) async fn pulse(cx: &Context, _: Nothing) -> Result<Value> {
    let (admin, peers) = (&cx.backend.admin, &cx.backend.peers);
    (admin
        .authorizer()
        .check_cluster(&cx.principal, Action::ReadMetrics))
    .map_err(|code| Error::refused("read the cluster's metrics", code))?;
    let image = admin.image();
    let mut nodes = BTreeSet::from([admin.node()]);
    nodes.extend(image.active_brokers().map(|it| it.id()));
    let ask = async |node| peers.call(node, AskPulse, PULSE_PATIENCE).await.ok()?;
    let answers = join_all(nodes.iter().copied().map(ask)).await;
    let pulses = Vec::from_iter(answers.into_iter().flatten());
    nodes.retain(|node| pulses.iter().all(|pulse| pulse.node != *node));
    let topics = || {
        image
            .topics()
            .filter(|topic| !is_internal_topic(&topic.name))
    };
    Ok(json!({
        "topics": topics().count(),
        "partitions": topics().map(|topic| topic.partitions.len()).sum::<usize>(),
        "nodes": pulses,
        "silent_nodes": nodes,
    }))
}

pub(super) async fn policies(cx: &Context, _: Nothing) -> Result<Value> {
    let outlook = placement::outlook(&cx.cluster).await?;
    Ok(json!({
        "policies": placement::policies(&outlook),
        "summary": placement::summary(&outlook),
        "moves": outlook.copies,
    }))
}

pub(super) async fn arrange(cx: &Context, arrangement: Arrangement) -> Result<Option<String>> {
    placement::arrange(&cx.cluster, &arrangement, "make this change").await
}
