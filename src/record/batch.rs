//! Whole batches whose checksum holds.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::header::{self, BASE_OFFSET, Draft, LEADER_EPOCH};
use super::{Corrupt, HEADER_BYTES, Header, PREFIX_BYTES, codec};
use crate::types::{LeaderEpoch, Offset};

/// Exactly one batch, with a sound header and a matching CRC. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch(Bytes);

impl Batch {
    pub fn checked(bytes: Bytes) -> Result<Self, Corrupt> {
        if Header::parse(&bytes)?.size() < bytes.len() {
            return Err(Corrupt::TrailingBytes);
        }
        verify(&bytes)?;
        Ok(Self(bytes))
    }

    /// Batches without records or a producer that span `offsets`: one, unless those are too many.
    pub fn blanks(offsets: Range<Offset>, epoch: LeaderEpoch) -> impl Iterator<Item = Self> {
        const SPAN_MAX: u64 = i32::MAX as u64;
        let bases = (offsets.start.0..offsets.end.0).step_by(SPAN_MAX as usize);
        bases.map(move |base| {
            let mut draft = Draft::new();
            draft.set_last_offset_delta((offsets.end.0 - base).min(SPAN_MAX) as u32 - 1);
            Self::seal(draft, vec![0; HEADER_BYTES]).placed(Offset(base), epoch)
        })
    }

    pub fn header(&self) -> Header<'_> {
        Header::trusted(&self.0)
    }

    pub fn bytes(&self) -> &Bytes {
        &self.0
    }

    /// What replaces the batch's first bytes when it gets its place in a log. The rest, CRC
    /// included, stays as it is, so it can remain a slice of the request.
    pub fn prefix(&self, base: Offset, epoch: LeaderEpoch) -> [u8; PREFIX_BYTES] {
        let mut prefix = [0; PREFIX_BYTES];
        prefix.copy_from_slice(&self.0[..PREFIX_BYTES]);
        prefix[BASE_OFFSET..][..8].copy_from_slice(&base.to_wire().to_be_bytes());
        prefix[LEADER_EPOCH..].copy_from_slice(&epoch.0.to_be_bytes());
        prefix
    }

    /// A copy that has its place in a log.
    pub fn placed(&self, base: Offset, epoch: LeaderEpoch) -> Self {
        let prefix = self.prefix(base, epoch);
        let parts = [&prefix[..], &self.0[PREFIX_BYTES..]];
        Self(parts.concat().into())
    }

    /// A copy whose records need no marker to count.
    pub fn outside_transaction(&self) -> Self {
        let mut draft = self.header().to_draft();
        draft.mark_transactional(false);
        Self::seal(draft, self.0.to_vec())
    }

    /// The records as they are stored, perhaps compressed.
    pub fn payload(&self) -> &[u8] {
        &self.0[HEADER_BYTES..]
    }

    /// Makes a batch of uncompressed `records`, in the codec that `draft` names.
    pub(super) fn pack(draft: Draft, records: &[u8]) -> Self {
        let mut bytes = vec![0; HEADER_BYTES];
        codec::pack(draft.header().codec(), records, &mut bytes);
        Self::seal(draft, bytes)
    }

    /// Makes a batch of `bytes`, which start with room for the header.
    pub(super) fn seal(draft: Draft, mut bytes: Vec<u8>) -> Self {
        draft.seal(&mut bytes);
        Self(bytes.into())
    }
}

impl Serialize for Batch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Batch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Bytes::copy_from_slice(Deserialize::deserialize(deserializer)?);
        Self::checked(bytes).map_err(de::Error::custom)
    }
}

/// Checks the length and CRC of the first batch in `bytes`, and ignores what follows it.
pub fn verify(bytes: &[u8]) -> Result<Header<'_>, Corrupt> {
    let header = Header::parse(bytes)?;
    let batch = bytes.get(..header.size()).ok_or(Corrupt::Truncated)?;
    if header::checksum(batch) != header.crc() {
        return Err(Corrupt::Checksum);
    }
    Ok(header)
}

/// Splits a stretch of log into batches, up to and including the first error. A last batch that is
/// cut short is no error, since a fetch may end anywhere.
pub fn batches(mut bytes: Bytes) -> impl Iterator<Item = Result<Batch, Corrupt>> {
    std::iter::from_fn(move || match verify(&bytes).map(Header::size) {
        Ok(size) => Some(Ok(Batch(bytes.split_to(size)))),
        Err(Corrupt::Truncated) => None,
        Err(corrupt) => {
            bytes.clear();
            Some(Err(corrupt))
        }
    })
}
