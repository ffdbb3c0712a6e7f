//! A member's fetch: acquiring records from many partitions, and waiting for some.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::select_all;
use tokio::sync::MutexGuard;
use tokio::time::{sleep, timeout_at};

use super::queue::{Gate, Open, Receipt, State, line_of};
use super::sessions::{Route, Seat, Tether, Visit};
use super::{Served, Shares};
use crate::broker::TopicRef;
use crate::config::ShareConfig;
use crate::env::{Share, monotonic};
use crate::replica::{Fetch, FetchLimits, Isolation, Traffic};
use crate::share::{Appetite, Haul, Shelf};
use crate::storage::{self, Aborts};
use crate::types::{ErrorCode, Offset, PartitionId, Principal, Refusal};

/// A fetch waits this long for a ledger to be opened, even if it would not wait for records.
const OPENING_PATIENCE: Duration = Duration::from_secs(1);

/// What is read at once of new records, and of those that come again.
const READ_BYTES: RangeInclusive<u64> = 128 << 10..=1 << 20;
const REREAD_BYTES: u64 = 256 << 10;

/// After this many reads a fetch gives up its turn.
const READS_MAX: usize = 64;

#[derive(Clone, Debug)]
pub struct Ask {
    pub wait_max: Duration,
    pub bytes_min: u64,
    pub bytes_max: u64,
    pub records_max: u64,
    pub whole_batches: bool,
    /// The partitions that leave the session.
    pub forgotten: Vec<PartitionId>,
}

struct Source {
    gate: Arc<Gate>,
    traffic: Arc<Traffic>,
}

/// A fetch that is under way.
struct Gathering<'a> {
    shares: &'a Shares,
    seat: &'a Seat,
    config: &'a ShareConfig,
    appetite: Appetite,
    served: &'a mut Served,
    /// A partition has another leader, which the client should hear soon.
    has_moved: bool,
}

impl Shares {
    /// Applies the member's acknowledgements, and acquires records while those are being stored.
    pub async fn fetch(
        &self,
        principal: &Principal,
        tether: &Tether,
        visit: Visit,
        ask: Ask,
    ) -> Result<Served, Refusal> {
        let deadline = monotonic() + ask.wait_max;
        let (seat, route) = match self.enter_to_fetch(&visit, &ask.forgotten, tether) {
            Err(refusal) if refusal.code == ErrorCode::ShareSessionLimitReached => {
                // Clients ask again at once.
                sleep(ask.wait_max).await;
                return Err(refusal);
            }
            entered => entered?,
        };
        let config = seat.queue.config();
        let mut unstored = self.apply(principal, &seat, visit, &config);
        let mut gathering = Gathering {
            shares: self,
            seat: &seat,
            config: &config,
            appetite: Appetite {
                member: seat.member.clone(),
                records_max: ask.records_max,
                bytes_max: ask.bytes_max.min(self.0.records.reply_bytes_max()),
                whole_batches: ask.whole_batches,
                records: 0,
                bytes: 0,
            },
            served: &mut unstored.served,
            has_moved: false,
        };
        if !gathering.appetite.is_sated() {
            let sources = gathering.attach(principal, route, deadline).await;
            gathering.gather(&sources, ask.bytes_min, deadline).await;
        }
        // Other replies are made while this one waits, so it cannot go uncounted as a Fetch's does.
        let _lease = (self.0.records.replies()).overdraw(gathering.appetite.bytes as usize);
        Ok(unstored.stored().await)
    }
}

/// Records that were read and not yet acquired may take a quarter of the memory for replies.
fn shelf_room(replies: &Share) -> u64 {
    (replies.limit() / 4).saturating_sub(replies.used()) as u64
}

/// Less as the shelves fill, so that each partition has one. What finds no room is read again.
fn read_bytes(shelf_room: u64) -> u64 {
    1 << (shelf_room / 16)
        .clamp(*READ_BYTES.start(), *READ_BYTES.end())
        .ilog2()
}

impl Gathering<'_> {
    /// The partitions of `route` whose lines are open.
    async fn attach(
        &mut self,
        principal: &Principal,
        route: Route,
        deadline: Instant,
    ) -> Vec<Source> {
        let deadline = deadline.max(monotonic() + OPENING_PATIENCE).into();
        let mut attached = Vec::with_capacity(route.len());
        for (id, is_new) in route {
            attached.push((id, self.attach_one(principal, id, is_new)));
        }
        let mut sources = Vec::with_capacity(attached.len());
        for (id, mut attached) in attached {
            // A line that was doubted may turn out stale, and is then opened afresh.
            let mut may_retry = true;
            let opened = loop {
                let (source, receipt) = match attached {
                    Ok((source, Some(receipt))) => (source, receipt),
                    other => break other.map(|(source, _)| Some(source)),
                };
                match timeout_at(deadline, receipt.stored()).await {
                    Ok(Ok(())) => break Ok(Some(source)),
                    Ok(Err(refusal))
                        if may_retry && refusal.code == ErrorCode::NotLeaderOrFollower =>
                    {
                        (attached, may_retry) = (self.attach_one(principal, id, false), false);
                    }
                    Ok(Err(refusal)) => break Err(refusal),
                    Err(_) => break Ok(None),
                }
            };
            match opened {
                Ok(source) => sources.extend(source),
                Err(refusal) => self.refuse(id, refusal),
            }
        }
        sources
    }

    fn attach_one(
        &self,
        principal: &Principal,
        id: PartitionId,
        doubts: bool,
    ) -> Result<(Source, Option<Receipt>), Refusal> {
        let topic = (self.shares.0.records).readable(principal, TopicRef::Id(id.topic))?;
        let (gate, receipt) = self.seat.queue.attach(topic.partition(id.index)?, doubts)?;
        let traffic = topic.traffic.clone();
        Ok((Source { gate, traffic }, receipt))
    }

    async fn gather(&mut self, sources: &[Source], bytes_min: u64, mut deadline: Instant) {
        let mut sources = Vec::from_iter(sources);
        let mut woken: Option<(usize, MutexGuard<()>)> = None;
        // What it has acquired must reach the member well before the locks lapse.
        let mut holding_until = None;
        loop {
            let (had, was_woken) = (self.appetite.records, woken.is_some());
            if let Some((at, _turn)) = woken.take()
                && !self.take(sources[at]).await
            {
                sources.remove(at);
            }
            let mut sound = Vec::with_capacity(sources.len());
            for source in sources {
                let turn = (!self.appetite.is_sated()).then(|| source.gate.turn.try_lock().ok());
                let turn = turn.flatten();
                if turn.is_none() || self.take(source).await {
                    sound.push(source);
                }
            }
            sources = sound;

            let (records, now) = (self.appetite.records, monotonic());
            if records > 0 {
                deadline =
                    deadline.min(*holding_until.get_or_insert(now + self.config.lock_duration / 4));
            }
            let has_enough = self.appetite.bytes >= bytes_min || self.appetite.is_sated();
            // What it cannot add to this answer, another fetch can have.
            let is_in_the_way = was_woken && records == had && records > 0;
            if has_enough
                || is_in_the_way
                || self.has_moved
                || sources.is_empty()
                || now >= deadline
            {
                return;
            }
            let mut turns = Vec::with_capacity(sources.len());
            for &source in &sources {
                turns.push(Box::pin(self.turn(&source.gate)));
            }
            match timeout_at(deadline.into(), select_all(turns)).await {
                Ok((turn, at, _)) => woken = Some((at, turn)),
                Err(_) => return,
            }
        }
    }

    /// Resolves once it is this fetch's turn, and there is something to take or to tell.
    async fn turn<'g>(&self, gate: &'g Gate) -> MutexGuard<'g, ()> {
        let turn = gate.turn.lock().await;
        while let Some(awaited) = self.awaited(gate) {
            tokio::select! {
                () = gate.changed.notified() => {}
                reached = gate.partition.reached(awaited) => if reached.is_err() { break },
            }
        }
        turn
    }

    /// The high watermark that would be news, or `None` if there is news already.
    fn awaited(&self, gate: &Gate) -> Option<Offset> {
        let offsets = gate.check().map(|()| gate.partition.offsets()).ok()?;
        let queue = &self.seat.queue;
        let state = &mut *queue.state.lock();
        self.seat.is_held(state).then_some(())?;
        let State { lines, agenda, .. } = state;
        let deliveries = &line_of(lines, gate)?.open.as_ref()?.deliveries;
        match deliveries.offer(Offset::ZERO, queue.moment(self.config, agenda)) {
            Some(offer) if offer.offsets.start < self.isolation().limit(&offsets) => None,
            Some(_) => Some(offsets.high_watermark + 1),
            None => Some(Offset::MAX),
        }
    }

    /// Acquires what it can in one partition, whose turn it has. `false` if that is of no more use.
    async fn take(&mut self, source: &Source) -> bool {
        let (id, bytes) = (source.gate.id, self.appetite.bytes);
        let earlier = (self.served.partitions.get_mut(&id)).and_then(|it| it.fetched.as_mut().ok());
        let mut haul = earlier.map(std::mem::take).unwrap_or_default();
        let filled = self.fill(&source.gate, &mut haul).await;
        (source.traffic.bytes_out).fetch_add(self.appetite.bytes - bytes, Relaxed);
        let is_sound = filled.is_ok();
        if !haul.acquired.is_empty() {
            self.served.of(id).fetched = Ok(haul);
        } else if let Err(refusal) = filled {
            self.refuse(id, refusal);
        }
        is_sound
    }

    async fn fill(&mut self, gate: &Gate, haul: &mut Haul) -> Result<(), Refusal> {
        let mut read = None;
        for reads in 0.. {
            let Some((wanted, is_new)) = self
                .fill_from(gate, haul, read)?
                .filter(|_| reads < READS_MAX)
            else {
                break;
            };
            let bytes_max = match wanted.end.since(wanted.start) {
                _ if is_new => read_bytes(shelf_room(self.shares.0.records.replies())),
                1 => 0,
                _ => REREAD_BYTES,
            };
            read = match self.read(gate, wanted.start, bytes_max).await {
                // Retention has just passed it.
                Err(refusal) if refusal.code == ErrorCode::OffsetOutOfRange => None,
                shelf => Some(shelf?),
            };
        }
        Ok(())
    }

    /// Says which records must be read next, and whether they are new.
    fn fill_from(
        &mut self,
        gate: &Gate,
        haul: &mut Haul,
        read: Option<Shelf>,
    ) -> Result<Option<(Range<Offset>, bool)>, Refusal> {
        gate.check()?;
        let (offsets, queue) = (gate.partition.offsets(), &self.seat.queue);
        let (limit, replies) = (
            self.isolation().limit(&offsets),
            self.shares.0.records.replies(),
        );
        let state = &mut *queue.state.lock();
        if !self.seat.is_held(state) {
            return Err(ErrorCode::NotLeaderOrFollower.into());
        }
        queue.change_in(state, gate, self.config, |open, at| {
            let Open {
                deliveries, shelf, ..
            } = open;
            deliveries.skip(Offset::ZERO..offsets.start);
            let shelves = [read.as_ref(), shelf.as_ref().map(|(shelf, _)| shelf)];
            let wanted = haul.fill(deliveries, &shelves, limit, &mut self.appetite, at);
            let end = deliveries.end();
            shelf.take_if(|(shelf, _)| shelf.end() <= end);
            if let Some(read) = read.filter(|read| read.end() > end && shelf.is_none())
                && shelf_room(replies) > 0
            {
                *shelf = replies.try_lease(read.bytes()).map(|lease| (read, lease));
            }
            wanted.map(|wanted| (wanted.clone(), wanted.start == end))
        })
    }

    async fn read(&self, gate: &Gate, from: Offset, bytes_max: u64) -> Result<Shelf, Refusal> {
        let fetch = Fetch {
            partition: gate.partition.clone(),
            from,
            bytes_max,
            isolation: self.isolation(),
        };
        let limits = FetchLimits {
            bytes_min: 0,
            bytes_max,
            wait_max: Duration::ZERO,
        };
        let mut results = self.shares.0.records.fetch(&[fetch], limits).await;
        let read = results.pop().expect("one for each fetch")?;
        let shelf = Shelf::new(from, read.records.pieces, &Aborts::new(read.aborted));
        let shelf = shelf.map_err(storage::Error::from)?;
        (shelf.end() > from)
            .then_some(shelf)
            .ok_or(ErrorCode::OffsetNotAvailable.into())
    }

    fn isolation(&self) -> Isolation {
        match self.config.read_committed {
            true => Isolation::ReadCommitted,
            false => Isolation::ReadUncommitted,
        }
    }

    /// Java's client gives up for good on any code but a few.
    fn refuse(&mut self, id: PartitionId, mut refusal: Refusal) {
        use ErrorCode::*;
        refusal.code = match refusal.code {
            CoordinatorNotAvailable | NotLeaderOrFollower => NotLeaderOrFollower,
            code @ (UnknownTopicId
            | UnknownTopicOrPartition
            | TopicAuthorizationFailed
            | OffsetNotAvailable
            | KafkaStorageError
            | CorruptMessage) => code,
            _ => UnknownServerError,
        };
        self.has_moved |= refusal.code == NotLeaderOrFollower;
        self.served.of(id).fetched = Err(refusal);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_partitions_share_the_shelves_after_a_few_reads() {
        let (room, mut shelves) = (32 << 20, [0; 120]);
        for turn in 0..3 * shelves.len() {
            shelves[turn % 120] = 0;
            let left = room - shelves.iter().sum::<u64>();
            shelves[turn % 120] = read_bytes(left).min(left);
        }
        assert!(shelves.iter().all(|bytes| READ_BYTES.contains(bytes)));
        assert_eq!(read_bytes(room), 1 << 20);
    }
}
