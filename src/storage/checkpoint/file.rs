//! Checkpoint files. A full one lists every log; each after it lists those that changed.
//!
//! A file is a [`Checkpoint`] in postcard, then its CRC-32C, little-endian. It gets its name only
//! once it is synced, so one that fails its checksum is damaged, never torn.

use std::collections::BTreeMap;
use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::env::{BLOCK_BYTES, Disk, replace_file};
use crate::storage::OpenError;
use crate::storage::error::{Fault, if_present};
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
            let (mut checkpoint, bytes) = read(disk, number)?;
            for deleted in &checkpoint.deleted {
                logs.entry(deleted.id).or_insert(None);
            }
            for log in std::mem::take(&mut checkpoint.logs) {
                logs.entry(log.identity.id).or_insert(Some(log));
            }
            let full = checkpoint.full;
            chain.count(full, bytes);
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
        (self.full_bytes).is_none_or(|full| self.deltas_bytes > full.max(DELTAS_BYTES_MIN))
    }

    /// Makes `checkpoint` the newest, durably.
    pub fn write(&mut self, disk: &dyn Disk, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let bytes = seal(checkpoint);
        replace_file(disk, &numbered(CHECKPOINTS, self.newest + 1), &bytes)?;
        self.newest += 1;
        if checkpoint.full {
            self.deltas_bytes = 0;
        }
        self.count(checkpoint.full, bytes.len() as u64);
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
            self.deltas_bytes += bytes.max(BLOCK_BYTES);
        }
    }
}

/// `content` in postcard, then its checksum.
pub fn seal(content: &impl Serialize) -> Vec<u8> {
    let mut bytes = postcard::to_stdvec(content).expect("a Vec grows");
    bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
    bytes
}

/// `None` if `bytes` are damaged.
pub fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    (bytes.split_last_chunk())
        .filter(|(content, checksum)| crc32c::crc32c(content) == u32::from_le_bytes(**checksum))
        .and_then(|(content, _)| postcard::from_bytes(content).ok())
}

fn read(disk: &dyn Disk, number: u64) -> Result<(Checkpoint, u64), OpenError> {
    let path = numbered(CHECKPOINTS, number);
    let damaged = |problem| OpenError::Damaged(format!("{} {problem}", path.display()));
    let bytes = if_present(disk.read(&path))?.ok_or_else(|| damaged("is missing"))?;
    let checkpoint = unseal(&bytes).ok_or_else(|| damaged("fails its checksum"))?;
    Ok((checkpoint, bytes.len() as u64))
}
