//! What the machine, or the container, allows this process.

use std::os::fd::AsFd;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{MemoryRefreshKind, System};

/// The container's limit on memory, or else the machine's size.
pub fn memory_bytes() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let limits = system.cgroup_limits();
    let bytes = limits.map_or(system.total_memory(), |limits| limits.total_memory);
    (bytes > 0).then_some(bytes)
}

pub fn open_files_max() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Takes all the descriptors that the process may have. Shells and systemd start it with 1,024.
pub fn raise_open_files_max() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    // A Mac refuses an unlimited count, which leaves the limit as it was.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

/// Bounds what the kernel keeps for a peer that is not reading, and not what is in flight. It would
/// keep megabytes for each, which count against a container's limit.
#[cfg(target_os = "linux")]
pub fn limit_unsent(socket: &impl AsFd, bytes: usize) {
    // Only advice: a sandbox's own network stack may not know the option.
    let bytes = bytes.try_into().unwrap_or(u32::MAX);
    let _ = socket2::SockRef::from(socket).set_tcp_notsent_lowat(bytes);
}

#[cfg(not(target_os = "linux"))]
pub fn limit_unsent(_socket: &impl AsFd, _bytes: usize) {}
