//! The partition logs of one node, and the one journal that makes them durable.
//!
//! An append lands in its log's [`tail`], in memory. A [commit round](commit) takes what every log
//! has gained and makes it durable with one write and one sync to the [`journal`]. [`write_back`]
//! moves tails to segment files in large pieces, and a [`checkpoint`] syncs those and frees the
//! journal. [`recovery`] is the last checkpoint plus the journal since.
//!
//! All of it is synchronous, and driven in steps: by [`Threads`], or by a loop in a test.
//!
//! Locks are taken in this order: checkpoints, journal, a log's `writing` or `ahead`, its `state`, and
//! last the queues, of which only one is held at a time.

// One log: its state, and what it knows of its batches.
mod bookmark;
mod epochs;
mod log;
mod loss;
mod producers;
mod transactions;

// One segment: in memory, and in its files.
mod index;
mod segment;
mod segment_reader;
mod sieve;
mod tail;

// A record's way in.
mod admission;
mod append;
mod producer_limit;

// Its way to the disk.
mod checkpoint;
mod commit;
mod journal;
mod runs;
mod write_back;

// Its way out.
mod isolation;
mod lookup;
mod read;
mod read_ahead;
mod readers;

// What removes records.
mod compaction;
mod retention;
mod trash;
mod truncation;

// Opening a data directory.
pub mod check;
mod recovery;
mod replay;

// What all logs share.
mod error;
mod layout;
mod registry;
mod reserve;

// Timing.
mod pace;
mod signal;
mod threads;

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;

pub use append::{AppendTerms, Appended};
pub use bookmark::{Bookmark, Position};
pub use commit::Synced;
pub use compaction::{Compacted, Compaction};
pub use error::{Error, OpenError};
pub use isolation::{Aborts, Stability};
pub use layout::{METADATA, METADATA_LOG, is_claimed};
pub use log::{Log, LogOffsets, SyncListener};
pub use lookup::Found;
pub use producers::ProducerState;
pub use read::{Records, Wanted};
pub use retention::Retention;
pub use segment_reader::Patience;
pub use signal::Signal;
pub use threads::Threads;
pub use transactions::{Aborted, Open};

use crate::env::Disk;

/// Sizes that suit the machine. A small disk lowers the first two.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The most that recovery may have to replay.
    pub journal_bytes: u64,
    /// The most memory for the tails of all logs.
    pub memory_bytes: u64,
    /// What a log must gain in one round for it to be written once, straight to its segment.
    pub run_bytes: u64,
    /// How much a log gathers before it is written to its segment, while rounds are large.
    pub write_back_bytes: u64,
    /// The most producers that all logs together remember.
    pub producers_max: usize,
    /// Whether a file holds space back for when another program fills the disk.
    pub keeps_reserve: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            journal_bytes: 1 << 30,
            memory_bytes: 128 << 20,
            run_bytes: 256 << 10,
            write_back_bytes: 2 << 20,
            producers_max: 512 << 10,
            keeps_reserve: false,
        }
    }
}

/// Every log in one data directory.
pub struct Storage {
    disk: Arc<dyn Disk>,
    options: Options,
    memory: Arc<tail::TailMemory>,
    admission: admission::Admission,
    /// How many all logs remember.
    producers: AtomicUsize,
    reserve: reserve::Reserve,
    /// The last run did not end with a clean stop.
    has_crashed: bool,
    /// Recovery has yet to write its checkpoint, and no round may come before that.
    recovering: AtomicBool,
    /// How many of the steps that write keep failing.
    stuck_steps: AtomicUsize,
    registry: Mutex<registry::Registry>,
    waiting: Mutex<commit::Waiting>,
    journal: Mutex<journal::Journal>,
    journal_files: journal::Files,
    runs: runs::Runs,
    backlog: Mutex<write_back::Backlog>,
    checkpoints: Mutex<checkpoint::Checkpoints>,
    read_ahead: read_ahead::ReadAhead,
    trash: trash::Trash,
    signals: signal::Signals,
}
