//! A connection's replies, in the order of their requests.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use bytes::Buf;
use tokio::io::AsyncWrite;

use super::Reply;
use crate::env::{Lease, Share};
use crate::protocol::Frame;

/// How many pieces one write takes.
const PIECES_MAX: usize = 128;

/// After writes of this much, other connections get a turn. Sending a whole fetch of old records
/// would hold up their replies for milliseconds.
const TURN_BYTES: usize = 512 << 10;

/// This much may wait for a client without a lease.
const UNSENT_BYTES_FREE: usize = 8 << 10;

pub struct Outbox<'a> {
    waiting: VecDeque<Reply>,
    sending: VecDeque<Frame>,
    share: &'a Share,
    /// Taken only when a reply has to wait, so one that leaves at once is never counted.
    lease: Option<Lease>,
    /// Since the connection last took the count.
    pub sent_bytes: usize,
}

impl<'a> Outbox<'a> {
    pub fn new(share: &'a Share) -> Self {
        Self {
            waiting: VecDeque::new(),
            sending: VecDeque::new(),
            share,
            lease: None,
            sent_bytes: 0,
        }
    }

    /// Whether the last flush left part of a reply unsent.
    pub fn is_blocked(&self) -> bool {
        !self.sending.is_empty()
    }

    pub fn lease(&mut self) -> Option<&mut Lease> {
        self.lease.as_mut()
    }

    /// Makes what is unsent keep no more memory alive than it is counted for.
    pub fn unpin(&mut self) {
        self.sending.iter_mut().for_each(Frame::unpin);
    }

    pub fn push(&mut self, reply: Reply) {
        if !matches!(reply, Reply::Nothing) {
            self.waiting.push_back(reply);
        }
    }

    pub fn len(&self) -> usize {
        self.waiting.len() + self.sending.len()
    }

    /// Sends the replies that are ready, several to a write. It is ready itself when none is left,
    /// or with an error when one says to close.
    pub fn poll_flush(
        &mut self,
        cx: &mut Context<'_>,
        mut stream: Pin<&mut impl AsyncWrite>,
    ) -> Poll<io::Result<()>> {
        self.collect(cx);
        // TLS takes less than a turn in one write.
        let mut turn_bytes = 0;
        while !self.sending.is_empty() {
            let written = self.poll_write(cx, stream.as_mut());
            match written? {
                Poll::Ready(0) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                Poll::Ready(written) => {
                    self.advance(written);
                    turn_bytes += written;
                    // Without room to count what is left, it is better sent than held.
                    let is_long = turn_bytes >= TURN_BYTES && !self.sending.is_empty();
                    if is_long && self.count_unsent().is_ok() {
                        // Polled once, this wakes us after the sockets have been looked at.
                        let _ = pin!(tokio::task::yield_now()).poll(cx);
                        return Poll::Pending;
                    }
                }
                Poll::Pending => {
                    self.count_unsent()?;
                    return Poll::Pending;
                }
            }
        }
        self.lease = None;
        match self.waiting.front() {
            None => Poll::Ready(Ok(())),
            Some(Reply::Close) => Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into())),
            Some(_) => Poll::Pending,
        }
    }

    /// Writes from the first unsent byte, and no further than the piece that fills a turn.
    fn poll_write(
        &self,
        cx: &mut Context<'_>,
        stream: Pin<&mut impl AsyncWrite>,
    ) -> Poll<io::Result<usize>> {
        let first = &self.sending[0];
        let is_alone = self.sending.len() == 1 && first.chunk().len() == first.remaining();
        // `send` costs less than `writev`, and most replies are one piece.
        if is_alone {
            return stream.poll_write(cx, first.chunk());
        }
        let mut pieces = [IoSlice::new(&[]); PIECES_MAX];
        let mut count = 0;
        for frame in &self.sending {
            count += frame.chunks_vectored(&mut pieces[count..]);
        }
        let mut bytes = 0;
        let fills_turn = |piece: &IoSlice<'_>| {
            bytes += piece.len();
            bytes >= TURN_BYTES
        };
        let count = (pieces[..count].iter().position(fills_turn)).map_or(count, |last| last + 1);
        stream.poll_write_vectored(cx, &pieces[..count])
    }

    /// Only the first reply that waits is polled: the later ones could not leave before it.
    fn collect(&mut self, cx: &mut Context<'_>) {
        while let Some(first) = self.waiting.front_mut() {
            match first {
                Reply::Later(later) => match later.as_mut().poll(cx) {
                    Poll::Ready(reply) => *first = reply,
                    Poll::Pending => return,
                },
                Reply::Close => return,
                Reply::Last(_) => {
                    if let Reply::Last(frame) = std::mem::replace(first, Reply::Close) {
                        self.sending.push_back(frame);
                    }
                }
                Reply::Send(_) | Reply::Nothing => {
                    if let Some(Reply::Send(frame)) = self.waiting.pop_front() {
                        self.sending.push_back(frame);
                    }
                }
            }
        }
    }

    fn count_unsent(&mut self) -> io::Result<()> {
        let unsent: usize = self.sending.iter().map(Frame::remaining).sum();
        if unsent > self.lease.as_ref().map_or(UNSENT_BYTES_FREE, Lease::amount) {
            let reason = "too much of the node's memory is held by unread replies";
            let refused = || io::Error::new(io::ErrorKind::OutOfMemory, reason);
            self.lease = None;
            self.lease = Some(self.share.overdraw(unsent).ok_or_else(refused)?);
        }
        Ok(())
    }

    fn advance(&mut self, mut written: usize) {
        self.sent_bytes += written;
        while let Some(frame) = self.sending.front_mut() {
            if written < frame.remaining() {
                return frame.advance(written);
            }
            written -= frame.remaining();
            self.sending.pop_front();
        }
    }
}
