//! What one connection is charged for, and how long it must keep quiet.
//!
//! As in Kafka, a request over a limit is carried out and answered at once, with a throttle time
//! during which its connection is not read. That holds a client whether or not it takes notice.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::clients::Quota;
use super::meter::{Meter, Ticket, WINDOW};
use super::{Flow, Mutations, Portion, Throttles, TimeCounter};
use crate::env::monotonic;
use crate::metadata::{EntityType, QuotaKey};
use crate::record::Weight;
use crate::types::Principal;

/// Kafka's bound, which keeps a group's heartbeats within their session. A Produce or a Fetch waits
/// for the rest in `await_turn`.
const REQUEST_THROTTLE_MAX: Duration = Duration::from_secs(1);

/// A request that waits for its turn looks this often whether its limit has grown.
const RECHECK_TIME: Duration = Duration::from_millis(250);

/// Timers are no finer.
const WAIT_MIN: Duration = Duration::from_millis(1);

/// By default it has no limits. Without any, no method takes a lock or reads the clock.
#[derive(Clone, Debug, Default)]
pub struct Account {
    /// The version of the limits, and the principal, that `limited` was found for.
    found_for: Option<(u64, Principal)>,
    limited: Option<Arc<Limited>>,
}

/// Charges the time that a connection's requests take.
pub struct Stopwatch(Option<Arc<Limited>>);

#[derive(Debug)]
pub(super) struct Limited {
    throttles: Arc<Throttles>,
    quotas: [Option<Quota>; QuotaKey::OF_CLIENTS.len()],
    counts_messages: bool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    muted_until: Option<Instant>,
    /// Since when a thread has worked for the connection without charging it.
    working_since: Option<Instant>,
    tickets: [Option<Ticket>; QuotaKey::OF_CLIENTS.len()],
    /// For each flow.
    message_tickets: [Option<Ticket>; 2],
}

impl Account {
    /// Comes before each request.
    pub fn refresh(&mut self, throttles: &Arc<Throttles>, principal: &Principal, client_id: &str) {
        let version = throttles.version.load(Ordering::Acquire);
        if (self.found_for.as_ref()).is_none_or(|it| it.0 != version || it.1 != *principal) {
            self.found_for = Some((version, principal.clone()));
            self.limited = Limited::find(throttles, principal, client_id).map(Arc::new);
        }
    }

    /// For when the connection has changed its client id.
    pub fn forget(&mut self) {
        self.found_for = None;
    }

    pub fn stopwatch(&self) -> Stopwatch {
        let is_timed = |it: &&Arc<Limited>| it.quota(QuotaKey::RequestPercentage).is_some();
        Stopwatch(self.limited.as_ref().filter(is_timed).cloned())
    }

    /// Comes before records are moved. It waits only for debt that this connection has not sat out:
    /// that of earlier connections, so that reconnecting gains nothing, or what its throttle time
    /// fell short of.
    pub async fn await_turn(&self, flow: Flow) {
        let Some(limited) = &self.limited else {
            return;
        };
        // Well within a client's time-out, or its retries would only add to the debt.
        let deadline = monotonic() + WINDOW;
        while let Some(pause) = limited.pause(flow, deadline, monotonic()) {
            tokio::time::sleep(pause).await;
        }
    }

    /// Whether `charge` needs weights, which take work to find.
    pub fn counts_messages(&self) -> bool {
        self.limited.as_ref().is_some_and(|it| it.counts_messages)
    }

    pub fn charge(&self, flow: Flow, bytes: u64, weight: Weight) {
        if let Some(limited) = &self.limited {
            limited.charge(flow, bytes, weight, monotonic());
        }
    }

    /// How much one fetch may take. `None` if nothing limits it.
    pub fn portion(&self) -> Option<Portion<'_>> {
        let (limited, flow) = (self.limited.as_ref()?, Flow::Consume);
        let now = monotonic();
        let bytes = (limited.quota(flow.quota())).map(|quota| quota.at(now).portion());
        let messages = (limited.throttles.throughput).read(flow, now, Meter::portion);
        (bytes.or(messages)).map(|_| Portion::new(self, bytes, messages))
    }

    /// `None` if nothing limits them.
    pub fn mutations(&self) -> Option<Mutations<'_>> {
        let limited = self.limited.as_deref()?;
        let quota = limited.quota(QuotaKey::ControllerMutationRate)?;
        Some(Mutations::new(limited, quota))
    }

    /// The `throttle_time_ms` of the response that is being made.
    pub fn throttle_millis(&self) -> i32 {
        let Some(limited) = &self.limited else {
            return 0;
        };
        let now = monotonic();
        if let Some((ticket, wait)) = limited.charge_work(now) {
            let key = QuotaKey::RequestPercentage;
            limited.state.lock().tickets[key as usize] = Some(ticket);
            limited.mute(key, wait.min(REQUEST_THROTTLE_MAX), now);
        }
        // A time that has passed is forgotten, so that the connection sets no timer for it.
        limited.state.lock().mute(Duration::ZERO, now);
        let time = self.muted_until().map_or(Duration::ZERO, |end| end - now);
        i32::try_from(time.as_micros().div_ceil(1000)).unwrap_or(i32::MAX)
    }

    /// Until when the connection is not to be read. That may be past.
    pub fn muted_until(&self) -> Option<Instant> {
        self.limited.as_ref()?.state.lock().muted_until
    }
}

impl Stopwatch {
    /// Runs one step of a request. The time between steps, when it waits, is free.
    pub fn time<T>(&self, step: impl FnOnce() -> T) -> T {
        let Some(limited) = &self.0 else {
            return step();
        };
        limited.state.lock().working_since = Some(monotonic());
        let outcome = step();
        // What follows the throttle time of this response counts toward that of the next.
        limited.charge_work(monotonic());
        limited.state.lock().working_since = None;
        outcome
    }
}

impl Limited {
    fn find(throttles: &Arc<Throttles>, principal: &Principal, client_id: &str) -> Option<Self> {
        let user = principal.user();
        let names = [(EntityType::User, user), (EntityType::ClientId, client_id)];
        let mut clients = throttles.clients.lock();
        let quotas = match clients.is_empty() {
            true => Default::default(),
            false => QuotaKey::OF_CLIENTS.map(|key| clients.find(key, &names, monotonic())),
        };
        let counts_messages = throttles.throughput.limit().is_some();
        (counts_messages || quotas.iter().any(Option::is_some)).then(|| Self {
            throttles: throttles.clone(),
            quotas,
            counts_messages,
            state: Mutex::default(),
        })
    }

    fn quota(&self, key: QuotaKey) -> Option<&Quota> {
        self.quotas[key as usize].as_ref()
    }

    fn charge(&self, flow: Flow, bytes: u64, weight: Weight, now: Instant) {
        if let Some(quota) = self.quota(flow.quota()) {
            let mut meter = quota.at(now);
            let ticket = meter.charge(bytes);
            let wait = meter.wait(ticket);
            drop(meter);
            self.state.lock().tickets[flow.quota() as usize] = Some(ticket);
            self.mute(flow.quota(), wait, now);
        }
        if self.counts_messages {
            let mut state = self.state.lock();
            let ticket = &mut state.message_tickets[flow as usize];
            let wait = (self.throttles.throughput).charge(flow, weight, ticket, now);
            state.mute(wait, now);
        }
    }

    /// Returns its ticket, and the wait that it earns.
    fn charge_work(&self, now: Instant) -> Option<(Ticket, Duration)> {
        let quota = self.quota(QuotaKey::RequestPercentage)?;
        let since = self.state.lock().working_since.replace(now);
        let mut meter = quota.at(now);
        let ticket = meter.charge((now - since.unwrap_or(now)).as_nanos() as u64);
        meter.forgive_beyond_window();
        Some((ticket, meter.wait(ticket)))
    }

    /// How long to sleep before asking again, unless it is this connection's turn.
    fn pause(&self, flow: Flow, deadline: Instant, now: Instant) -> Option<Duration> {
        let (throttles, mut state) = (&self.throttles, self.state.lock());
        let pause = |ticket: &mut Option<Ticket>, meter: &Meter, counter: &TimeCounter| {
            let wait = meter.wait(*ticket.get_or_insert(meter.last_ticket()));
            let pause = Some(wait.min(RECHECK_TIME).min(deadline - now));
            (pause.filter(|it| *it >= WAIT_MIN)).inspect(|it| counter.add(*it))
        };
        let by_quota = [flow.quota(), QuotaKey::RequestPercentage]
            .into_iter()
            .find_map(|key| {
                let (ticket, meter) = (&mut state.tickets[key as usize], self.quota(key)?.at(now));
                pause(ticket, &meter, &throttles.throttled[key as usize])
            });
        by_quota.or_else(|| {
            let ticket = &mut state.message_tickets[flow as usize];
            let counter = &throttles.throughput.totals(flow).throttled;
            (throttles.throughput).read(flow, now, |meter| pause(ticket, meter, counter))?
        })
    }

    pub(super) fn mute(&self, key: QuotaKey, wait: Duration, now: Instant) {
        self.throttles.throttled[key as usize].add(wait);
        self.state.lock().mute(wait, now);
    }
}

impl State {
    fn mute(&mut self, wait: Duration, now: Instant) {
        let running = self.muted_until.filter(|end| *end > now);
        self.muted_until = running.max((!wait.is_zero()).then(|| now + wait));
    }
}
