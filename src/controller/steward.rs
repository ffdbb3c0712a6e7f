//! What the active controller does unasked: fencing, and preferred leaders.
//!
//! This is a pure core. Heartbeats stay out of the log, so a new controller starts every session
//! afresh, which can only make it longer than its node believes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::request::Request;
use crate::config::Settings;
use crate::metadata::{BrokerEpoch, Image, Partition, Standing};
use crate::types::NodeId;

/// A node is fenced after this much silence. It counts on no more from when it sent a heartbeat.
pub const SESSION_TIMEOUT: Duration = Duration::from_secs(2);

pub const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(250);

/// How often leaders are compared with the preferred ones.
const ROUND_INTERVAL: Duration = Duration::from_secs(1);

/// The most leaderships that go back to their preferred replicas in one round.
const ELECTIONS_MAX: usize = 5000;

pub struct Steward {
    sessions: BTreeMap<NodeId, Session>,
    last_asked: Instant,
    next_round: Instant,
}

struct Session {
    epoch: BrokerEpoch,
    expires: Instant,
    /// Since `due` last looked.
    heard: bool,
    refused: bool,
    /// Whether it was given more time since it was last heard.
    excused: bool,
    /// Its fencing has been decided, so it must not be told that it is still active.
    condemned: bool,
    active_since: Instant,
}

impl Steward {
    pub fn new(now: Instant) -> Self {
        Self {
            sessions: BTreeMap::new(),
            last_asked: now,
            next_round: now,
        }
    }

    /// Takes a heartbeat. Returns whether the node is active, and so will not be fenced for its
    /// silence within a session time-out.
    pub fn heard(&mut self, node: NodeId, epoch: BrokerEpoch, image: &Image, now: Instant) -> bool {
        let Some(broker) = image.run_of(node, epoch) else {
            return false;
        };
        let session = self.session(node, epoch, now);
        (session.expires, session.heard) = (now + SESSION_TIMEOUT, true);
        (session.refused, session.excused) = (false, false);
        broker.is_active() && !session.condemned
    }

    /// Nothing listens on the node's port, so its process has gone and need not be waited for.
    pub fn refused(&mut self, node: NodeId, epoch: BrokerEpoch) {
        let session = self.sessions.get_mut(&node);
        if let Some(session) = session.filter(|session| session.epoch == epoch) {
            session.refused = true;
        }
    }

    /// What to decide now. The next call comes once that has been committed or has failed.
    pub fn due(&mut self, image: &Image, settings: &Settings, now: Instant) -> Vec<Request> {
        let mut requests = self.check_sessions(image, now);
        if requests.is_empty() && now >= self.next_round {
            self.next_round = now + ROUND_INTERVAL;
            requests.extend(self.restore_leaders(image, settings, now));
        }
        requests
    }

    fn check_sessions(&mut self, image: &Image, now: Instant) -> Vec<Request> {
        // A controller that was itself held up may have heartbeats waiting that it has yet to read.
        let was_held_up = now - self.last_asked > SESSION_TIMEOUT / 2;
        self.last_asked = now;
        self.sessions
            .retain(|node, _| image.broker(*node).is_some());
        let (mut requests, mut silent) = (Vec::new(), Vec::new());
        for broker in image.brokers() {
            let session = self.session(broker.id(), broker.epoch, now);
            if was_held_up && !session.excused {
                session.expires = session.expires.max(now + SESSION_TIMEOUT / 2);
                session.excused = true;
            }
            let is_gone = session.refused || now >= session.expires;
            session.condemned = broker.is_active() && is_gone;
            let is_back = broker.standing == Standing::Fenced;
            let is_new = broker.is_active() && !broker.has_arrived();
            if session.condemned {
                silent.push((broker.id(), broker.epoch));
            } else if session.heard && !is_gone && (is_back || is_new) {
                requests.push(Request::Admit(broker.id(), broker.epoch));
            }
            session.heard = false;
            if !broker.is_active() {
                session.active_since = now;
            }
        }
        if !silent.is_empty() {
            requests.push(Request::Fence(silent));
        }
        requests
    }

    /// A node gets its leaderships back once it has stayed up for a while.
    fn restore_leaders(&self, image: &Image, settings: &Settings, now: Instant) -> Vec<Request> {
        let Some(delay) = settings.preferred_leader_delay else {
            return Vec::new();
        };
        let is_due = |partition: &Partition| {
            let preferred = partition.replicas[0];
            partition.isr.contains(&preferred)
                && (self.sessions.get(&preferred)).is_some_and(|it| now - it.active_since >= delay)
        };
        let due = image.displaced_partitions().filter(|(_, it)| is_due(it));
        let due = due.map(|(id, _)| Request::ElectPreferred(id));
        due.take(ELECTIONS_MAX).collect()
    }

    fn session(&mut self, node: NodeId, epoch: BrokerEpoch, now: Instant) -> &mut Session {
        let fresh = || Session {
            epoch,
            expires: now + SESSION_TIMEOUT,
            heard: false,
            refused: false,
            excused: false,
            condemned: false,
            active_since: now,
        };
        let session = self.sessions.entry(node).or_insert_with(fresh);
        if session.epoch < epoch {
            *session = fresh();
        }
        session
    }
}
