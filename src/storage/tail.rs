//! The newest bytes of a segment, in memory.
//!
//! Pages line up with the file's blocks, so the one copy made on append serves consumers, the
//! journal and direct writes alike.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

use crate::env::{BLOCK_BYTES, PagePool, SharedPage};
use crate::types::Offset;

/// Few sizes, so that one workload's free pages suit the next.
const PAGE_BYTES: [u64; 2] = [BLOCK_BYTES, 32 << 10];

/// Past this, the processor's own prefetching keeps up with a copy.
const PREFETCH_BYTES_MAX: usize = 2 << 10;

/// The pages of all tails, and their count.
pub struct TailMemory {
    pub pool: PagePool,
    used_bytes: AtomicU64,
}

impl TailMemory {
    /// For tails that take up to `bytes` together.
    pub fn new(bytes: u64) -> Self {
        Self {
            pool: PagePool::new(bytes as usize / 4),
            used_bytes: AtomicU64::new(0),
        }
    }

    pub fn used_bytes(&self) -> u64 {
        self.used_bytes.load(Ordering::Relaxed)
    }

    pub fn charge(&self, bytes: u64) {
        self.used_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn refund(&self, bytes: u64) {
        self.used_bytes.fetch_sub(bytes, Ordering::Relaxed);
    }
}

/// Where a batch starts, and the offset after it.
#[derive(Clone, Copy)]
struct Mark {
    position: u64,
    next_offset: Offset,
}

/// Whole batches, from some position to the segment's end.
pub struct Tail {
    memory: Arc<TailMemory>,
    /// Each with the position of its first byte.
    pages: VecDeque<(u64, SharedPage)>,
    batches: VecDeque<Mark>,
    /// The offset after the last batch that is no longer here.
    first_offset: Offset,
    end: u64,
    /// The file has everything before this position.
    pub written: u64,
    /// Until `written` passes this, there is nothing to release.
    released_to: u64,
}

impl Tail {
    /// For a segment whose file has everything before `position` and `first_offset`.
    pub fn new(memory: Arc<TailMemory>, position: u64, first_offset: Offset) -> Self {
        Self {
            memory,
            pages: VecDeque::new(),
            batches: VecDeque::new(),
            first_offset,
            end: position,
            written: position,
            released_to: position,
        }
    }

    pub fn start(&self) -> u64 {
        self.batches.front().map_or(self.end, |mark| mark.position)
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn holds(&self, offset: Offset) -> bool {
        offset >= self.first_offset
    }

    /// Adds one batch, given as its header and the rest.
    pub fn push(&mut self, parts: [&[u8]; 2], next_offset: Offset) {
        self.batches.push_back(Mark {
            position: self.end,
            next_offset,
        });
        for mut part in parts {
            loop {
                if let Some((_, page)) = self.pages.back_mut() {
                    let rest = page.fill(part);
                    self.end += (part.len() - rest.len()) as u64;
                    part = rest;
                }
                if part.is_empty() {
                    break;
                }
                self.add_page(part.len() as u64);
            }
        }
        // The next batch is likely to be as large, and pages are cold by the time they come round.
        if let Some((_, page)) = self.pages.back() {
            page.prefetch(PREFETCH_BYTES_MAX.min(parts[0].len() + parts[1].len() + 64));
        }
    }

    /// Pages grow with the tail, so that at most half of its memory stands empty.
    fn add_page(&mut self, wanted_bytes: u64) {
        let held = self.end - self.start() + wanted_bytes;
        let fits = PAGE_BYTES.into_iter().rfind(|size| *size <= held);
        let size = fits.unwrap_or(BLOCK_BYTES);
        let skip = self.end % BLOCK_BYTES;
        let page = SharedPage::new(self.memory.pool.take(size as usize), skip as usize);
        self.memory.charge(size);
        self.pages.push_back((self.end - skip, page));
    }

    /// Adds the bytes at these positions to `pieces`, without a copy.
    pub fn share(&self, range: Range<u64>, pieces: &mut Vec<Bytes>) {
        let first = count_from_back(&self.pages, |(start, page)| {
            start + page.size() as u64 <= range.start
        });
        for (start, page) in self.pages.range(first..) {
            let from = range.start.max(*start);
            let to = range.end.min(start + page.size() as u64);
            if from >= to {
                break;
            }
            pieces.push(page.share((from - start) as usize..(to - start) as usize));
        }
    }

    /// The whole batches that hold `offsets`, cut to `bytes_max` but for the first if
    /// `at_least_one`, and the offset after them.
    pub fn find(
        &self,
        offsets: Range<Offset>,
        bytes_max: u64,
        at_least_one: bool,
    ) -> (Range<u64>, Offset) {
        let ending_by = |offset| count_from_back(&self.batches, |b| b.next_offset <= offset);
        let first = ending_by(offsets.start);
        let start = self.position_of(first);
        let limit = start.saturating_add(bytes_max);
        let fitting = if self.end <= limit {
            self.batches.len()
        } else {
            self.batches.partition_point(|b| b.position <= limit) - 1
        };
        let past = ending_by(offsets.end).min(fitting.max(first + usize::from(at_least_one)));
        if past <= first {
            return (start..start, offsets.start);
        }
        let next_offset = self.batches[past - 1].next_offset;
        (start..self.position_of(past), next_offset)
    }

    fn position_of(&self, batch: usize) -> u64 {
        self.batches.get(batch).map_or(self.end, |b| b.position)
    }

    /// Forgets the batches that are in the file and lie before `synced`; the journal may yet need
    /// the others.
    pub fn release(&mut self, synced: Offset) {
        if self.written == self.released_to {
            return;
        }
        while let Some(first) = self.batches.front()
            && first.next_offset <= synced
            && self.position_of(1) <= self.written
        {
            self.first_offset = first.next_offset;
            self.batches.pop_front();
        }
        if self
            .batches
            .front()
            .is_none_or(|first| first.next_offset <= synced)
        {
            self.released_to = self.written;
        }
        self.drop_pages_before(self.start());
    }

    /// Forgets the batches from `position` on, and says whether any are left. Nothing may be
    /// pushed afterwards.
    pub fn shorten(&mut self, position: u64) -> bool {
        while (self.batches.pop_back_if(|last| last.position >= position)).is_some() {}
        while let Some((_, page)) = self.pages.pop_back_if(|(start, _)| *start >= position) {
            self.memory.refund(page.size() as u64);
        }
        (self.end, self.written) = (position, self.written.min(position));
        self.released_to = self.start();
        !self.is_empty()
    }

    fn drop_pages_before(&mut self, position: u64) {
        while let Some((start, page)) = self.pages.front()
            && start + page.size() as u64 <= position
        {
            self.memory.refund(page.size() as u64);
            self.pages.pop_front();
        }
    }
}

impl Drop for Tail {
    fn drop(&mut self) {
        self.drop_pages_before(u64::MAX);
    }
}

/// As `partition_point`, but quickest when the point is near the back, as it is for the journal and
/// for consumers that keep up.
fn count_from_back<T>(items: &VecDeque<T>, is_before: impl Fn(&T) -> bool) -> usize {
    let (mut low, mut high, mut stride) = (0, items.len(), 1);
    while low < high {
        let probe = high.saturating_sub(stride).max(low.midpoint(high));
        if is_before(&items[probe]) {
            low = probe + 1;
        } else {
            high = probe;
        }
        stride = stride.saturating_mul(2);
    }
    low
}
