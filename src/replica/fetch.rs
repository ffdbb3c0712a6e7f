//! A fetch over many partitions: one budget of bytes, and a wait for more.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;

use super::partition::on_reader_thread;
use super::{Isolation, Offsets, Partition, Replicas};
use crate::env::monotonic;
use crate::storage::{self, Aborted, Records, Wanted};
use crate::types::{Offset, Refusal};

/// One partition of a fetch.
#[derive(Clone)]
pub struct Fetch {
    pub partition: Arc<Partition>,
    pub from: Offset,
    pub bytes_max: u64,
    pub isolation: Isolation,
}

#[derive(Clone, Copy, Debug)]
pub struct FetchLimits {
    pub bytes_min: u64,
    pub bytes_max: u64,
    pub wait_max: Duration,
}

pub struct Fetched {
    pub records: Records,
    pub offsets: Offsets,
    /// The aborted transactions among the records, for a reader of what is committed.
    pub aborted: Vec<Aborted>,
    /// Where this reader has to stop for now.
    limit: Offset,
}

type Read = (Records, Vec<Aborted>);

impl Fetch {
    fn meets_aborts(&self, offsets: &Offsets) -> bool {
        self.from < offsets.aborted_end && self.isolation == Isolation::ReadCommitted
    }
}

/// The partitions read so far, in order.
struct Pass {
    results: Vec<Result<Fetched, Refusal>>,
    bytes: u64,
    bytes_max: u64,
}

impl Replicas {
    /// A result for each of `fetches`. Earlier ones have the first claim on the budget.
    pub async fn fetch(
        &self,
        fetches: &[Fetch],
        limits: FetchLimits,
    ) -> Vec<Result<Fetched, Refusal>> {
        let deadline = monotonic() + limits.wait_max;
        loop {
            let pass = read_all(fetches, limits.bytes_max).await;
            if fetches.is_empty() || limits.wait_max.is_zero() || pass.is_enough(limits.bytes_min) {
                return pass.results;
            }
            let seen = pass.results.iter().flatten().map(|read| read.offsets);
            let moves = (fetches.iter().zip(seen))
                .map(|(fetch, seen)| fetch.partition.reached(seen.high_watermark + 1));
            let moved = tokio::time::timeout_at(deadline.into(), select_all(moves)).await;
            if moved.is_err() {
                return pass.results;
            }
        }
    }
}

/// Reads from memory for as long as that will do, then hands the rest to a thread, in one go.
async fn read_all(fetches: &[Fetch], bytes_max: u64) -> Pass {
    let mut pass = Pass {
        results: Vec::with_capacity(fetches.len()),
        bytes: 0,
        bytes_max,
    };
    for fetch in fetches {
        let Partition { storage, log, .. } = &*fetch.partition;
        let (wanted, offsets) = pass.wanted(fetch);
        let read = match fetch.meets_aborts(&offsets) {
            true => storage.read_committed_from_memory(log, &wanted),
            false => (storage.read_from_memory(log, &wanted)).map(|read| read.map(none_aborted)),
        };
        match read.transpose() {
            Some(read) => pass.push(read, offsets, wanted.until),
            None => break,
        }
    }
    if pass.results.len() == fetches.len() {
        return pass;
    }
    let rest = fetches[pass.results.len()..].to_vec();
    let read_rest = on_reader_thread(move || {
        for fetch in rest {
            let Partition { storage, log, .. } = &*fetch.partition;
            let (wanted, offsets) = pass.wanted(&fetch);
            let read = match fetch.meets_aborts(&offsets) {
                true => storage.read_committed(log, &wanted),
                false => storage.read(log, &wanted).map(none_aborted),
            };
            pass.push(read, offsets, wanted.until);
        }
        pass
    });
    read_rest.await.unwrap_or_else(|refusal| Pass {
        results: fetches.iter().map(|_| Err(refusal.clone())).collect(),
        bytes: 0,
        bytes_max,
    })
}

fn none_aborted(records: Records) -> Read {
    (records, Vec::new())
}

impl Pass {
    fn wanted(&self, fetch: &Fetch) -> (Wanted, Offsets) {
        let offsets = fetch.partition.offsets();
        let wanted = Wanted {
            from: fetch.from,
            until: fetch.isolation.limit(&offsets),
            bytes_max: (fetch.bytes_max).min(self.bytes_max.saturating_sub(self.bytes)),
            at_least_one: self.bytes == 0,
        };
        (wanted, offsets)
    }

    fn push(&mut self, read: Result<Read, storage::Error>, offsets: Offsets, limit: Offset) {
        self.bytes += read.as_ref().map_or(0, |(records, _)| records.bytes);
        let fetched = read.map(|(records, aborted)| Fetched {
            records,
            offsets,
            aborted,
            limit,
        });
        self.results.push(fetched.map_err(Refusal::from));
    }

    /// Waiting gains nothing for a partition that has failed, or has more than it could send.
    fn is_enough(&self, bytes_min: u64) -> bool {
        let has_more = |read: &Fetched| read.records.next < read.limit;
        self.bytes >= bytes_min
            || (self.results.iter()).any(|read| read.as_ref().map_or(true, has_more))
    }
}
