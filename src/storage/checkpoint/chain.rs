//! Checkpoint files. A full one lists every log; each after it lists those that changed.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::copies;
use crate::env::Disk;
use crate::storage::error::{Fault, OpenError};
use crate::storage::journal;
use crate::storage::layout::{CHECKPOINTS, numbered, numbers_in};
use crate::storage::log::{Identity, LogId, Snapshot};

/// A full checkpoint is due when those since the last weigh as much as it, or at least this.
const DELTAS_BYTES_MIN: u64 = 64 << 10;

/// What a checkpoint says of the node as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub journal: journal::Start,
    /// A log numbered below this is listed, or has been deleted.
    pub next_incarnation: u64,
    /// The metadata was durable up to this version.
    pub metadata_version: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub head: Head,
    pub full: bool,
    pub logs: Vec<Snapshot>,
    /// Their folders go once this checkpoint is durable, and again in recovery.
    pub deleted: Vec<Identity>,
    /// Their folders are tidied then, likewise.
    pub untidy: Vec<LogId>,
}

/// The files that together describe the node.
#[derive(Default)]
pub struct Chain {
    /// Zero before the first.
    pub newest: u64,
    full_bytes: Option<u64>,
    deltas_bytes: u64,
    /// One of them is down to its last copy, which a full checkpoint makes needless.
    is_damaged: bool,
}

impl Chain {
    /// Reads the chain as one full checkpoint, if there is any.
    pub fn load(disk: &dyn Disk) -> Result<(Self, Option<Checkpoint>), OpenError> {
        let mut chain = Self::default();
        let Some(newest) = numbers_in(disk, CHECKPOINTS)?.pop() else {
            return Ok((chain, None));
        };
        chain.newest = newest;
        let mut logs: BTreeMap<LogId, Option<Snapshot>> = BTreeMap::new();
        let mut merged = None;
        for number in (0..=newest).rev() {
            let stored = copies::read(disk, number)?;
            chain.is_damaged |= !stored.has_both_copies;
            let mut checkpoint = stored.checkpoint;
            for deleted in &checkpoint.deleted {
                logs.entry(deleted.id).or_insert(None);
            }
            for log in std::mem::take(&mut checkpoint.logs) {
                logs.entry(log.identity.id).or_insert(Some(log));
            }
            let full = checkpoint.full;
            chain.count(full, stored.bytes);
            merged.get_or_insert(checkpoint);
            if full {
                break;
            }
        }
        let merged = merged.map(|newest| Checkpoint {
            logs: logs.into_values().flatten().collect(),
            full: true,
            ..newest
        });
        Ok((chain, merged))
    }

    pub fn wants_full(&self) -> bool {
        let is_outweighed = |full: u64| self.deltas_bytes > full.max(DELTAS_BYTES_MIN);
        self.is_damaged || self.full_bytes.is_none_or(is_outweighed)
    }

    /// Makes `checkpoint` the newest, durably.
    pub fn write(&mut self, disk: &dyn Disk, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let bytes = copies::write(disk, self.newest + 1, checkpoint)?;
        self.newest += 1;
        if checkpoint.full {
            (self.deltas_bytes, self.is_damaged) = (0, false);
        }
        self.count(checkpoint.full, bytes);
        Ok(())
    }

    /// Removes the files before the newest, which must be a full one.
    pub fn prune(&self, disk: &dyn Disk) -> io::Result<()> {
        let numbers = numbers_in(disk, CHECKPOINTS)?.into_iter();
        numbers
            .filter(|number| *number < self.newest)
            .try_for_each(|number| disk.remove_file(&numbered(CHECKPOINTS, number)))
    }

    fn count(&mut self, full: bool, bytes: u64) {
        if full {
            self.full_bytes = Some(bytes);
        } else {
            self.deltas_bytes += bytes;
        }
    }
}
