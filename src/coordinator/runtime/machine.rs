//! What the runtime asks of a state machine, and what it hands to each operation.

use std::time::Instant;

use tokio::sync::oneshot;

use crate::coordinator::fields::Malformed;
use crate::metadata::Image;
use crate::record::Marker;
use crate::types::{ProducerId, ProducerIdAndEpoch, Timestamp};

/// The state of one partition of an internal topic. It reads no clock and does no I/O.
///
/// An operation changes the state and writes the records that would bring about the same change
/// on replay. If they cannot be appended, the runtime throws the state away and replays the log.
pub trait StateMachine: Send + 'static {
    /// Applies a record from the log. A null value is a tombstone.
    fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Malformed>;

    /// Applies a record that was written in a producer's transaction, if the machine writes such.
    fn replay_pending(
        &mut self,
        _: ProducerId,
        _key: &[u8],
        _value: Option<&[u8]>,
    ) -> Result<(), Malformed> {
        Err(Malformed)
    }

    /// Applies the end of such a transaction.
    fn replay_marker(&mut self, _: &Marker) {}

    /// Runs once the whole log is replayed, before any operation.
    fn handle_loaded(&mut self, image: &Image, step: &mut Step);

    /// Runs before any operation sees `new`. Images in between may have been skipped.
    fn handle_image(&mut self, old: &Image, new: &Image, step: &mut Step);

    /// Acts on every deadline that has passed, so that the next one lies in the future.
    fn handle_timeout(&mut self, step: &mut Step);

    fn next_deadline(&self) -> Option<Instant>;
}

/// Takes the answer to a request that was parked. The runtime holds the answer back until the
/// records written beside it are committed.
#[derive(Debug)]
pub struct Reply<T>(oneshot::Sender<T>);

impl<T> Reply<T> {
    pub fn new() -> (Self, Parked<T>) {
        let (sender, parked) = oneshot::channel();
        (Self(sender), parked)
    }

    pub fn send(self, answer: T) {
        // The client may have hung up, which changes nothing: a closed connection is not a leave.
        let _ = self.0.send(answer);
    }
}

/// The other end of a [`Reply`].
pub type Parked<T> = oneshot::Receiver<T>;

/// One turn of a state machine: the time goes in and records come out.
#[derive(Debug)]
pub struct Step<'a> {
    /// For deadlines.
    pub now: Instant,
    /// For what is stored.
    pub timestamp: Timestamp,
    pub records: &'a mut Records,
}

/// Keys and values on their way to the log, in a buffer that is used again.
///
/// The first MiB of a step's records reaches the log whole or not at all. Beyond that a crash may
/// leave a prefix, so they must be written in an order in which every prefix makes sense.
#[derive(Debug, Default)]
pub struct Records {
    bytes: Vec<u8>,
    lengths: Vec<(usize, usize)>,
    /// The transaction that all of this step's records are part of.
    pub transaction: Option<ProducerIdAndEpoch>,
    /// A marker to write after them.
    pub marker: Option<Marker>,
}

impl Records {
    /// Room kept between steps: enough for ordinary commits, not for a large group.
    const SPARE_BYTES: usize = 4096;

    /// Writing no value makes a tombstone; a real value starts with its version.
    pub fn push(&mut self, key: impl FnOnce(&mut Vec<u8>), value: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        key(&mut self.bytes);
        let middle = self.bytes.len();
        value(&mut self.bytes);
        self.lengths
            .push((middle - start, self.bytes.len() - middle));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let mut rest = self.bytes.as_slice();
        self.lengths.iter().map(move |&(key_bytes, value_bytes)| {
            let (record, later) = rest.split_at(key_bytes + value_bytes);
            rest = later;
            let (key, value) = record.split_at(key_bytes);
            (key, (value_bytes > 0).then_some(value))
        })
    }

    pub(super) fn clear(&mut self) {
        if self.bytes.capacity() > Self::SPARE_BYTES {
            *self = Self::default();
        }
        self.bytes.clear();
        self.lengths.clear();
        (self.transaction, self.marker) = (None, None);
    }
}
