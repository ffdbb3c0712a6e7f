//! Which logs exist: their birth with a first record, and their deletion.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::Storage;
use super::journal::Change;
use super::log::{Identity, Log, LogId, LogState};
use crate::types::PartitionId;

/// No change waits longer than this for a checkpoint.
const CHECKPOINT_DELAY_MAX: Duration = Duration::from_secs(30);

/// The longest file name on common file systems.
const NAME_BYTES_MAX: usize = 255;

#[derive(Default)]
pub struct Registry {
    pub logs: BTreeMap<PartitionId, Arc<Log>>,
    /// In lower case, as some file systems do not tell `Orders-0` from `orders-0`.
    folders: HashSet<String>,
    pub next_incarnation: u64,
    pub metadata_version: u64,
    /// The logs that the next checkpoint must record, deleted ones too.
    pub changed: Vec<Arc<Log>>,
}

impl Registry {
    pub fn insert(&mut self, log: Arc<Log>) {
        let identity = log.identity();
        self.folders.insert(identity.folder.to_lowercase());
        self.next_incarnation = self.next_incarnation.max(identity.id.incarnation + 1);
        self.logs.insert(log.partition, log);
    }

    pub fn remove(&mut self, log: &Log) {
        self.folders.remove(&log.identity().folder.to_lowercase());
        self.logs.remove(&log.partition);
    }

    pub fn owns_folder(&self, folder: &str) -> bool {
        self.folders.contains(&folder.to_lowercase())
    }
}

/// A folder's name where Kafka's would not do.
pub fn folder_by_id(partition: PartitionId) -> String {
    format!("{}-{}", partition.topic.0.simple(), partition.index)
}

impl Storage {
    /// The log of a partition: the one on disk, or else an empty one. Ask once for each.
    pub fn log(&self, partition: PartitionId, topic: &Arc<str>) -> Arc<Log> {
        let stored = self.registry.lock().logs.get(&partition).cloned();
        stored.unwrap_or_else(|| Arc::new(Log::empty(partition, topic.clone())))
    }

    /// Every log that has held a record.
    pub fn logs(&self) -> Vec<Arc<Log>> {
        self.registry.lock().logs.values().cloned().collect()
    }

    /// Deletes a log. Its files go within `file_delay`.
    pub fn delete(&self, log: &Arc<Log>, file_delay: Duration) {
        let mut state = log.state.lock();
        if std::mem::replace(&mut state.deleted, true) || log.identity.get().is_none() {
            return;
        }
        let dropped = std::mem::take(&mut state.pending);
        self.admission
            .synced(dropped.iter().map(Change::bytes).sum());
        state.discard_content();
        state.shape += 1;
        // Queued before the name is free, so that a successor's creation follows it in the journal.
        self.journal_change(log, &mut state, Change::Delete);
        self.registry.lock().remove(log);
        self.start_round();
        self.signals.checkpoint_within(file_delay);
    }

    /// Notes that the metadata is durable up to `version`. Each new log and each checkpoint records
    /// that, so that a start can tell if the metadata has since gone back.
    pub fn vouch_for_metadata(&self, version: u64) {
        let mut registry = self.registry.lock();
        registry.metadata_version = registry.metadata_version.max(version);
    }

    /// The latest version that was vouched for.
    pub fn metadata_version(&self) -> u64 {
        self.registry.lock().metadata_version
    }

    /// Gives a log its identity, just before its first record.
    pub(super) fn register(&self, log: &Arc<Log>, state: &mut LogState) {
        let mut registry = self.registry.lock();
        let partition = log.partition;
        let folder = Some(format!("{}-{}", log.topic, partition.index))
            .filter(|name| name.len() <= NAME_BYTES_MAX && !registry.owns_folder(name))
            .unwrap_or_else(|| folder_by_id(partition));
        let id = LogId {
            partition,
            incarnation: registry.next_incarnation,
        };
        let change = Change::Create {
            folder: folder.clone(),
            metadata_version: registry.metadata_version,
        };
        log.identity.get_or_init(|| Identity { id, folder });
        registry.insert(log.clone());
        // Under the same lock: a checkpoint must list every incarnation that it says has begun.
        self.note_changed(&mut registry, log, state);
        drop(registry);
        self.journal_change(log, state, change);
    }

    /// Has the next checkpoint record this log.
    pub(super) fn changed(&self, log: &Arc<Log>, state: &mut LogState) {
        self.count_producers(state);
        if !state.queued.checkpoint {
            self.note_changed(&mut self.registry.lock(), log, state);
        }
    }

    fn note_changed(&self, registry: &mut Registry, log: &Arc<Log>, state: &mut LogState) {
        state.queued.checkpoint = true;
        if registry.changed.is_empty() {
            self.signals.checkpoint_within(CHECKPOINT_DELAY_MAX);
        }
        registry.changed.push(log.clone());
    }
}
