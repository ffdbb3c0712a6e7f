//! The bytes that a connection has received, cut into requests.
//!
//! Small requests pass through a window, which grows only while there is memory to spare. A larger
//! one is read on only once all of it has a lease, so one that has begun can always be finished.
//! Both leases are kept from one request to the next: steady traffic touches nothing shared.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Limits;
use crate::env::{Claim, Lease};
use crate::protocol::{self, LENGTH_BYTES};

/// A read asks for this much at first, and for more while the client keeps filling it.
const WINDOW_BYTES_MIN: usize = 1 << 10;
const WINDOW_BYTES_MAX: usize = 64 << 10;

/// A window of this size needs no lease.
const WINDOW_BYTES_FREE: usize = 4 << 10;

/// Larger requests have a share of their own, so that they hold up only each other.
const ORDINARY_BYTES_MAX: usize = 2 << 20;

/// A read goes only this far past a large request, as what follows has to be moved.
const LOOKAHEAD_BYTES: usize = 512;

pub struct Inbox<'a> {
    limits: &'a Limits,
    /// The largest request.
    pub request_bytes: usize,
    /// Requests are slices of it, so its memory is used again once they are dropped.
    buffer: BytesMut,
    window_bytes: usize,
    _window_lease: Option<Lease>,
    /// How far the buffer may grow, by `lease` or once `claim` is granted.
    leased_bytes: usize,
    lease: Option<Lease>,
    claim: Option<Claim>,
    /// The client has sent all that it will.
    pub ended: bool,
}

/// What a turn at reading came to.
pub enum Filled {
    Read(usize),
    /// The request that has begun now has room for the rest.
    Leased,
}

impl<'a> Inbox<'a> {
    pub fn new(limits: &'a Limits) -> Self {
        Self {
            limits,
            request_bytes: limits.request_bytes,
            buffer: BytesMut::new(),
            window_bytes: WINDOW_BYTES_MIN,
            _window_lease: None,
            leased_bytes: 0,
            lease: None,
            claim: None,
            ended: false,
        }
    }

    /// The next request, once all of it is here.
    pub fn peek(&self) -> Result<Option<&[u8]>, protocol::Error> {
        let length = self.announced()?;
        Ok(length.and_then(|length| self.buffer[LENGTH_BYTES..].get(..length)))
    }

    /// Takes the request of this length that `peek` showed.
    pub fn take(&mut self, length: usize) -> Bytes {
        self.buffer.advance(LENGTH_BYTES);
        self.buffer.split_to(length).freeze()
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    /// That of a request too large for the window, or of the last such.
    pub fn lease(&mut self) -> Option<&mut Lease> {
        self.lease.as_mut()
    }

    /// Gives back the room for large requests if `wanted` says so, unless one is in it.
    pub fn release_if(&mut self, wanted: impl FnOnce(&Lease) -> bool) {
        if self.buffer.len() <= self.window_room() && self.lease.as_ref().is_some_and(wanted) {
            self.release();
        }
    }

    /// Gives back the memory that a burst took.
    pub fn shrink(&mut self) {
        let is_in_use = self.leased_bytes > 0 && self.needed_bytes() > self.window_room();
        if self.buffer.len() <= WINDOW_BYTES_FREE && !is_in_use {
            self.release();
            self.window_bytes = WINDOW_BYTES_MIN;
            self._window_lease = None;
        }
    }

    /// Reads once, or waits for the memory to. An announcement alone takes none.
    pub fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        mut stream: Pin<&mut impl AsyncRead>,
    ) -> Poll<io::Result<Filled>> {
        if let Some(claim) = &mut self.claim {
            self.lease = Some(ready!(Pin::new(claim).poll(cx)));
            self.claim = None;
            return Poll::Ready(Ok(Filled::Leased));
        }
        let held = self.buffer.len();
        let needed = self.needed_bytes();
        let wanted = if needed > self.window_room() && needed <= self.leased_bytes {
            if !self.buffer.try_reclaim(needed - held) {
                self.move_to(self.leased_bytes);
            }
            needed - held
        } else if needed > self.window_room() && held >= self.window_bytes {
            self.claim_room(needed);
            return self.poll_fill(cx, stream);
        } else {
            if !self.buffer.try_reclaim(self.window_bytes) {
                self.buffer.reserve(self.window_bytes);
            }
            self.window_bytes
        };
        let mut room = (&mut self.buffer).limit(wanted);
        let read = ready!(pin!(stream.read_buf(&mut room)).poll(cx))?;
        self.ended = read == 0;
        if read >= self.window_bytes {
            self.widen();
        }
        Poll::Ready(Ok(Filled::Read(read)))
    }

    fn claim_room(&mut self, needed: usize) {
        self.release();
        // A little over, so that the next request of about this size fits too.
        self.leased_bytes = needed.next_multiple_of(needed.next_power_of_two() / 16);
        let share = match needed <= ORDINARY_BYTES_MAX {
            true => &self.limits.requests,
            false => &self.limits.large_requests,
        };
        self.claim = Some(share.claim(self.leased_bytes));
    }

    fn widen(&mut self) {
        let wider = self.window_bytes * 4;
        if wider > WINDOW_BYTES_MAX || self.needed_bytes() > 2 * WINDOW_BYTES_MAX {
            return;
        }
        if wider > WINDOW_BYTES_FREE {
            let Some(lease) = self.limits.windows.try_lease(2 * wider) else {
                return;
            };
            self._window_lease = Some(lease);
        }
        self.window_bytes = wider;
    }

    fn release(&mut self) {
        self.move_to(self.buffer.len());
        (self.lease, self.leased_bytes) = (None, 0);
    }

    fn move_to(&mut self, capacity: usize) {
        let old = std::mem::replace(&mut self.buffer, BytesMut::with_capacity(capacity));
        self.buffer.extend_from_slice(&old);
    }

    /// A read may come on top of most of a window.
    fn window_room(&self) -> usize {
        2 * self.window_bytes
    }

    /// The room that the next request takes.
    fn needed_bytes(&self) -> usize {
        LENGTH_BYTES + self.announced().ok().flatten().unwrap_or(0) + LOOKAHEAD_BYTES
    }

    fn announced(&self) -> Result<Option<usize>, protocol::Error> {
        let prefix = self.buffer.first_chunk();
        let length = |prefix: &[u8; 4]| protocol::frame_length(*prefix, self.request_bytes);
        prefix.map(length).transpose()
    }
}
