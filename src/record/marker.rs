//! The control batch that ends a transaction in one partition. It holds one record.
//!
//! ```text
//! key    version=0:i16 type:i16 (0 abort, 1 commit)
//! value  version=0:i16 coordinator_epoch:i32
//! ```

use serde::{Deserialize, Serialize};

use super::records::Encoded;
use super::{Batch, BatchBuilder, Header};
use crate::types::{Codec, ProducerIdAndEpoch, Timestamp};

/// How a transaction ends. The values are those in a marker's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Outcome {
    Abort = 0,
    Commit = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub producer: ProducerIdAndEpoch,
    pub outcome: Outcome,
    /// The leader epoch of the partition that holds the decision.
    pub coordinator_epoch: i32,
}

impl Marker {
    pub fn to_batch(self, now: Timestamp) -> Batch {
        let key = [0, 0, 0, self.outcome as u8];
        let mut value = [0; 6];
        value[2..].copy_from_slice(&self.coordinator_epoch.to_be_bytes());
        let builder = BatchBuilder::new(Codec::None).on_behalf_of(self.producer);
        let mut builder = builder.control();
        builder.push(now, Some(&key), Some(&value), &[]);
        builder.finish()
    }

    /// The marker in a batch given as its header and the rest. `None` for a batch of data, and for
    /// one that compaction has emptied.
    pub fn read(header: Header<'_>, mut records: &[u8]) -> Option<Self> {
        if !header.is_control() {
            return None;
        }
        let record = Encoded::read(&mut records)?;
        let outcome = match record.key? {
            [_, _, 0, 0] => Outcome::Abort,
            [_, _, 0, 1] => Outcome::Commit,
            _ => return None,
        };
        Some(Self {
            producer: header.producer()?.id_and_epoch(),
            outcome,
            coordinator_epoch: i32::from_be_bytes(*record.value?.get(2..)?.first_chunk()?),
        })
    }
}

impl Batch {
    pub fn marker(&self) -> Option<Marker> {
        Marker::read(self.header(), self.payload())
    }
}
