//! What storage may ask of a disk. Paths are relative to the data directory, which is `""`.

use std::io::{self, IoSlice};
use std::path::{Path, PathBuf};

/// Direct reads and writes start and end on multiples of this, in the file and in memory.
pub const BLOCK_BYTES: u64 = 4096;

/// How a file is opened. The writing modes create it, and never shorten it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Read,
    Write,
    /// Past the page cache, where the file system allows that.
    ReadDirect,
    WriteDirect,
    /// Only what the kernel has in memory. All else fails with [`io::ErrorKind::WouldBlock`].
    ReadCached,
}

impl Mode {
    pub(super) fn is_direct(self) -> bool {
        matches!(self, Self::ReadDirect | Self::WriteDirect)
    }
}

/// The size of the file system that holds the data directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub total_bytes: u64,
    pub free_bytes: u64,
}

/// A directory tree. A change to a directory is durable only once that directory is synced.
///
/// The syncs track their caller, so that a test can take out one call site at a time.
pub trait Disk: Send + Sync + 'static {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>>;

    /// Succeeds if the directory is already there.
    fn create_dir(&self, path: &Path) -> io::Result<()>;

    /// The names in a directory, sorted.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove_file(&self, path: &Path) -> io::Result<()>;

    /// Removes an empty directory.
    fn remove_dir(&self, path: &Path) -> io::Result<()>;

    #[track_caller]
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;

    /// Syncs many files or directories in the quickest way. Those that are gone are passed over.
    #[track_caller]
    fn sync_paths(&self, paths: &[PathBuf]) -> io::Result<()>;

    fn space(&self) -> io::Result<Space>;

    /// A whole file.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let file = self.open(path, Mode::Read)?;
        let mut content = vec![0; file.size()? as usize];
        let read = file.read_at(&mut content, 0)?;
        content.truncate(read);
        Ok(content)
    }
}

/// An open file. Its content and size are durable only once it is synced.
pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;

    fn set_size(&self, bytes: u64) -> io::Result<()>;

    /// Claims the blocks of the first `bytes` without writing them, and grows the file to match.
    fn allocate(&self, bytes: u64) -> io::Result<()>;

    /// Fills `buffer`, or as much of it as the file reaches, and returns that length.
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize>;

    /// Writes all of `pieces`, end to end.
    fn write_pieces_at(&self, pieces: &mut [IoSlice<'_>], position: u64) -> io::Result<()>;

    #[track_caller]
    fn sync(&self) -> io::Result<()>;

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.write_pieces_at(&mut [IoSlice::new(bytes)], position)
    }
}

/// Whether an operation failed because the disk, or our quota of it, is used up.
pub fn is_out_of_space(error: &io::Error) -> bool {
    use io::ErrorKind::{QuotaExceeded, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded)
}

/// Why a change to the disk did not finish.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// Nothing is lost, and the change can be tried again.
    #[error(transparent)]
    Write(#[from] io::Error),
    /// The kernel may have dropped the data, so the process must stop.
    #[error("a sync failed: {0}")]
    Sync(io::Error),
}

impl Fault {
    pub fn is_out_of_space(&self) -> bool {
        matches!(self, Self::Write(error) if is_out_of_space(error))
    }

    /// The error of a write. A failed sync stops the process here.
    pub fn or_halt(self) -> io::Error {
        match self {
            Self::Write(error) => error,
            Self::Sync(_) => super::halt(&self),
        }
    }
}

/// Gives `path` this content durably. A crash leaves the old content or the new, and perhaps a
/// file beside it whose name ends in `.tmp`.
pub fn replace_file(disk: &dyn Disk, path: &Path, content: &[u8]) -> Result<(), Fault> {
    replace_file_with(disk, path, &[content])
}

/// As [`replace_file`], for content in pieces.
pub fn replace_file_with(disk: &dyn Disk, path: &Path, pieces: &[&[u8]]) -> Result<(), Fault> {
    let draft = path.with_added_extension("tmp");
    let file = disk.open(&draft, Mode::Write)?;
    file.set_size(0)?;
    let mut pieces: Vec<_> = pieces.iter().map(|piece| IoSlice::new(piece)).collect();
    file.write_pieces_at(&mut pieces, 0)?;
    file.sync().map_err(Fault::Sync)?;
    disk.rename(&draft, path)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    disk.sync_dir(folder).map_err(Fault::Sync)
}
