//! Limits on new connections: how many one address may have, and how fast they may come.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::sleep;

use super::Throttles;
use super::meter::{Allowance, Meter, WINDOW};
use crate::config::ConnectionLimits;
use crate::env::monotonic;
use crate::metadata::{EntityType, QuotaKey};

/// As in Kafka, an address over its rate is kept waiting before it is refused, which slows a client
/// that reconnects at once.
const REFUSAL_DELAY_MAX: Duration = Duration::from_secs(1);

/// A client that would have to wait longer for the node's rate has given up by then.
const QUEUE_TIME_MAX: Duration = WINDOW.saturating_mul(2);

#[derive(Debug, Default)]
pub struct Door {
    throttles: Arc<Throttles>,
    limits: ConnectionLimits,
    /// Of the addresses that have a limit and a connection.
    open: Mutex<HashMap<IpAddr, usize>>,
    arrivals: Option<Mutex<Meter>>,
    refused: [AtomicU64; Self::LIMITS.len()],
}

/// Counts a connection against its address until it is dropped.
#[must_use]
pub struct Pass<'a>(Option<(&'a Door, IpAddr)>);

/// In the order of [`Door::LIMITS`].
#[derive(Clone, Copy)]
enum Limit {
    AddressCount,
    AddressRate,
    NodeRate,
}

impl Door {
    const LIMITS: [&str; 3] = [
        "max.connections.per.ip",
        "connection_creation_rate",
        "max.connection.creation.rate",
    ];

    pub fn new(throttles: Arc<Throttles>, limits: ConnectionLimits, now: Instant) -> Self {
        let meter = |rate| Meter::new(Allowance::of(f64::from(rate)), now).into();
        Self {
            throttles,
            arrivals: limits.rate.map(meter),
            limits,
            ..Self::default()
        }
    }

    /// Waits for the connection's turn. `None` if it is to be closed.
    pub async fn admit(&self, address: IpAddr) -> Option<Pass<'_>> {
        let address = address.to_canonical();
        match self.try_admit(address).await {
            Ok(pass) => Some(pass),
            Err(limit) => {
                // The first, and ever fewer of the rest.
                let count = self.refused[limit as usize].fetch_add(1, Relaxed) + 1;
                if count.is_power_of_two() {
                    let limit = Self::LIMITS[limit as usize];
                    tracing::warn!(%address, limit, count, "refusing a connection over a limit");
                }
                None
            }
        }
    }

    /// How many connections each limit has refused, by its name.
    pub fn refused(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let counts = self.refused.iter().map(|count| count.load(Relaxed));
        Self::LIMITS.into_iter().zip(counts)
    }

    async fn try_admit(&self, address: IpAddr) -> Result<Pass<'_>, Limit> {
        let pass = self.count(address).ok_or(Limit::AddressCount)?;
        if let Some(wait) = self.address_wait(address, monotonic()) {
            let wait = wait.min(REFUSAL_DELAY_MAX);
            self.throttles.throttled[QuotaKey::ConnectionCreationRate as usize].add(wait);
            sleep(wait).await;
            return Err(Limit::AddressRate);
        }
        let wait = self.queue(monotonic()).ok_or(Limit::NodeRate)?;
        if !wait.is_zero() {
            sleep(wait).await;
        }
        Ok(pass)
    }

    fn count(&self, address: IpAddr) -> Option<Pass<'_>> {
        let Some(limit) = self.limits.of(address) else {
            return Some(Pass(None));
        };
        let mut open = self.open.lock();
        (open.get(&address).copied().unwrap_or(0) < limit).then(|| {
            *open.entry(address).or_default() += 1;
            Pass(Some((self, address)))
        })
    }

    /// Charges the address for a connection, unless it has to wait.
    fn address_wait(&self, address: IpAddr, now: Instant) -> Option<Duration> {
        let mut clients = self.throttles.clients.lock();
        if clients.is_empty() {
            return None;
        }
        let names = [(EntityType::Ip, &*address.to_string())];
        let quota = clients.find(QuotaKey::ConnectionCreationRate, &names, now)?;
        let mut meter = quota.at(now);
        let wait = meter.backlog();
        if wait.is_zero() {
            meter.charge(1);
        }
        Some(wait).filter(|wait| !wait.is_zero())
    }

    /// Takes a place among the connections that wait for the node's rate, unless it is too far back.
    fn queue(&self, now: Instant) -> Option<Duration> {
        let Some(mut meter) = self.arrivals.as_ref().map(Mutex::lock) else {
            return Some(Duration::ZERO);
        };
        meter.advance(now);
        let wait = Some(meter.backlog()).filter(|wait| *wait <= QUEUE_TIME_MAX)?;
        meter.charge(1);
        Some(wait)
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        if let Some((door, address)) = self.0
            && let Entry::Occupied(mut open) = door.open.lock().entry(address)
        {
            *open.get_mut() -= 1;
            if *open.get() == 0 {
                open.remove();
            }
        }
    }
}
