//! An encrypted connection that makes about as many system calls as a plain one.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio_rustls::TlsStream;

/// The most that one write encrypts.
pub const SEALED_BYTES_MAX: usize = 256 << 10;

/// Below the size for which the allocator maps fresh pages.
const AHEAD_BYTES_MAX: usize = 120 << 10;

/// A record is decrypted whole, so a read must be able to finish the last one that it needs.
const RECORD_BYTES_MAX: usize = (16 << 10) + 256;

/// A write is reported only once its ciphertext is in the socket, so there is never anything to
/// flush, and what a slow peer holds up is still counted by the writer. One that is pending must
/// be repeated with the same bytes.
pub struct Stream<S> {
    tls: TlsStream<ReadAhead<S>>,
    /// Taken by a write that is still pending.
    sealed_bytes: usize,
}

/// rustls reads 4 KiB at a time. This fetches at once all that its own reader has room for.
pub struct ReadAhead<S> {
    socket: S,
    wanted_bytes: usize,
    /// Takes no memory while the socket has nothing.
    buffer: BytesMut,
}

impl<S> Stream<S> {
    pub(super) fn new(tls: TlsStream<ReadAhead<S>>) -> Self {
        let sealed_bytes = 0;
        Self { tls, sealed_bytes }
    }

    /// The other end's, which the handshake has verified.
    pub(super) fn certificate(&self) -> Option<&[u8]> {
        Some(self.tls.get_ref().1.peer_certificates()?.first()?)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Stream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        room: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.tls.get_mut().0.wanted_bytes = room.remaining();
        match ready!(Pin::new(&mut self.tls).poll_read(cx, room)) {
            // Many clients just hang up. A message has a length, so one that is cut short shows.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            read => Poll::Ready(read),
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Stream<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.sealed_bytes == 0 {
            self.sealed_bytes = ready!(Pin::new(&mut self.tls).poll_write_vectored(cx, pieces))?;
        }
        ready!(Pin::new(&mut self.tls).poll_flush(cx))?;
        Poll::Ready(Ok(std::mem::take(&mut self.sealed_bytes)))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tls).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tls).poll_shutdown(cx)
    }
}

impl<S> ReadAhead<S> {
    pub(super) fn new(socket: S) -> Self {
        Self {
            socket,
            wanted_bytes: 0,
            buffer: BytesMut::new(),
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for ReadAhead<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        room: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let buffer = &mut this.buffer;
        if buffer.is_empty() {
            if this.wanted_bytes <= room.remaining() {
                return Pin::new(&mut this.socket).poll_read(cx, room);
            }
            let capacity = (this.wanted_bytes + RECORD_BYTES_MAX).min(AHEAD_BYTES_MAX);
            let mut fetched = BytesMut::with_capacity(capacity);
            ready!(pin!(this.socket.read_buf(&mut fetched)).poll(cx))?;
            *buffer = fetched;
        }
        let length = room.remaining().min(buffer.len());
        room.put_slice(&buffer[..length]);
        match length == buffer.len() {
            true => *buffer = BytesMut::new(),
            false => buffer.advance(length),
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for ReadAhead<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match pieces {
            // `send` costs less than `writev`.
            [piece] => self.poll_write(cx, piece),
            _ => Pin::new(&mut self.socket).poll_write_vectored(cx, pieces),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
