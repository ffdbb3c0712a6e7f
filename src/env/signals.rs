//! Ctrl-C and SIGTERM, for a command that has something to do before it exits.

use std::io;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::monotonic;

/// A signal this soon after the first is the same one: `timeout` sends it to the group too.
const ECHO_TIME: Duration = Duration::from_millis(100);

/// What a shell reports for a process that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

/// Cancelled by the first signal. A second ends the process, whatever it is waiting for.
pub fn interruption() -> io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let token = CancellationToken::new();
    let cancelled = token.clone();
    tokio::spawn(async move {
        let mut first = None;
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if monotonic() - *first.get_or_insert_with(monotonic) > ECHO_TIME {
                std::process::exit(INTERRUPTED);
            }
            cancelled.cancel();
        }
    });
    Ok(token)
}
