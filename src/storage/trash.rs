//! Deleting files in steps, as freeing a gigabyte at once stalls every sync on the file system.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Storage;
use super::error::if_present;
use super::layout::{TRASH, numbered, numbers_in};
use crate::env::{Disk, Mode};

const STEP_BYTES: u64 = 32 << 20;

pub struct Trash {
    next_number: AtomicU64,
}

impl Trash {
    pub fn open(disk: &dyn Disk) -> io::Result<Self> {
        let next_number = numbers_in(disk, TRASH)?.last().map_or(0, |last| last + 1);
        Ok(Self {
            next_number: next_number.into(),
        })
    }
}

impl Storage {
    /// Frees the name of a file or folder at once, if it exists, and its space soon.
    pub(super) fn discard(&self, path: &Path) -> io::Result<()> {
        let number = self.trash.next_number.fetch_add(1, Ordering::Relaxed);
        // Someone short of space may have removed the trash, which must not pass for `path` being gone.
        self.disk.create_dir(Path::new(TRASH))?;
        if if_present(self.disk.rename(path, &numbered(TRASH, number)))?.is_some() {
            self.signals.trash.raise();
        }
        Ok(())
    }

    /// A step: deletes what is in the trash. `pause` comes after each large piece, and says
    /// whether to go on.
    pub(super) fn empty_trash(&self, pause: &mut dyn FnMut() -> bool) -> io::Result<()> {
        let mut freed_bytes = 0;
        let mut freed = |bytes| {
            freed_bytes += bytes;
            freed_bytes < STEP_BYTES || {
                freed_bytes = 0;
                pause()
            }
        };
        self.disk.create_dir(Path::new(TRASH))?;
        empty_folder(&*self.disk, Path::new(TRASH), &mut freed).map(drop)
    }
}

/// Says whether it finished. `freed` hears of each piece, and says whether to go on.
fn empty_folder(
    disk: &dyn Disk,
    folder: &Path,
    freed: &mut dyn FnMut(u64) -> bool,
) -> io::Result<bool> {
    for name in disk.list(folder)? {
        let path = folder.join(name);
        match disk.open(&path, Mode::Write) {
            Err(error) if error.kind() == ErrorKind::IsADirectory => {
                if !empty_folder(disk, &path, freed)? {
                    return Ok(false);
                }
                disk.remove_dir(&path)?;
            }
            file => {
                let file = file?;
                // An index may be mapped and must not shrink, but none is this large.
                let mut size = file.size()?;
                while size > STEP_BYTES {
                    size -= STEP_BYTES;
                    file.set_size(size)?;
                    if !freed(STEP_BYTES) {
                        return Ok(false);
                    }
                }
                drop(file);
                disk.remove_file(&path)?;
                if !freed(size) {
                    return Ok(false);
                }
            }
        }
    }
    Ok(true)
}
