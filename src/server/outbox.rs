//! A connection's replies, in the order of their requests.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use tokio::io::AsyncWrite;

use super::Reply;
use crate::protocol::Frame;

/// How many pieces one write takes.
const PIECES_MAX: usize = 128;

#[derive(Default)]
pub struct Outbox {
    waiting: VecDeque<Reply>,
    sending: VecDeque<Frame>,
}

impl Outbox {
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
        while !self.sending.is_empty() {
            let mut pieces = [IoSlice::new(&[]); PIECES_MAX];
            let mut count = 0;
            for frame in &self.sending {
                count += frame.chunks_vectored(&mut pieces[count..]);
            }
            // `send` costs less than `writev`, and most replies are one piece.
            let written = match &pieces[..count] {
                [piece] => stream.as_mut().poll_write(cx, piece),
                pieces => stream.as_mut().poll_write_vectored(cx, pieces),
            };
            match ready!(written)? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.advance(written),
            }
        }
        match self.waiting.front() {
            None => Poll::Ready(Ok(())),
            Some(Reply::Close) => Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into())),
            Some(_) => Poll::Pending,
        }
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
                Reply::Send(_) | Reply::Nothing => {
                    if let Some(Reply::Send(frame)) = self.waiting.pop_front() {
                        self.sending.push_back(frame);
                    }
                }
            }
        }
    }

    fn advance(&mut self, mut written: usize) {
        while let Some(frame) = self.sending.front_mut() {
            if written < frame.remaining() {
                return frame.advance(written);
            }
            written -= frame.remaining();
            self.sending.pop_front();
        }
    }
}
