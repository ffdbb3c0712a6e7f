//! `damaged/N/`: what one salvage found, as it found it. Nothing in Klamm deletes these.

use std::io;
use std::path::{Path, PathBuf};

use crate::env::{Disk, Mode, replace_file};
use crate::storage::error::{Fault, if_present};
use crate::storage::layout::{DAMAGED, ROOT, numbered, numbers_in};

const COPY_BYTES: usize = 1 << 20;

/// Whatever it has been given is durable.
pub struct Vault<'a> {
    disk: &'a dyn Disk,
    pub path: PathBuf,
}

impl<'a> Vault<'a> {
    pub fn create(disk: &'a dyn Disk, report: &[u8]) -> Result<Self, Fault> {
        disk.create_dir(Path::new(DAMAGED))?;
        let number = numbers_in(disk, DAMAGED)?.last().map_or(1, |last| last + 1);
        let path = numbered(DAMAGED, number);
        disk.create_dir(&path)?;
        replace_file(disk, &path.join("report.json"), report)?;
        (disk.sync_paths(&[DAMAGED.into(), ROOT.into()])).map_err(Fault::Sync)?;
        Ok(Self { disk, path })
    }

    /// Copies a file of the data directory, if it exists. Moved instead, it would count as lost
    /// after a power cut.
    pub fn keep(&self, original: &Path) -> io::Result<()> {
        let Some(source) = if_present(self.disk.open(original, Mode::Read))? else {
            return Ok(());
        };
        let path = self.path.join(original);
        let folder = path.parent().expect("it is in the vault").to_owned();
        self.disk.create_dir(&folder)?;
        let copy = self.disk.open(&path, Mode::Write)?;
        let mut buffer = vec![0; COPY_BYTES];
        for position in (0..source.size()?).step_by(COPY_BYTES) {
            let read = source.read_at(&mut buffer, position)?;
            copy.write_at(&buffer[..read], position)?;
        }
        self.disk.sync_paths(&[path, folder, self.path.clone()])
    }
}
