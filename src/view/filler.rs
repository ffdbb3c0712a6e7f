//! The task that fills one partition of a view. With nothing to read, it waits on the source's high
//! watermark, without a timer.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use super::inlet::{Fill, Resume};
use super::sieve::{Sieve, Sifted};
use super::{Route, Shared};
use crate::client::local::Call;
use crate::config::Tags;
use crate::env::Lease;
use crate::peer::Service;
use crate::replica::{Partition, on_reader_thread};
use crate::storage::Bookmark;
use crate::types::{Offset, Refusal};

/// After this much of the source without a match, the bookmark is stored at once.
const UNSTORED_BYTES_MAX: u64 = 1 << 20;

/// What any call counts for, which keeps them fewer than a connection takes.
const CALL_BYTES: usize = 16 << 10;

/// Longer than a slow replica can hold up a write.
const PATIENCE: Duration = Duration::from_secs(10);

/// The pause after a failure doubles between these.
const RETRY_DELAYS: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(2));

pub struct Filler {
    pub shared: Arc<Shared>,
    pub name: Arc<str>,
    pub tags: Arc<Tags>,
    pub route: Route,
    pub position: Arc<Mutex<Option<Offset>>>,
}

impl Filler {
    pub async fn run(self) {
        let mut failures = 0_u32;
        loop {
            let Err(refusal) = self.fill(&mut failures).await;
            let delay = RETRY_DELAYS.0 * 2_u32.pow(failures.min(16));
            if (RETRY_DELAYS.1..RETRY_DELAYS.1 * 2).contains(&delay) {
                let (view, index) = (&*self.name, self.route.view.index);
                tracing::warn!(view, index, "a view cannot be filled for now: {refusal}");
            }
            failures = failures.saturating_add(1);
            sleep(delay.min(RETRY_DELAYS.1)).await;
        }
    }

    async fn fill(&self, failures: &mut u32) -> Result<Infallible, Refusal> {
        let source = self.shared.replicas.partition(self.route.source)?;
        let lease = self.shared.in_flight.claim(CALL_BYTES).await;
        let mut bookmark = self.call(Resume(self.route.view), lease).await?;
        let mut unstored_bytes = 0;
        loop {
            let (stood, seen) = (bookmark.source.offset, source.offsets());
            *self.position.lock() = Some(stood);
            let grown = source.reached(seen.high_watermark + 1);
            let from = source.relocate(bookmark.source)?;
            if from != stood || from < seen.last_stable {
                // An idle filler need not have room for all this.
                let step = self.step(&source, bookmark, from, &mut unstored_bytes);
                bookmark = Box::pin(step).await?;
                self.report_jump(stood, from);
            }
            *failures = 0;
            if from == stood && bookmark.source.offset == stood {
                grown.await?;
            }
        }
    }

    /// Takes the view one read further.
    async fn step(
        &self,
        source: &Arc<Partition>,
        after: Bookmark,
        from: Offset,
        unstored_bytes: &mut u64,
    ) -> Result<Bookmark, Refusal> {
        let (sifted, lease) = self.sift(source.clone(), from).await?;
        // Or a crash could take from the source what the view already has.
        source.synced(sifted.next).await;
        *unstored_bytes = match sifted.batches.is_empty() {
            true => *unstored_bytes % UNSTORED_BYTES_MAX + sifted.read_bytes,
            false => 0,
        };
        let fill = Fill {
            view: self.route.view,
            source_epoch: self.route.source_epoch,
            after,
            batches: sifted.batches,
            until: source.position_at(sifted.next),
            is_urgent: *unstored_bytes >= UNSTORED_BYTES_MAX,
        };
        self.call(fill, lease).await
    }

    /// Keeps its turn at a sieve until there is room for the matches, which bounds their memory.
    async fn sift(&self, source: Arc<Partition>, from: Offset) -> Result<(Sifted, Lease), Refusal> {
        let shared = &*self.shared;
        let view = shared.replicas.topic_by_id(self.route.view.topic)?;
        let sieve = Sieve::new(self.tags.clone(), &view.config);
        let _turn = shared.sieves.acquire().await.expect("it is never closed");
        let sifted = on_reader_thread(move || sieve.read(&source, from)).await??;
        let bytes: usize = sifted.batches.iter().map(|it| it.bytes().len()).sum();
        Ok((sifted, shared.in_flight.claim(CALL_BYTES + bytes).await))
    }

    async fn call<C>(&self, call: C, _room: Lease) -> Result<Bookmark, Refusal>
    where
        C: Service + Call<Reply = Result<Bookmark, Refusal>>,
    {
        let leader = self.route.view_leader;
        self.shared.peers.call_leader(leader, call, PATIENCE).await
    }

    fn report_jump(&self, from: Offset, to: Offset) {
        let news = match from {
            _ if to < from => "a view's source has lost its end, and the view keeps its copies",
            _ if to > from && from > Offset::ZERO => {
                "a view's source has deleted records that the view may not have seen"
            }
            _ => return,
        };
        let (view, index) = (&*self.name, self.route.view.index);
        tracing::warn!(view, index, from = from.0, to = to.0, "{news}");
    }
}
