//! A disk in memory that remembers every step, so that a test can cut the power after any of them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, IoSlice};
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::{BLOCK_BYTES, Disk, File, Mode, Space};

/// A write is torn only between sectors.
const SECTOR_BYTES: usize = 512;
const ROOT: Inode = 0;

/// The place in the source that asked for a sync.
pub type SyncSite = &'static Location<'static>;
type Inode = usize;

/// What becomes of the steps that no sync covers.
#[derive(Clone, Copy, Debug)]
pub enum Cut {
    /// Only the process dies: they stay visible, and stay unsynced.
    Kill,
    /// The power fails, and all are lost.
    LoseAll,
    /// The power fails, and this seed picks which survive, which are lost and which are torn.
    Scramble(u64),
}

#[derive(Clone)]
enum Node {
    File(Arc<Vec<u8>>),
    Dir(BTreeMap<String, Inode>),
}

#[derive(Clone)]
enum Step {
    /// Sets or clears directory entries, all at once.
    Link(Vec<(Inode, String, Option<Inode>)>),
    Write(Inode, usize, Bytes),
    Resize(Inode, usize),
    Sync(Vec<Inode>),
}

impl Step {
    fn apply(&self, nodes: &mut [Node]) {
        match self {
            Self::Link(entries) => {
                for (dir, name, target) in entries {
                    if let Node::Dir(names) = &mut nodes[*dir] {
                        match target {
                            Some(inode) => names.insert(name.clone(), *inode),
                            None => names.remove(name),
                        };
                    }
                }
            }
            Self::Write(inode, position, bytes) => {
                let content = content(nodes, *inode);
                let end = position + bytes.len();
                content.resize(end.max(content.len()), 0);
                content[*position..end].copy_from_slice(bytes);
            }
            Self::Resize(inode, size) => content(nodes, *inode).resize(*size, 0),
            Self::Sync(_) => {}
        }
    }

    fn apply_by_chance(&self, nodes: &mut [Node], random: &mut fastrand::Rng) {
        match (random.u8(..3), self) {
            (0, _) => {}
            (1, Self::Write(inode, position, bytes)) => {
                let mut from = 0;
                while from < bytes.len() {
                    let to = (position + from + 1).next_multiple_of(SECTOR_BYTES) - position;
                    let to = to.min(bytes.len());
                    if random.u8(..8) != 0 {
                        Self::Write(*inode, position + from, bytes.slice(from..to)).apply(nodes);
                    }
                    from = to;
                }
            }
            _ => self.apply(nodes),
        }
    }

    fn is_covered_by(&self, synced: &BTreeSet<Inode>) -> bool {
        match self {
            Self::Link(entries) => entries.iter().any(|(dir, ..)| synced.contains(dir)),
            Self::Write(inode, ..) | Self::Resize(inode, _) => synced.contains(inode),
            Self::Sync(_) => true,
        }
    }
}

fn content(nodes: &mut [Node], inode: Inode) -> &mut Vec<u8> {
    match &mut nodes[inode] {
        Node::File(content) => Arc::make_mut(content),
        Node::Dir(_) => unreachable!("only files are opened"),
    }
}

struct State {
    /// What was durable before the first step, and an empty node for each made since.
    durable: Vec<Node>,
    steps: Vec<Step>,
    visible: Vec<Node>,
    sync_sites: BTreeSet<SyncSite>,
    skipped_site: Option<SyncSite>,
    /// How many more syncs succeed.
    good_syncs: usize,
    read_bytes: usize,
    is_cold: bool,
    capacity_bytes: u64,
}

impl State {
    fn take(&mut self, step: Step) {
        step.apply(&mut self.visible);
        self.steps.push(step);
    }

    fn names(&self, dir: Inode) -> io::Result<&BTreeMap<String, Inode>> {
        match &self.visible[dir] {
            Node::Dir(names) => Ok(names),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    fn find(&self, path: &Path) -> io::Result<Inode> {
        path.iter().try_fold(ROOT, |dir, name| {
            let inode = self.names(dir)?.get(&*name.to_string_lossy());
            let missing = || io::Error::new(ErrorKind::NotFound, path.display().to_string());
            inode.copied().ok_or_else(missing)
        })
    }

    fn entry(
        &self,
        path: &Path,
        target: Option<Inode>,
    ) -> io::Result<(Inode, String, Option<Inode>)> {
        let dir = self.find(path.parent().ok_or(ErrorKind::InvalidInput)?)?;
        let name = path.file_name().ok_or(ErrorKind::InvalidInput)?;
        Ok((dir, name.to_string_lossy().into_owned(), target))
    }

    fn find_or_create(&mut self, path: &Path, empty: Node) -> io::Result<Inode> {
        if let Ok(inode) = self.find(path) {
            return Ok(inode);
        }
        let inode = self.visible.len();
        let entry = self.entry(path, Some(inode))?;
        self.durable.push(empty.clone());
        self.visible.push(empty);
        self.take(Step::Link(vec![entry]));
        Ok(inode)
    }

    fn sync(&mut self, inodes: Vec<Inode>, site: SyncSite) -> io::Result<()> {
        if self.good_syncs == 0 {
            return Err(io::Error::other("simulated failure of a sync"));
        }
        self.good_syncs -= 1;
        self.sync_sites.insert(site);
        let skipped = self.skipped_site == Some(site);
        self.take(Step::Sync(if skipped { Vec::new() } else { inodes }));
        Ok(())
    }

    fn used_bytes(&self, inode: Inode) -> u64 {
        match &self.visible[inode] {
            Node::File(content) => content.len() as u64,
            Node::Dir(names) => names.values().map(|inode| self.used_bytes(*inode)).sum(),
        }
    }

    fn free_bytes(&self) -> u64 {
        self.capacity_bytes.saturating_sub(self.used_bytes(ROOT))
    }
}

/// A simulated disk. Clones are the same disk; [`SimDisk::cut_after`] makes another.
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

impl Default for SimDisk {
    fn default() -> Self {
        Self::holding(vec![Node::Dir(BTreeMap::new())], Vec::new())
    }
}

impl SimDisk {
    fn holding(durable: Vec<Node>, steps: Vec<Step>) -> Self {
        let mut visible = durable.clone();
        steps.iter().for_each(|step| step.apply(&mut visible));
        Self(Arc::new(Mutex::new(State {
            durable,
            steps,
            visible,
            sync_sites: BTreeSet::new(),
            skipped_site: None,
            good_syncs: usize::MAX,
            read_bytes: 0,
            is_cold: false,
            capacity_bytes: 1 << 40,
        })))
    }

    /// How many writes, syncs and changes to directories it has seen.
    pub fn steps(&self) -> usize {
        self.0.lock().steps.len()
    }

    pub fn read_bytes(&self) -> usize {
        self.0.lock().read_bytes
    }

    /// Whether the step after the first `steps` is a sync.
    pub fn syncs_next(&self, steps: usize) -> bool {
        matches!(self.0.lock().steps.get(steps), Some(Step::Sync(_)))
    }

    /// The disk as a restart would find it, had `cut` struck after the first `steps` steps.
    pub fn cut_after(&self, steps: usize, cut: Cut) -> Self {
        let state = self.0.lock();
        let steps = &state.steps[..steps];
        let mut nodes = state.durable.clone();
        let mut random = match cut {
            Cut::Scramble(seed) => Some(fastrand::Rng::with_seed(seed)),
            Cut::Kill | Cut::LoseAll => None,
        };
        let disk = if let Cut::Kill = cut {
            Self::holding(nodes, steps.to_vec())
        } else {
            let mut synced = BTreeSet::new();
            let mut covered = vec![false; steps.len()];
            for (step, covered) in steps.iter().zip(&mut covered).rev() {
                if let Step::Sync(inodes) = step {
                    synced.extend(inodes);
                }
                *covered = step.is_covered_by(&synced);
            }
            for (step, covered) in steps.iter().zip(covered) {
                match &mut random {
                    _ if covered => step.apply(&mut nodes),
                    Some(random) => step.apply_by_chance(&mut nodes, random),
                    None => {}
                }
            }
            Self::holding(nodes, Vec::new())
        };
        disk.0.lock().skipped_site = state.skipped_site;
        disk
    }

    /// Every place that has asked this disk for a sync.
    pub fn sync_sites(&self) -> BTreeSet<SyncSite> {
        self.0.lock().sync_sites.clone()
    }

    /// Makes the syncs from `site` do nothing, here and on the disks cut from this one.
    pub fn skip_syncs_from(&self, site: SyncSite) {
        self.0.lock().skipped_site = Some(site);
    }

    /// Makes every sync fail but the next `good` ones.
    pub fn fail_syncs_after(&self, good: usize) {
        self.0.lock().good_syncs = good;
    }

    /// Whether no file is in the page cache, rather than all.
    pub fn set_cold(&self, is_cold: bool) {
        self.0.lock().is_cold = is_cold;
    }

    /// Refuses writes that would take the files past this size in all.
    pub fn set_capacity(&self, bytes: u64) {
        self.0.lock().capacity_bytes = bytes;
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>> {
        let mut state = self.0.lock();
        let inode = match mode {
            Mode::ReadCached if state.is_cold => return Err(ErrorKind::WouldBlock.into()),
            Mode::Read | Mode::ReadDirect | Mode::ReadCached => state.find(path)?,
            Mode::Write | Mode::WriteDirect => {
                state.find_or_create(path, Node::File(Arc::default()))?
            }
        };
        if let Node::Dir(_) = state.visible[inode] {
            return Err(ErrorKind::IsADirectory.into());
        }
        let disk = self.clone();
        Ok(Box::new(SimFile { disk, inode, mode }))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let empty = Node::Dir(BTreeMap::new());
        self.0.lock().find_or_create(path, empty).map(drop)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let state = self.0.lock();
        Ok(state.names(state.find(dir)?)?.keys().cloned().collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        let inode = state.find(from)?;
        let entries = vec![state.entry(from, None)?, state.entry(to, Some(inode))?];
        state.take(Step::Link(entries));
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        state.find(path)?;
        let entry = state.entry(path, None)?;
        state.take(Step::Link(vec![entry]));
        Ok(())
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        if !self.list(path)?.is_empty() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        self.remove_file(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        let inode = state.find(dir)?;
        state.sync(vec![inode], Location::caller())
    }

    fn sync_paths(&self, paths: &[PathBuf]) -> io::Result<()> {
        let mut state = self.0.lock();
        let inodes = paths.iter().flat_map(|path| state.find(path)).collect();
        state.sync(inodes, Location::caller())
    }

    fn space(&self) -> io::Result<Space> {
        let state = self.0.lock();
        Ok(Space {
            total_bytes: state.capacity_bytes,
            free_bytes: state.free_bytes(),
        })
    }
}

struct SimFile {
    disk: SimDisk,
    inode: Inode,
    mode: Mode,
}

impl SimFile {
    fn content(&self) -> Arc<Vec<u8>> {
        match &self.disk.0.lock().visible[self.inode] {
            Node::File(content) => content.clone(),
            Node::Dir(_) => unreachable!("only files are opened"),
        }
    }

    fn assert_aligned(&self, memory: &[u8], position: u64) {
        if self.mode.is_direct() {
            let bits = memory.as_ptr() as u64 | memory.len() as u64 | position;
            assert!(bits.is_multiple_of(BLOCK_BYTES), "unaligned direct I/O");
        }
    }
}

impl File for SimFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.content().len() as u64)
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        let step = Step::Resize(self.inode, bytes as usize);
        self.disk.0.lock().take(step);
        Ok(())
    }

    fn allocate(&self, bytes: u64) -> io::Result<()> {
        let size = self.size()?;
        if bytes > size + self.disk.0.lock().free_bytes() {
            return Err(ErrorKind::StorageFull.into());
        }
        self.set_size(bytes.max(size))
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        self.assert_aligned(buffer, position);
        let content = self.content();
        let rest = content.get(position as usize..).unwrap_or_default();
        let length = rest.len().min(buffer.len());
        buffer[..length].copy_from_slice(&rest[..length]);
        self.disk.0.lock().read_bytes += length;
        Ok(length)
    }

    fn write_pieces_at(&self, pieces: &mut [IoSlice<'_>], position: u64) -> io::Result<()> {
        let mut bytes = Vec::new();
        for piece in pieces {
            self.assert_aligned(piece, position);
            bytes.extend_from_slice(piece);
        }
        let growth = (position + bytes.len() as u64).saturating_sub(self.size()?);
        let mut state = self.disk.0.lock();
        if growth > state.free_bytes() {
            return Err(ErrorKind::StorageFull.into());
        }
        state.take(Step::Write(self.inode, position as usize, bytes.into()));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let site = Location::caller();
        self.disk.0.lock().sync(vec![self.inode], site)
    }
}
