//! What records count for against the throughput limit.

use std::iter;
use std::ops::AddAssign;

use super::codec::{self, UNPACKED_BYTES_MAX};
use super::records::Encoded;
use super::{HEADER_BYTES, Header};

/// A record is one message for each of these that its key, value and headers have begun.
pub const MESSAGE_BYTES: usize = 4 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    pub records: u64,
    pub messages: u64,
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.messages += other.messages;
    }
}

/// Of one whole batch that has passed validation. This unpacks it if it is compressed.
pub fn weigh(batch: &[u8]) -> Weight {
    let header = Header::trusted(batch);
    if header.is_control() || header.record_count() == 0 {
        return Weight::default();
    }
    let records = u64::from(header.record_count());
    let count = |mut rest: &[u8]| {
        if rest.len() <= MESSAGE_BYTES {
            return records;
        }
        let messages = |it: Encoded<'_>| it.data_bytes().div_ceil(MESSAGE_BYTES).max(1) as u64;
        iter::from_fn(|| Encoded::read(&mut rest))
            .map(messages)
            .sum()
    };
    let payload = &batch[HEADER_BYTES..];
    let messages = codec::unpack(header.codec(), payload, UNPACKED_BYTES_MAX, count);
    Weight {
        records,
        messages: messages.unwrap_or(records),
    }
}
