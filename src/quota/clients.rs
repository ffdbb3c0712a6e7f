//! The meters of Kafka's quotas on one node, and which of them a client falls under.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::meter::{Allowance, Meter, WINDOW};
use crate::metadata::{ENTITY_NAME_BYTES_MAX, EntityType, QuotaEntity, QuotaKey, Quotas};
use crate::types::NodeId;

/// A default quota gives each client a meter, and clients choose their own names. Beyond this many
/// meters, newcomers share one.
pub const METERS_MAX: usize = 8192;

/// Unused meters are looked for no more often.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// How many clients a status lists.
const LISTED_MAX: usize = 100;

/// `request_percentage` is metered in nanoseconds.
const NANOS_PER_PERCENT: f64 = 1e7;

/// The meter of all that fall under one quota by the same names. Clones are the same.
#[derive(Clone, Debug)]
pub struct Quota(Arc<Mutex<Meter>>);

impl Quota {
    pub fn at(&self, now: Instant) -> MutexGuard<'_, Meter> {
        let mut meter = self.0.lock();
        meter.advance(now);
        meter
    }
}

/// One meter on one node. Figures are in the quota's own unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClientUsage {
    pub node: NodeId,
    pub entity: QuotaEntity,
    pub quota: QuotaKey,
    pub limit: f64,
    pub last_10_seconds: f64,
    pub throttled: bool,
}

impl ClientUsage {
    pub fn ratio(&self) -> f64 {
        self.last_10_seconds / self.limit
    }
}

#[derive(Debug, Default)]
pub struct Clients {
    quotas: Quotas,
    meters: HashMap<(QuotaKey, QuotaEntity), Quota>,
    swept: Option<Instant>,
}

impl Clients {
    /// Says whether the quotas have changed.
    pub fn follow(&mut self, quotas: &Quotas) -> bool {
        let has_changed = !self.quotas.ptr_eq(quotas) && self.quotas != *quotas;
        self.quotas = quotas.clone();
        if quotas.is_empty() {
            self.meters = HashMap::new();
        }
        has_changed
    }

    pub fn is_empty(&self) -> bool {
        self.quotas.is_empty()
    }

    /// The meter of a client with these names, if any quota of this kind is for it.
    pub fn find(
        &mut self,
        key: QuotaKey,
        names: &[(EntityType, &str)],
        now: Instant,
    ) -> Option<Quota> {
        let own = |kind| {
            let (_, name) = names.iter().find(|(its, _)| *its == kind)?;
            Some(Arc::from(
                &name[..name.floor_char_boundary(ENTITY_NAME_BYTES_MAX)],
            ))
        };
        let (value, entity) = candidates(names.iter().map(|(kind, _)| (*kind, own(*kind))))
            .find_map(|it| Some((self.quotas.get(&it)?.get(&key)?.get(), it)))?;
        let named = QuotaEntity(entity.0.keys().map(|kind| (*kind, own(*kind))).collect());
        let mut id = (key, named);
        if !self.meters.contains_key(&id) && !self.make_room(now) {
            id.1 = entity;
        }
        let allowance = Allowance::of(value * unit(key));
        let fresh = || Quota(Arc::new(Meter::new(allowance, now).into()));
        let quota = self.meters.entry(id).or_insert_with(fresh);
        quota.at(now).allow(allowance);
        Some(quota.clone())
    }

    pub fn busiest(&self, node: NodeId, now: Instant) -> Vec<ClientUsage> {
        let mut clients = Vec::new();
        for ((key, entity), quota) in &self.meters {
            let meter = quota.at(now);
            if !meter.is_at_rest() {
                clients.push(ClientUsage {
                    node,
                    entity: entity.clone(),
                    quota: *key,
                    limit: meter.rate() / unit(*key),
                    last_10_seconds: meter.used() as f64 / WINDOW.as_secs_f64() / unit(*key),
                    throttled: meter.paces(),
                });
            }
        }
        keep_busiest(&mut clients);
        clients
    }

    /// Newcomers drop the meters of clients that have gone, so those do not pile up to the limit.
    fn make_room(&mut self, now: Instant) -> bool {
        let is_due = self.swept.is_none_or(|swept| now - swept >= SWEEP_INTERVAL);
        if is_due {
            self.swept = Some(now);
            (self.meters).retain(|_, it| Arc::strong_count(&it.0) > 1 || !it.at(now).is_at_rest());
        }
        self.meters.len() < METERS_MAX
    }
}

/// The throttled come first, since one that waits out a long debt has used nothing lately.
pub fn keep_busiest(clients: &mut Vec<ClientUsage>) {
    clients.sort_by(|a, b| {
        let by_use = (b.throttled.cmp(&a.throttled)).then(b.ratio().total_cmp(&a.ratio()));
        by_use.then_with(|| (&a.entity, a.quota, a.node).cmp(&(&b.entity, b.quota, b.node)))
    });
    clients.truncate(LISTED_MAX);
}

/// The entities that may stand for a client, in Kafka's order: for each of its names in turn, the
/// name comes before the default, and that before leaving it out.
fn candidates(
    names: impl Iterator<Item = (EntityType, Option<Arc<str>>)>,
) -> impl Iterator<Item = QuotaEntity> {
    let mut entities = vec![QuotaEntity::default()];
    for (kind, name) in names {
        let widen = |entity: QuotaEntity| {
            let with = |name| entity.clone().with(kind, name);
            [with(name.clone()), with(None), entity]
        };
        entities = entities.into_iter().flat_map(widen).collect();
    }
    entities.into_iter()
}

/// What a meter counts for one of the quota's own unit.
fn unit(key: QuotaKey) -> f64 {
    match key {
        QuotaKey::RequestPercentage => NANOS_PER_PERCENT,
        _ => 1.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::env::monotonic;
    use crate::metadata::QuotaValue;

    #[test]
    fn only_the_meters_of_present_and_recent_clients_are_kept() {
        let (mut clients, key, start) =
            (Clients::default(), QuotaKey::ProducerByteRate, monotonic());
        let anyone = QuotaEntity::default().with(EntityType::ClientId, None);
        (clients.quotas).insert(anyone, [(key, QuotaValue::new(100.0))].into());
        let _stays = clients.find(key, &[(EntityType::ClientId, "stays")], start);
        for second in 0..100 {
            let now = start + Duration::from_secs(second);
            let quota = clients.find(key, &[(EntityType::ClientId, &second.to_string())], now);
            quota.unwrap().at(now).charge(1);
        }
        assert_eq!(clients.meters.len(), 1 + WINDOW.as_secs() as usize);
    }
}
