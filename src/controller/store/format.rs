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
//! The header and each frame stand twice, so that one flipped bit loses nothing. Each copy is padded
//! to half blocks: a small round still takes one block, and no write touches a block that was
//! acknowledged. Numbers are little-endian. A frame's CRC-32C covers the salt, its first copy's
//! position and its payload: neither a client's text nor a block of an older file can pass for a frame.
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
const HALF_BLOCK: usize = BLOCK / 2;
const FRAME_HEADER_BYTES: usize = 8;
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
    /// Each copy that is damaged or torn: its position, and what belongs there.
    pub repairs: Vec<(u64, Vec<u8>)>,
}

/// The header and base of a new file, which `reserve_bytes` will follow.
pub fn encode_base(contents: &Contents, salt: u64, reserve_bytes: u64) -> Vec<u8> {
    let mut bytes = twice(encode_header(salt));
    let content_bytes = postcard::experimental::serialized_size(contents).expect(SERIALISABLE);
    let file_bytes = (BLOCK + 2 * content_bytes) as u64 + reserve_bytes;
    bytes.extend(encode_frame(contents, salt, BLOCK_BYTES, file_bytes));
    bytes
}

/// A round, or with no changes the seal.
pub fn encode_round(changes: &[Change], salt: u64, position: u64, file_bytes: u64) -> Vec<u8> {
    encode_frame(&changes, salt, position, file_bytes)
}

pub fn decode(file: &[u8]) -> Result<Decoded, Unreadable> {
    let (salt, base) = find_base(file)?;
    let mut contents: Contents = decode_payload(base.payload(), file)?;
    let mut end = base.end();
    let mut frames = vec![base];
    while let Some((round, changes)) = round_at(file, salt, end)? {
        for change in changes {
            contents.apply(change);
        }
        end = round.end();
        frames.push(round);
    }
    let mut later = (end + BLOCK..file.len()).step_by(BLOCK);
    if later.any(|position| copy_at(file, salt, position, position).is_some()) {
        return Err(Unreadable::Damaged(end));
    }
    contents.purge_to_snapshot();

    let header = encode_header(salt);
    let header = Frame {
        position: 0,
        copy: &header,
    };
    let repairs = frames.iter().chain([&header]);
    Ok(Decoded {
        contents,
        salt,
        end: end as u64,
        repairs: repairs.filter_map(|frame| frame.repair(file)).collect(),
    })
}

/// A good copy of what stands twice from `position` on, without its padding.
struct Frame<'a> {
    position: usize,
    copy: &'a [u8],
}

impl Frame<'_> {
    fn payload(&self) -> &[u8] {
        &self.copy[FRAME_HEADER_BYTES..]
    }

    fn padded_bytes(&self) -> usize {
        self.copy.len().next_multiple_of(HALF_BLOCK)
    }

    fn end(&self) -> usize {
        self.position + 2 * self.padded_bytes()
    }

    fn repair(&self, file: &[u8]) -> Option<(u64, Vec<u8>)> {
        let is_bad = |at: &usize| file.get(*at..at + self.copy.len()) != Some(self.copy);
        let places = [self.position, self.position + self.padded_bytes()];
        let bad = places.into_iter().find(is_bad)?;
        Some((bad as u64, self.copy.to_vec()))
    }
}

/// A header has no checksum, so the base says which copy has the right salt.
fn find_base(file: &[u8]) -> Result<(u64, Frame<'_>), Unreadable> {
    let base_under = |header: &[u8]| {
        let salt = decode_header(header)?;
        let base = copies(file, salt, BLOCK).next();
        Ok((salt, base.ok_or(Unreadable::Damaged(BLOCK))?))
    };
    base_under(file).or_else(|first| match first {
        // Nothing says that a newer version's file has a second header.
        Unreadable::Newer => Err(first),
        _ => base_under(file.get(HALF_BLOCK..).unwrap_or_default()).or(Err(first)),
    })
}

/// A torn round may have left a copy of the seal beside one of its own. It counts all the same:
/// passed over, it could come back when the next round there is torn.
fn round_at(
    file: &[u8],
    salt: u64,
    position: usize,
) -> Result<Option<(Frame<'_>, Vec<Change>)>, Unreadable> {
    for frame in copies(file, salt, position) {
        let changes: Vec<Change> = decode_payload(frame.payload(), file)?;
        if !changes.is_empty() {
            return Ok(Some((frame, changes)));
        }
    }
    Ok(None)
}

fn encode_header(salt: u64) -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes(), &salt.to_le_bytes()].concat()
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
    twice([&crc.to_le_bytes()[..], &length.to_le_bytes(), &payload].concat())
}

fn twice(mut copy: Vec<u8>) -> Vec<u8> {
    copy.resize(copy.len().next_multiple_of(HALF_BLOCK), 0);
    copy.repeat(2)
}

/// The good copies of the frame at `position`. The second is searched for, since the length in the
/// first may be what is damaged.
fn copies(file: &[u8], salt: u64, position: usize) -> impl Iterator<Item = Frame<'_>> {
    let places = (position..file.len()).step_by(HALF_BLOCK);
    places.filter_map(move |at| copy_at(file, salt, position, at))
}

fn copy_at(file: &[u8], salt: u64, position: usize, at: usize) -> Option<Frame<'_>> {
    let (crc, rest) = file.get(at..)?.split_first_chunk()?;
    let length = u32::from_le_bytes(*rest.first_chunk()?) as usize;
    let copy = file.get(at..at + FRAME_HEADER_BYTES + length)?;
    let frame = Frame { position, copy };
    let whole = length > 0
        && (at == position || at == position + frame.padded_bytes())
        && u32::from_le_bytes(*crc) == checksum(salt, position as u64, frame.payload());
    whole.then_some(frame)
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
