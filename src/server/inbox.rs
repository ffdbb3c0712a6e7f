//! The bytes that a connection has received, cut into requests.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::protocol::{self, LENGTH_BYTES};

/// A read asks for this much at first, and for more while the client keeps filling it.
const WINDOW_BYTES_MIN: usize = 1 << 10;
const WINDOW_BYTES_MAX: usize = 64 << 10;

/// A read goes only this far past a large request, as what follows has to be moved.
const LOOKAHEAD_BYTES: usize = 512;

pub struct Inbox {
    /// Requests are slices of it, so its memory is used again once they are dropped.
    buffer: BytesMut,
    window_bytes: usize,
    request_bytes_max: usize,
    /// The client has sent all that it will.
    pub ended: bool,
}

impl Inbox {
    pub fn new(request_bytes_max: usize) -> Self {
        Self {
            buffer: BytesMut::new(),
            window_bytes: WINDOW_BYTES_MIN,
            request_bytes_max,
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

    /// Gives back the memory that a burst took.
    pub fn shrink(&mut self) {
        self.buffer = BytesMut::from(&self.buffer[..]);
        self.window_bytes = WINDOW_BYTES_MIN;
    }

    /// Reads once. Memory grows with what arrives, never with what is announced.
    pub fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        mut stream: Pin<&mut impl AsyncRead>,
    ) -> Poll<io::Result<()>> {
        let held = self.buffer.len();
        let announced = self.announced().ok().flatten().unwrap_or(0);
        let missing = (LENGTH_BYTES + announced).saturating_sub(held);
        let wanted = self.window_bytes.max(missing + LOOKAHEAD_BYTES);
        if !self.buffer.try_reclaim(wanted) && self.buffer.capacity() - held < self.window_bytes {
            self.buffer.reserve(wanted.min(held.max(self.window_bytes)));
        }
        let mut room = (&mut self.buffer).limit(wanted);
        let read = ready!(pin!(stream.read_buf(&mut room)).poll(cx))?;
        self.ended = read == 0;
        if read >= self.window_bytes {
            self.window_bytes = WINDOW_BYTES_MAX.min(self.window_bytes * 4);
        }
        Poll::Ready(Ok(()))
    }

    fn announced(&self) -> Result<Option<usize>, protocol::Error> {
        let prefix = self.buffer.first_chunk();
        let length = |prefix: &[u8; 4]| protocol::frame_length(*prefix, self.request_bytes_max);
        prefix.map(length).transpose()
    }
}
