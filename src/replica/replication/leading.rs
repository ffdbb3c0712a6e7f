//! A partition that this node leads for others: its [`Leader`], and the streams that follow it.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use tokio::sync::oneshot;

use super::leader::{Leader, Progress};
use super::outbox::{Outbox, Read};
use super::wire::{Bounds, Position, Slot, Verdict};
use super::{Hub, reconcile};
use crate::metadata::{self, Broker, BrokerEpoch};
use crate::replica::Partition;
use crate::storage::{Bookmark, Records, Wanted};
use crate::types::{LeaderEpoch, NodeId, Offset};

pub struct Leading {
    pub leader: Leader,
    links: Vec<Link>,
    /// The followers that began this epoch's copy with an empty log, and are still at it.
    copying: Vec<(NodeId, BrokerEpoch)>,
    /// Those who wait for the low watermark to reach an offset.
    deletions: Vec<(Offset, oneshot::Sender<()>)>,
    /// Whether the hub has it among the watched.
    pub watched: bool,
}

/// A follower's slot for this partition.
struct Link {
    outbox: Arc<Outbox>,
    slot: Slot,
    /// The follower, if it serves the consumers in its rack.
    nearer: Option<Arc<Broker>>,
    /// Its feed knows that there is news.
    queued: bool,
}

impl Link {
    fn is(&self, outbox: &Arc<Outbox>, slot: Slot) -> bool {
        Arc::ptr_eq(&self.outbox, outbox) && self.slot == slot
    }

    fn queue(&mut self) {
        if !std::mem::replace(&mut self.queued, true) {
            self.outbox.post(|mail| mail.slots.push(self.slot));
        }
    }
}

/// What a follower is to be sent next.
pub struct Offer {
    pub records: Records,
    pub bounds: Bounds,
    pub bookmark: Option<Bookmark>,
    /// Nothing comes after these records yet.
    pub reaches_end: bool,
    /// Some of them count once they are in the follower's memory.
    pub urgent: bool,
}

impl Leading {
    pub fn new(leader: Leader) -> Self {
        Self {
            leader,
            links: Vec::new(),
            copying: Vec::new(),
            deletions: Vec::new(),
            watched: false,
        }
    }

    /// Tells the followers' feeds that the log has changed.
    pub fn announce(&mut self) {
        self.links.iter_mut().for_each(Link::queue);
    }

    /// Resolves once no replica that may lead next has a record before `start`, and fails if the
    /// epoch ends first.
    pub fn deleted(&mut self, start: Offset) -> oneshot::Receiver<()> {
        let (done, deleted) = oneshot::channel();
        self.deletions.push((start, done));
        deleted
    }

    /// Whether nobody else can have led for long. A replica that is elected stops following.
    pub fn has_lease(&self, hub: &Hub, now: Instant) -> bool {
        let follows = |node| self.link(node).is_some_and(|it| it.outbox.was_heard(now));
        hub.has_contact(now) || self.leader.successors().all(follows)
    }

    /// An in-sync follower in `rack` that has `offset`, or is about to.
    pub fn nearest(&self, rack: &str, offset: Offset, isr: &[NodeId]) -> Option<NodeId> {
        let in_rack = |link: &&Link| link.nearer.as_deref().and_then(Broker::rack) == Some(rack);
        let nodes = self.links.iter().filter(in_rack);
        let holds = |it: Progress| (self.leader.own().start..=it.appended).contains(&offset);
        (nodes.map(|link| link.outbox.follower))
            .find(|node| isr.contains(node) && self.leader.progress(*node).is_some_and(holds))
    }

    /// Whether a pass of compaction may begin. It would take tombstones and markers from under a
    /// copy, so it waits for one that is under way; one that has broken off must start again.
    pub fn lets_compact(&mut self) -> bool {
        let is_linked = |node| self.links.iter().any(|it| it.outbox.follower == node);
        self.copying.retain(|(node, _)| is_linked(*node));
        self.copying.is_empty()
    }

    fn is_copying(&self, node: NodeId) -> bool {
        self.copying.iter().any(|copy| copy.0 == node)
    }

    fn link(&self, node: NodeId) -> Option<&Link> {
        self.links.iter().find(|link| link.outbox.follower == node)
    }

    fn unlink(&mut self, node: NodeId) {
        self.links.retain(|link| link.outbox.follower != node);
        self.leader.handle_attachment(node, None);
    }
}

impl Partition {
    /// Takes on a follower, and returns the offset from which to feed it.
    pub(super) fn attach(
        &self,
        (outbox, slot): (&Arc<Outbox>, Slot),
        broker_epoch: BrokerEpoch,
        epoch: LeaderEpoch,
        position: Position,
    ) -> Result<Offset, Verdict> {
        let node = outbox.follower;
        let attached = self.lead(Waker::wake, |leading, placement| {
            let is_stale = |link: &Link| link.outbox.number > outbox.number;
            if placement.leader_epoch != epoch
                || leading.leader.progress(node).is_none()
                || leading.link(node).is_some_and(is_stale)
                || self.log.usable().is_err()
            {
                return Err(Verdict::LATER);
            }
            leading.unlink(node);
            (leading.copying).retain(|copy| copy.0 != node || copy.1 == broker_epoch);
            let start = leading.leader.own().start;
            let theirs = match position {
                Position::At(theirs) => theirs,
                // Emptied while the controller counts on it, it could be elected empty.
                Position::Damaged if !leading.leader.may_lead(node) => {
                    return Err(Verdict::Restart { start });
                }
                Position::Damaged | Position::Full => return Err(Verdict::Later { start }),
            };
            reconcile::compare(&self.log, theirs)?;
            if (theirs.epoch.is_none() || theirs.end == start) && !leading.is_copying(node) {
                leading.copying.push((node, broker_epoch));
            }
            if self.has_outrun(leading, node, theirs.end) {
                return Err(Verdict::Restart { start });
            }
            leading.leader.handle_attachment(node, Some(broker_epoch));
            leading.links.push(Link {
                outbox: outbox.clone(),
                slot,
                nearer: self.hub.nearer(node),
                queued: true,
            });
            Ok(theirs.end)
        });
        attached.unwrap_or(Err(Verdict::LATER))
    }

    /// Whether compaction may have removed a tombstone or a marker that a follower at `end` never
    /// got. It would keep the deleted value, or the transaction open, for ever. At the very end of
    /// a hole, what it has may be from an epoch that the hole hides.
    fn has_outrun(&self, leading: &Leading, node: NodeId, end: Offset) -> bool {
        let is_exposed = !leading.leader.may_lead(node) && !leading.is_copying(node);
        is_exposed && end <= self.log.thinned_to() && end > Offset::ZERO
    }

    pub(super) fn detach(&self, outbox: &Arc<Outbox>, slot: Slot) {
        self.lead(Waker::wake, |leading, _| {
            if leading.links.iter().any(|link| link.is(outbox, slot)) {
                leading.unlink(outbox.follower);
            }
        });
    }

    /// What a follower has not been sent: from memory, or as it was `read` from a file. `None`
    /// asks for such a read. The link stands for one epoch, in which the log only grows.
    pub(super) fn offer(
        &self,
        (outbox, slot): (&Arc<Outbox>, Slot),
        wanted: &Wanted,
        read: Option<Read>,
    ) -> Result<Option<Offer>, Verdict> {
        let mut role = self.role.lock();
        let bookmark = self.bookmark(&role);
        let (leading, _) = role.leading().ok_or(Verdict::LATER)?;
        let link = leading.links.iter().position(|link| link.is(outbox, slot));
        let link = link.ok_or(Verdict::LATER)?;
        let from_memory = || (self.storage.read_from_memory(&self.log, wanted)).transpose();
        let Some(read) = read.or_else(from_memory) else {
            return Ok(None);
        };
        // The follower asks again, and then learns what is wrong.
        let records = read.or(Err(Verdict::LATER))?;
        if self.has_outrun(leading, outbox.follower, wanted.from) {
            return Err(Verdict::LATER);
        }
        let leader = &leading.leader;
        let reaches_end = records.bytes == 0 || records.next >= leader.own().appended;
        leading.links[link].queued = !reaches_end;
        Ok(Some(Offer {
            bounds: Bounds {
                start: leader.own().start.min(records.next),
                high_watermark: leader.high_watermark().min(records.next),
            },
            urgent: leader.counts_unsynced(records.next),
            bookmark,
            reaches_end,
            records,
        }))
    }

    pub(super) fn acknowledge(
        &self,
        (outbox, slot): (&Arc<Outbox>, Slot),
        progress: Progress,
        keeps_up: bool,
        wake: impl FnMut(Waker),
    ) {
        self.lead(wake, |leading, _| {
            if leading.links.iter().any(|link| link.is(outbox, slot)) {
                (leading.leader).handle_progress(outbox.follower, progress, keeps_up);
            }
        });
    }

    /// Runs `event` if this node leads for others, and acts on what comes of it.
    pub(in crate::replica) fn lead<T>(
        &self,
        wake: impl FnMut(Waker),
        event: impl FnOnce(&mut Leading, &metadata::Partition) -> T,
    ) -> Option<T> {
        let mut role = self.role.lock();
        let (leading, placement) = role.leading()?;
        let outcome = event(leading, placement);
        self.settle(leading, wake);
        Some(outcome)
    }

    /// Acts on whatever the last event has made of the leader.
    pub(in crate::replica) fn settle(&self, leading: &mut Leading, wake: impl FnMut(Waker)) {
        let Leading { leader, links, .. } = leading;
        if leader.high_watermark() > self.high_watermark.get() {
            self.high_watermark.raise(leader.high_watermark(), wake);
            // The others hear of it with their next records, or their next beat.
            let serving = |link: &&mut Link| link.nearer.is_some();
            links.iter_mut().filter(serving).for_each(Link::queue);
        }
        let is_over = |(start, done): &mut (Offset, oneshot::Sender<()>)| {
            *start <= leader.low_watermark() || done.is_closed()
        };
        for (_, done) in leading.deletions.extract_if(.., is_over) {
            let _ = done.send(());
        }
        leading.copying.retain(|(node, _)| !leader.may_lead(*node));
        if !leading.watched && !leader.is_at_rest() {
            leading.watched = true;
            self.hub.watch(self.id());
        }
    }
}
