//! One node's part of the cluster's throughput limit.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::diagnosis::{HISTORY_SECONDS, Second};
use super::division::{Demand, Demands, FRESH_TIME, Grant, Grants};
use super::meter::{Allowance, Meter, Ticket, WINDOW};
use super::ring::Ring;
use super::status::FlowUsage;
use super::{Flow, TimeCounter};
use crate::config::ThroughputLimit;
use crate::record::Weight;

/// A throttle time cannot be taken back, and a node's share may grow. So beyond this, a client is
/// told only the time that the whole limit would need. It waits for the rest in the node.
const GUESS_MAX: Duration = Duration::from_secs(1);

/// Between heartbeats a node takes an even part of the room in the window, and this much of the
/// window more, so that steady traffic near the limit is not held up.
const OVERDRAFT: f64 = 0.05;

#[derive(Debug, Default)]
pub struct Throughput {
    limit: Mutex<Option<ThroughputLimit>>,
    /// `None` while there is no limit.
    lanes: [Mutex<Option<Box<Lane>>>; 2],
    totals: [Totals; 2],
}

/// What one flow has come to while there was a limit.
#[derive(Debug, Default)]
pub struct Totals {
    pub records: AtomicU64,
    pub messages: AtomicU64,
    pub(super) throttled: TimeCounter,
}

impl Totals {
    pub fn throttled(&self) -> Duration {
        self.throttled.get()
    }
}

#[derive(Debug)]
struct Lane {
    /// Of the whole cluster, in messages a second.
    limit: f64,
    nodes: usize,
    granted: Option<Granted>,
    /// What the window held at the last demand.
    reported: f64,
    meter: Meter,
    history: Ring<Second, HISTORY_SECONDS>,
}

#[derive(Clone, Copy, Debug)]
struct Granted {
    grant: Grant,
    at: Instant,
    /// The demand that it answers had this in its window.
    reported: f64,
}

impl Throughput {
    pub fn limit(&self) -> Option<ThroughputLimit> {
        *self.limit.lock()
    }

    pub fn totals(&self, flow: Flow) -> &Totals {
        &self.totals[flow as usize]
    }

    /// For a heartbeat. `None` while there is no limit.
    pub fn demands(&self, now: Instant) -> Option<Demands> {
        let [produce, consume] = Flow::ALL.map(|flow| {
            let mut lane = self.lane(flow, now)?;
            lane.reported = lane.meter.used() as f64;
            Some(Demand {
                wanted: lane.meter.demand() / lane.limit,
                used: lane.reported / lane.window(),
                is_paced: lane.meter.paces(),
            })
        });
        Some([produce?, consume?])
    }

    /// Takes the answer to the last `demands`.
    pub fn grant(&self, grants: Grants, now: Instant) {
        for (flow, grant) in Flow::ALL.into_iter().zip(grants) {
            if let Some(mut lane) = self.lane(flow, now) {
                let (at, reported) = (now, lane.reported);
                lane.granted = Some(Granted {
                    grant,
                    at,
                    reported,
                });
                lane.advance(now);
            }
        }
    }

    /// Says whether the limit has changed.
    pub(super) fn follow(&self, new: Option<ThroughputLimit>, nodes: usize, now: Instant) -> bool {
        let has_changed = std::mem::replace(&mut *self.limit.lock(), new) != new;
        for (flow, slot) in Flow::ALL.into_iter().zip(&self.lanes) {
            let mut slot = slot.lock();
            let Some(limit) = new.map(|limit| rate_of(limit, flow)) else {
                *slot = None;
                continue;
            };
            let lane = slot.get_or_insert_with(|| Box::new(Lane::new(limit, now)));
            (lane.limit, lane.nodes) = (limit, nodes.max(1));
            lane.advance(now);
            if has_changed {
                // Or the old limit's strikes would be explained by the new one's figures.
                lane.history.each_mut().for_each(|it| it.throttled = false);
            }
        }
        has_changed
    }

    /// Returns the time to tell the client.
    pub(super) fn charge(
        &self,
        flow: Flow,
        weight: Weight,
        ticket: &mut Option<Ticket>,
        now: Instant,
    ) -> Duration {
        let Some(mut lane) = self.lane(flow, now) else {
            return Duration::ZERO;
        };
        let charged = *ticket.insert(lane.meter.charge(weight.messages));
        let wait = lane.meter.wait(charged);
        let second = lane.history.advance(now);
        second.records += weight.records;
        second.messages += weight.messages;
        second.throttled |= !wait.is_zero() && weight.messages > 0;

        let told = wait.min(wait.mul_f64(lane.share()).max(GUESS_MAX));
        let totals = self.totals(flow);
        totals.records.fetch_add(weight.records, Relaxed);
        totals.messages.fetch_add(weight.messages, Relaxed);
        totals.throttled.add(told);
        told
    }

    /// What `read` makes of the flow's meter, if there is a limit.
    pub(super) fn read<T>(
        &self,
        flow: Flow,
        now: Instant,
        read: impl FnOnce(&Meter) -> T,
    ) -> Option<T> {
        self.lane(flow, now).map(|lane| read(&lane.meter))
    }

    pub(super) fn usage(&self, now: Instant) -> Option<[FlowUsage; 2]> {
        let [produce, consume] = Flow::ALL.map(|flow| {
            let mut lane = self.lane(flow, now)?;
            lane.history.advance(now);
            Some(FlowUsage {
                share: lane.meter.rate(),
                seconds: lane.history.newest_first().collect(),
            })
        });
        Some([produce?, consume?])
    }

    fn lane(&self, flow: Flow, now: Instant) -> Option<MappedMutexGuard<'_, Lane>> {
        let slot = self.lanes[flow as usize].lock();
        let mut lane = MutexGuard::try_map(slot, |slot| slot.as_deref_mut()).ok()?;
        lane.advance(now);
        Some(lane)
    }
}

/// Messages a second that the whole cluster may have in one flow.
pub(super) fn rate_of(limit: ThroughputLimit, flow: Flow) -> f64 {
    limit.messages_per_second as f64 * f64::from(limit.split.0[flow as usize]) / 10.0
}

impl Lane {
    fn new(limit: f64, now: Instant) -> Self {
        Self {
            limit,
            nodes: 1,
            granted: None,
            reported: 0.0,
            meter: Meter::new(Allowance::of(limit), now),
            history: Ring::new(Duration::from_secs(1), now),
        }
    }

    fn advance(&mut self, now: Instant) {
        self.meter.advance(now);
        self.meter.allow(self.allowance(now));
    }

    fn allowance(&self, now: Instant) -> Allowance {
        let even = 1.0 / self.nodes as f64;
        let Some(granted) = self.granted.filter(|_| self.nodes > 1) else {
            return Allowance::of(self.limit * even);
        };
        let Granted {
            grant, reported, ..
        } = granted;
        if now - granted.at >= FRESH_TIME {
            // Without a controller these still add up to the limit. They follow the last known
            // skew halfway, and starve no node to which the traffic moves.
            return Allowance::of(self.limit * grant.share.midpoint(even));
        }
        let ceiling = self.window() * (1.0 - grant.used_by_others);
        Allowance {
            rate: self.limit * grant.share,
            ceiling,
            assured: reported + (ceiling - reported) * even + self.window() * OVERDRAFT,
        }
    }

    fn share(&self) -> f64 {
        self.meter.rate() / self.limit
    }

    /// What the whole cluster may have in a window.
    fn window(&self) -> f64 {
        self.limit * WINDOW.as_secs_f64()
    }
}
