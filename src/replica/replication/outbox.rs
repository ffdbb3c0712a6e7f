//! The part of a [`super::Feed`] that partitions and reader threads write to.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use parking_lot::Mutex;

use super::Hub;
use super::wire::Slot;
use crate::controller::SESSION_TIMEOUT;
use crate::storage::{self, Records};
use crate::types::NodeId;

pub type Read = Result<Records, storage::Error>;

pub struct Outbox {
    pub follower: NodeId,
    /// Rises with each stream from that follower.
    pub number: u64,
    pub mail: Mutex<Mail>,
    /// When the last shipment that the follower has answered was sent. The time of the answer
    /// would not do: it may have lain in a buffer while this process was paused.
    pub heard: Mutex<Option<Instant>>,
}

#[derive(Default)]
pub struct Mail {
    /// The slots with news.
    pub slots: Vec<Slot>,
    /// `None` for a slot that has to wait for the next chore.
    pub reads: Vec<(Slot, Option<Read>)>,
    pub replaced: bool,
    pub waker: Option<Waker>,
}

impl Outbox {
    /// The stream that `follower` had before is told to end.
    pub fn open(hub: &Hub, follower: NodeId) -> Arc<Self> {
        let mut outboxes = hub.outboxes.lock();
        let old = outboxes.get(&follower);
        old.inspect(|old| old.post(|mail| mail.replaced = true));
        let new = Arc::new(Self {
            follower,
            number: old.map_or(0, |old| old.number + 1),
            mail: Mutex::default(),
            heard: Mutex::default(),
        });
        outboxes.insert(follower, new.clone());
        new
    }

    pub fn post(&self, write: impl FnOnce(&mut Mail)) {
        let mut mail = self.mail.lock();
        write(&mut mail);
        let waker = mail.waker.take();
        drop(mail);
        waker.into_iter().for_each(Waker::wake);
    }

    pub fn was_heard(&self, now: Instant) -> bool {
        (self.heard.lock()).is_some_and(|heard| now < heard + SESSION_TIMEOUT)
    }
}
