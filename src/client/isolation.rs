//! Which of the fetched batches an application is meant to see.

use std::collections::HashSet;

use super::Fetched;
use crate::record::Batch;

/// What a consumer sees of transactions. The values are those on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadUncommitted = 0,
    /// The broker stops before the first open transaction, and names the aborted ones.
    ReadCommitted = 1,
}

impl Fetched {
    /// The batches, without transaction markers and those of aborted transactions.
    pub fn visible(&self) -> impl Iterator<Item = &Batch> {
        let mut ahead = self.aborted.clone();
        ahead.sort_unstable();
        let mut ahead = ahead.into_iter().peekable();
        let mut aborting = HashSet::new();
        self.batches.iter().filter(move |batch| {
            let header = batch.header();
            while let Some((_, id)) = ahead.next_if(|(first, _)| *first < header.next_offset()) {
                aborting.insert(id);
            }
            let producer = header.producer().map(|producer| producer.id);
            if header.is_control() {
                // A producer has one transaction open at a time, so any marker of its ends it.
                if let Some(id) = producer {
                    aborting.remove(&id);
                }
                return false;
            }
            !(header.is_transactional() && producer.is_some_and(|id| aborting.contains(&id)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::BatchBuilder;
    use crate::types::{Codec, Offset, ProducerId, Timestamp};

    const PLAIN: u8 = 0;
    const TRANSACTIONAL: u8 = 0x10;
    const MARKER: u8 = 0x30;

    fn batch(offset: u64, producer: i64, attributes: u8) -> Batch {
        let mut builder = BatchBuilder::new(Codec::None).producer(ProducerId(producer), 0, 0);
        builder.push(Timestamp(0), None, None, &[]);
        let mut bytes = builder.finish().bytes().to_vec();
        bytes[..8].copy_from_slice(&offset.to_be_bytes());
        bytes[22] = attributes;
        let crc = crc32c::crc32c(&bytes[21..]);
        bytes[17..21].copy_from_slice(&crc.to_be_bytes());
        Batch::checked(bytes.into()).unwrap()
    }

    #[test]
    fn markers_and_aborted_transactions_are_hidden() {
        let log = [
            (10, 1, TRANSACTIONAL, false), // Its transaction began before this fetch.
            (11, 2, TRANSACTIONAL, true),
            (12, 3, PLAIN, true),
            (13, 1, MARKER, false),
            (14, 1, TRANSACTIONAL, true),
            (15, 2, MARKER, false),
            (16, 2, TRANSACTIONAL, false),
            (17, 1, MARKER, false),
            (18, 2, TRANSACTIONAL, false),
        ];
        let fetched = Fetched {
            partition: 0,
            from: Offset(10),
            batches: log
                .map(|(at, producer, kind, _)| batch(at, producer, kind))
                .into(),
            aborted: vec![(Offset(16), ProducerId(2)), (Offset(4), ProducerId(1))],
            high_watermark: Offset(20),
        };
        let seen = fetched
            .visible()
            .map(|batch| batch.header().base_offset().0);
        let want = log.iter().filter(|entry| entry.3).map(|entry| entry.0);
        assert_eq!(Vec::from_iter(seen), Vec::from_iter(want));
    }
}
