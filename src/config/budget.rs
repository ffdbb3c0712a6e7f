//! The node's one memory budget, and all that is derived from it. `docs/limits.md` has the figures.

use crate::env::machine;

/// Enough for every fixed limit to come before the one that memory sets.
const DEFAULT_BYTES_MAX: u64 = 512 << 20;

/// Below this only the tails go on shrinking, or ordinary requests would be refused.
const WORKING_BYTES_MIN: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub bytes: u64,
}

impl Budget {
    /// The other half is for the program, for topics and groups, and for the request that each
    /// thread has in hand.
    pub(super) fn for_this_machine() -> Self {
        let half = machine::memory_bytes().map_or(u64::MAX, |bytes| bytes / 2);
        Self {
            bytes: half.min(DEFAULT_BYTES_MAX),
        }
    }

    // These six add up to the budget.

    pub fn tail_bytes(self) -> u64 {
        self.bytes / 4
    }

    /// Also the largest request.
    pub fn large_request_bytes(self) -> usize {
        self.part(4)
    }

    pub fn reply_bytes(self) -> usize {
        self.part(4)
    }

    pub fn request_bytes(self) -> usize {
        self.part(8)
    }

    /// For the buffers of connections that send many small requests.
    pub fn window_bytes(self) -> usize {
        self.part(16)
    }

    pub fn compaction_key_bytes(self) -> u64 {
        self.part(16) as u64
    }

    // These follow it.

    /// The most that one batch may unpack to.
    pub fn unpacked_bytes(self) -> usize {
        self.part(4)
    }

    /// The fields of one request, and of all the long ones in hand. Each takes up to 100 bytes.
    pub fn request_fields(self) -> usize {
        self.part(512)
    }

    /// The committed offsets of all groups, with those in open transactions.
    pub fn offset_bytes(self) -> usize {
        self.part(2)
    }

    pub fn transactional_id_bytes(self) -> usize {
        self.part(4)
    }

    /// The lists of partitions in all unfinished transactions.
    pub fn enlisted_bytes(self) -> usize {
        self.part(8)
    }

    /// The members of all groups, with their subscriptions and assignments.
    pub fn member_bytes(self) -> usize {
        self.part(8)
    }

    /// What share groups have yet to finish, at partitions' leaders and at coordinators.
    pub fn delivery_bytes(self) -> usize {
        self.part(8)
    }

    /// The sessions of share groups' members, with their partitions.
    pub fn share_session_bytes(self) -> usize {
        self.part(16)
    }

    /// The matches that are on their way to views.
    pub fn match_bytes(self) -> usize {
        self.part(32)
    }

    /// How many reads for views are under way at once. Each may unpack a batch.
    pub fn sieves(self) -> usize {
        self.part(128 << 20).clamp(1, 4)
    }

    pub fn connections(self) -> usize {
        self.part(16 << 10)
    }

    pub fn partitions(self) -> usize {
        self.part(2 << 10)
    }

    pub fn groups(self) -> usize {
        self.part(4 << 10)
    }

    /// Each counts once for each partition that it wrote to.
    pub fn producers(self) -> usize {
        self.part(1 << 10)
    }

    /// The partitions in all fetch sessions, and again in all parked fetches.
    pub fn fetched_partitions(self) -> usize {
        self.part(1 << 10)
    }

    fn part(self, divisor: u64) -> usize {
        (self.bytes.max(WORKING_BYTES_MIN) / divisor) as usize
    }
}
