//! Produce requests that are encoded once, and patched in place for each send.
//!
//! A patch touches only partition numbers and batch headers, so its cost does not depend on the
//! size of the records, or on their codec.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::protocol::StrBytes;

use crate::client::{self, Acks, Identity, RequestFrame, Topic};
use crate::record::{Batch, HEADER_BYTES, restamp};
use crate::types::Timestamp;

/// From this version of Produce on, a batch's length is a varint.
const FIRST_FLEXIBLE_VERSION: i16 = 9;

pub struct Stencil {
    pub frame: RequestFrame,
    pub slots: Vec<Slot>,
}

/// The place of one batch in the frame, and what it was last stamped with.
pub struct Slot {
    pub partition: i32,
    /// Of its first record. The wire carries the low 31 bits.
    pub sequence: u64,
    pub batch: Range<usize>,
    partition_at: usize,
    records: CrcSuffix,
}

impl Stencil {
    /// All records of a batch must have the same timestamp.
    pub fn new(
        topic: &Topic,
        acks: Acks,
        timeout: Duration,
        version: i16,
        client_id: &StrBytes,
        batches: &[Batch],
    ) -> client::Result<Self> {
        let data = batches.iter().map(|batch| (0, batch.bytes().clone()));
        let request = client::produce_request(topic, acks, timeout, data);
        let frame = RequestFrame::new(&request, version, client_id)?;
        // From the back: after the last partition come only the empty lists of tagged fields
        // that end the topic and the request, and each partition ends in one too.
        let flexible = version >= FIRST_FLEXIBLE_VERSION;
        let tags_bytes = usize::from(flexible);
        let mut end = frame.bytes.len() - 2 * tags_bytes;
        let mut slots = Vec::with_capacity(batches.len());
        for batch in batches.iter().rev().map(Batch::bytes) {
            let at = end - tags_bytes - batch.len();
            let length_bytes = match flexible {
                true => (batch.len() + 1).ilog2() as usize / 7 + 1,
                false => size_of::<i32>(),
            };
            end = at - length_bytes - size_of::<i32>();
            slots.push(Slot {
                partition: 0,
                sequence: 0,
                batch: at..at + batch.len(),
                partition_at: end,
                records: CrcSuffix::new(&batch[HEADER_BYTES..]),
            });
        }
        slots.reverse();
        Ok(Self { frame, slots })
    }

    /// Readies the frame to be sent. `place` gives each batch its partition and sequence.
    pub fn stamp(
        &mut self,
        producer: Identity,
        time: Timestamp,
        mut place: impl FnMut() -> (i32, u64),
    ) {
        let bytes = &mut self.frame.bytes;
        for slot in &mut self.slots {
            (slot.partition, slot.sequence) = place();
            bytes[slot.partition_at..][..4].copy_from_slice(&slot.partition.to_be_bytes());
            let writer = (producer.id, producer.epoch, wire_sequence(slot.sequence));
            let batch = &mut bytes[slot.batch.clone()];
            restamp(batch, time, writer, |header| slot.records.after(header));
        }
    }

    pub fn batch_bytes(&self) -> u64 {
        self.slots.iter().map(|slot| slot.batch.len() as u64).sum()
    }

    /// A copy of the batch as it was last stamped.
    pub fn batch(&self, slot: &Slot) -> Bytes {
        Bytes::copy_from_slice(&self.frame.bytes[slot.batch.clone()])
    }
}

pub fn wire_sequence(sequence: u64) -> i32 {
    sequence as i32 & i32::MAX
}

/// Bytes that follow a changing prefix, reduced to what they do to its CRC.
///
/// A CRC is a remainder of polynomials, so `crc(prefix + suffix)` is
/// `crc(prefix) * x^(bits of suffix) + crc(suffix)`.
struct CrcSuffix {
    crc: u32,
    power: u32,
}

impl CrcSuffix {
    /// CRC-32C holds a polynomial with `x^0` in the top bit.
    const ONE: u32 = 1 << 31;
    const MODULUS: u32 = 0x82F6_3B78;

    fn new(suffix: &[u8]) -> Self {
        let (mut power, mut square, mut bits) = (Self::ONE, Self::ONE >> 1, suffix.len() * 8);
        while bits > 0 {
            if bits & 1 == 1 {
                power = Self::multiply(power, square);
            }
            square = Self::multiply(square, square);
            bits >>= 1;
        }
        let crc = crc32c::crc32c(suffix);
        Self { crc, power }
    }

    fn after(&self, prefix: &[u8]) -> u32 {
        Self::multiply(crc32c::crc32c(prefix), self.power) ^ self.crc
    }

    fn multiply(left: u32, mut right: u32) -> u32 {
        let mut product = 0;
        for bit in (0..32).rev() {
            product ^= right & (left >> bit & 1).wrapping_neg();
            right = right >> 1 ^ Self::MODULUS & (right & 1).wrapping_neg();
        }
        product
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::ProduceRequest;
    use kafka_protocol::protocol::Message;

    use super::*;
    use crate::bench::options::tests::load;
    use crate::bench::payload;
    use crate::record::BatchBuilder;
    use crate::types::{Codec, ProducerId};

    #[test]
    fn a_patched_frame_equals_one_encoded_afresh() {
        let topic = Topic {
            name: "orders".into(),
            id: uuid::Uuid::from_u128(7),
            leaders: Vec::new(),
        };
        // These sizes lie on both sides of each step in the length of a varint.
        let sizes = [0, 58, 59, 60, 16_310, 16_311, 16_312, 16_313, 70_000];
        let batches = sizes.map(|size| {
            let load = load(&format!("--batch-size 1 --record-size {size}"));
            payload::batch(&load, &mut fastrand::Rng::with_seed(size))
        });
        let (id, epoch, time) = (ProducerId(1 << 40), 3, Timestamp(1_800_000_000_000));
        let timeout = Duration::from_secs(1);
        for version in ProduceRequest::VERSIONS.min..=ProduceRequest::VERSIONS.max {
            let mut stencil =
                Stencil::new(&topic, Acks::All, timeout, version, &"id".into(), &batches).unwrap();
            let mut partitions = 300..;
            stencil.stamp(Identity { id, epoch }, time, || {
                (partitions.next().unwrap(), (1 << 31) + 5)
            });

            let restamped = batches.iter().map(|batch| {
                let mut builder = BatchBuilder::new(Codec::None).producer(id, epoch, 5);
                for record in batch.records().unwrap().iter().map(Result::unwrap) {
                    builder.push(time, record.key, record.value, &[]);
                }
                builder.finish().bytes().clone()
            });
            let request =
                client::produce_request(&topic, Acks::All, timeout, (300..).zip(restamped));
            let fresh = RequestFrame::new(&request, version, &"id".into()).unwrap();
            assert!(stencil.frame.bytes == fresh.bytes, "version {version}");
        }
    }
}
