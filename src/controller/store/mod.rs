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

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender};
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

use crate::env::{self, Disk, Fault};
use crate::types::NodeId;

/// How much of the file is kept written ahead of the log, for when the disk is full.
pub const RESERVE_BYTES: u64 = 1 << 20;

/// A handle to the store. Writes become durable in the order in which they were made.
#[derive(Clone)]
pub struct Store {
    contents: Arc<Mutex<Contents>>,
    jobs: Sender<Job>,
    room_bytes: Arc<AtomicU64>,
}

/// The thread that writes the file.
pub struct Writer {
    jobs: Sender<Job>,
    thread: JoinHandle<()>,
}

type Done = Box<dyn FnOnce() + Send>;

enum Job {
    Append(Vec<Change>, Done),
    /// Answers whether there was room.
    Rewrite(Box<Contents>, oneshot::Sender<bool>),
    Stop,
}

impl Store {
    /// Recovers the store, or creates one that belongs to `node`. Waits for the disk.
    pub fn open(disk: Arc<dyn Disk>, node: NodeId) -> Result<(Self, Writer), OpenError> {
        let directory = Uuid::new_v4();
        let fresh = Identity { node, directory };
        let (mut file, contents) = LogFile::open(disk, fresh, fastrand::u64(..), RESERVE_BYTES)?;
        let (jobs, queue) = crossbeam_channel::unbounded();
        let room_bytes = Arc::new(AtomicU64::new(file.refill()?));
        let store = Self {
            contents: Arc::new(Mutex::new(contents)),
            jobs: jobs.clone(),
            room_bytes: room_bytes.clone(),
        };
        let thread = thread::Builder::new().name("klamm-metadata".into());
        let thread = thread.spawn(move || {
            if let Err(error) = write(file, &queue, &room_bytes) {
                env::halt(&format_args!("cannot write {}: {error}", file::PATH));
            }
        })?;
        Ok((store, Writer { jobs, thread }))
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
        let (done, written) = oneshot::channel();
        {
            let mut contents = self.contents.lock();
            if (contents.snapshot.as_ref()).is_none_or(|kept| kept.last <= snapshot.last) {
                contents.snapshot = Some(snapshot);
            }
            let job = Job::Rewrite(Box::new(contents.clone()), done);
            self.send(contents, job)?;
        }
        written.await.map_err(|_| stopped())
    }

    /// How many bytes the log can take even if the disk is full.
    pub async fn room_bytes(&self) -> io::Result<u64> {
        if self.room_bytes.load(Ordering::Relaxed) < RESERVE_BYTES {
            // The disk was full at the last write. Have the writer see whether it still is.
            self.write_and_wait(Vec::new()).await?;
        }
        Ok(self.room_bytes.load(Ordering::Relaxed))
    }

    /// Takes the lock along, so that jobs queue in the order in which they changed the contents.
    fn send(&self, _contents: MutexGuard<'_, Contents>, job: Job) -> io::Result<()> {
        self.jobs.send(job).map_err(|_| stopped())
    }
}

impl Writer {
    /// Finishes the writes made so far, and joins the thread.
    pub async fn stop(self) {
        let _ = self.jobs.send(Job::Stop);
        let joined = tokio::task::spawn_blocking(|| self.thread.join()).await;
        assert!(matches!(joined, Ok(Ok(()))), "the metadata writer panicked");
    }
}

/// Appends that wait together become one round.
fn write(mut file: LogFile, queue: &Receiver<Job>, room_bytes: &AtomicU64) -> Result<(), Fault> {
    while let Ok(first) = queue.recv() {
        let (mut round, mut waiting) = (Vec::new(), Vec::new());
        let mut next = Some(first);
        while let Some(Job::Append(changes, done)) = next {
            round.extend(changes);
            waiting.push(done);
            next = queue.try_recv().ok();
        }
        file.append(&round)?;
        room_bytes.store(file.refill()?, Ordering::Relaxed);
        waiting.into_iter().for_each(|done| done());

        match next {
            Some(Job::Rewrite(contents, done)) => {
                let _ = done.send(file.rewrite(*contents, fastrand::u64(..))?);
            }
            Some(Job::Stop) => break,
            _ => {}
        }
    }
    Ok(())
}

fn stopped() -> io::Error {
    io::Error::new(ErrorKind::BrokenPipe, "the metadata store has stopped")
}
