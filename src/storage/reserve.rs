//! The disk's free space, and a reserve of it that no other program can take.
//!
//! Freeing space takes some: a deletion needs a round and a checkpoint, and that must write every
//! tail first. So work is refused in order of how well it can wait.
//!
//! | What is left                                  | What stops                     |
//! | --------------------------------------------- | ------------------------------ |
//! | Less than the reserve and what may yet arrive | Clients' records               |
//! | Only the reserve, which writes now draw on    |                                |
//! | Its last few megabytes                        | Commits and other own records  |
//! | Nothing                                       | Deletions; reads still work    |

use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use parking_lot::Mutex;

use super::error::{Fault, if_present};
use super::layout::RESERVE;
use super::{Error, Options, Storage};
use crate::env::{BLOCK_BYTES, Disk, Mode, Space, is_out_of_space};

/// The journal, the tails and the margins each get at most this share of a disk.
const DISK_SHARES: u64 = 16;

/// The least that is kept free, besides the reserve, for what is written between two looks.
const MARGIN_BYTES: u64 = 64 << 20;

/// What the reserve holds beyond the tails: for commits, checkpoints and restarts.
const SPARE_BYTES: u64 = 16 << 20;

/// A draw starts small, since a program that is filling the disk takes whatever we leave.
const FIRST_DRAW_BYTES: u64 = 16 * BLOCK_BYTES;

/// How short the disk is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Ample,
    Full,
    Spent,
}

pub struct Reserve {
    margin_bytes: u64,
    spare_bytes: u64,
    /// The size of the file when it is whole.
    whole_bytes: u64,
    file: Mutex<ReserveFile>,
    level: AtomicU8,
}

struct ReserveFile {
    bytes: u64,
    /// False at each start, as a copy of the file may have holes.
    allocated: bool,
}

fn stored_bytes(disk: &dyn Disk) -> io::Result<u64> {
    let file = if_present(disk.open(Path::new(RESERVE), Mode::Read))?;
    file.map_or(Ok(0), |file| file.size())
}

impl Options {
    pub(super) fn fitted_to(self, space: Space) -> Self {
        let share = space.total_bytes / DISK_SHARES;
        Self {
            journal_bytes: self.journal_bytes.min(share),
            memory_bytes: self.memory_bytes.min(share),
            ..self
        }
    }
}

impl Reserve {
    pub fn open(disk: &dyn Disk, options: &Options) -> io::Result<Self> {
        let share = disk.space()?.total_bytes / DISK_SHARES;
        let spare_bytes = SPARE_BYTES.min(share);
        Ok(Self {
            margin_bytes: MARGIN_BYTES.min(share).max(options.memory_bytes),
            spare_bytes,
            whole_bytes: options.memory_bytes + spare_bytes,
            file: Mutex::new(ReserveFile {
                bytes: stored_bytes(disk)?,
                allocated: false,
            }),
            level: AtomicU8::new(Level::Ample as u8),
        })
    }

    fn is_at(&self, level: Level) -> bool {
        self.level.load(Relaxed) == level as u8
    }
}

impl Storage {
    /// Whether clients' records are being refused for want of space.
    pub fn is_disk_full(&self) -> bool {
        !self.reserve.is_at(Level::Ample)
    }

    /// Refuses the broker's own records once only deletions and restarts have room.
    pub fn admit_own(&self) -> Result<(), Error> {
        match self.reserve.is_at(Level::Spent) {
            true => Err(Error::DiskFull),
            false => Ok(()),
        }
    }

    pub fn space(&self) -> io::Result<Space> {
        self.disk.space()
    }

    /// A step: decides what the disk has room for. It never waits for another step.
    pub(super) fn check_space(&self) -> io::Result<()> {
        // Whoever has the file looks when they are done with it.
        (self.reserve.file.try_lock()).map_or(Ok(()), |file| self.set_level(&file))
    }

    /// A step: looks at the disk, and makes the reserve whole if there is room. Its blocks are
    /// allocated but never written, which takes next to no time.
    pub(super) fn keep_reserve(&self) -> io::Result<()> {
        let file = &mut *self.reserve.file.lock();
        // It is the first thing that someone short of space would remove.
        let bytes = stored_bytes(&*self.disk)?;
        if bytes < file.bytes {
            (file.bytes, file.allocated) = (bytes, false);
        }
        self.set_level(file)?;
        if file.allocated || self.is_disk_full() || !self.options.keeps_reserve {
            return Ok(());
        }
        let Some(handle) = if_present(self.disk.open(Path::new(RESERVE), Mode::Write))? else {
            // Its folder is gone too. Failing here would stop the checkpoints, which are now all
            // that saves the journal's records.
            return Ok(());
        };
        handle.set_size(file.bytes.min(self.reserve.whole_bytes))?;
        match handle.allocate(self.reserve.whole_bytes) {
            Ok(()) => file.allocated = true,
            Err(error) if is_out_of_space(&error) => {}
            Err(error) => {
                tracing::warn!("cannot keep a reserve for when the disk is full: {error}");
                file.allocated = true;
            }
        }
        file.bytes = handle.size()?;
        self.set_level(file)
    }

    /// Runs `step`, and again with more of the reserve for as long as it finds no room.
    pub(super) fn with_reserve<T>(
        &self,
        mut step: impl FnMut() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mut bytes = FIRST_DRAW_BYTES;
        loop {
            match step() {
                Err(fault) if fault.is_out_of_space() && self.draw(bytes)? => {}
                outcome => return outcome,
            }
            bytes = (bytes * 2).min(FIRST_DRAW_BYTES.max(self.reserve.spare_bytes / 8));
        }
    }

    /// Gives up to `bytes` of the reserve back to the disk, and says whether there were any.
    fn draw(&self, bytes: u64) -> io::Result<bool> {
        let file = &mut *self.reserve.file.lock();
        let had_any = file.bytes > 0;
        if had_any {
            let rest = file.bytes.saturating_sub(bytes);
            (self.disk.open(Path::new(RESERVE), Mode::Write)?).set_size(rest)?;
            (file.bytes, file.allocated) = (rest, false);
        }
        // Recovery looks once it knows whether it could finish.
        if !self.is_recovering() {
            self.set_level(file)?;
        }
        Ok(had_any)
    }

    fn set_level(&self, file: &ReserveFile) -> io::Result<()> {
        let reserve = &self.reserve;
        let free_bytes = self.disk.space()?.free_bytes;
        let journal_growth =
            (self.options.journal_bytes).saturating_sub(self.journal_files.bytes());
        let missing = reserve.whole_bytes.saturating_sub(file.bytes);
        let needed_bytes = journal_growth + reserve.margin_bytes + missing;
        let level = if free_bytes + file.bytes < reserve.spare_bytes / 2 || self.is_recovering() {
            Level::Spent
        } else if free_bytes < needed_bytes {
            Level::Full
        } else {
            Level::Ample
        };
        if reserve.level.swap(level as u8, SeqCst) == level as u8 {
            return Ok(());
        }
        match level {
            Level::Ample => tracing::info!("the disk has room again: accepting records"),
            Level::Full => tracing::error!(
                free_bytes,
                needed_bytes,
                "the disk is nearly full: refusing records"
            ),
            Level::Spent => tracing::error!(
                free_bytes,
                needed_bytes,
                "the disk is full and its reserve is spent: refusing records and commits"
            ),
        }
        self.admission.made_room();
        self.signals.upkeep.raise();
        Ok(())
    }
}
