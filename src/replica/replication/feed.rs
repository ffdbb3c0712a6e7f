//! The leader's end of a stream: it ships what the partitions that one node follows have gained.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;

use super::copies::Copies;
use super::leader::{KEEP_UP_TIME, Progress};
use super::outbox::{Outbox, Read};
use super::wire::{Bounds, Broken, Entry, Report, Request, Shipment, Slot, Verdict};
use super::{Chore, End};
use crate::peer;
use crate::replica::{Partition, Replicas};
use crate::storage::Wanted;
use crate::types::{NodeId, Offset};

/// A shipment takes no further partition past this size.
const SHIPMENT_BYTES: u64 = 1 << 20;

/// What an entry counts for, so that a shipment has a few thousand at most.
const ENTRY_BYTES: u64 = 256;

/// No more is sent while the follower has this much that it has not synced.
const WINDOW_BYTES: u64 = 8 << 20;

/// While this many with records are on their way, the next gathers as a journal's round does,
/// unless it is full.
const SHIPMENTS_MAX: usize = 2;

/// How often the follower is asked for a sign of life, and told of high watermarks that have moved.
const BEAT: Duration = Duration::from_millis(250);

/// A follower that leaves a shipment unsynced for this long has to start over.
const STALL_TIME: Duration = Duration::from_secs(30);

/// The partitions that are read from files in one go, which share a shipment.
const READS_MAX: usize = 16;

pub struct Feed {
    replicas: Arc<Replicas>,
    outbox: Arc<Outbox>,
    slots: HashMap<Slot, Subscription>,
    /// The slots with news, in turn.
    ready: VecDeque<Slot>,
    /// Those whose records are no longer in memory.
    cold: VecDeque<Slot>,
    /// Those that a move has added, which go at a limited rate.
    copies: Copies,
    /// One chore at a time reads for them, until what it read is shipped.
    is_reading: bool,
    /// Those that have records past the high watermark that they were told.
    unsettled: Vec<Slot>,
    verdicts: Vec<(Slot, Entry)>,
    /// The shipments after the first `synced`.
    in_flight: VecDeque<Sent>,
    synced: u64,
    appended: u64,
    next_beat: Instant,
}

struct Subscription {
    partition: Arc<Partition>,
    next: Offset,
    told: Option<Bounds>,
    is_cold: bool,
    is_unsettled: bool,
}

struct Sent {
    at: Instant,
    /// With what its entries count for, and without.
    bytes: u64,
    record_bytes: u64,
    marks: Vec<Mark>,
}

/// Where a shipment takes one partition.
struct Mark {
    slot: Slot,
    start: Offset,
    end: Offset,
    reaches_end: bool,
    urgent: bool,
}

struct Draft {
    shipment: Shipment,
    /// The first is kept for the shipment itself.
    parts: Vec<Bytes>,
    sent: Sent,
}

impl Feed {
    pub fn new(replicas: Arc<Replicas>, follower: NodeId, now: Instant) -> Self {
        Self {
            outbox: Outbox::open(&replicas.hub, follower),
            copies: Copies::new(replicas.hub.clone(), follower, now),
            replicas,
            slots: HashMap::default(),
            ready: VecDeque::new(),
            cold: VecDeque::new(),
            is_reading: false,
            unsettled: Vec::new(),
            verdicts: Vec::new(),
            in_flight: VecDeque::new(),
            synced: 0,
            appended: 0,
            next_beat: now,
        }
    }

    fn has_room(&self) -> bool {
        let bytes: u64 = self.in_flight.iter().map(|sent| sent.bytes).sum();
        let loaded = self.in_flight.iter().filter(|sent| sent.record_bytes > 0);
        let was_full = (self.in_flight.back()).is_some_and(|last| last.bytes >= SHIPMENT_BYTES);
        bytes < WINDOW_BYTES && (loaded.count() < SHIPMENTS_MAX || was_full)
    }

    fn close(&mut self, slot: Slot) {
        self.copies.forget(slot);
        if let Some(subscription) = self.slots.remove(&slot) {
            subscription.partition.detach(&self.outbox, slot);
        }
    }

    fn ship(&mut self, slot: Slot, read: Option<Read>, draft: &mut Draft) {
        let subscription = self.slots.get_mut(&slot);
        let Some(it) = subscription.filter(|it| !it.is_cold) else {
            return;
        };
        let room = SHIPMENT_BYTES.saturating_sub(draft.sent.bytes);
        let wanted = wanted(it.next, room.min(self.copies.bytes_max(slot)));
        let offer = match it.partition.offer((&self.outbox, slot), &wanted, read) {
            Ok(Some(offer)) => offer,
            Ok(None) => {
                it.is_cold = true;
                return self.cold.push_back(slot);
            }
            Err(verdict) => {
                draft.shipment.entries.push((slot, Entry::Verdict(verdict)));
                return self.close(slot);
            }
        };
        let bookmark = offer.bookmark.map(|it| (slot, Entry::Bookmark(it)));
        draft.shipment.entries.extend(bookmark);
        let (bounds, bytes) = (offer.bounds, offer.records.bytes);
        it.next = offer.records.next;
        let is_held = (self.copies).holds_after(slot, bytes, offer.reaches_end, draft.sent.at);
        if !offer.reaches_end && !is_held {
            self.ready.push_back(slot);
        }
        if bounds.high_watermark < it.next && !std::mem::replace(&mut it.is_unsettled, true) {
            self.unsettled.push(slot);
        }
        if it.told.replace(bounds) == Some(bounds) && bytes == 0 {
            return;
        }
        (draft.shipment.entries).push((slot, Entry::Records { bounds, bytes }));
        draft.shipment.urgent |= offer.urgent;
        draft.parts.extend(offer.records.pieces);
        draft.sent.record_bytes += bytes;
        draft.sent.bytes += bytes + ENTRY_BYTES;
        draft.sent.marks.push(Mark {
            slot,
            start: bounds.start,
            end: it.next,
            reaches_end: offer.reaches_end,
            urgent: offer.urgent,
        });
    }

    fn beat(&mut self, now: Instant) -> Result<(), Broken> {
        self.next_beat = now + BEAT;
        for slot in self.unsettled.drain(..) {
            if let Some(subscription) = self.slots.get_mut(&slot) {
                subscription.is_unsettled = false;
                self.ready.push_back(slot);
            }
        }
        match self.in_flight.front() {
            Some(oldest) if now >= oldest.at + STALL_TIME => Err(Broken::Silent),
            _ => Ok(()),
        }
    }

    /// Tells each partition in the shipments that are newly `synced`, or else only `appended`.
    fn acknowledge(&mut self, report: &Report, now: Instant) -> Result<(), Broken> {
        let sent = self.synced + self.in_flight.len() as u64;
        if !(self.appended..=sent).contains(&report.appended)
            || !(self.synced..=report.appended).contains(&report.synced)
        {
            return Err(Broken::Malformed);
        }
        // None runs before the other partitions of its request have heard too.
        let mut wake = Vec::new();
        for (number, sent) in (self.synced + 1..=report.appended).zip(&self.in_flight) {
            let (is_synced, is_news) = (number <= report.synced, number > self.appended);
            if is_news {
                *self.outbox.heard.lock() = Some(sent.at);
            }
            for mark in sent
                .marks
                .iter()
                .filter(|it| is_synced || is_news && it.urgent)
            {
                let Some(Subscription { partition, .. }) = self.slots.get(&mark.slot) else {
                    continue;
                };
                let durable = |offset| if is_synced { offset } else { Offset::ZERO };
                let progress = Progress {
                    start: durable(mark.start),
                    synced: durable(mark.end),
                    appended: mark.end,
                };
                let keeps_up = is_synced && mark.reaches_end && now < sent.at + KEEP_UP_TIME;
                let link = (&self.outbox, mark.slot);
                partition.acknowledge(link, progress, keeps_up, |waker| wake.push(waker));
            }
        }
        wake.into_iter().for_each(Waker::wake);
        self.in_flight
            .drain(..(report.synced - self.synced) as usize);
        (self.synced, self.appended) = (report.synced, report.appended);
        Ok(())
    }
}

impl End for Feed {
    fn receive(&mut self, frame: Bytes, now: Instant) -> Result<(), Broken> {
        let (report, _): (Report, _) = peer::decode(&frame).or(Err(Broken::Malformed))?;
        for &(slot, request) in &report.requests {
            self.close(slot);
            let Request::Follow {
                partition,
                epoch,
                position,
            } = request
            else {
                continue;
            };
            let known = self.replicas.partition(partition).ok();
            let attached = known.clone().ok_or(Verdict::LATER).and_then(|partition| {
                let link = (&self.outbox, slot);
                Ok(Subscription {
                    next: partition.attach(link, report.broker_epoch, epoch, position)?,
                    partition,
                    told: None,
                    is_cold: false,
                    is_unsettled: false,
                })
            });
            match attached {
                Ok(subscription) => {
                    if !self.copies.takes(slot, &subscription.partition) {
                        self.ready.push_back(slot);
                    }
                    self.slots.insert(slot, subscription);
                }
                Err(verdict) => {
                    let bookmark = known.and_then(|it| it.log.bookmark()).map(Entry::Bookmark);
                    let entries = bookmark.into_iter().chain([Entry::Verdict(verdict)]);
                    self.verdicts.extend(entries.map(|entry| (slot, entry)));
                }
            }
        }
        self.acknowledge(&report, now)
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>, now: Instant) -> Poll<()> {
        let has_room = self.has_room();
        let mut mail = self.outbox.mail.lock();
        let has_news = !(self.ready.is_empty() && mail.slots.is_empty() && mail.reads.is_empty());
        if has_room && has_news
            || mail.replaced
            || !self.verdicts.is_empty()
            || now >= self.next_deadline()
        {
            return Poll::Ready(());
        }
        // Without room, news can wait for the report that makes some.
        mail.waker = has_room.then(|| cx.waker().clone());
        Poll::Pending
    }

    fn send(&mut self, now: Instant) -> Result<Option<Vec<Bytes>>, Broken> {
        let beats = now >= self.next_beat;
        if beats {
            self.beat(now)?;
        }
        let has_room = self.has_room();
        let mut mail = self.outbox.mail.lock();
        if mail.replaced {
            return Err(Broken::Replaced);
        }
        self.ready.extend(mail.slots.drain(..));
        let reads = Vec::from_iter(mail.reads.extract_if(.., |_| has_room));
        drop(mail);

        let mut draft = Draft {
            shipment: Shipment {
                urgent: beats,
                entries: std::mem::take(&mut self.verdicts),
            },
            parts: vec![Bytes::new()],
            sent: Sent {
                at: now,
                bytes: 0,
                record_bytes: 0,
                marks: Vec::new(),
            },
        };
        while has_room
            && draft.sent.bytes < SHIPMENT_BYTES
            && let Some(slot) = self.ready.pop_front().or_else(|| self.copies.next(now))
        {
            self.ship(slot, None, &mut draft);
        }
        self.is_reading &= reads.is_empty();
        for (slot, read) in reads {
            self.slots.entry(slot).and_modify(|it| it.is_cold = false);
            self.ship(slot, read, &mut draft);
        }
        if draft.shipment.entries.is_empty() && !beats {
            return Ok(None);
        }
        (self.replicas.hub.counts.sent_bytes).fetch_add(draft.sent.record_bytes, Relaxed);
        self.in_flight.push_back(draft.sent);
        draft.parts[0] = peer::encode(&draft.shipment);
        Ok(Some(draft.parts))
    }

    fn next_deadline(&self) -> Instant {
        let turn = self.copies.next_deadline().filter(|_| self.has_room());
        turn.map_or(self.next_beat, |turn| turn.min(self.next_beat))
    }

    fn take_chore(&mut self) -> Option<Chore> {
        let mut reads = Vec::new();
        while !self.is_reading
            && reads.len() < READS_MAX
            && let Some(slot) = self.cold.pop_front()
        {
            let (subscription, limit) = (self.slots.get(&slot), self.copies.bytes_max(slot));
            reads.extend(subscription.map(|it| (slot, it.partition.clone(), it.next, limit)));
        }
        let bytes_max = SHIPMENT_BYTES.checked_div(reads.len() as u64)?;
        self.is_reading = true;
        let outbox = self.outbox.clone();
        Some(Box::new(move || {
            let mut bytes = 0;
            let read = |(slot, partition, from, limit): (Slot, Arc<Partition>, Offset, u64)| {
                let Partition { storage, log, .. } = &*partition;
                let read = || storage.read(log, &wanted(from, bytes_max.min(limit)));
                // Batches come whole, and a few may have filled the shipment.
                let read = (bytes < SHIPMENT_BYTES).then(read);
                bytes += read.iter().flatten().map(|it| it.bytes).sum::<u64>();
                (slot, read)
            };
            let reads = reads.into_iter().map(read).collect();
            outbox.post(|mail| mail.reads = reads);
        }))
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        for (slot, subscription) in &self.slots {
            subscription.partition.detach(&self.outbox, *slot);
        }
    }
}

/// Up to the log's end, synced or not: the leader syncs while its followers do.
fn wanted(from: Offset, bytes_max: u64) -> Wanted {
    Wanted {
        from,
        until: Offset::MAX,
        bytes_max,
        at_least_one: true,
    }
}
