//! Standard input, as blocks of whole lines.

use std::io::{self, Read};
use std::{iter, mem, thread};

use anyhow::{Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr, memrchr};
use tokio::sync::mpsc;

const READ_BYTES: usize = 256 << 10;
/// A broker takes no request above 100 MiB unless it is told to.
const LINE_BYTES_MAX: usize = 100 << 20;

/// Reads on a thread of its own, since a read of a terminal or a pipe cannot be cancelled.
pub fn stdin_blocks() -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::channel(2);
    thread::spawn(move || {
        let mut blocks = Blocks::new(io::stdin().lock(), LINE_BYTES_MAX);
        blocks.try_for_each(|block| sender.blocking_send(block))
    });
    receiver
}

/// The input's first block, without the byte-order mark that an editor may have put there.
pub fn unmarked(block: &[u8]) -> Result<&[u8]> {
    let Some((encoding, length)) = Encoding::for_bom(block) else {
        return Ok(block);
    };
    ensure!(
        encoding == UTF_8,
        "the input starts as UTF-16 does; convert it with `iconv -f UTF-16 -t UTF-8`, or give \
         binary records as base64 with --from-json"
    );
    Ok(&block[length..])
}

/// The lines of a block, without their LF or CRLF.
pub fn lines(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = block;
    iter::from_fn(move || {
        let length = memchr(b'\n', rest).map_or(rest.len(), |at| at + 1);
        let line = rest.split_off(..length).filter(|line| !line.is_empty())?;
        Some((line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"))).unwrap_or(line))
    })
}

/// Yields lines as soon as they are complete, and an unfinished last one at the end.
struct Blocks<R> {
    /// Absent after its end: a terminal would wait for a second Ctrl-D.
    reader: Option<R>,
    buffer: Vec<u8>,
    unfinished: Vec<u8>,
    line_bytes_max: usize,
}

impl<R> Blocks<R> {
    fn new(reader: R, line_bytes_max: usize) -> Self {
        Self {
            reader: Some(reader),
            buffer: vec![0; READ_BYTES],
            unfinished: Vec::new(),
            line_bytes_max,
        }
    }
}

impl<R: Read> Iterator for Blocks<R> {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut reader = self.reader.take()?;
        let mut block = mem::take(&mut self.unfinished);
        while block.len() <= self.line_bytes_max {
            let read = match reader.read(&mut self.buffer) {
                Ok(0) => return (!block.is_empty()).then_some(Ok(block)),
                Ok(count) => &self.buffer[..count],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Some(Err(error)),
            };
            block.extend_from_slice(read);
            if let Some(last) = memrchr(b'\n', read) {
                self.unfinished = block.split_off(block.len() - read.len() + last + 1);
                self.reader = Some(reader);
                return Some(Ok(block));
            }
        }
        let reason = format!("it is longer than {} bytes", self.line_bytes_max);
        Some(Err(io::Error::other(reason)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_wherever_a_read_ends() {
        let input = b"one\r\n\nt\rwo\n\r\nlast\r";
        for cut in 0..input.len() {
            let blocks = Blocks::new(input[..cut].chain(&input[cut..]), 100);
            let blocks: Vec<_> = blocks.map(Result::unwrap).collect();
            let found: Vec<_> = blocks.iter().flat_map(|block| lines(block)).collect();
            assert_eq!(found, [&b"one"[..], b"", b"t\rwo", b"", b"last\r"], "{cut}");
        }
    }

    #[test]
    fn an_endless_line_is_an_error() {
        let mut blocks = Blocks::new(io::repeat(b'x'), 100);
        assert!(blocks.next().unwrap().is_err());
        assert!(blocks.next().is_none());
    }
}
