//! Logs in memory, whose commits and faults are in a test's hands.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Log, Logs};
use crate::record::Batch;
use crate::types::{ErrorCode, LeaderEpoch, Offset, PartitionId, Refusal};

#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub refuse_appends: Option<ErrorCode>,
    pub hold_commits: bool,
    pub hold_reads: bool,
}

#[derive(Default)]
pub struct MemoryLogs {
    pub faults: watch::Sender<Faults>,
    logs: Mutex<BTreeMap<PartitionId, Arc<MemoryLog>>>,
}

impl MemoryLogs {
    pub fn batch_count(&self) -> usize {
        let logs = self.logs.lock();
        logs.values().map(|log| log.batches.lock().len()).sum()
    }
}

impl Logs for MemoryLogs {
    fn open(&self, partition: PartitionId) -> Result<Arc<dyn Log>, Refusal> {
        let new = || MemoryLog {
            faults: self.faults.subscribe(),
            batches: Mutex::default(),
        };
        let mut logs = self.logs.lock();
        let log = logs.entry(partition).or_insert_with(|| Arc::new(new()));
        Ok(log.clone())
    }
}

struct MemoryLog {
    faults: watch::Receiver<Faults>,
    batches: Mutex<Vec<Batch>>,
}

impl MemoryLog {
    async fn until(&self, clear: impl FnMut(&Faults) -> bool) {
        self.faults.clone().wait_for(clear).await.unwrap();
    }
}

impl Log for MemoryLog {
    fn append(&self, batch: &Batch) -> Result<Offset, Refusal> {
        if let Some(code) = self.faults.borrow().refuse_appends {
            return Err(code.into());
        }
        let prefix = batch.prefix(self.span().end, LeaderEpoch(0));
        let placed = [&prefix, &batch.bytes()[prefix.len()..]].concat();
        let placed = Batch::checked(placed.into()).unwrap();
        self.batches.lock().push(placed);
        Ok(self.span().end)
    }

    fn committed(self: Arc<Self>, end: Offset) -> BoxFuture<'static, Result<(), Refusal>> {
        Box::pin(async move {
            let nothing_to_commit = end == Offset::ZERO;
            self.until(|faults| nothing_to_commit || !faults.hold_commits)
                .await;
            Ok(())
        })
    }

    fn read(&self, from: Offset) -> BoxFuture<'_, Result<Vec<Batch>, Refusal>> {
        Box::pin(async move {
            self.until(|faults| !faults.hold_reads).await;
            let batches = self.batches.lock();
            let later = batches
                .iter()
                .filter(|batch| batch.header().base_offset() >= from);
            Ok(later.take(2).cloned().collect())
        })
    }

    fn span(&self) -> Range<Offset> {
        let batches = self.batches.lock();
        let end = batches.iter().map(|batch| batch.header().offset_count());
        Offset::ZERO..Offset(end.sum())
    }
}
