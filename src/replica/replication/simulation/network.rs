//! Streams between nodes. As over TCP, frames keep their order, wait out a partition, and may
//! arrive after their sender has gone; one end can learn long after the other that it is over.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Instant;

use bytes::Bytes;

use super::World;
use crate::metadata::{BrokerEpoch, Image};
use crate::replica::replication::{End, Feed, Intake};
use crate::types::NodeId;

pub struct Network {
    pub now: Instant,
    /// From each machine to each, until when nothing passes.
    severed_until: Vec<Vec<Instant>>,
    streams: Vec<Stream>,
}

struct Stream {
    /// The run of the leader that it was opened to.
    run: (NodeId, BrokerEpoch),
    leader: Side<Feed>,
    follower: Side<Intake>,
}

struct Side<E> {
    machine: usize,
    end: Option<E>,
    inbox: VecDeque<Bytes>,
}

impl<E> Side<E> {
    fn new(machine: usize, end: E) -> Self {
        Self {
            machine,
            end: Some(end),
            inbox: VecDeque::new(),
        }
    }
}

impl Network {
    pub fn new(nodes: usize, now: Instant) -> Self {
        Self {
            now,
            severed_until: vec![vec![now; nodes]; nodes],
            streams: Vec::new(),
        }
    }

    fn passes(&self, from: usize, to: usize) -> bool {
        from == to || self.now >= self.severed_until[from][to]
    }

    pub fn joins(&self, a: usize, b: usize) -> bool {
        self.passes(a, b) && self.passes(b, a)
    }

    pub fn sever(&mut self, from: usize, to: usize, until: Instant) {
        self.severed_until[from][to] = until;
    }

    /// Cuts these machines off from the rest.
    pub fn divide(&mut self, some: &[usize], until: Instant) {
        for other in (0..self.severed_until.len()).filter(|it| !some.contains(it)) {
            for &one in some {
                self.sever(one, other, until);
                self.sever(other, one, until);
            }
        }
    }

    pub fn heal(&mut self) {
        (self.severed_until.iter_mut()).for_each(|row| row.fill(self.now));
    }

    pub fn handle_death(&mut self, at: usize) {
        for Stream {
            leader, follower, ..
        } in &mut self.streams
        {
            leader.end.take_if(|_| leader.machine == at);
            follower.end.take_if(|_| follower.machine == at);
        }
    }

    /// Resets a stream to the follower at `at`, which loses what was on its way there.
    pub fn reset(&mut self, at: usize) -> bool {
        let mut followers = self.streams.iter_mut().map(|stream| &mut stream.follower);
        followers.any(|it| it.machine == at && it.end.take().is_some())
    }

    pub fn handle_image(&mut self, at: usize, image: &Arc<Image>, now: Instant) {
        for Stream { run, follower, .. } in &mut self.streams {
            if follower.machine == at {
                let is_active = image.run_of(run.0, run.1).is_some_and(|it| it.is_active());
                follower.end.take_if(|_| !is_active);
                (follower.end.iter_mut()).for_each(|it| it.handle_image(image.clone(), now));
            }
        }
    }
}

impl World {
    pub fn run_network(&mut self) {
        let nodes = self.machines.len();
        let follower = self.random.usize(..nodes);
        (0..nodes).for_each(|leader| _ = self.dial(follower, leader));
        let mut streams = std::mem::take(&mut self.network.streams);
        for Stream {
            leader, follower, ..
        } in &mut streams
        {
            self.run_side(leader, follower);
            self.run_side(follower, leader);
        }
        streams.retain(|it| it.leader.end.is_some() || it.follower.end.is_some());
        self.network.streams = streams;
    }

    fn dial(&mut self, from: usize, to: usize) -> Option<()> {
        let is_open = |it: &Stream| {
            (it.follower.machine, it.leader.machine) == (from, to) && it.follower.end.is_some()
        };
        if from == to || !self.network.joins(from, to) || self.network.streams.iter().any(is_open) {
            return None;
        }
        let (now, [follower, leader]) = (self.now, [from, to].map(|at| &self.machines[at]));
        let (following, leading) = (follower.awake(now)?, leader.awake(now)?);
        let image = following.replicas.hub.image.read().clone();
        let broker = image.broker(leader.id).filter(|it| it.is_active())?;
        let run = (leader.id, leading.epoch.and(Some(broker.epoch))?);
        let mut intake = Intake::new(following.replicas.clone(), leader.id, following.epoch?, now);
        intake.handle_image(image, now);
        self.network.streams.push(Stream {
            run,
            leader: Side::new(to, Feed::new(leading.replicas.clone(), follower.id, now)),
            follower: Side::new(from, intake),
        });
        Some(())
    }

    fn run_side<A: End, B>(&mut self, side: &mut Side<A>, other: &mut Side<B>) {
        let now = self.now;
        let Some(end) =
            (side.end.as_mut()).filter(|_| self.machines[side.machine].awake(now).is_some())
        else {
            return;
        };
        let is_joined = self.network.passes(other.machine, side.machine);
        let is_slow = now < self.machines[side.machine].slow_until;
        while is_joined && !side.inbox.is_empty() && self.happens(if is_slow { 10 } else { 75 }) {
            let received = end.receive(side.inbox.pop_front().unwrap(), now);
            received.expect("both ends keep to the protocol");
        }
        let mut is_over =
            is_joined && other.end.is_none() && side.inbox.is_empty() && self.happens(30);
        let cx = &mut Context::from_waker(Waker::noop());
        if end.poll_ready(cx, now).is_ready() {
            match end.send(now) {
                Ok(frame) => other.inbox.extend(frame.map(|parts| parts.concat().into())),
                Err(_) => is_over = true,
            }
            let process = self.machines[side.machine].process.as_mut().unwrap();
            process.chores.extend(end.take_chore());
        }
        side.end.take_if(|_| is_over);
    }
}
