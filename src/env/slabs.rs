//! Where pages get their memory from.

use std::sync::atomic::{AtomicBool, Ordering};

use memmap2::{MmapMut, MmapOptions};
use parking_lot::Mutex;

use super::BLOCK_BYTES;

/// The size of a huge page.
pub const SLAB_BYTES: usize = 2 << 20;

const WARM_SLABS: usize = 2;

/// The first touch of a huge page takes a tenth of a millisecond, and several in a virtual
/// machine. So while a pool grows, a few slabs are touched ahead, where no request waits.
#[derive(Default)]
pub struct WarmSlabs {
    slabs: Mutex<Vec<MmapMut>>,
    wanted: AtomicBool,
}

impl WarmSlabs {
    /// A slab on a huge page.
    pub fn take(&self) -> MmapMut {
        let warm = self.slabs.lock().pop();
        self.wanted.store(true, Ordering::Relaxed);
        warm.unwrap_or_else(|| map(SLAB_BYTES, true))
    }

    pub fn are_wanted(&self) -> bool {
        self.wanted.load(Ordering::Relaxed)
    }

    pub fn refill(&self) {
        if self.wanted.swap(false, Ordering::Relaxed) {
            while self.slabs.lock().len() < WARM_SLABS {
                let mut slab = map(SLAB_BYTES, true);
                slab.iter_mut()
                    .step_by(BLOCK_BYTES as usize)
                    .for_each(|byte| *byte = 1);
                self.slabs.lock().push(slab);
            }
        }
    }

    pub fn clear(&self) {
        let slabs = std::mem::take(&mut *self.slabs.lock());
        drop(slabs);
    }
}

pub fn map(bytes: usize, huge: bool) -> MmapMut {
    let mapping = MmapOptions::new().len(bytes).map_anon();
    let mapping = mapping.expect("out of memory");
    if huge {
        // Only advice: a kernel without huge pages refuses it.
        #[cfg(target_os = "linux")]
        let _ = mapping.advise(memmap2::Advice::HugePage);
    }
    mapping
}
