//! Share sessions: which partitions a member fetches here, for as long as its connection lasts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Shares;
use super::queue::{Queue, State};
use crate::coordinator::allowance::Charge;
use crate::coordinator::group::NAME_BYTES_MAX;
use crate::coordinator::group::share::ShareHeartbeat;
use crate::env::Lease;
use crate::security::Action;
use crate::share::Run;
use crate::types::{ErrorCode, PartitionId, Principal, Refusal};

/// About what a session takes in memory, with a queue of its own, and each partition in it.
const SESSION_BYTES: usize = 4096;
const PARTITION_BYTES: usize = 256;

/// What ShareFetch and ShareAcknowledge have in common.
pub struct Visit {
    group: Arc<str>,
    pub(super) member: Arc<str>,
    epoch: i32,
    /// Each with its acknowledgements, which may be none.
    pub partitions: BTreeMap<PartitionId, Result<Vec<Run>, Refusal>>,
}

pub(super) struct Session {
    /// Tells it from the member's earlier and later ones.
    serial: u64,
    /// That of its next request.
    epoch: i32,
    partitions: BTreeSet<PartitionId>,
    charge: Charge,
    _slot: Lease,
}

/// A session, as a request in it holds it.
pub(super) struct Seat {
    pub queue: Arc<Queue>,
    pub member: Arc<str>,
    serial: u64,
}

/// The partitions of a fetch, each with whether it is new to the session.
pub(super) type Route = Vec<(PartitionId, bool)>;

/// The sessions that one connection has opened. They end when the last clone is dropped, so the
/// records of a worker that dies go to the others at once.
#[derive(Clone, Default)]
pub struct Tether(Arc<Mutex<Vec<Tie>>>);

struct Tie(Weak<Queue>, Arc<str>, u64);

impl Visit {
    const OPEN: i32 = 0;
    const CLOSE: i32 = -1;

    pub(super) fn closes(&self) -> bool {
        self.epoch == Self::CLOSE
    }
}

impl Shares {
    /// Begins a member's request, whose partitions are then to be added.
    pub fn visit(
        &self,
        principal: &Principal,
        group: Option<&str>,
        member: Option<&str>,
        epoch: i32,
    ) -> Result<Visit, Refusal> {
        let message = "Invalid group id in the request.";
        let group = group.filter(|group| group.len() <= NAME_BYTES_MAX);
        let group = group.ok_or_else(|| Refusal::new(ErrorCode::InvalidRequest, message))?;
        (self.authorizer()).check(principal, Action::UseGroup, group)?;
        let member = member.unwrap_or_default();
        ShareHeartbeat::check_member_id(member)?;
        Ok(Visit {
            group: group.into(),
            member: member.into(),
            epoch,
            partitions: BTreeMap::new(),
        })
    }

    /// Opens a fetch's session, or takes it one epoch on. Successive fetches begin at successive
    /// partitions.
    pub(super) fn enter_to_fetch(
        &self,
        visit: &Visit,
        forgotten: &[PartitionId],
        tether: &Tether,
    ) -> Result<(Seat, Route), Refusal> {
        if visit.epoch == Visit::OPEN {
            self.open_session(visit, tether)?;
        }
        let memory = &self.0.around.session_memory;
        self.enter(visit, |session| {
            if visit.closes() {
                return Ok(Route::new());
            }
            let named = visit.partitions.keys().copied();
            let added = BTreeSet::from_iter(named.filter(|it| !session.partitions.contains(it)));
            if !memory.has_room(added.len() * PARTITION_BYTES) {
                return Err(ErrorCode::ShareSessionLimitReached.into());
            }
            session.partitions.extend(&added);
            for id in forgotten.iter().filter(|_| visit.epoch != Visit::OPEN) {
                session.partitions.remove(id);
            }
            (session.charge).set(SESSION_BYTES + session.partitions.len() * PARTITION_BYTES);
            let mut route = Route::from_iter(
                session
                    .partitions
                    .iter()
                    .map(|id| (*id, added.contains(id))),
            );
            let first = (visit.epoch as usize).checked_rem(route.len());
            route.rotate_left(first.unwrap_or(0));
            Ok(route)
        })
    }

    pub(super) fn enter_to_acknowledge(&self, visit: &Visit) -> Result<Seat, Refusal> {
        if visit.epoch == Visit::OPEN {
            return Err(ErrorCode::InvalidShareSessionEpoch.into());
        }
        self.enter(visit, |_| Ok(())).map(|(seat, ())| seat)
    }

    fn enter<T>(
        &self,
        visit: &Visit,
        update: impl FnOnce(&mut Session) -> Result<T, Refusal>,
    ) -> Result<(Seat, T), Refusal> {
        let queue = self.0.queues.lock().get(&visit.group).cloned();
        let queue = queue.ok_or(ErrorCode::ShareSessionNotFound)?;
        let mut state = queue.state.lock();
        let session = state.sessions.get_mut(&visit.member);
        let session = session.ok_or(ErrorCode::ShareSessionNotFound)?;
        if !visit.closes() && visit.epoch != session.epoch {
            return Err(ErrorCode::InvalidShareSessionEpoch.into());
        }
        let (updated, serial) = (update(session)?, session.serial);
        session.epoch = session.epoch.checked_add(1).unwrap_or(1);
        drop(state);
        let member = visit.member.clone();
        let seat = Seat {
            queue,
            member,
            serial,
        };
        Ok((seat, updated))
    }

    /// The member keeps the records that it held in an earlier session.
    fn open_session(&self, visit: &Visit, tether: &Tether) -> Result<(), Refusal> {
        if (visit.partitions.values()).any(|runs| !runs.as_ref().is_ok_and(Vec::is_empty)) {
            let message = "The first request of a session cannot acknowledge.";
            return Err(Refusal::new(ErrorCode::InvalidRequest, message));
        }
        if let Some(queue) = self.0.queues.lock().get(&visit.group) {
            queue.state.lock().sessions.remove(&visit.member);
        }
        let memory = &self.0.around.session_memory;
        let slot = (self.0.session_slots.try_lease(1)).filter(|_| memory.has_room(SESSION_BYTES));
        let mut session = Session {
            _slot: slot.ok_or(ErrorCode::ShareSessionLimitReached)?,
            serial: fastrand::u64(..),
            epoch: Visit::OPEN,
            partitions: BTreeSet::new(),
            charge: Charge::new(memory.clone()),
        };
        session.charge.set(SESSION_BYTES);
        let queue = self.queue(&visit.group);
        let tie = Tie(Arc::downgrade(&queue), visit.member.clone(), session.serial);
        (queue.state.lock().sessions).insert(visit.member.clone(), session);
        let mut ties = tether.0.lock();
        ties.retain(|tie| (tie.seat()).is_some_and(|seat| seat.is_held(&seat.queue.state.lock())));
        ties.push(tie);
        Ok(())
    }
}

impl Seat {
    /// Whether the session lasts.
    pub fn is_held(&self, state: &State) -> bool {
        (state.sessions.get(&self.member)).is_some_and(|session| session.serial == self.serial)
    }

    /// Ends the session, and releases the member's records.
    pub fn leave(&self) {
        let (queue, config) = (&self.queue, self.queue.config());
        let state = &mut *queue.state.lock();
        if !self.is_held(state) {
            return;
        }
        state.sessions.remove(&self.member);
        let at = queue.moment(&config, &state.agenda);
        for line in state.lines.values_mut() {
            if let Some(open) = &mut line.open {
                open.deliveries.release(&self.member, at);
                queue.settle(line, &mut state.agenda);
            }
        }
    }
}

impl Tie {
    fn seat(&self) -> Option<Seat> {
        Some(Seat {
            queue: self.0.upgrade()?,
            member: self.1.clone(),
            serial: self.2,
        })
    }
}

impl Drop for Tie {
    fn drop(&mut self) {
        self.seat().inspect(Seat::leave);
    }
}

impl fmt::Debug for Tether {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tether").field(&self.0.lock().len()).finish()
    }
}
