//! Bounds on heap and CPU time. libFuzzer's own need a sanitizer, or go by the wall clock, which
//! says little on a busy machine.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{process, ptr, thread};

use rustix::process::{Signal, getpid, kill_process};
use rustix::time::{ClockId, clock_gettime};

/// The input in hand counts as a hang if it takes this long after the run was told to stop.
const HANG_SECONDS: i64 = 20;

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);
static HEAP_BYTES_MAX: AtomicUsize = AtomicUsize::new(usize::MAX);

#[global_allocator]
static ALLOCATOR: Capped = Capped;

struct Capped;

// SAFETY: it passes each call on to the system's allocator, or refuses it with a null pointer.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let bytes = HEAP_BYTES.fetch_add(layout.size(), Relaxed) + layout.size();
        // A refusal while a panic prints its backtrace would deadlock.
        if bytes > HEAP_BYTES_MAX.load(Relaxed) && !thread::panicking() {
            // Reporting the failure takes memory too.
            HEAP_BYTES_MAX.store(usize::MAX, Relaxed);
            return ptr::null_mut();
        }
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Aborts if `run` grows the heap by more than `bytes`.
pub fn within_heap(bytes: usize, run: impl FnOnce()) {
    HEAP_BYTES_MAX.store(HEAP_BYTES.load(Relaxed) + bytes, Relaxed);
    run();
}

/// Has libFuzzer print its figures and exit once the process has had this much CPU time.
pub fn stop_after(seconds: i64) {
    let wait_for = |seconds| {
        while clock_gettime(ClockId::ProcessCPUTime).tv_sec < seconds {
            thread::sleep(Duration::from_millis(100));
        }
    };
    thread::spawn(move || {
        wait_for(seconds);
        kill_process(getpid(), Signal::USR1).expect("a process can signal itself");
        wait_for(seconds + HANG_SECONDS);
        eprintln!("an input has hung");
        process::abort();
    });
}
