//! Compressed records: what we accept, each library's own stream reader unpacks to the same
//! records. A batch that consumers could not read would stop them all at its offset.

use std::io::{self, Read, Write};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder};
use klamm::record::{self, Batch, HEADER_BYTES};
use klamm::types::Codec;
use lz4_flex::frame::{FrameDecoder, FrameEncoder, FrameInfo};

use crate::batches::{CODECS, LENIENT, NOW, repair, rows, sample};
use crate::{Input, Target};

pub const TARGET: Target = Target {
    run,
    seeds,
    heap_bytes: 192 << 20,
};

const GZIP_HEADER_BYTES: usize = 10;
const XERIAL_HEADER_BYTES: usize = 16;

fn run(mut input: Input<'_>) {
    let codec = CODECS[1 + input.below(4)];
    let count = 1 + u32::from(input.byte());
    let mut packed = input.0.to_vec();
    if codec == Codec::Gzip {
        repair_gzip(&mut packed);
    }
    let sent = wrap(codec, count, &packed);
    if record::validate(Some(sent.bytes().clone()), &LENIENT, NOW).is_ok() {
        let plain = unpack(codec, &packed).expect("the library reads what we accept");
        assert_eq!(rows(&sent), rows(&wrap(Codec::None, count, &plain)));
    }
}

/// A batch that declares `count` records.
fn wrap(codec: Codec, count: u32, payload: &[u8]) -> Batch {
    let mut bytes = [&[0; HEADER_BYTES], payload].concat();
    (bytes[16], bytes[22]) = (2, codec as u8);
    bytes[23..27].copy_from_slice(&(count - 1).to_be_bytes());
    bytes[57..61].copy_from_slice(&count.to_be_bytes());
    repair(&mut bytes);
    Batch::checked(bytes.into()).unwrap()
}

/// Gives a first member with a plain header the CRC and size of what it holds.
fn repair_gzip(packed: &mut [u8]) {
    let mut rest = packed.get(GZIP_HEADER_BYTES..).unwrap_or_default();
    let mut plain = flate2::CrcReader::new(DeflateDecoder::new(&mut rest));
    if io::copy(&mut plain, &mut io::sink()).is_ok() {
        let trailer = [plain.crc().sum(), plain.crc().amount()].map(u32::to_le_bytes);
        drop(plain);
        let end = packed.len() - rest.len();
        if let Some(place) = packed.get_mut(end..end + 8) {
            place.copy_from_slice(trailer.as_flattened());
        }
    }
}

fn unpack(codec: Codec, packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    match codec {
        Codec::None => plain.write(packed),
        Codec::Gzip => MultiGzDecoder::new(packed).read_to_end(&mut plain),
        Codec::Snappy => return unpack_snappy(packed),
        Codec::Lz4 => FrameDecoder::new(packed).read_to_end(&mut plain),
        Codec::Zstd => zstd::Decoder::with_buffer(packed)?.read_to_end(&mut plain),
    }?;
    Ok(plain)
}

fn unpack_snappy(packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut decoder = snap::raw::Decoder::new();
    if !packed.starts_with(b"\x82SNAPPY\0") {
        return Ok(decoder.decompress_vec(packed)?);
    }
    let (mut plain, mut rest) = (Vec::new(), &packed[XERIAL_HEADER_BYTES..]);
    while let Some((length, after)) = rest.split_first_chunk() {
        let block;
        (block, rest) = after.split_at(u32::from_be_bytes(*length) as usize);
        plain.extend(decoder.decompress_vec(block)?);
    }
    assert!(rest.is_empty());
    Ok(plain)
}

/// Our own output, and the other forms that clients send.
fn seeds() -> Vec<Vec<u8>> {
    let payload = |codec| sample(codec).bytes()[HEADER_BYTES..].to_vec();
    let plain = payload(Codec::None);
    let mut forms: Vec<_> = CODECS[1..].iter().map(|&c| (c, payload(c))).collect();
    let raw_snappy = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
    forms.push((Codec::Snappy, raw_snappy));
    forms.push((Codec::Zstd, zstd::encode_all(&plain[..], 1).unwrap()));
    for flags in 1..8 {
        let frame = FrameInfo::new()
            .block_checksums(flags & 1 != 0)
            .content_checksum(flags & 2 != 0)
            .content_size((flags & 4 != 0).then_some(plain.len() as u64));
        let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
        encoder.write_all(&plain).unwrap();
        forms.push((Codec::Lz4, encoder.finish().unwrap()));
    }
    let seed = |(codec, packed): (Codec, Vec<u8>)| [vec![codec as u8 - 1, 2], packed].concat();
    forms.into_iter().map(seed).collect()
}
