//! Opening and reading a file only if the kernel has it in memory.
//!
//! Every failure is `WouldBlock`, also where the system lacks the calls. The caller then tries
//! again where it may wait, and meets the real error there if there is one.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

#[cfg(target_os = "linux")]
pub fn open(dir: &File, path: &Path) -> io::Result<File> {
    use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
    // A new access time could wait for the file system's journal.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOATIME;
    let opened = openat2(dir, path, flags, Mode::empty(), ResolveFlags::CACHED);
    Ok(opened.map_err(|_| ErrorKind::WouldBlock)?.into())
}

#[cfg(target_os = "linux")]
pub fn read_at(file: &File, buffer: &mut [u8], position: u64) -> io::Result<usize> {
    use rustix::io::{ReadWriteFlags, preadv2};
    let buffers = &mut [io::IoSliceMut::new(buffer)];
    let read = preadv2(file, buffers, position, ReadWriteFlags::NOWAIT);
    read.map_err(|_| ErrorKind::WouldBlock.into())
}

#[cfg(not(target_os = "linux"))]
pub fn open(_dir: &File, _path: &Path) -> io::Result<File> {
    Err(ErrorKind::WouldBlock.into())
}

#[cfg(not(target_os = "linux"))]
pub fn read_at(_file: &File, _buffer: &mut [u8], _position: u64) -> io::Result<usize> {
    Err(ErrorKind::WouldBlock.into())
}
