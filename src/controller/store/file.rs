//! The store's file: synchronous steps over a [`Disk`], each durable when it returns.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use super::contents::{Change, Contents, Identity};
use super::format::{self, Unreadable};
use crate::env::{self, BLOCK_BYTES, Disk, Fault, File, Mode};
use crate::metadata::Impossible;
use crate::storage::{METADATA, METADATA_LOG};

pub const PATH: &str = METADATA_LOG;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{PATH} in the data directory {0}")]
    Unreadable(Unreadable),
    #[error("cannot open {PATH} in the data directory: {0}")]
    Io(io::Error),
    #[error(transparent)]
    Impossible(#[from] Impossible),
}

// `#[from]` would also make it the source, and the message would give it twice.
impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// After any error but a lack of space, only opening the file again can say what it holds.
pub struct LogFile {
    disk: Arc<dyn Disk>,
    file: Box<dyn File>,
    reserve_bytes: u64,
    salt: u64,
    /// Where the next round goes.
    end: u64,
    /// The file's size at its last sync.
    durable_bytes: u64,
}

impl LogFile {
    /// Recovers the file, or else creates it for `fresh`.
    pub fn open(
        disk: Arc<dyn Disk>,
        fresh: Identity,
        salt: u64,
        reserve_bytes: u64,
    ) -> Result<(Self, Contents), OpenError> {
        let (contents, salt, end, file) = match disk.read(Path::new(PATH)) {
            Ok(bytes) => {
                let found = format::decode(&bytes).map_err(OpenError::Unreadable)?;
                let file = disk.open(Path::new(PATH), Mode::Write)?;
                for (position, copy) in &found.repairs {
                    tracing::warn!("restoring a torn or damaged copy at byte {position} of {PATH}");
                    write_if_room(&*file, copy, *position)?;
                }
                // The last run may have died between a write or a rename and its sync.
                file.sync()?;
                disk.sync_dir(Path::new(METADATA))?;
                (found.contents, found.salt, found.end, file)
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                disk.create_dir(Path::new(METADATA))?;
                disk.sync_dir(Path::new(""))?;
                let contents = Contents::new(fresh);
                let base = format::encode_base(&contents, salt, refilled(reserve_bytes));
                let end = base.len() as u64;
                let file = replace(&*disk, base, reserve_bytes).map_err(Fault::or_halt)?;
                (contents, salt, end, file)
            }
            Err(error) => return Err(error.into()),
        };
        let file = Self {
            disk,
            durable_bytes: file.size()?,
            file,
            reserve_bytes,
            salt,
            end,
        };
        Ok((file, contents))
    }

    /// Makes all of `changes` durable with one sync. A crash leaves all of them or none.
    pub fn append(&mut self, changes: &[Change]) -> Result<(), Fault> {
        if changes.is_empty() {
            return Ok(());
        }
        let round = format::encode_round(changes, self.salt, self.end, self.durable_bytes);
        self.file.write_at(&round, self.end)?;
        self.file.sync().map_err(Fault::Sync)?;
        self.durable_bytes = self.file.size()?;
        self.end += round.len() as u64;
        // The seal needs no sync: without it, only damage to this last round would go untold.
        let seal = format::encode_round(&[], self.salt, self.end, self.durable_bytes);
        Ok(write_if_room(&*self.file, &seal, self.end)?)
    }

    /// Starts a new file from `contents`, without the entries that its snapshot stands for.
    /// Returns `false` if the disk has no room for that, and the old file stays in use.
    pub fn rewrite(&mut self, mut contents: Contents, salt: u64) -> Result<bool, Fault> {
        contents.purge_to_snapshot();
        let base = format::encode_base(&contents, salt, refilled(self.reserve_bytes));
        let end = base.len() as u64;
        if self.disk.space()?.free_bytes < end + refilled(self.reserve_bytes) {
            return Ok(false);
        }
        let draft = Path::new(PATH).with_added_extension("tmp");
        match replace(&*self.disk, base, self.reserve_bytes) {
            Ok(file) => (self.file, self.salt, self.end) = (file, salt, end),
            // Something else took the room. While the draft is there, it has replaced nothing.
            Err(fault) if fault.is_out_of_space() && self.disk.remove_file(&draft).is_ok() => {
                return Ok(false);
            }
            Err(fault) => return Err(fault),
        }
        self.durable_bytes = self.file.size()?;
        Ok(true)
    }

    /// Tops up the reserve as far as the disk allows, and returns the bytes that the next round
    /// can have without the file growing.
    pub fn refill(&mut self) -> io::Result<u64> {
        if self.room_bytes()? < self.reserve_bytes {
            let from = self.file.size()?.max(self.end);
            let zeros = vec![0; (self.end + refilled(self.reserve_bytes) - from) as usize];
            write_if_room(&*self.file, &zeros, from)?;
        }
        self.room_bytes()
    }

    fn room_bytes(&self) -> io::Result<u64> {
        Ok(self.file.size()?.saturating_sub(self.end + OVERHEAD_BYTES))
    }
}

fn write_if_room(file: &dyn File, bytes: &[u8], position: u64) -> io::Result<()> {
    match file.write_at(bytes, position) {
        Err(error) if env::is_out_of_space(&error) => Ok(()),
        outcome => outcome,
    }
}

/// The most that a round's padding and its seal take.
const OVERHEAD_BYTES: u64 = 2 * BLOCK_BYTES;

/// A reserve is filled a quarter over, so that not every round has to top it up.
fn refilled(reserve_bytes: u64) -> u64 {
    reserve_bytes + reserve_bytes / 4 + OVERHEAD_BYTES
}

fn replace(disk: &dyn Disk, base: Vec<u8>, reserve_bytes: u64) -> Result<Box<dyn File>, Fault> {
    let reserve = vec![0; refilled(reserve_bytes) as usize];
    env::replace_file_with(disk, Path::new(PATH), &[&base, &reserve])?;
    Ok(disk.open(Path::new(PATH), Mode::Write)?)
}
