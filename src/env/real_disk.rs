//! The data directory on a real file system.

use std::fs::{self, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, IoSlice};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::FallocateFlags;
use rustix::io::Errno;

use super::{BLOCK_BYTES, Disk, File, Mode, Space, cached};

/// From this many paths on, one sync of the file system beats a sync of each.
#[cfg(target_os = "linux")]
const SYNC_ALL_FROM_PATHS: usize = 64;

/// The most pieces that one vectored write takes (`IOV_MAX`).
const PIECES_MAX: usize = 1024;

const DESCRIPTOR_PAUSE: Duration = Duration::from_millis(20);

/// A data directory that this process holds the lock on, until the value is dropped.
pub struct RealDisk {
    root: PathBuf,
    /// Open since the start: it carries the lock, and `syncfs` reports every error since then.
    root_handle: fs::File,
}

impl RealDisk {
    /// Creates the directory if need be, and locks it.
    pub fn open(root: &Path) -> io::Result<Self> {
        let root = std::path::absolute(root)?;
        let missing = root.ancestors().take_while(|dir| !dir.exists()).count();
        fs::create_dir_all(&root)?;
        for parent in root.ancestors().skip(1).take(missing) {
            fs::File::open(parent)?.sync_all()?;
        }
        let root_handle = fs::File::open(&root)?;
        root_handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::new(ErrorKind::ResourceBusy, "another process is using it")
            }
            TryLockError::Error(error) => error,
        })?;
        Ok(Self { root, root_handle })
    }

    /// Runs `operation` on the full path, and names that path in its error.
    fn at<T>(&self, path: &Path, operation: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.root.join(path);
        once_a_descriptor_is_free(|| operation(&path))
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }
}

impl Disk for RealDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>> {
        if mode == Mode::ReadCached {
            let file = cached::open(&self.root_handle, path)?;
            return Ok(Box::new(RealFile { file, mode }));
        }
        let write = matches!(mode, Mode::Write | Mode::WriteDirect);
        let mut options = OpenOptions::new();
        options.read(true).write(write).create(write);
        let file = self.at(path, |path| options.open(path))?;
        if mode.is_direct() {
            bypass_page_cache(&file);
        }
        Ok(Box::new(RealFile { file, mode }))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.at(path, |path| fs::create_dir_all(path))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let mut names = self.at(dir, |dir| {
            fs::read_dir(dir)?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                .collect::<io::Result<Vec<_>>>()
        })?;
        names.sort();
        Ok(names)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.at(from, |from| fs::rename(from, self.root.join(to)))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.at(path, |path| fs::remove_file(path))
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.at(path, |path| fs::remove_dir(path))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.at(dir, |dir| fs::File::open(dir)?.sync_all())
    }

    fn sync_paths(&self, paths: &[PathBuf]) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if paths.len() >= SYNC_ALL_FROM_PATHS {
            rustix::fs::syncfs(&self.root_handle)?;
            // Without a journal, ext4 writes some metadata after syncfs's last cache flush.
            return self.root_handle.sync_all();
        }
        for path in paths {
            match self.at(path, |path| fs::File::open(path)?.sync_all()) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn space(&self) -> io::Result<Space> {
        let stats = rustix::fs::fstatvfs(&self.root_handle)?;
        Ok(Space {
            total_bytes: stats.f_blocks * stats.f_frsize,
            free_bytes: stats.f_bavail * stats.f_frsize,
        })
    }
}

/// A lack of descriptors says nothing about the disk, and must not pass for a failed sync or a
/// missing file. Connections leave enough for the node, so it lasts only while something else in
/// the process or the machine holds them.
fn once_a_descriptor_is_free<T>(operation: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let mut warned = false;
    loop {
        match operation() {
            Err(error)
                if matches!(
                    Errno::from_io_error(&error),
                    Some(Errno::MFILE | Errno::NFILE)
                ) =>
            {
                if !std::mem::replace(&mut warned, true) {
                    tracing::warn!("waiting for a file descriptor: {error}");
                }
                std::thread::sleep(DESCRIPTOR_PAUSE);
            }
            outcome => return outcome,
        }
    }
}

/// A file system that refuses direct I/O keeps the file buffered, which is only slower.
#[cfg(target_os = "linux")]
fn bypass_page_cache(file: &fs::File) {
    let _ = rustix::fs::fcntl_setfl(file, rustix::fs::OFlags::DIRECT);
}

#[cfg(not(target_os = "linux"))]
fn bypass_page_cache(_file: &fs::File) {}

struct RealFile {
    file: fs::File,
    mode: Mode,
}

impl File for RealFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.file.set_len(bytes)
    }

    fn allocate(&self, bytes: u64) -> io::Result<()> {
        let allocate = || rustix::fs::fallocate(&self.file, FallocateFlags::empty(), 0, bytes);
        Ok(rustix::io::retry_on_intr(allocate)?)
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            let at = position + filled as u64;
            // A direct read stops inside a block only at the file's end, and cannot go on there.
            if self.mode.is_direct() && !at.is_multiple_of(BLOCK_BYTES) {
                break;
            }
            let read = match self.mode {
                Mode::ReadCached => cached::read_at(&self.file, &mut buffer[filled..], at),
                _ => self.file.read_at(&mut buffer[filled..], at),
            };
            match read {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn write_pieces_at(&self, mut pieces: &mut [IoSlice<'_>], mut position: u64) -> io::Result<()> {
        IoSlice::advance_slices(&mut pieces, 0);
        while !pieces.is_empty() {
            let some = &pieces[..pieces.len().min(PIECES_MAX)];
            let written =
                rustix::io::retry_on_intr(|| rustix::io::pwritev(&self.file, some, position))?;
            if written == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            position += written as u64;
            IoSlice::advance_slices(&mut pieces, written);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn a_lack_of_descriptors_is_waited_out_and_nothing_else_is() {
        let errors = RefCell::new([Errno::MFILE, Errno::NFILE, Errno::IO].into_iter());
        let outcome = once_a_descriptor_is_free(|| {
            (errors.borrow_mut().next()).map_or(Ok(()), |errno| Err(errno.into()))
        });
        assert_eq!(Errno::from_io_error(&outcome.unwrap_err()), Some(Errno::IO));
    }

    #[test]
    fn a_cached_read_gives_the_content_or_leaves_it_to_one_that_waits() {
        let dir = tempfile::tempdir().unwrap();
        let disk = RealDisk::open(dir.path()).unwrap();
        let read = || {
            let mut buffer = [0; 16];
            let file = disk.open(Path::new("a"), Mode::ReadCached)?;
            let length = file.read_at(&mut buffer, 2)?;
            io::Result::Ok(buffer[..length].to_vec())
        };
        assert_eq!(read().unwrap_err().kind(), ErrorKind::WouldBlock);
        fs::write(dir.path().join("a"), "content").unwrap();
        match read() {
            Ok(content) => assert_eq!(content, b"ntent"),
            // Not every file system can tell what it has in memory.
            Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
        }
    }
}
