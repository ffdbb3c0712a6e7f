use std::io::Write;

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use super::*;

fn pack(codec: Codec, content: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    codec::pack(codec, content, &mut packed);
    packed
}

fn unpack(codec: Codec, packed: &[u8], limit_bytes: usize) -> Result<Vec<u8>, Corrupt> {
    codec::unpack(codec, packed, limit_bytes, <[u8]>::to_vec)
}

/// Half of it cannot be compressed, and it spans several blocks of any codec.
fn content() -> Vec<u8> {
    let mut content = vec![7; 150_000];
    fastrand::Rng::with_seed(1).fill(&mut content[..75_000]);
    content
}

fn lz4(frame: FrameInfo, content: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_limit_is_exact_whatever_the_buffer_held_before() {
    let content = content();
    let size = content.len();
    for &codec in &CODECS[1..] {
        let packed = pack(codec, &content);
        for limit_bytes in [0, size - 1, size, 2 * size, size - 1, 1] {
            let want = if limit_bytes >= size {
                Ok(true)
            } else {
                Err(Corrupt::Oversized { limit_bytes })
            };
            let got = unpack(codec, &packed, limit_bytes).map(|unpacked| unpacked == content);
            assert_eq!(got, want, "{codec:?}");
        }
    }
}

#[test]
fn a_stream_that_is_cut_short_or_followed_by_junk_is_refused() {
    for &codec in &CODECS[1..] {
        let packed = pack(codec, b"some records, some records, some records");
        for broken in [
            &packed[..packed.len() - 1],
            &[&packed[..], b"junk"].concat(),
            b"junk",
        ] {
            assert_eq!(
                unpack(codec, broken, 1 << 20),
                Err(Corrupt::Compression(codec))
            );
        }
    }
}

#[test]
fn gzip_members_and_zstd_frames_may_follow_one_another() {
    for codec in [Codec::Gzip, Codec::Zstd] {
        let packed = [pack(codec, b"one "), pack(codec, b"two")].concat();
        assert_eq!(unpack(codec, &packed, 100).unwrap(), b"one two");
    }
}

#[test]
fn lz4_frames_may_have_any_block_size_and_optional_field() {
    let content = content();
    let plain = || FrameInfo::new().block_size(BlockSize::Max64KB);
    for frame in [
        plain().block_size(BlockSize::Max4MB),
        plain().block_checksums(true),
        plain().content_checksum(true),
        plain().content_size(Some(content.len() as u64)),
    ] {
        let got = unpack(Codec::Lz4, &lz4(frame.clone(), &content), 1 << 20);
        assert_eq!(
            got.map(|unpacked| unpacked == content),
            Ok(true),
            "{frame:?}"
        );
    }
}

#[test]
fn lz4_frames_that_a_consumer_would_reject_are_refused() {
    let plain = || FrameInfo::new().block_size(BlockSize::Max64KB);
    let flipped = |frame, place: usize| {
        let mut packed = lz4(frame, &content());
        packed[place] ^= 1;
        packed
    };
    for (case, packed) in [
        (
            "linked blocks",
            lz4(plain().block_mode(BlockMode::Linked), &content()),
        ),
        ("descriptor checksum", flipped(plain(), 6)),
        (
            "block checksum",
            flipped(plain().block_checksums(true), 100),
        ),
        (
            "content checksum",
            flipped(plain().content_checksum(true), 100),
        ),
    ] {
        let got = unpack(Codec::Lz4, &packed, 1 << 20).map(drop);
        assert_eq!(got, Err(Corrupt::Compression(Codec::Lz4)), "{case}");
    }
}

#[test]
fn a_zstd_window_that_a_consumer_would_reject_is_refused() {
    // No content size, and one raw block that holds `x`.
    let frame = |window_log: u8| {
        [
            0x28,
            0xb5,
            0x2f,
            0xfd,
            0,
            (window_log - 10) << 3,
            9,
            0,
            0,
            b'x',
        ]
    };
    assert_eq!(unpack(Codec::Zstd, &frame(27), 100).unwrap(), b"x");
    assert_eq!(
        unpack(Codec::Zstd, &frame(28), 100),
        Err(Corrupt::Compression(Codec::Zstd))
    );
}

#[test]
fn a_batch_may_expand_in_proportion_to_the_topics_size_limit() {
    let limit = |max_bytes| {
        Rules {
            max_bytes,
            ..rules()
        }
        .unpacked_bytes_max()
            >> 20
    };
    assert_eq!([1000, 1_048_588, usize::MAX].map(limit), [16, 64, 128]);
}
