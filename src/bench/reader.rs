//! One member of one consumer: it fetches, pretends to process, and feeds the check.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::options::Reading;
use super::report::MemberReport;
use super::tally::{Arrival, Tally};
use super::trial::Shared;
use crate::client::{Consumer, Event, Fetched, Identity};
use crate::env::{self, Alarm};
use crate::record::Header;
use crate::types::Offset;

pub struct Reader {
    pub shared: Arc<Shared>,
    pub reading: Reading,
    pub consumer: Consumer,
    /// Its consumer's place in the tally, and its own place in that.
    pub place: (usize, usize),
    /// It stops once its consumer has processed this many records.
    pub records: Option<u64>,
}

impl Reader {
    pub async fn run(mut self) {
        let shared = self.shared.clone();
        let read = shared.stop.run_until_cancelled(self.read()).await;
        let outcome = match read {
            Some(Err(error)) => Err(error),
            _ => self.consumer.close().await.map_err(Into::into),
        };
        if let Err(error) = outcome {
            shared.abort(error);
        }
    }

    async fn read(&mut self) -> anyhow::Result<()> {
        let (mut alarm, mut rng) = (Alarm::new()?, Rng::new());
        loop {
            match self.consumer.poll().await? {
                Event::Records { fetched, throttle } => {
                    {
                        let mut tally = self.shared.tally.lock();
                        tally.reads.requests += 1;
                        tally.reads.throttled += throttle;
                        for part in &fetched {
                            tally.raise_end(part.partition, part.high_watermark);
                        }
                    }
                    if !self.process(fetched, &mut alarm, &mut rng).await {
                        return Ok(());
                    }
                }
                Event::Assigned {
                    generation,
                    positions,
                } => {
                    let mut tally = self.shared.tally.lock();
                    let member = self.member(&mut tally);
                    member.partitions = positions.into_keys().collect();
                    member.generation = Some(generation.unwrap_or(0));
                    member.first_assigned.get_or_insert_with(env::monotonic);
                }
                Event::Retrying(kind) => self.shared.tally.lock().reads.retried(kind),
                Event::Skipped(positions) => {
                    let progress = &mut self.shared.tally.lock().consumers[self.place.0];
                    for (partition, position) in positions {
                        if let Some(next) = progress.next.get_mut(partition as usize) {
                            progress.check.expired(position.since(*next));
                            *next = position;
                        }
                    }
                }
            }
        }
    }

    /// Works through one reply. Returns whether more records are wanted.
    async fn process(&mut self, fetched: Vec<Fetched>, alarm: &mut Alarm, rng: &mut Rng) -> bool {
        let mut now = env::monotonic();
        let mut busy_until = now;
        for part in fetched {
            for batch in &part.batches {
                let header = batch.header();
                let wanted = header.next_offset().since(part.from);
                let records = match header.is_control() {
                    true => 0,
                    false => wanted.min(header.record_count().into()),
                };
                let failures = failed_attempts(records, self.reading.failure_rate, rng);
                if let Some(each) = self.reading.processing_time {
                    let work = each.as_secs_f64() * (records + failures) as f64;
                    busy_until += Duration::from_secs_f64(work.min(u32::MAX.into()));
                    now = alarm.until(busy_until).await;
                }
                let total = self.count(part.partition, header, records, failures, now);
                self.consumer
                    .processed(part.partition, header.next_offset());
                if self.records.is_some_and(|limit| total >= limit) {
                    return false;
                }
            }
        }
        true
    }

    /// Enters a processed batch in the tally, and returns the consumer's total of records.
    fn count(
        &self,
        partition: i32,
        header: Header<'_>,
        records: u64,
        failures: u64,
        now: Instant,
    ) -> u64 {
        let producer = header.producer().filter(|p| p.first_sequence >= 0);
        let key = producer.map(|producer| (producer.id, partition, producer.first_sequence));
        let mut tally = self.shared.tally.lock();
        tally.consumed(Arrival {
            records,
            bytes: header.size() as u64,
            at: now,
            latency: self.shared.due_times.age(key, header.max_timestamp(), now),
        });
        let member = self.member(&mut tally);
        member.records += records;
        member.failures += failures;

        let progress = &mut tally.consumers[self.place.0];
        if progress.next.len() <= partition as usize {
            progress.next.resize(partition as usize + 1, Offset::ZERO);
        }
        let next = &mut progress.next[partition as usize];
        if header.next_offset() <= *next {
            let total = progress.records;
            tally.redelivered += records;
            return total;
        }
        *next = header.next_offset();
        if let Some(producer) = producer {
            let identity = Identity {
                id: producer.id,
                epoch: producer.epoch,
            };
            let sequence = producer.first_sequence;
            (progress.check).saw(identity, partition, sequence, header.offset_count());
        }
        progress.records += records;
        progress.records
    }

    fn member<'a>(&self, tally: &'a mut Tally) -> &'a mut MemberReport {
        &mut tally.consumers[self.place.0].members[self.place.1]
    }
}

/// How many attempts fail before each of `records` has had one that succeeds.
fn failed_attempts(records: u64, failure_rate: f64, rng: &mut Rng) -> u64 {
    if failure_rate == 0.0 {
        return 0;
    }
    let failures = |_| (0..).take_while(|_| rng.f64() < failure_rate).count() as u64;
    (0..records).map(failures).sum()
}
