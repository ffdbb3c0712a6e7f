//! Block-aligned memory for direct I/O, recycled so that the hot path takes no page faults.
//!
//! Pages come in powers of two and are cut from 2 MiB slabs. The larger ones sit on huge pages,
//! which halves the cost of a direct write.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::{ptr, slice};

use bytes::Bytes;
use memmap2::MmapRaw;
use parking_lot::{Mutex, MutexGuard};

use super::BLOCK_BYTES;
use super::slabs::{SLAB_BYTES, WarmSlabs, map};

const PAGE_BYTES_MIN: usize = BLOCK_BYTES as usize;
const SIZES: usize = (SLAB_BYTES / PAGE_BYTES_MIN).ilog2() as usize + 1;

/// With huge pages each size takes a whole slab at its first use, which a small pool cannot spare.
const HUGE_FROM_SPARE_BYTES: usize = SIZES * SLAB_BYTES;

/// A slab and a position in it.
type Place = (Arc<MmapRaw>, usize);

/// Hands out [`Page`]s, and takes them back when they are dropped.
#[derive(Clone)]
pub struct PagePool(Arc<FreeLists>);

struct FreeLists {
    by_size: [Mutex<Vec<Place>>; SIZES],
    /// Pages larger than a slab, the latest last. Together they are within `spare_bytes`.
    large: Mutex<Vec<Place>>,
    warm: WarmSlabs,
    spare_bytes: usize,
}

impl PagePool {
    /// A size that has more than `spare_bytes` free is trimmed before the pool grows.
    pub fn new(spare_bytes: usize) -> Self {
        Self(Arc::new(FreeLists {
            by_size: Default::default(),
            large: Mutex::default(),
            warm: WarmSlabs::default(),
            spare_bytes,
        }))
    }

    /// A page of at least `bytes`, holding whatever it held last.
    pub fn take(&self, bytes: usize) -> Page {
        let huge = self.0.spare_bytes >= HUGE_FROM_SPARE_BYTES;
        let (place, size) = if bytes > SLAB_BYTES {
            let size = bytes.next_multiple_of(SLAB_BYTES);
            let mut large = self.0.large.lock();
            let spare = large.extract_if(.., |(it, _)| it.len() == size).next();
            drop(large);
            (
                spare.unwrap_or_else(|| (Arc::new(map(size, huge).into()), 0)),
                size,
            )
        } else {
            let size = bytes.next_power_of_two().max(PAGE_BYTES_MIN);
            let mut free = self.free_list(size).lock();
            if free.is_empty() {
                MutexGuard::unlocked(&mut free, || self.trim_above(self.0.spare_bytes));
                let slab = if huge && size > PAGE_BYTES_MIN {
                    self.0.warm.take()
                } else {
                    map(SLAB_BYTES, false)
                };
                let slab = Arc::new(MmapRaw::from(slab));
                let starts = (0..SLAB_BYTES).step_by(size).rev();
                free.extend(starts.map(|start| (slab.clone(), start)));
            }
            (free.pop().expect("just refilled"), size)
        };
        Page {
            start: place.0.as_mut_ptr().wrapping_add(place.1),
            size,
            home: Some((self.clone(), place)),
        }
    }

    pub fn warm_slabs(&self) -> &WarmSlabs {
        &self.0.warm
    }

    /// The memory that the pool holds and nobody uses.
    pub fn free_bytes(&self) -> usize {
        let lists = self.0.by_size.iter().enumerate();
        let small = lists.map(|(size, free)| free.lock().len() * (PAGE_BYTES_MIN << size));
        small.sum::<usize>() + mapped_bytes(&self.0.large.lock())
    }

    /// Gives the slabs that nobody uses back to the system.
    pub fn trim(&self) {
        self.0.warm.clear();
        self.trim_above(0);
    }

    fn trim_above(&self, spare_bytes: usize) {
        let large = std::mem::take(&mut *self.0.large.lock());
        drop(large);
        for (size, free) in self.0.by_size.iter().enumerate() {
            let pages_per_slab = SLAB_BYTES / (PAGE_BYTES_MIN << size);
            let mut free_pages: HashMap<*const MmapRaw, usize> = HashMap::new();
            let mut free = free.lock();
            if free.len() * (PAGE_BYTES_MIN << size) <= spare_bytes {
                continue;
            }
            for (slab, _) in free.iter() {
                *free_pages.entry(Arc::as_ptr(slab)).or_default() += 1;
            }
            let unused = |(slab, _): &mut Place| free_pages[&Arc::as_ptr(slab)] == pages_per_slab;
            let unused: Vec<Place> = free.extract_if(.., unused).collect();
            // Unmapping is slow, and appends wait for this lock.
            drop(free);
            drop(unused);
        }
    }

    fn take_back(&self, place: Place, size: usize) {
        if size <= SLAB_BYTES {
            return self.free_list(size).lock().push(place);
        }
        if size > self.0.spare_bytes {
            return;
        }
        let mut large = self.0.large.lock();
        large.push(place);
        while mapped_bytes(&large) > self.0.spare_bytes {
            let oldest = large.remove(0);
            MutexGuard::unlocked(&mut large, || drop(oldest));
        }
    }

    fn free_list(&self, size: usize) -> &Mutex<Vec<Place>> {
        &self.0.by_size[(size / PAGE_BYTES_MIN).ilog2() as usize]
    }
}

fn mapped_bytes(places: &[Place]) -> usize {
    places.iter().map(|(mapping, _)| mapping.len()).sum()
}

/// A block-aligned buffer.
pub struct Page {
    start: *mut u8,
    size: usize,
    home: Option<(PagePool, Place)>,
}

// SAFETY: a page is the only way to its part of the slab, like a `Box<[u8]>`.
unsafe impl Send for Page {}
// SAFETY: as above; `SharedPage` writes only to bytes that it has not shared.
unsafe impl Sync for Page {}

impl Deref for Page {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `home` keeps the mapping alive, and anonymous mappings start initialised.
        unsafe { slice::from_raw_parts(self.start, self.size) }
    }
}

impl DerefMut for Page {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and no other page overlaps this one.
        unsafe { slice::from_raw_parts_mut(self.start, self.size) }
    }
}

impl AsRef<[u8]> for Page {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if let Some((pool, place)) = self.home.take() {
            pool.take_back(place, self.size);
        }
    }
}

/// A page that is filled from the front while others read what it already holds.
pub struct SharedPage {
    page: Arc<Page>,
    /// Copies of the page's own, which would cost each append a cache miss.
    start: *mut u8,
    size: usize,
    filled: usize,
}

// SAFETY: `start` points into `page`, which is `Send`.
unsafe impl Send for SharedPage {}

impl SharedPage {
    /// Starts filling at `skip`.
    pub fn new(page: Page, skip: usize) -> Self {
        assert!(skip <= page.size);
        Self {
            start: page.start,
            size: page.size,
            page: Arc::new(page),
            filled: skip,
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Appends what fits, and returns the rest.
    pub fn fill<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (fits, rest) = bytes.split_at(bytes.len().min(self.size - self.filled));
        // SAFETY: the target lies inside the page, and past every slice that `share` gave out.
        unsafe {
            ptr::copy_nonoverlapping(fits.as_ptr(), self.start.add(self.filled), fits.len());
        }
        self.filled += fits.len();
        rest
    }

    /// Has the processor fetch the memory for the next `bytes`, so that filling them need not wait.
    pub fn prefetch(&self, bytes: usize) {
        let ahead = self.filled..self.size.min(self.filled + bytes);
        #[cfg(target_arch = "x86_64")]
        for at in ahead.step_by(64) {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: it is only a hint, and every x86-64 processor has it.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(self.start.wrapping_add(at).cast()) };
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = ahead;
    }

    /// Part of what has been filled, without a copy.
    pub fn share(&self, range: Range<usize>) -> Bytes {
        assert!(range.start <= range.end && range.end <= self.filled);
        Bytes::from_owner(Filled(self.page.clone(), range))
    }
}

struct Filled(Arc<Page>, Range<usize>);

impl AsRef<[u8]> for Filled {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: `share` checked that the range is filled, and filled bytes never change.
        unsafe { slice::from_raw_parts(self.0.start.add(self.1.start), self.1.len()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_pages_of_one_size_go_before_another_size_grows() {
        let pool = PagePool::new(2 * SLAB_BYTES);
        for (slabs, kept) in [(2, 2), (3, 0)] {
            drop(Vec::from_iter((0..slabs).map(|_| pool.take(SLAB_BYTES))));
            let other = pool.take(PAGE_BYTES_MIN << slabs);
            let free = pool.free_list(SLAB_BYTES).lock().len();
            assert_eq!((free, other.len()), (kept, PAGE_BYTES_MIN << slabs));
        }
    }

    #[test]
    fn large_pages_are_used_again_as_far_as_the_pool_can_spare_them() {
        let pool = PagePool::new(5 * SLAB_BYTES);
        drop([2, 2, 3, 6].map(|slabs| pool.take(slabs * SLAB_BYTES)));
        assert_eq!(pool.free_bytes(), 5 * SLAB_BYTES);
        let _page = pool.take(2 * SLAB_BYTES - 1);
        assert_eq!(pool.free_bytes(), 3 * SLAB_BYTES);
        pool.trim();
        assert_eq!(pool.free_bytes(), 0);
    }
}
