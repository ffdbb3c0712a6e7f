//! From a data directory to a registration: founding a cluster, joining one, or returning to it.

use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::messages::Submit;
use super::request::{Batch, NewBroker, Reply, Request};
use super::route::Router;
use super::store::Store;
use super::{SESSION_TIMEOUT, StartError, voters};
use crate::client::local::Call;
use crate::config::Address;
use crate::env::monotonic;
use crate::metadata::{BrokerEpoch, Image, MemberId};
use crate::peer::{self, Callee, Hello, Service};
use crate::types::ErrorCode;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// How often a node that is still waiting says why.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

/// How long a new node holds back its clients for the others that it was started with.
const COMPANY_PATIENCE: Duration = Duration::from_secs(10);

/// Asks a node for the first address that it was told to join.
#[derive(Serialize, Deserialize)]
struct WhoFounds;

impl Call for WhoFounds {
    type Reply = Option<Address>;
}

impl Service for WhoFounds {
    const NAME: &'static str = "who-founds";
}

/// Asks a node whether the metadata that it started with has this member.
#[derive(Serialize, Deserialize)]
struct Remembers(MemberId);

impl Call for Remembers {
    type Reply = bool;
}

impl Service for Remembers {
    const NAME: &'static str = "remembers";
}

/// Registers this node, and returns its epoch and the version of an image that has it. `stored` is
/// the image after all that the log on disk holds.
pub async fn register(
    router: &Router,
    store: &Store,
    stored: &Image,
    broker: NewBroker,
) -> Result<(BrokerEpoch, u64), StartError> {
    let first = router.seeds.first().cloned();
    (router.peers).serve(move |WhoFounds| std::future::ready(first.clone()));
    let known: Vec<_> = stored.brokers().map(|it| it.member()).collect();
    (router.peers).serve(move |Remembers(member)| std::future::ready(known.contains(&member)));

    let members = store.read(|contents| contents.members());
    let leads_alone = if members.voters.is_empty() {
        !router.peers.has_port() || should_found(router).await?
    } else {
        check_company(router, stored, broker.cluster_id.is_some()).await?;
        members.voters == [[router.raft.me().0].into()]
    };
    if leads_alone {
        router.raft.lead_alone().await.map_err(StartError::Raft)?;
    }

    let call = Submit(Batch::of(vec![Request::Register(broker)]));
    let mut namesake_since = None;
    loop {
        let mut decided = router.canvass(&call).await;
        match decided.outcomes.remove(0) {
            Ok(Reply::Registered(epoch)) => return Ok((epoch, decided.version)),
            Ok(other) => unreachable!("a registration was answered with {other:?}"),
            Err(refusal) if refusal.code == ErrorCode::RequestTimedOut => {}
            // It may be this node before its disk was replaced, and not yet fenced.
            Err(refusal)
                if refusal.code == ErrorCode::DuplicateBrokerRegistration
                    && monotonic() - *namesake_since.get_or_insert(monotonic())
                        < 2 * SESSION_TIMEOUT => {}
            Err(refusal) => return Err(StartError::Refused(refusal)),
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// Keeps telling every node where this one is, since they may need it for a quorum, and tells the
/// operator what it is waiting for.
pub async fn call_around(router: &Router) -> ! {
    if router.peers.has_port() {
        let mut next_report = monotonic() + SESSION_TIMEOUT;
        loop {
            let greetings = greet(router, &router.addresses()).await;
            if monotonic() >= next_report {
                next_report = monotonic() + REPORT_INTERVAL;
                report(&greetings);
            }
            sleep(5 * RETRY_PAUSE).await;
        }
    }
    std::future::pending().await
}

/// Waits for the image that has this node's registration, which the controller sends to `address`.
pub async fn catch_up(router: &Router, version: u64, address: Option<Address>) {
    while (timeout(REPORT_INTERVAL, router.publisher.reached(version)).await).is_err() {
        if let Some(address) = &address {
            tracing::warn!(
                "this node is registered, but has not been sent the metadata; check that the \
                 others can reach it at {address} (--peer-advertise)"
            );
        }
    }
}

/// Waits a while for the cluster to take shape, so that its first topics get all their replicas.
pub async fn await_company(router: &Router) {
    let has_formed = || {
        let (image, members) = (router.raft.latest().image, router.raft.members());
        image.brokers().count() >= router.seeds.len()
            && image.brokers().all(|broker| broker.has_arrived())
            && voters::next_step(&image, &members, router.raft.me().0).is_none()
    };
    let formed = async {
        while !has_formed() {
            sleep(RETRY_PAUSE / 5).await;
        }
    };
    let _ = timeout(COMPANY_PATIENCE, formed).await;
}

/// For an empty directory. It founds a cluster only if it is first on every node's list and all of
/// them are empty, so that a node that was wiped never founds a second one.
async fn should_found(router: &Router) -> Result<bool, StartError> {
    let is_me = |hello: &Hello| hello.member == router.raft.me();
    loop {
        let greetings = greet(router, &router.seeds).await;
        let hellos: Vec<_> = greetings.iter().flatten().collect();
        if hellos.iter().any(|hello| hello.cluster_id.is_some()) {
            return Ok(false);
        }
        if hellos.len() == greetings.len() {
            if hellos.iter().all(|hello| is_me(hello)) {
                return Err(StartError::NobodyToJoin);
            }
            if is_me(hellos[0]) && all_expect_this_founder(router).await? {
                return Ok(true);
            }
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn all_expect_this_founder(router: &Router) -> Result<bool, StartError> {
    for seed in &router.seeds {
        let callee = Callee::At(seed.clone());
        match (router.peers.ask_within(&callee, WhoFounds, SESSION_TIMEOUT)).await {
            Ok(first) if first.as_ref() == router.seeds.first() => {}
            Ok(_) => return Err(StartError::OtherList(seed.clone())),
            Err(_) => return Ok(false),
        }
    }
    Ok(true)
}

/// A node with data needs a port if its cluster has others, and cannot join another cluster.
async fn check_company(router: &Router, stored: &Image, id_is_set: bool) -> Result<(), StartError> {
    if stored.brokers().count() > 1 && !router.peers.has_port() {
        return Err(StartError::NoPort);
    }
    let me = router.raft.me();
    if !stored.brokers().map(|it| it.member()).eq([me]) {
        return Ok(());
    }
    for other in greet(router, &router.seeds).await.into_iter().flatten() {
        if other.member == me || other.cluster_id.is_none() {
            continue;
        }
        // A node that was removed may still be calling. An id from the settings does not show
        // that, since two clusters may have been given the same.
        let callee = Callee::At(other.address.clone());
        let remembers = (router.peers).ask_within(&callee, Remembers(me), SESSION_TIMEOUT);
        let was_removed = other.cluster_id.as_deref() == stored.cluster_id()
            && (!id_is_set || remembers.await != Ok(false));
        if !was_removed {
            return Err(StartError::OtherCluster(other.address));
        }
    }
    Ok(())
}

async fn greet(router: &Router, addresses: &[Address]) -> Vec<Result<Hello, peer::Error>> {
    join_all(addresses.iter().map(|address| router.peers.greet(address))).await
}

fn report(greetings: &[Result<Hello, peer::Error>]) {
    let news = greetings.iter().map(|greeting| match greeting {
        Err(error) => error.to_string(),
        Ok(hello) => match &hello.cluster_id {
            None => format!("{}: empty", hello.address),
            Some(id) => format!("{}: in cluster {}", hello.address, id.escape_debug()),
        },
    });
    let news: Vec<_> = news.collect();
    tracing::warn!("waiting for the cluster ({})", news.join("; "));
}
