//! The follower's end of a stream: it takes in what one node leads, and reports what it has synced.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::FutureExt;

use super::following::{Cut, Uncopied};
use super::wire::{Bounds, Broken, Entry, Report, Request, Shipment, Slot};
use super::{Chore, End};
use crate::env::wall_clock;
use crate::metadata::{BrokerEpoch, Image, TopicChange};
use crate::peer;
use crate::record::{self, Batch};
use crate::replica::{Partition, Replicas};
use crate::storage::{self, Storage, Synced};
use crate::types::{LeaderEpoch, NodeId, PartitionId, Timestamp, is_internal_topic};

/// The pause before partitions are asked for again doubles between these. It starts short, since
/// after an election the leader is usually a moment behind its followers.
const RETRY_DELAYS: (Duration, Duration) = (Duration::from_millis(4), Duration::from_secs(1));

/// A leader that sends not even a beat for this long gets a new stream.
const SILENCE_MAX: Duration = Duration::from_secs(5);

pub struct Intake {
    replicas: Arc<Replicas>,
    leader: NodeId,
    broker_epoch: BrokerEpoch,
    image: Arc<Image>,
    /// What that image has this node follow there.
    wanted: BTreeMap<PartitionId, (LeaderEpoch, Option<Slot>)>,
    slots: HashMap<Slot, Subscription>,
    next_slot: Slot,
    /// The wanted partitions without a slot.
    waiting: BTreeSet<PartitionId>,
    retry_at: Option<Instant>,
    retry_delay: Duration,
    requests: Vec<(Slot, Request)>,
    cuts: Vec<Cut>,
    appended: u64,
    synced: u64,
    /// What `synced` becomes as each resolves.
    barriers: VecDeque<(u64, Synced)>,
    owes_report: bool,
    /// Whether anything has come since the last look, and when the next is.
    has_heard: bool,
    next_look: Instant,
    batches: Vec<Batch>,
}

struct Subscription {
    partition: Arc<Partition>,
    epoch: LeaderEpoch,
    is_internal: bool,
}

impl Intake {
    pub fn new(
        replicas: Arc<Replicas>,
        leader: NodeId,
        broker_epoch: BrokerEpoch,
        now: Instant,
    ) -> Self {
        Self {
            replicas,
            leader,
            broker_epoch,
            image: Arc::default(),
            wanted: BTreeMap::new(),
            slots: HashMap::default(),
            next_slot: 0,
            waiting: BTreeSet::new(),
            retry_at: None,
            retry_delay: RETRY_DELAYS.0,
            requests: Vec::new(),
            cuts: Vec::new(),
            appended: 0,
            synced: 0,
            barriers: VecDeque::new(),
            owes_report: false,
            has_heard: false,
            next_look: now + SILENCE_MAX,
            batches: Vec::new(),
        }
    }

    /// Takes time in proportion to the topics that have changed.
    pub fn handle_image(&mut self, image: Arc<Image>, now: Instant) {
        let (old, node) = (self.image.clone(), self.replicas.hub.node());
        for change in image.changed_topics(&old) {
            let (topic, exists) = match change {
                TopicChange::Created(new) | TopicChange::Changed { new, .. } => (new, true),
                TopicChange::Deleted(old) => (old, false),
            };
            for (id, it) in topic.partitions_by_id() {
                let follows = it.leader == Some(self.leader) && it.replicas.contains(&node);
                self.want(id, (exists && follows).then_some(it.leader_epoch));
            }
        }
        self.image = image;
        self.retry_delay = RETRY_DELAYS.0;
        self.retry_at = (!self.waiting.is_empty()).then_some(now);
    }

    fn want(&mut self, id: PartitionId, epoch: Option<LeaderEpoch>) {
        if self.wanted.get(&id).map(|wanted| wanted.0) == epoch {
            return;
        }
        self.waiting.remove(&id);
        if let Some((_, Some(slot))) = self.wanted.remove(&id) {
            self.slots.remove(&slot);
            self.requests.push((slot, Request::Leave));
        }
        if let Some(epoch) = epoch {
            self.wanted.insert(id, (epoch, None));
            self.waiting.insert(id);
        }
    }

    /// Asks the leader for a partition, if that is ready to follow.
    fn follow(&mut self, id: PartitionId) -> Option<()> {
        let topic = self.replicas.topic_by_id(id.topic).ok()?;
        let (epoch, slot) = self.wanted.get_mut(&id)?;
        let it = Subscription {
            partition: topic.partition(id.index).ok()?.clone(),
            epoch: *epoch,
            is_internal: is_internal_topic(&topic.name),
        };
        let has_room = it.check_room(&self.replicas.storage).is_ok();
        let request = Request::Follow {
            partition: id,
            epoch: it.epoch,
            position: it.partition.position(it.epoch, has_room)?,
        };
        self.next_slot += 1;
        *slot = Some(self.next_slot);
        self.slots.insert(self.next_slot, it);
        self.requests.push((self.next_slot, request));
        Some(())
    }

    /// Closes a slot, to ask for its partition again after a pause.
    fn give_up(&mut self, slot: Slot, now: Instant) {
        let subscription = self.slots.remove(&slot).expect("the caller has found it");
        let id = subscription.partition.id();
        self.wanted.insert(id, (subscription.epoch, None));
        self.wait(id, now);
    }

    fn wait(&mut self, id: PartitionId, now: Instant) {
        self.waiting.insert(id);
        if self.retry_at.is_none() {
            self.retry_at = Some(now + self.retry_delay);
            self.retry_delay = (self.retry_delay * 2).min(RETRY_DELAYS.1);
        }
    }

    fn take(&mut self, slot: Slot, records: Bytes, bounds: Bounds, now: (Instant, Timestamp)) {
        let Some(it) = self.slots.get(&slot) else {
            return;
        };
        let checked = check(records, &mut self.batches).and_then(|()| match self.batches[..] {
            [] => Ok(()),
            _ => it.check_room(&self.replicas.storage),
        });
        let copy = |()| it.partition.copy(it.epoch, &self.batches, bounds, now.1);
        let copied = checked.map_err(Uncopied::Refused).and_then(copy);
        self.batches.clear();
        match copied {
            Ok(()) => return,
            Err(Uncopied::Stale | Uncopied::Refused(storage::Error::DiskFull)) => {}
            Err(Uncopied::Needs(cut)) => self.cuts.push(cut),
            Err(Uncopied::Refused(error)) => {
                let (partition, leader) = (it.partition.name(), self.leader.0);
                tracing::warn!(partition, leader, "cannot copy records: {error}");
            }
        }
        self.requests.push((slot, Request::Leave));
        self.give_up(slot, now.0);
    }
}

impl Subscription {
    fn check_room(&self, storage: &Storage) -> Result<(), storage::Error> {
        match self.is_internal || !storage.is_disk_full() {
            true => storage.admit_own(),
            false => Err(storage::Error::DiskFull),
        }
    }
}

/// Splits `records` into batches, each of which must pass its checksum.
fn check(records: Bytes, batches: &mut Vec<Batch>) -> Result<(), storage::Error> {
    let mut left = records.len();
    for batch in record::batches(records) {
        let batch = batch?;
        left -= batch.bytes().len();
        batches.push(batch);
    }
    match left {
        0 => Ok(()),
        _ => Err(record::Corrupt::Truncated.into()),
    }
}

impl End for Intake {
    fn receive(&mut self, frame: Bytes, now: Instant) -> Result<(), Broken> {
        let (shipment, mut frame): (Shipment, _) =
            peer::decode(&frame).or(Err(Broken::Malformed))?;
        let received_bytes = &self.replicas.hub.counts.received_bytes;
        received_bytes.fetch_add(frame.len() as u64, Relaxed);
        let (time, mut needs_sync) = (wall_clock(), false);
        for (slot, entry) in shipment.entries {
            match entry {
                Entry::Records { bytes, .. } if bytes > frame.len() as u64 => {
                    return Err(Broken::Malformed);
                }
                Entry::Records { bounds, bytes } => {
                    self.take(slot, frame.split_to(bytes as usize), bounds, (now, time));
                    needs_sync = true;
                }
                Entry::Bookmark(bookmark) => {
                    if let Some(it) = self.slots.get(&slot) {
                        (self.replicas.storage).raise_bookmark(&it.partition.log, bookmark);
                        needs_sync = true;
                    }
                }
                Entry::Verdict(verdict) => {
                    if let Some(it) = self.slots.get(&slot) {
                        self.cuts.extend(it.partition.heed(it.epoch, verdict));
                        self.give_up(slot, now);
                    }
                }
            }
        }
        self.appended += 1;
        self.has_heard = true;
        self.owes_report |= shipment.urgent;
        match self.barriers.back_mut() {
            _ if needs_sync => {
                let barrier = self.replicas.storage.synced();
                self.barriers.push_back((self.appended, barrier));
            }
            Some((covered, _)) => *covered = self.appended,
            None => self.synced = self.appended,
        }
        Ok(())
    }

    fn poll_ready(&mut self, cx: &mut Context<'_>, now: Instant) -> Poll<()> {
        while let Some((covered, barrier)) = self.barriers.front_mut()
            && barrier.poll_unpin(cx).is_ready()
        {
            (self.synced, self.owes_report) = (*covered, true);
            self.barriers.pop_front();
        }
        let has_news = self.owes_report || !(self.requests.is_empty() && self.cuts.is_empty());
        match has_news || now >= self.next_deadline() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }

    fn send(&mut self, now: Instant) -> Result<Option<Vec<Bytes>>, Broken> {
        if now >= self.next_look {
            if !std::mem::take(&mut self.has_heard) {
                return Err(Broken::Silent);
            }
            self.next_look = now + SILENCE_MAX;
        }
        if self.retry_at.take_if(|at| *at <= now).is_some() {
            for id in std::mem::take(&mut self.waiting) {
                if self.follow(id).is_none() {
                    self.wait(id, now);
                }
            }
        }
        if !std::mem::take(&mut self.owes_report) && self.requests.is_empty() {
            return Ok(None);
        }
        Ok(Some(vec![peer::encode(&Report {
            broker_epoch: self.broker_epoch,
            requests: std::mem::take(&mut self.requests),
            appended: self.appended,
            synced: self.synced,
        })]))
    }

    fn next_deadline(&self) -> Instant {
        (self.retry_at).map_or(self.next_look, |at| at.min(self.next_look))
    }

    fn take_chore(&mut self) -> Option<Chore> {
        let cuts = Some(std::mem::take(&mut self.cuts)).filter(|cuts| !cuts.is_empty())?;
        Some(Box::new(|| cuts.into_iter().for_each(Cut::run)))
    }
}
