//! When a snapshot is due.
//!
//! One costs time in proportion to the image, so the log may grow in that proportion first. The
//! cost for each change then stays the same however many topics or ACLs there are.

use crate::controller::store::{Entry, Payload};
use crate::env::BLOCK_BYTES;
use crate::metadata::{Image, Record, Resource};

/// How much of the file the entries may take beside a small image.
const BYTES_MIN: u64 = 1 << 20;

/// What each item of the image allows for, and what each record counts for beyond its size. A start
/// thus replays fewer records than its snapshot has items.
const ITEM_BYTES: u64 = 256;

/// A start replays at most four sweeps, and in a large cluster none.
const VISITS_MAX: usize = 16_384;
const VISITS_PER_SWEEP: usize = VISITS_MAX / 4;

/// What a start would have to replay.
#[derive(Default)]
pub struct Backlog {
    bytes: u64,
    /// To partitions, by the records that sweep over all of them.
    visits: usize,
}

impl Backlog {
    pub fn add(&mut self, entry: &Entry, image: &Image) {
        let bytes = postcard::experimental::serialized_size(entry);
        let bytes = bytes.expect("an entry can be serialised") as u64;
        self.bytes += bytes.next_multiple_of(BLOCK_BYTES);
        if let Payload::Proposal(proposal) = &entry.payload {
            self.bytes += ITEM_BYTES * proposal.records.len() as u64;
            if proposal.records.iter().any(sweeps) {
                self.visits += VISITS_PER_SWEEP + image.partition_count();
            }
        }
    }

    pub fn calls_for_snapshot(&self, image: &Image) -> bool {
        let items = image.partition_count()
            + image.acls().count()
            + image.users().names().len()
            + image.quotas().len()
            + image.configured_groups().len();
        self.visits >= VISITS_MAX || self.bytes >= BYTES_MIN.max(ITEM_BYTES * items as u64)
    }
}

fn sweeps(record: &Record) -> bool {
    match record {
        Record::RegisterBroker(_) | Record::SetStanding { .. } => true,
        Record::SetConfigs { resource, .. } => {
            matches!(resource, Resource::Cluster | Resource::Broker(_))
        }
        _ => false,
    }
}
