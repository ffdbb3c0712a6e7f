//! A fetch over many partitions: one budget of bytes, and a wait for more.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;

use super::partition::on_reader_thread;
use super::{Isolation, Offsets, Partition, Replicas};
use crate::env::{Share, monotonic};
use crate::storage::{self, Aborted, Records, Wanted};
use crate::types::{Offset, Refusal};

/// A fetch may have this much however short memory is.
const OFFER_BYTES_MIN: usize = 128 << 10;

/// This little is never held back.
const FREE_BYTES: u64 = 8 << 10;

/// What a read is counted for at least, since its first batch comes whole.
const LEASE_BYTES_MIN: u64 = 1 << 20;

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
    /// A result for each of `fetches`. Earlier ones have the first claim on the budget, which
    /// shrinks as `replies` fills.
    pub async fn fetch(
        &self,
        fetches: &[Fetch],
        limits: FetchLimits,
        replies: &Share,
    ) -> Vec<Result<Fetched, Refusal>> {
        let deadline = monotonic() + limits.wait_max;
        let mut waits = !fetches.is_empty() && !limits.wait_max.is_zero();
        loop {
            let pass = read_all(fetches, limits.bytes_max, replies).await;
            if !waits || pass.is_enough(limits.bytes_min) {
                return pass.results;
            }
            let seen = pass.results.iter().flatten().map(|read| read.offsets);
            let moves = (fetches.iter().zip(seen))
                .map(|(fetch, seen)| fetch.partition.reached(seen.high_watermark + 1));
            let moved = select_all(moves);
            // Records would keep their pages for as long as the client chose to wait.
            let empty = (pass.bytes == 0).then_some(pass.results);
            let woken = tokio::time::timeout_at(deadline.into(), moved).await;
            // After a change of leader, the client has to ask again to hear of it.
            waits = matches!(woken, Ok((Ok(()), ..)));
            if let Some(results) = empty.filter(|_| woken.is_err()) {
                return results;
            }
        }
    }
}

/// Half of what is left of three quarters. The last quarter is for many replies of the least size.
pub fn offer(replies: &Share) -> u64 {
    let left = (replies.limit() / 4 * 3).saturating_sub(replies.used());
    (left / 2).max(OFFER_BYTES_MIN) as u64
}

/// Reads from memory for as long as that will do, then hands the rest to a thread, in one go.
///
/// A reply is counted from when its socket is found full. One that is made without a wait gets
/// there before this thread makes another, so it needs no lease of its own.
async fn read_all(fetches: &[Fetch], bytes_max: u64, replies: &Share) -> Pass {
    let bytes_max = bytes_max.min(offer(replies));
    let pass = Pass::from_memory(fetches, bytes_max);
    let fits = pass.bytes <= FREE_BYTES || replies.has_room_for(pass.bytes as usize);
    if fits && pass.results.len() == fetches.len() {
        return pass;
    }
    let asked: u64 = fetches.iter().map(|fetch| fetch.bytes_max).sum();
    let needed = asked.min(bytes_max).max(LEASE_BYTES_MIN) as usize;
    let (mut pass, _lease) = match replies.try_lease(needed) {
        Some(lease) => (pass, lease),
        None => {
            drop(pass);
            let lease = replies.claim(needed).await;
            (Pass::from_memory(fetches, bytes_max), lease)
        }
    };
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
    /// Stops at the first partition that must be read from a file.
    fn from_memory(fetches: &[Fetch], bytes_max: u64) -> Self {
        let mut pass = Self {
            results: Vec::with_capacity(fetches.len()),
            bytes: 0,
            bytes_max,
        };
        for fetch in fetches {
            let Partition { storage, log, .. } = &*fetch.partition;
            let (wanted, offsets) = pass.wanted(fetch);
            let read = match fetch.meets_aborts(&offsets) {
                true => storage.read_committed_from_memory(log, &wanted),
                false => {
                    (storage.read_from_memory(log, &wanted)).map(|read| read.map(none_aborted))
                }
            };
            match read.transpose() {
                Some(read) => pass.push(read, offsets, wanted.until),
                None => break,
            }
        }
        pass
    }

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
