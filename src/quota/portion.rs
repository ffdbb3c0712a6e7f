//! What one fetch may take, and what it is charged.
//!
//! Kafka reads a whole fetch and throws it away if that is over the quota. Here it is cut to size
//! and sent, so a throttled consumer gets a steady trickle.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{Account, Flow};
use crate::env::monotonic;
use crate::record::{self, HEADER_BYTES, Header, MESSAGE_BYTES, Weight};
use crate::storage::Records;
use crate::types::Offset;

/// After weighing batches for this long, other connections get a turn.
const TURN_TIME: Duration = Duration::from_millis(2);

pub struct Portion<'a> {
    account: &'a Account,
    bytes_max: Option<u64>,
    messages_max: Option<u64>,
    bytes: u64,
    weight: Weight,
    turn_started: Option<Instant>,
}

impl<'a> Portion<'a> {
    pub(super) fn new(account: &'a Account, bytes: Option<u64>, messages: Option<u64>) -> Self {
        Self {
            account,
            bytes_max: bytes,
            messages_max: messages,
            bytes: 0,
            weight: Weight::default(),
            turn_started: None,
        }
    }

    /// The most that is worth reading.
    pub fn bytes_max(&self) -> u64 {
        let messages = self.messages_max.unwrap_or(u64::MAX);
        (messages.saturating_mul(MESSAGE_BYTES as u64)).min(self.bytes_max.unwrap_or(u64::MAX))
    }

    /// Counts one partition's records, and drops the batches that begin after the portion's end.
    pub async fn take(&mut self, records: &mut Records) {
        if let Some(messages_max) = self.messages_max
            && let Some((kept, next)) = self.weigh(&records.pieces, messages_max).await
        {
            records.next = next;
            truncate(records, kept);
        }
        self.bytes += records.bytes;
    }

    /// Counts batches that must all be sent, since a share group's member has acquired them.
    pub async fn take_all(&mut self, pieces: &[Bytes]) {
        if self.messages_max.is_some() {
            self.weigh(pieces, u64::MAX).await;
        }
        self.bytes += pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
    }

    /// If `messages_max` stops it, returns the bytes that it has weighed and the offset after them.
    async fn weigh(&mut self, pieces: &[Bytes], messages_max: u64) -> Option<(u64, Offset)> {
        let (mut rest, mut kept) = (Pieces::of(pieces), 0);
        while !rest.first.is_empty() {
            let head = rest.peek(HEADER_BYTES);
            let header = Header::parse(&head).expect("a log holds whole batches");
            if self.weight.messages >= messages_max {
                return Some((kept, header.base_offset()));
            }
            let size = header.size();
            self.weight += record::weigh(&rest.peek(size));
            rest.skip(size);
            kept += size as u64;
            if monotonic() - *self.turn_started.get_or_insert_with(monotonic) > TURN_TIME {
                tokio::task::yield_now().await;
                self.turn_started = None;
            }
        }
        None
    }

    pub fn charge(self) {
        // A consumer that has caught up should not wait behind those that have not.
        if self.bytes > 0 {
            self.account.charge(Flow::Consume, self.bytes, self.weight);
        }
    }
}

fn truncate(records: &mut Records, bytes: u64) {
    records.bytes = bytes;
    let mut left = bytes as usize;
    records.pieces.retain_mut(|piece| {
        piece.truncate(left);
        left -= piece.len();
        !piece.is_empty()
    });
}

/// Bytes that lie in several pieces, read from the front.
struct Pieces<'a> {
    first: &'a [u8],
    later: &'a [Bytes],
}

impl<'a> Pieces<'a> {
    fn of(later: &'a [Bytes]) -> Self {
        let mut pieces = Self { first: &[], later };
        pieces.skip(0);
        pieces
    }

    /// Copies only what straddles pieces.
    fn peek(&self, length: usize) -> Cow<'a, [u8]> {
        if let Some(bytes) = self.first.get(..length) {
            return bytes.into();
        }
        let mut joined = Vec::with_capacity(length);
        joined.extend_from_slice(self.first);
        for piece in self.later {
            joined.extend_from_slice(&piece[..piece.len().min(length - joined.len())]);
            if joined.len() == length {
                break;
            }
        }
        joined.into()
    }

    fn skip(&mut self, mut length: usize) {
        while length >= self.first.len()
            && let Some(next) = self.later.split_off_first()
        {
            length -= self.first.len();
            self.first = next;
        }
        self.first = &self.first[length..];
    }
}
