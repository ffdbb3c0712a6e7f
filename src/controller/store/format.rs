//! The layout of the store's one file.
//!
//! ```text
//! header    "KLAMMETA", version: u32, salt: u64
//! base      a frame with the whole `Contents`, as of the last snapshot
//! rounds    a frame for each write and sync since, with its `Change`s
//! seal      a frame with no changes
//! reserve   zeros, so that a full disk can still take some rounds
//!
//! frame     crc: u32, length: u32, that many bytes of postcard: the file's least size, the content
//! ```
//!
//! Numbers are little-endian. Each part is padded to whole blocks, so that no write touches a block
//! that was acknowledged. A frame's CRC-32C covers the salt, its position and its payload: neither
//! a client's text nor a block of an older file can pass for a frame.
//!
//! A frame is written only once the one before it is synced, and the seal follows the last round
//! until the next takes its place. So a bad frame with a good one after it is damage, and any other
//! is a write that was torn before it was acknowledged.
//!
//! The size in a frame was durable before the frame, and includes the reserve. So a file that is cut
//! short does not pass for one that ended there, unless the next rounds had outgrown that reserve.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::contents::{Change, Contents};
use crate::env::BLOCK_BYTES;

const MAGIC: [u8; 8] = *b"KLAMMETA";
const VERSION: u32 = 1;
const BLOCK: usize = BLOCK_BYTES as usize;
const SERIALISABLE: &str = "the store's types can be serialised";

/// Why a file cannot be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error(
        "is damaged at byte {0}; restore the data directory from a backup, or in a cluster empty it"
    )]
    Damaged(usize),
    #[error(
        "is cut short, to {0} bytes; restore the data directory from a backup, or in a cluster empty it"
    )]
    CutShort(usize),
    #[error("was written by a newer version of Klamm")]
    Newer,
}

/// What a file was found to hold.
pub struct Decoded {
    pub contents: Contents,
    pub salt: u64,
    /// Where the next round goes.
    pub end: u64,
}

/// The header and base of a new file, which `reserve_bytes` will follow.
pub fn encode_base(contents: &Contents, salt: u64, reserve_bytes: u64) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &salt.to_le_bytes()].concat();
    bytes.resize(BLOCK, 0);
    let content_bytes = postcard::experimental::serialized_size(contents).expect(SERIALISABLE);
    let file_bytes = (BLOCK + content_bytes) as u64 + reserve_bytes;
    bytes.extend(encode_frame(contents, salt, BLOCK_BYTES, file_bytes));
    bytes
}

/// A round, or with no changes the seal.
pub fn encode_round(changes: &[Change], salt: u64, position: u64, file_bytes: u64) -> Vec<u8> {
    encode_frame(&changes, salt, position, file_bytes)
}

pub fn decode(file: &[u8]) -> Result<Decoded, Unreadable> {
    let salt = decode_header(file)?;
    let (base, mut end) = frame_at(file, salt, BLOCK).ok_or(Unreadable::Damaged(BLOCK))?;
    let mut contents: Contents = decode_payload(base, file)?;
    while let Some((round, next)) = frame_at(file, salt, end) {
        let changes: Vec<Change> = decode_payload(round, file)?;
        if changes.is_empty() {
            break;
        }
        for change in changes {
            contents.apply(change);
        }
        end = next;
    }
    let mut later = (end + BLOCK..file.len()).step_by(BLOCK);
    if later.any(|position| frame_at(file, salt, position).is_some()) {
        return Err(Unreadable::Damaged(end));
    }
    contents.purge_to_snapshot();
    Ok(Decoded {
        contents,
        salt,
        end: end as u64,
    })
}

fn decode_header(file: &[u8]) -> Result<u64, Unreadable> {
    let fields = || {
        let (version, rest) = file.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let salt = rest.first_chunk()?;
        Some((u32::from_le_bytes(*version), u64::from_le_bytes(*salt)))
    };
    match fields() {
        Some((VERSION, salt)) => Ok(salt),
        Some((version, _)) if version > VERSION => Err(Unreadable::Newer),
        _ => Err(Unreadable::Damaged(0)),
    }
}

fn encode_frame(value: &impl Serialize, salt: u64, position: u64, file_bytes: u64) -> Vec<u8> {
    let payload = postcard::to_stdvec(&(file_bytes, value)).expect(SERIALISABLE);
    let length = u32::try_from(payload.len()).expect("a frame is under 4 GiB");
    let crc = checksum(salt, position, &payload);
    let mut bytes = [&crc.to_le_bytes()[..], &length.to_le_bytes(), &payload].concat();
    bytes.resize(bytes.len().next_multiple_of(BLOCK), 0);
    bytes
}

/// The payload of the frame at `position` if that is whole, and the position of the next.
fn frame_at(file: &[u8], salt: u64, position: usize) -> Option<(&[u8], usize)> {
    let (crc, rest) = file.get(position..)?.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (payload, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let whole =
        !payload.is_empty() && u32::from_le_bytes(*crc) == checksum(salt, position as u64, payload);
    whole.then(|| (payload, (file.len() - rest.len()).next_multiple_of(BLOCK)))
}

/// The checksum held, so a payload that does not decode has a variant that we do not know.
fn decode_payload<T: DeserializeOwned>(payload: &[u8], file: &[u8]) -> Result<T, Unreadable> {
    let (file_bytes, content): (u64, T) =
        postcard::from_bytes(payload).map_err(|_| Unreadable::Newer)?;
    let is_whole = file.len() as u64 >= file_bytes;
    is_whole
        .then_some(content)
        .ok_or(Unreadable::CutShort(file.len()))
}

fn checksum(salt: u64, position: u64, payload: &[u8]) -> u32 {
    let place = [salt.to_le_bytes(), position.to_le_bytes()];
    crc32c::crc32c_append(crc32c::crc32c(place.as_flattened()), payload)
}
