//! The Raft log, vote and snapshot: all in memory, and in one file that a thread of its own writes.
//!
//! A snapshot starts the file afresh, which is what bounds it. Purging therefore only frees memory:
//! a restart finds the entries after the last snapshot that was written, and no others.

mod contents;
mod file;
mod format;
mod inspect;
mod rescue;
#[cfg(test)]
mod tests;
mod writer;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::Sender;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use uuid::Uuid;

pub use contents::{Change, Contents, Entry, Identity, LogId, Members, Payload, RaftId};
pub use contents::{Snapshot, Vote};
pub use file::LogFile;
pub use file::OpenError;
pub use file::PATH;
pub use inspect::{lost_metadata, stored_metadata};
pub use rescue::Survivor;
pub use writer::Writer;

use self::writer::{Job, Room};
use crate::env::{Disk, Fault};
use crate::types::NodeId;

/// How much of the file is kept written ahead of the log, for when the disk is full.
pub const RESERVE_BYTES: u64 = 1 << 20;

/// A handle to the store. Writes become durable in the order in which they were made.
#[derive(Clone)]
pub struct Store {
    contents: Arc<Mutex<Contents>>,
    jobs: Sender<Job>,
    room: Arc<Room>,
}

impl Store {
    /// Recovers the store, or creates one that belongs to `node`. Waits for the disk.
    pub fn open(disk: Arc<dyn Disk>, node: NodeId) -> Result<(Self, Writer), OpenError> {
        let directory = Uuid::new_v4();
        let fresh = Identity { node, directory };
        let (mut file, mut contents) =
            LogFile::open(disk, fresh, fastrand::u64(..), RESERVE_BYTES)?;
        // A start under the wrong id that got nowhere binds the directory to nothing.
        if contents.identity.node != node && contents == Contents::new(contents.identity) {
            let rewritten = file.rewrite(Contents::new(fresh), fastrand::u64(..));
            if rewritten.map_err(Fault::or_halt)? {
                contents.identity = fresh;
            }
        }
        let writer = Writer::start(file)?;
        let store = Self {
            contents: Arc::new(Mutex::new(contents)),
            jobs: writer.jobs.clone(),
            room: writer.room.clone(),
        };
        Ok((store, writer))
    }

    /// Includes writes that are not durable yet.
    pub fn read<T>(&self, read: impl FnOnce(&Contents) -> T) -> T {
        read(&self.contents.lock())
    }

    /// Makes `changes` visible at once, and calls `done` when they are durable.
    pub fn write(
        &self,
        changes: Vec<Change>,
        done: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let mut contents = self.contents.lock();
        for change in &changes {
            contents.apply(change.clone());
        }
        self.send(contents, Job::Append(changes, Box::new(done)))
    }

    pub async fn write_and_wait(&self, changes: Vec<Change>) -> io::Result<()> {
        let (done, durable) = oneshot::channel();
        self.write(changes, || done.send(()).unwrap_or_default())?;
        durable.await.map_err(|_| stopped())
    }

    pub fn purge(&self, upto: LogId) {
        self.contents.lock().purge(upto);
    }

    /// Keeps `snapshot` unless a later one is there. Returns whether it is durable; if the disk had
    /// no room, the file still holds the snapshot before it and every entry since.
    pub async fn save_snapshot(&self, snapshot: Snapshot) -> io::Result<bool> {
        self.rewrite(snapshot, false).await
    }

    /// The same for a leader's snapshot. It stands for entries that the file never held, so it and
    /// every later write wait until there is room.
    pub async fn install_snapshot(&self, snapshot: Snapshot) -> io::Result<()> {
        self.rewrite(snapshot, true).await.map(drop)
    }

    async fn rewrite(&self, snapshot: Snapshot, waits_for_room: bool) -> io::Result<bool> {
        let (done, written) = oneshot::channel();
        {
            let mut contents = self.contents.lock();
            if (contents.snapshot.as_ref()).is_none_or(|kept| kept.last <= snapshot.last) {
                contents.snapshot = Some(snapshot);
            }
            let job = Job::Rewrite {
                contents: Box::new(contents.clone()),
                waits_for_room,
                done,
            };
            self.send(contents, job)?;
        }
        written.await.map_err(|_| stopped())
    }

    /// How many bytes the log can take even if the disk is full.
    pub async fn room_bytes(&self) -> io::Result<u64> {
        if self.room.bytes.load(Relaxed) < RESERVE_BYTES {
            // The disk was full at the last write. Have the writer see whether it still is.
            self.write_and_wait(Vec::new()).await?;
        }
        Ok(self.room.bytes.load(Relaxed))
    }

    /// Whether another node had better lead, since this one's disk is full. Each time that it fills
    /// this says so once, or full nodes would spend their reserves on elections, until none is left.
    pub fn wants_relief(&self) -> bool {
        match self.room.bytes.load(Relaxed) {
            0 => true,
            bytes => bytes < RESERVE_BYTES && !self.room.relieved.swap(true, Relaxed),
        }
    }

    /// From now on a write that finds no room ends the store, so that nothing holds up a stop.
    pub fn give_up_waiting(&self) {
        self.room.closing.store(true, Relaxed);
    }

    /// Takes the lock along, so that jobs queue in the order in which they changed the contents.
    fn send(&self, _contents: MutexGuard<'_, Contents>, job: Job) -> io::Result<()> {
        self.jobs.send(job).map_err(|_| stopped())
    }
}

fn stopped() -> io::Error {
    io::Error::new(ErrorKind::BrokenPipe, "the metadata store has stopped")
}
