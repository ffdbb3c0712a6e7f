//! Telling the scheduler which threads a reply waits for.

/// How long a thread runs before others get a turn, in nanoseconds. With shorter turns it gets no
/// larger share, but goes first when it wakes.
#[derive(Clone, Copy, Debug)]
pub enum Turns {
    Short = 300_000,
    Shortest = 100_000,
}

/// For this thread. It needs no privilege, and Linux before 6.12 ignores it.
#[cfg(target_os = "linux")]
pub fn ask_for(turns: Turns) {
    const KEEP_POLICY: u64 = 0x08;
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: 0,
        sched_flags: KEEP_POLICY,
        sched_nice: rustix::process::getpriority_process(None).unwrap_or(0),
        sched_priority: 0,
        sched_runtime: turns as u64,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel only reads the structure, which states its own size.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}

#[cfg(not(target_os = "linux"))]
pub fn ask_for(_turns: Turns) {}
