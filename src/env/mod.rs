//! The seams to the machine: disk, clock and memory. Calls that only Linux has stay here.

mod alarm;
mod cached;
mod disk;
pub mod machine;
mod pages;
mod real_disk;
mod scheduling;
mod share;
mod signals;
mod sim_disk;
mod slabs;

use std::time::{Instant, SystemTime, UNIX_EPOCH};

pub use alarm::Alarm;
pub use disk::{BLOCK_BYTES, Disk, Fault, File, Mode, Space, is_out_of_space};
pub use disk::{replace_file, replace_file_with};
pub use pages::{Page, PagePool, SharedPage};
pub use real_disk::RealDisk;
pub use scheduling::{Turns, ask_for};
pub use share::{Claim, Lease, Share};
pub use signals::interruption;
pub use sim_disk::{Cut, SimDisk, SyncSite};

use crate::types::Timestamp;

/// The time of day, for what is stored or shown. It can jump.
#[allow(clippy::disallowed_methods)]
pub fn wall_clock() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    Timestamp(0) + since_epoch.unwrap_or_default()
}

/// The time for deadlines. It follows tokio's clock, which a test can pause.
pub fn monotonic() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// Stops the process. After a failed sync the kernel may have dropped the data and forgotten the
/// error, so only recovery can say what is on disk.
pub fn halt(reason: &dyn std::fmt::Display) -> ! {
    tracing::error!("stopping, so that recovery decides what is on disk: {reason}");
    std::process::exit(1)
}

/// Whether `work` halts. It runs in a process of its own, which repeats the calling test up to here.
#[cfg(test)]
pub fn halts(case: &str, work: impl FnOnce()) -> bool {
    const CHILD: &str = "HALTING_CASE";
    if let Ok(chosen) = std::env::var(CHILD) {
        if chosen == case {
            work();
            std::process::exit(0);
        }
        return true;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let child = child.args(["--exact", &test]).env(CHILD, case).output();
    child.unwrap().status.code() == Some(1)
}
