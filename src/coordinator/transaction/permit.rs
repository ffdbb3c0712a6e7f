//! Leave to write, which lasts for one phase of one transaction.

use tokio::sync::watch;

/// Dropped when its transaction changes state, or its coordinator unloads.
#[derive(Debug, Default)]
pub(super) struct Phase(watch::Sender<()>);

impl Phase {
    pub fn permit(&self) -> Permit {
        Permit(self.0.subscribe())
    }
}

/// A writer checks it under the lock of the partition that it writes to. The next phase's writers
/// take that lock only after this permit has lapsed, so their writes always come later.
#[derive(Debug)]
pub struct Permit(watch::Receiver<()>);

impl Permit {
    pub fn is_valid(&self) -> bool {
        self.0.has_changed().is_ok()
    }

    pub async fn lapsed(mut self) {
        while self.0.changed().await.is_ok() {}
    }
}
