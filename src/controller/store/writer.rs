//! The thread that writes the store's file. On a full disk it waits for room: the node falls behind
//! with the metadata, and acknowledges nothing that it has not stored.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use tokio::sync::oneshot;

use super::{Change, Contents, LogFile, PATH, RESERVE_BYTES};
use crate::env::{self, Fault};

/// The wait before a write that found no room is tried again.
const RETRY_DELAY: Duration = Duration::from_millis(250);

pub struct Writer {
    pub(super) jobs: Sender<Job>,
    pub(super) room: Arc<Room>,
    thread: JoinHandle<()>,
}

pub(super) enum Job {
    Append(Vec<Change>, Box<dyn FnOnce() + Send>),
    Rewrite {
        contents: Box<Contents>,
        waits_for_room: bool,
        /// Hears whether there was room.
        done: oneshot::Sender<bool>,
    },
    Stop,
}

#[derive(Default)]
pub(super) struct Room {
    /// What the log can take without the file growing. Zero while a write waits.
    pub bytes: AtomicU64,
    /// The node has offered to give up leading since its disk filled.
    pub relieved: AtomicBool,
    pub closing: AtomicBool,
}

impl Writer {
    pub(super) fn start(mut file: LogFile) -> io::Result<Self> {
        let (jobs, queue) = crossbeam_channel::unbounded();
        let room = Arc::new(Room::default());
        room.refill(&mut file)?;
        let shared = room.clone();
        let thread = thread::Builder::new().name("klamm-metadata".into());
        let thread = thread.spawn(move || match write(file, &queue, &shared) {
            Err(fault) if !fault.is_out_of_space() => {
                env::halt(&format_args!("cannot write {PATH}: {fault}"))
            }
            _ => {}
        })?;
        Ok(Self { jobs, room, thread })
    }

    /// Finishes the writes made so far, as far as the disk has room, and joins the thread.
    pub async fn stop(self) {
        self.room.closing.store(true, Relaxed);
        let _ = self.jobs.send(Job::Stop);
        let joined = tokio::task::spawn_blocking(|| self.thread.join()).await;
        assert!(matches!(joined, Ok(Ok(()))), "the metadata writer panicked");
    }
}

impl Room {
    fn refill(&self, file: &mut LogFile) -> io::Result<()> {
        let bytes = file.refill()?;
        self.bytes.store(bytes, Relaxed);
        self.relieved.fetch_and(bytes < RESERVE_BYTES, Relaxed);
        Ok(())
    }

    /// Repeats `write` for as long as it finds no room, unless the store is closing.
    fn wait_for(&self, mut write: impl FnMut() -> Result<(), Fault>) -> Result<(), Fault> {
        let is_held_up = |outcome: &Result<(), Fault>| {
            outcome.as_ref().is_err_and(Fault::is_out_of_space) && !self.closing.load(Relaxed)
        };
        let mut outcome = write();
        if is_held_up(&outcome) {
            self.bytes.store(0, Relaxed);
            tracing::error!("the disk has no room for {PATH}: changes to the metadata wait");
            while is_held_up(&outcome) {
                thread::sleep(RETRY_DELAY);
                outcome = write();
            }
            if outcome.is_ok() {
                tracing::info!("the disk has room for {PATH} again");
            }
        }
        outcome
    }
}

/// Appends that wait together become one round.
fn write(mut file: LogFile, queue: &Receiver<Job>, room: &Room) -> Result<(), Fault> {
    while let Ok(first) = queue.recv() {
        let (mut round, mut waiting) = (Vec::new(), Vec::new());
        let mut next = Some(first);
        while let Some(Job::Append(changes, done)) = next {
            round.extend(changes);
            waiting.push(done);
            next = queue.try_recv().ok();
        }
        room.wait_for(|| file.append(&round))?;
        room.refill(&mut file)?;
        waiting.into_iter().for_each(|done| done());

        match next {
            Some(Job::Rewrite {
                contents,
                waits_for_room,
                done,
            }) => {
                let mut written = false;
                room.wait_for(|| {
                    written = file.rewrite((*contents).clone(), fastrand::u64(..))?;
                    match waits_for_room && !written {
                        true => Err(Fault::Write(io::ErrorKind::StorageFull.into())),
                        false => Ok(()),
                    }
                })?;
                room.refill(&mut file)?;
                let _ = done.send(written);
            }
            Some(Job::Stop) => break,
            _ => {}
        }
    }
    Ok(())
}
