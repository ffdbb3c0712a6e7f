//! One producer on one connection.
//!
//! The fast path patches a ready-made request and writes it. After any error the sender lets its
//! requests drain, sends what is left one batch at a time and in order, and then connects anew.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fastrand::Rng;
use kafka_protocol::messages::{MetadataRequest, ProduceRequest, ProduceResponse};
use tokio::time::sleep_until;

use super::check::Written;
use super::options::Load;
use super::pace::Schedule;
use super::payload;
use super::stencil::{Slot, Stencil, wire_sequence};
use super::tally::Arrival;
use super::trial::Shared;
use crate::client::{self, Acks, Connection, Retry};
use crate::env::{self, Alarm};

/// All senders together cycle through this much distinct data, so that a file system that
/// compresses finds no repeats nearby, while the processor's cache still holds it.
const DISTINCT_BYTES: u64 = 4 << 20;
const DISTINCT_REQUESTS_MAX: u64 = 256;

const THROTTLE_NAP: Duration = Duration::from_millis(100);

/// A connection to one leader, and the requests made for it.
struct Link {
    connection: Connection,
    partitions: Vec<i32>,
    next_partition: usize,
    /// At least as many as may be in flight, so that none is patched before its reply.
    stencils: Vec<Stencil>,
    next_stencil: usize,
    in_flight: VecDeque<InFlight>,
}

struct InFlight {
    stencil: usize,
    due: Instant,
    sent: Instant,
}

/// A batch to send again.
struct Unsettled {
    partition: i32,
    sequence: u64,
    batch: Bytes,
    due: Instant,
}

impl Unsettled {
    fn new(stencil: &Stencil, slot: &Slot, due: Instant) -> Self {
        Self {
            partition: slot.partition,
            sequence: slot.sequence,
            batch: stencil.batch(slot),
            due,
        }
    }
}

pub struct Sender {
    shared: Arc<Shared>,
    load: Load,
    index: usize,
    link: Link,
    alarm: Alarm,
    written: Written,
    /// Earlier identities. A batch that fails leaves a hole in the sequences, and so ends one.
    retired: Vec<Written>,
    unsettled: Vec<Unsettled>,
}

impl Sender {
    pub async fn connect(shared: Arc<Shared>, load: Load, index: usize) -> anyhow::Result<Self> {
        let cluster = &shared.cluster;
        Ok(Self {
            written: Written::new(cluster.init_producer().await?, shared.partitions),
            link: (cluster.retrying(|| Link::open(&shared, &load, index))).await?,
            alarm: Alarm::new()?,
            retired: Vec::new(),
            unsettled: Vec::new(),
            shared,
            load,
            index,
        })
    }

    pub fn records_per_request(&self) -> u64 {
        (self.link.stencils[0].slots.len() * self.load.batch_size) as u64
    }

    /// Sends until the schedule ends or the run is stopped, and returns what it sent.
    pub async fn run(mut self, mut schedule: Schedule) -> Vec<Written> {
        loop {
            let outcome = self.drive(&mut schedule).await;
            if outcome.is_ok() && self.unsettled.is_empty() {
                break;
            }
            if let Err(error) = self.recover(outcome.err()).await {
                self.shared.abort(error.into());
                break;
            }
        }
        self.shared.tally.lock().unsent += schedule.overdue(env::monotonic());
        self.retired.push(self.written);
        self.retired
    }

    /// Returns once nothing is in flight, and either nothing more is due or a batch was refused.
    async fn drive(&mut self, schedule: &mut Schedule) -> client::Result<()> {
        loop {
            let now = env::monotonic();
            let sending = self.unsettled.is_empty() && !self.shared.stop.is_cancelled();
            let room = self.link.in_flight.len() < self.load.in_flight;
            let due = schedule.due(now).filter(|_| sending && room);
            let waiting = !self.link.in_flight.is_empty();
            let throttled = self.link.connection.throttled_until();
            if let Some(end) = throttled.filter(|_| due.is_some() && !waiting) {
                // In naps, so that the end of the schedule is noticed.
                let end = end.min((now + THROTTLE_NAP).into());
                self.shared.stop.run_until_cancelled(sleep_until(end)).await;
                continue;
            }
            let due = due.filter(|_| throttled.is_none());
            match due {
                Some(due) if due <= now => {
                    schedule.sent(self.records_per_request());
                    self.send(due, now).await?;
                }
                None if !waiting => return self.flush().await,
                _ => tokio::select! {
                    biased;
                    reply = self.link.connection.receive::<ProduceRequest>(), if waiting => {
                        self.settle(&reply?)?;
                    }
                    woke = self.alarm.until(due.unwrap_or(now)), if due.is_some() => {
                        let late = woke - due.unwrap_or(now);
                        self.shared.tally.lock().lateness.add(late, 1);
                    }
                    () = self.shared.stop.cancelled(), if !waiting => {}
                },
            }
        }
    }

    async fn send(&mut self, due: Instant, now: Instant) -> client::Result<()> {
        let records = self.records_per_request();
        let (link, shared) = (&mut self.link, &*self.shared);
        let index = link.next_stencil;
        link.next_stencil = (index + 1) % link.stencils.len();
        let stencil = &mut link.stencils[index];
        let identity = self.written.identity;
        stencil.stamp(identity, shared.due_times.timestamp(due), || {
            let partition = link.partitions[link.next_partition];
            link.next_partition = (link.next_partition + 1) % link.partitions.len();
            let sent = &mut self.written.records[partition as usize];
            let sequence = mem::replace(sent, *sent + self.load.batch_size as u64);
            if shared.has_consumers {
                let batch = (identity.id, partition, wire_sequence(sequence));
                shared.due_times.note(batch, due);
            }
            (partition, sequence)
        });

        if self.load.acks == Acks::None {
            link.connection.send_unanswered(&mut stencil.frame).await?;
            let (at, mut tally) = (env::monotonic(), shared.tally.lock());
            tally.writes.requests += 1;
            tally.acknowledged(Arrival {
                records,
                bytes: stencil.batch_bytes(),
                at,
                latency: at - due,
            });
            return Ok(());
        }
        link.in_flight.push_back(InFlight {
            stencil: index,
            due,
            sent: now,
        });
        (link
            .connection
            .send_frame(&mut stencil.frame, Duration::ZERO))
        .await
    }

    /// With `acks=0`, only the reply to a later request shows that the broker has read them all.
    async fn flush(&mut self) -> client::Result<()> {
        if self.load.acks == Acks::None {
            let nothing = MetadataRequest::default().with_topics(Some(Vec::new()));
            self.link.connection.call(&nothing).await?;
        }
        Ok(())
    }

    fn settle(&mut self, reply: &ProduceResponse) -> client::Result<()> {
        let (link, at) = (&mut self.link, env::monotonic());
        let request = &link.in_flight[0];
        let stencil = &link.stencils[request.stencil];
        let answered = reply.responses.iter().map(|t| t.partition_responses.len());
        if answered.sum::<usize>() != stencil.slots.len() {
            return Err(link.connection.malformed("it leaves out a partition"));
        }
        let batch_size = self.load.batch_size as u64;
        let mut arrival = Arrival {
            records: 0,
            bytes: stencil.batch_bytes(),
            at,
            latency: at - request.due,
        };
        let mut tally = self.shared.tally.lock();
        for (partition, outcome) in client::outcomes(reply) {
            match outcome {
                Ok(offset) => {
                    arrival.records += batch_size;
                    tally.raise_end(partition, offset + batch_size);
                }
                Err(error) => {
                    tally.writes.retried(error.kind());
                    for slot in stencil.slots.iter().filter(|s| s.partition == partition) {
                        arrival.bytes = arrival.bytes.saturating_sub(slot.batch.len() as u64);
                        (self.unsettled).push(Unsettled::new(stencil, slot, request.due));
                    }
                }
            }
        }
        tally.writes.requests += 1;
        tally.writes.throttled += client::throttle(reply.throttle_time_ms);
        tally.round_trip.add(at - request.sent, 1);
        tally.acknowledged(arrival);
        link.in_flight.pop_front();
        Ok(())
    }

    /// Settles what the link left open, and opens another. `broken` is why it cannot be used.
    async fn recover(&mut self, broken: Option<client::Error>) -> client::Result<()> {
        let shared = self.shared.clone();
        for request in self.link.in_flight.drain(..) {
            let stencil = &self.link.stencils[request.stencil];
            let batches = stencil.slots.iter();
            (self.unsettled).extend(batches.map(|slot| Unsettled::new(stencil, slot, request.due)));
        }
        if let Some(error) = &broken {
            shared.tally.lock().writes.retried(error.kind());
        }
        shared.cluster.forget();
        let gave_up = self.resend().await;
        let has_hole = gave_up.is_some() || self.load.acks == Acks::None;
        let never_worked = shared.tally.lock().writes.records == 0;
        // A refusal for good may still pass, as when a full disk is cleared. A broker that stayed
        // away for the whole time-out, or that never took a record, ends the run.
        let fatal = gave_up.filter(|error| never_worked || error.code().is_none());
        if let Some(error) = fatal.or(broken.filter(|error| !error.is_retriable())) {
            return Err(error);
        }
        if has_hole {
            let fresh = Written::new(shared.cluster.init_producer().await?, shared.partitions);
            self.retired.push(mem::replace(&mut self.written, fresh));
        }
        let open = || Link::open(&shared, &self.load, self.index);
        self.link = shared.cluster.retrying(open).await?;
        Ok(())
    }

    /// Sends the unsettled batches in order. If one fails, it and all after it count as failed.
    async fn resend(&mut self) -> Option<client::Error> {
        let records = self.load.batch_size as u64;
        let mut gave_up = None;
        for batch in mem::take(&mut self.unsettled) {
            if gave_up.is_none() {
                gave_up = resend_one(&self.shared, &batch, records).await.err();
            }
            if let Some(error) = &gave_up {
                self.shared.tally.lock().failed(error.kind(), records);
                let sequences = batch.sequence..batch.sequence + records;
                self.written.failed.push((batch.partition, sequences));
            }
        }
        gave_up
    }
}

async fn resend_one(shared: &Shared, batch: &Unsettled, records: u64) -> client::Result<()> {
    let mut unsent = BTreeMap::from([(batch.partition, batch.batch.clone())]);
    let (cluster, mut written, mut retry) = (&shared.cluster, BTreeMap::new(), Retry::default());
    while let Err(error) = (cluster.try_produce(&shared.topic, &mut unsent, &mut written)).await {
        let kind = error.kind();
        retry.after(error, cluster).await?;
        shared.tally.lock().writes.retried(kind);
    }
    let (at, mut tally) = (env::monotonic(), shared.tally.lock());
    for (partition, offset) in written {
        tally.raise_end(partition, offset + records);
    }
    tally.writes.requests += 1;
    tally.acknowledged(Arrival {
        records,
        bytes: batch.batch.len() as u64,
        at,
        latency: at - batch.due,
    });
    Ok(())
}

impl Link {
    /// Senders are dealt out to the leaders in turn, and each writes to all that its leader leads.
    async fn open(shared: &Shared, load: &Load, index: usize) -> client::Result<Self> {
        let topic = shared.cluster.topic(&shared.topic).await?;
        let mut leaders = Vec::from_iter(topic.by_leader(0..shared.partitions as i32)?);
        let rank = index / leaders.len();
        let (leader, partitions) = leaders.swap_remove(index % leaders.len());
        let connection = shared.cluster.open(&leader).await?;
        let version = connection.version::<ProduceRequest>()?;

        let width = load.partitions_per_request.min(partitions.len());
        let distinct = DISTINCT_BYTES / load.connections as u64 / load.request_bytes();
        let count = (distinct.min(DISTINCT_REQUESTS_MAX) as usize).max(load.in_flight);
        let mut rng = Rng::new();
        let stencils = (0..count).map(|_| {
            let batches = Vec::from_iter((0..width).map(|_| payload::batch(load, &mut rng)));
            let timeout = shared.cluster.timeout();
            Stencil::new(
                &topic,
                load.acks,
                timeout,
                version,
                &connection.client_id,
                &batches,
            )
        });
        Ok(Self {
            stencils: stencils.collect::<client::Result<_>>()?,
            next_stencil: 0,
            next_partition: rank * width % partitions.len(),
            partitions,
            connection,
            in_flight: VecDeque::new(),
        })
    }
}
