//! A disk whose changes stay in memory, so that the real recovery can run and touch nothing.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::env::{Disk, File, Mode, Space};

pub struct Overlay {
    under: Arc<dyn Disk>,
    root: Mutex<Node>,
}

/// A file or a folder: how it is used says which.
#[derive(Default)]
struct Node {
    /// Its path on the disk below, unless it is new.
    origin: Option<PathBuf>,
    /// Listed when first needed.
    children: Option<BTreeMap<String, Node>>,
    patch: Arc<Mutex<Option<Patch>>>,
}

struct Patch {
    size: u64,
    /// How much of the file below has not been cut off.
    inherited: u64,
    /// Oldest first.
    writes: Vec<(u64, Vec<u8>)>,
}

struct PatchedFile {
    under: Option<Box<dyn File>>,
    patch: Arc<Mutex<Option<Patch>>>,
}

impl Node {
    fn of(origin: PathBuf) -> Self {
        Self {
            origin: Some(origin),
            ..Self::default()
        }
    }

    fn children(&mut self, under: &dyn Disk) -> io::Result<&mut BTreeMap<String, Node>> {
        if let (None, Some(origin)) = (&self.children, &self.origin) {
            let child = |name: String| (name.clone(), Self::of(origin.join(name)));
            self.children = Some(under.list(origin)?.into_iter().map(child).collect());
        }
        Ok(self.children.get_or_insert_default())
    }
}

impl Overlay {
    pub fn over(under: Arc<dyn Disk>) -> Self {
        let root = Mutex::new(Node::of(PathBuf::new()));
        Self { under, root }
    }

    /// Runs `act` on what `folder` holds. Its `None` stands for a name that is not there.
    fn within<T>(
        &self,
        folder: &Path,
        act: impl FnOnce(&mut BTreeMap<String, Node>) -> Option<T>,
    ) -> io::Result<T> {
        let mut root = self.root.lock();
        let mut children = root.children(&*self.under)?;
        for name in folder {
            let child = children.get_mut(&*name.to_string_lossy());
            children = child.ok_or(ErrorKind::NotFound)?.children(&*self.under)?;
        }
        Ok(act(children).ok_or(ErrorKind::NotFound)?)
    }

    /// The same for the folder that holds `path`, with its name there.
    fn at<T>(
        &self,
        path: &Path,
        act: impl FnOnce(&mut BTreeMap<String, Node>, String) -> Option<T>,
    ) -> io::Result<T> {
        let (folder, name) =
            (path.parent().zip(path.file_name())).ok_or(ErrorKind::InvalidInput)?;
        self.within(folder, |children| {
            act(children, name.to_string_lossy().into_owned())
        })
    }

    fn take(&self, path: &Path) -> io::Result<Node> {
        self.at(path, |children, name| children.remove(&name))
    }
}

impl Disk for Overlay {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>> {
        let (origin, patch) = self.at(path, |children, name| {
            let node = match mode {
                Mode::Read | Mode::ReadDirect | Mode::ReadCached => children.get_mut(&name)?,
                Mode::Write | Mode::WriteDirect => children.entry(name).or_default(),
            };
            Some((node.origin.clone(), node.patch.clone()))
        })?;
        let under = origin.map(|origin| self.under.open(&origin, Mode::Read));
        let under = under.transpose()?;
        Ok(Box::new(PatchedFile { under, patch }))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.at(path, |children, name| {
            children.entry(name).or_default();
            Some(())
        })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.within(dir, |children| Some(children.keys().cloned().collect()))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let node = self.take(from)?;
        self.at(to, |children, name| Some(children.insert(name, node)))?;
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.take(path).map(drop)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.take(path).map(drop)
    }

    fn sync_dir(&self, _dir: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_paths(&self, _paths: &[PathBuf]) -> io::Result<()> {
        Ok(())
    }

    /// A full disk can be checked like any other.
    fn space(&self) -> io::Result<Space> {
        Ok(Space {
            total_bytes: 1 << 40,
            free_bytes: 1 << 40,
        })
    }
}

impl PatchedFile {
    fn with_patch<T>(&self, act: impl FnOnce(&mut Patch) -> T) -> io::Result<T> {
        let mut patch = self.patch.lock();
        let patch = match &mut *patch {
            Some(patch) => patch,
            none => {
                let size = self.under.as_ref().map_or(Ok(0), |file| file.size())?;
                none.insert(Patch {
                    size,
                    inherited: size,
                    writes: Vec::new(),
                })
            }
        };
        Ok(act(patch))
    }
}

impl File for PatchedFile {
    fn size(&self) -> io::Result<u64> {
        self.with_patch(|patch| patch.size)
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.with_patch(|patch| {
            (patch.size, patch.inherited) = (bytes, patch.inherited.min(bytes));
            for (start, written) in &mut patch.writes {
                written.truncate(bytes.saturating_sub(*start) as usize);
            }
        })
    }

    fn allocate(&self, bytes: u64) -> io::Result<()> {
        self.with_patch(|patch| patch.size = patch.size.max(bytes))
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        self.with_patch(|patch| {
            let room = buffer.len() as u64;
            let before = |end: u64| end.saturating_sub(position).min(room) as usize;
            let buffer = &mut buffer[..before(patch.size)];
            buffer.fill(0);
            if let Some(under) = &self.under {
                under.read_at(&mut buffer[..before(patch.inherited)], position)?;
            }
            for (start, written) in &patch.writes {
                let covered = before(*start)..before(start + written.len() as u64);
                if !covered.is_empty() {
                    let skipped = position.saturating_sub(*start) as usize;
                    let source = &written[skipped..][..covered.len()];
                    buffer[covered].copy_from_slice(source);
                }
            }
            Ok(buffer.len())
        })?
    }

    fn write_pieces_at(&self, pieces: &mut [IoSlice<'_>], position: u64) -> io::Result<()> {
        let pieces: Vec<&[u8]> = pieces.iter().map(|piece| &**piece).collect();
        let written = pieces.concat();
        self.with_patch(|patch| {
            patch.size = patch.size.max(position + written.len() as u64);
            patch.writes.push((position, written));
        })
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
