//! The journal's files, `journal/0` and up. A checkpoint frees them and they are written over,
//! since a sync costs less than half as much when the file need not grow.
//!
//! A file has its size, durably, before anything names it, and never shrinks. Checkpoints and rounds
//! list those sizes, so a file that is cut short cannot pass for one that rounds had yet to reach.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::spot::{Held, Spot};
use crate::env::{BLOCK_BYTES, Disk, File, Mode, PagePool, is_out_of_space};
use crate::storage::error::Fault;
use crate::storage::layout::{JOURNAL, numbered};

/// Files double in size from this, so that a quiet node keeps a small journal.
const FIRST_FILE_BYTES: u64 = 1 << 20;

/// A new file is filled in writes of this size, since a round may have to wait for one.
const FILL_BYTES: u64 = 256 << 10;

/// What a new file is filled with, so that zeros there are known for damage.
const FILLER: u8 = 0xa5;

/// A full-sized file is this share of the journal.
const FILES_PER_JOURNAL: u64 = 16;

pub struct Files {
    journal_bytes: u64,
    slots: Mutex<Slots>,
    /// Held while a file is made, so that their numbers have no gap.
    creating: Mutex<()>,
}

struct Slots {
    sizes: Arc<[u64]>,
    /// A file in use has an entry from before that.
    held: Vec<Held>,
    free: Vec<u64>,
    /// Full files, oldest first, each with the number of its last round.
    retired: VecDeque<(u64, u64)>,
}

impl Files {
    /// For files of these sizes, whose rounds are of no more use.
    pub fn new(journal_bytes: u64, files: Vec<(u64, Held)>) -> Self {
        let (sizes, held): (Vec<u64>, _) = files.into_iter().unzip();
        Self {
            journal_bytes,
            slots: Mutex::new(Slots {
                free: (0..sizes.len() as u64).collect(),
                sizes: sizes.into(),
                held,
                retired: VecDeque::new(),
            }),
            creating: Mutex::new(()),
        }
    }

    /// The size that each file was made with.
    pub fn sizes(&self) -> Arc<[u64]> {
        self.slots.lock().sizes.clone()
    }

    pub fn filled_bytes(&self) -> Vec<u64> {
        let held = &self.slots.lock().held;
        held.iter().map(|held| held.filled_bytes).collect()
    }

    /// A file is full once a round reaches this position. That round may pass it.
    pub fn size_of(&self, slot: u64) -> u64 {
        // It may have been made under another setting.
        let made_with = self.slots.lock().sizes[slot as usize];
        made_with.min(self.planned_size(slot))
    }

    fn planned_size(&self, slot: u64) -> u64 {
        let full_size = self.journal_bytes / FILES_PER_JOURNAL;
        let size = full_size.min(FIRST_FILE_BYTES << slot.min(20));
        size.next_multiple_of(BLOCK_BYTES)
    }

    /// The room in all files.
    pub fn bytes(&self) -> u64 {
        let sizes = self.sizes();
        let room = |(slot, size): (u64, &u64)| self.planned_size(slot).min(*size);
        (0..).zip(&*sizes).map(room).sum()
    }

    /// A file to write rounds to: a free one, or else a new one that gains blocks as they come.
    pub fn take(&self, disk: &dyn Disk) -> Result<(Spot, Box<dyn File>), Fault> {
        let free = self.slots.lock().free.pop();
        let slot = free.map_or_else(|| self.create(disk), Ok)?;
        let file = disk.open(&numbered(JOURNAL, slot), Mode::WriteDirect);
        let file = file.inspect_err(|_| self.slots.lock().free.push(slot))?;
        let start = Spot {
            slot,
            position: 0,
            held: self.slots.lock().held[slot as usize],
        };
        Ok((start, file))
    }

    pub fn retire(&self, end: Spot, last_round: u64) {
        let mut slots = self.slots.lock();
        slots.held[end.slot as usize] = end.held;
        slots.retired.push_back((end.slot, last_round));
    }

    /// Frees the files that hold only rounds before `first_round`.
    pub fn free_before(&self, first_round: u64) {
        let slots = &mut *self.slots.lock();
        while let Some((slot, _)) = slots.retired.pop_front_if(|(_, last)| *last < first_round) {
            slots.free.push(slot);
        }
    }

    pub fn wants_spare(&self) -> bool {
        let none_free = self.slots.lock().free.is_empty();
        none_free && self.bytes() <= self.journal_bytes
    }

    /// Adds a free file whose blocks are already written.
    pub fn add_spare(&self, disk: &dyn Disk, pool: &PagePool) -> Result<(), Fault> {
        let slot = self.create(disk)?;
        let filled = self.fill(disk, pool, slot);
        self.slots.lock().free.push(slot);
        filled
    }

    fn fill(&self, disk: &dyn Disk, pool: &PagePool, slot: u64) -> Result<(), Fault> {
        let file = disk.open(&numbered(JOURNAL, slot), Mode::WriteDirect)?;
        let mut block = pool.take(BLOCK_BYTES as usize);
        block.fill(FILLER);
        let size = self.size_of(slot);
        for start in (0..size).step_by(FILL_BYTES as usize) {
            let blocks = (size - start).min(FILL_BYTES) / BLOCK_BYTES;
            let mut pieces = vec![std::io::IoSlice::new(&block); blocks as usize];
            file.write_pieces_at(&mut pieces, start)?;
        }
        file.sync().map_err(Fault::Sync)?;
        self.slots.lock().held[slot as usize].filled_bytes = size;
        Ok(())
    }

    fn create(&self, disk: &dyn Disk) -> Result<u64, Fault> {
        let _creating = self.creating.lock();
        let mut sizes = self.sizes().to_vec();
        let slot = sizes.len() as u64;
        let size = self.planned_size(slot);
        // One block is enough to tell a file that has been zeroed from one that rounds never reached.
        let file = disk.open(&numbered(JOURNAL, slot), Mode::Write)?;
        let filled_bytes = match file.write_at(&[FILLER; BLOCK_BYTES as usize], 0) {
            Ok(()) => BLOCK_BYTES,
            Err(error) if is_out_of_space(&error) => 0,
            Err(error) => return Err(error.into()),
        };
        provide(disk, slot, size)?;
        sizes.push(size);
        let mut slots = self.slots.lock();
        slots.sizes = sizes.into();
        slots.held.push(Held {
            filled_bytes,
            opened_after: 0,
        });
        Ok(slot)
    }
}

/// Makes a file exist and have at least `size` bytes, durably. That takes no blocks.
pub fn provide(disk: &dyn Disk, slot: u64, size: u64) -> Result<(), Fault> {
    let path = numbered(JOURNAL, slot);
    let file = disk.open(&path, Mode::Write)?;
    if file.size()? < size {
        file.set_size(size)?;
    }
    (disk.sync_paths(&[path, PathBuf::from(JOURNAL)])).map_err(Fault::Sync)
}
