//! A connection as a sequence of frames, each after its length in four big-endian bytes.

use std::io::{self, ErrorKind, IoSlice};

use bytes::{Buf, Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio_rustls::TlsStream;

pub const FRAME_BYTES_MAX: usize = 256 << 20;

const LENGTH_BYTES: usize = 4;

/// The least and the most room that is made for bytes that have yet to come.
const ROOM_BYTES_MIN: usize = 4 << 10;
const ROOM_BYTES_MAX: usize = 16 << 20;

pub(super) type Tls = TlsStream<BufReader<TcpStream>>;

pub struct Stream {
    pub reader: FrameReader,
    pub writer: FrameWriter,
}

pub struct FrameReader {
    tls: ReadHalf<Tls>,
    buffer: BytesMut,
}

pub struct FrameWriter(WriteHalf<Tls>);

pub(super) fn split(tls: Tls) -> (FrameReader, FrameWriter) {
    let (tls, writing) = tokio::io::split(tls);
    let buffer = BytesMut::new();
    (FrameReader { tls, buffer }, FrameWriter(writing))
}

impl FrameReader {
    /// The next frame. Dropping the future loses nothing.
    pub async fn read(&mut self) -> io::Result<Bytes> {
        loop {
            let length = self.buffer.first_chunk().copied().map(u32::from_be_bytes);
            let whole = LENGTH_BYTES + checked(length.unwrap_or(0) as usize)?;
            if self.buffer.len() >= whole {
                let mut frame = self.buffer.split_to(whole).freeze();
                frame.advance(LENGTH_BYTES);
                return Ok(frame);
            }
            let room = match length {
                Some(_) => (whole - self.buffer.len()).min(ROOM_BYTES_MAX),
                None => ROOM_BYTES_MIN,
            };
            self.buffer.reserve(room);
            if self.tls.read_buf(&mut self.buffer).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

impl FrameWriter {
    /// Sends `parts` as one frame. After an error, or if the future is dropped, the stream is of no
    /// more use.
    pub async fn write(&mut self, parts: &[Bytes]) -> io::Result<()> {
        let length = checked(parts.iter().map(Bytes::len).sum())?;
        let length = (length as u32).to_be_bytes();
        let parts = parts.iter().map(|part| IoSlice::new(part));
        let mut slices: Vec<_> = [IoSlice::new(&length)].into_iter().chain(parts).collect();
        let mut unsent = &mut slices[..];
        while !unsent.is_empty() {
            match self.0.write_vectored(unsent).await? {
                0 => return Err(ErrorKind::WriteZero.into()),
                sent => IoSlice::advance_slices(&mut unsent, sent),
            }
        }
        self.0.flush().await
    }
}

fn checked(length: usize) -> io::Result<usize> {
    if length > FRAME_BYTES_MAX {
        let reason = format!("a frame has {length} bytes, and the limit is {FRAME_BYTES_MAX}");
        return Err(io::Error::new(ErrorKind::InvalidData, reason));
    }
    Ok(length)
}

pub fn encode(value: &impl Serialize) -> Bytes {
    let bytes = postcard::to_stdvec(value).expect("messages can be serialised");
    bytes.into()
}

/// The value at the start of `frame`, and what follows it.
pub fn decode<T: DeserializeOwned>(frame: &Bytes) -> io::Result<(T, Bytes)> {
    let (value, rest) = postcard::take_from_bytes(frame).map_err(io::Error::other)?;
    Ok((value, frame.slice(frame.len() - rest.len()..)))
}
