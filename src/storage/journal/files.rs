//! The journal's files, `journal/0` and up. A checkpoint frees them and they are written over,
//! since a sync costs less than half as much when the file need not grow.

use std::collections::VecDeque;
use std::path::Path;

use parking_lot::Mutex;

use crate::env::{BLOCK_BYTES, Disk, File, Mode, PagePool};
use crate::storage::error::Fault;
use crate::storage::layout::{JOURNAL, numbered};

/// Files double in size from this, so that a quiet node keeps a small journal.
const FIRST_FILE_BYTES: u64 = 1 << 20;

/// A new file is filled in writes of this size, since a round may have to wait for one.
const FILL_BYTES: u64 = 256 << 10;

/// A full-sized file is this share of the journal.
const FILES_PER_JOURNAL: u64 = 16;

pub struct Files {
    journal_bytes: u64,
    slots: Mutex<Slots>,
    /// Held while a file is made, so that their numbers have no gap.
    creating: Mutex<()>,
}

struct Slots {
    count: u64,
    free: Vec<u64>,
    /// Full files, oldest first, each with the number of its last round.
    retired: VecDeque<(u64, u64)>,
}

impl Files {
    /// For `count` files that hold nothing of use.
    pub fn new(journal_bytes: u64, count: u64) -> Self {
        Self {
            journal_bytes,
            slots: Mutex::new(Slots {
                count,
                free: (0..count).collect(),
                retired: VecDeque::new(),
            }),
            creating: Mutex::new(()),
        }
    }

    pub fn count(&self) -> u64 {
        self.slots.lock().count
    }

    /// A file is full once a round reaches this position. That round may pass it.
    pub fn size_of(&self, slot: u64) -> u64 {
        let full_size = self.journal_bytes / FILES_PER_JOURNAL;
        let size = full_size.min(FIRST_FILE_BYTES << slot.min(20));
        size.next_multiple_of(BLOCK_BYTES)
    }

    /// The room in all files.
    pub fn bytes(&self) -> u64 {
        (0..self.count()).map(|slot| self.size_of(slot)).sum()
    }

    /// A file to write rounds to: a free one, or else a new one that must grow as they come.
    pub fn take(&self, disk: &dyn Disk) -> Result<(u64, Box<dyn File>), Fault> {
        let free = self.slots.lock().free.pop();
        let slot = free.map_or_else(|| self.create(disk), Ok)?;
        let file = disk.open(&numbered(JOURNAL, slot), Mode::WriteDirect);
        let file = file.inspect_err(|_| self.slots.lock().free.push(slot))?;
        Ok((slot, file))
    }

    pub fn retire(&self, slot: u64, last_round: u64) {
        self.slots.lock().retired.push_back((slot, last_round));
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
        Ok(filled?)
    }

    /// The first round's sync covers this.
    fn fill(&self, disk: &dyn Disk, pool: &PagePool, slot: u64) -> std::io::Result<()> {
        let file = disk.open(&numbered(JOURNAL, slot), Mode::WriteDirect)?;
        let mut zeros = pool.take(BLOCK_BYTES as usize);
        zeros.fill(0);
        let size = self.size_of(slot);
        for start in (0..size).step_by(FILL_BYTES as usize) {
            let blocks = (size - start).min(FILL_BYTES) / BLOCK_BYTES;
            let mut pieces = vec![std::io::IoSlice::new(&zeros); blocks as usize];
            file.write_pieces_at(&mut pieces, start)?;
        }
        Ok(())
    }

    fn create(&self, disk: &dyn Disk) -> Result<u64, Fault> {
        let _creating = self.creating.lock();
        let slot = self.count();
        disk.open(&numbered(JOURNAL, slot), Mode::Write)?;
        disk.sync_dir(Path::new(JOURNAL)).map_err(Fault::Sync)?;
        self.slots.lock().count += 1;
        Ok(slot)
    }
}
