//! gzip, with its usual header and trailer.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::{Failure, Output};

pub fn unpack(packed: &[u8], output: &mut Output<'_>) -> Result<(), Failure> {
    let mut decoder = MultiGzDecoder::new(packed);
    let mut read = |into: &mut [u8]| decoder.read(into).map_err(|_| Failure::Malformed);
    loop {
        if output.room().is_empty() {
            // Output that fills the room exactly must not count as needing more.
            let mut next = [0];
            if read(&mut next)? == 0 {
                return Ok(());
            }
            output.claim(1)?.copy_from_slice(&next);
            continue;
        }
        match read(output.room())? {
            0 => return Ok(()),
            bytes => output.advance(bytes),
        }
    }
}

pub fn pack(records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = GzEncoder::new(out, Compression::default());
    encoder.write_all(records)?;
    encoder.try_finish()
}
