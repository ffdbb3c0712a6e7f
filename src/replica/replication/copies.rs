//! The limit on what a [`super::Feed`] sends to the replicas that a move adds.
//!
//! Those take turns, the smallest log first, each when the [`Pace`] allows. Any other follower is
//! never held, be it in sync or on its way back; nor is a copy once it has reached the log's end.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Hub;
use super::pace::Pace;
use super::wire::Slot;
use crate::config::{Defaults, Settings};
use crate::metadata::{self, Image, Resource};
use crate::replica::Partition;
use crate::types::NodeId;

/// How often the image is asked for the rate, and for the copies that it still applies to.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);

pub struct Copies {
    hub: Arc<Hub>,
    follower: NodeId,
    /// Each with its log's size when the copy began.
    slots: HashMap<Slot, (u64, Arc<Partition>)>,
    waiting: BTreeSet<(u64, Slot)>,
    /// The slot that has been let go, until it has shipped.
    turn: Option<Slot>,
    /// Those that were waiting when the limit ceased to apply to them.
    freed: Vec<Slot>,
    pace: Pace,
    next_review: Instant,
}

impl Copies {
    pub fn new(hub: Arc<Hub>, follower: NodeId, now: Instant) -> Self {
        Self {
            hub,
            follower,
            slots: HashMap::default(),
            waiting: BTreeSet::new(),
            turn: None,
            freed: Vec::new(),
            pace: Pace::new(now),
            next_review: now,
        }
    }

    /// Takes a new slot if it is a copy, which then ships only when [`Self::next`] names it.
    pub fn takes(&mut self, slot: Slot, partition: &Arc<Partition>) -> bool {
        let image = self.hub.image.read().clone();
        let is_copy = is_limited(image.partition(partition.id()), self.follower);
        if is_copy {
            let size = partition.bytes();
            self.slots.insert(slot, (size, partition.clone()));
            self.waiting.insert((size, slot));
        }
        is_copy
    }

    /// Returns whether it was waiting for its turn.
    pub fn forget(&mut self, slot: Slot) -> bool {
        self.turn.take_if(|turn| *turn == slot);
        (self.slots.remove(&slot)).is_some_and(|(size, _)| self.waiting.remove(&(size, slot)))
    }

    /// The most that the slot may ship at once.
    pub fn bytes_max(&self, slot: Slot) -> u64 {
        match self.slots.contains_key(&slot) {
            true => self.pace.portion(slot),
            false => u64::MAX,
        }
    }

    /// Counts what a slot has shipped. Returns whether the rest has to wait for its next turn.
    pub fn holds_after(&mut self, slot: Slot, bytes: u64, reaches_end: bool, now: Instant) -> bool {
        let Some((size, partition)) = self.slots.get(&slot) else {
            return false;
        };
        self.pace.charge(slot, bytes, partition.bytes(), now);
        self.waiting.insert((*size, slot));
        self.turn.take_if(|turn| *turn == slot);
        if reaches_end {
            self.forget(slot);
        }
        !reaches_end
    }

    /// A slot that may ship now.
    pub fn next(&mut self, now: Instant) -> Option<Slot> {
        if now < self.next_deadline()? {
            return None;
        }
        if now >= self.next_review {
            self.review(now);
        }
        if !self.freed.is_empty() || self.turn.is_some() || now < self.pace.opens_at() {
            return self.freed.pop();
        }
        self.pace.settle(now);
        self.turn = self.waiting.pop_first().map(|(_, slot)| slot);
        self.turn
    }

    /// When to ask for the next slot, if any is waiting.
    pub fn next_deadline(&self) -> Option<Instant> {
        match self.turn {
            _ if !self.freed.is_empty() => Some(self.next_review - REVIEW_INTERVAL),
            _ if self.waiting.is_empty() => None,
            Some(_) => Some(self.next_review),
            None => Some(self.next_review.min(self.pace.opens_at())),
        }
    }

    fn review(&mut self, now: Instant) {
        self.next_review = now + REVIEW_INTERVAL;
        let (image, follower) = (self.hub.image.read().clone(), self.follower);
        let rate = share(&image, &self.hub.settings, follower);
        self.pace.set_rate(rate, now);
        let is_free = |it: &Partition| !is_limited(image.partition(it.id()), follower);
        let free = self.slots.iter().filter(|(_, (_, it))| is_free(it));
        for slot in BTreeSet::from_iter(free.map(|(slot, _)| *slot)) {
            if self.forget(slot) {
                self.freed.push(slot);
            }
        }
    }
}

/// A partition that takes no records until the copy is made does not wait for the limit.
fn is_limited(placement: Option<&metadata::Partition>, node: NodeId) -> bool {
    placement.is_some_and(|it| {
        it.adding.contains(&node) && !it.isr.contains(&node) && it.isr.len() >= it.min_isr.into()
    })
}

/// The rate of the stream from this node to `follower`. Each of the two divides its own among the
/// streams on which it has copies, which every leader can tell from the image.
fn share(image: &Image, settings: &Settings, follower: NodeId) -> u64 {
    let leader = settings.node_id;
    let (mut sources, mut sinks) = (BTreeSet::from([leader]), BTreeSet::from([follower]));
    for (_, partition) in image.partitions().filter(|(_, it)| !it.adding.is_empty()) {
        let is_copied =
            |node: &NodeId| is_limited(Some(partition), *node) && image.is_active(*node);
        sources.extend(partition.leader.filter(|_| is_copied(&follower)));
        if partition.leader == Some(leader) {
            sinks.extend(partition.adding.iter().copied().filter(is_copied));
        }
    }
    let own = image.defaults(settings);
    let broker = image.configs(Resource::Broker(follower));
    let theirs = Defaults { broker, ..own };
    let sent = own.move_config().sent_bytes_per_second / sinks.len() as u64;
    sent.min(theirs.move_config().received_bytes_per_second / sources.len() as u64)
}
