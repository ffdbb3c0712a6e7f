//! The binary and its process, under the names that Prometheus's own libraries use.

use std::time::Duration;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::env::machine;
use crate::metrics::Exposition;

pub fn write(text: &mut Exposition) {
    text.gauge("klamm_build_info", "Always 1. The label has the version.")
        .sample(&[("version", &env!("CARGO_PKG_VERSION"))], 1);
    text.gauge("process_max_fds", "The limit on open file descriptors.")
        .sample(&[], machine::open_files_max());

    let (Ok(mut system), Ok(pid)) = (System::new(), sysinfo::get_current_pid()) else {
        return;
    };
    let wanted = ProcessRefreshKind::nothing().with_cpu().with_memory();
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        wanted.without_tasks(),
    );
    let Some(process) = system.process(pid) else {
        return;
    };
    let cpu = Duration::from_millis(process.accumulated_cpu_time());
    text.counter("process_cpu_seconds_total", "User and system CPU time.")
        .sample(&[], cpu.as_secs_f64());
    text.gauge("process_resident_memory_bytes", "Resident memory.")
        .sample(&[], process.memory());
    text.gauge("process_virtual_memory_bytes", "Virtual memory.")
        .sample(&[], process.virtual_memory());
    text.gauge("process_start_time_seconds", "The start, in Unix time.")
        .sample(&[], process.start_time());
    if let Some(open) = process.open_files() {
        text.gauge("process_open_fds", "Open file descriptors.")
            .sample(&[], open);
    }
}
