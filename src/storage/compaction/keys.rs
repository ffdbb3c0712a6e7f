//! The last offset of each key, in bounded memory however long the keys are.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use crate::types::Offset;

/// A bucket of the table, and its share of the smaller table that lives on while it grows.
const BUCKET_BYTES: u64 = 25 + 13;

/// A key stands here as 128 bits of SipHash under secret keys, so nobody can craft two that meet.
pub struct LatestOffsets {
    offsets: HashMap<[u64; 2], Offset, foldhash::fast::FixedState>,
    hashers: [RandomState; 2],
    keys_max: usize,
}

impl LatestOffsets {
    pub fn new(memory_bytes: u64) -> Self {
        let buckets = 1 << (memory_bytes / BUCKET_BYTES).max(8).ilog2();
        Self {
            offsets: HashMap::default(),
            hashers: Default::default(),
            keys_max: buckets / 8 * 7,
        }
    }

    /// `false` if the key is new and there is no room for it.
    pub fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let digest = self.digest(key);
        if let Some(latest) = self.offsets.get_mut(&digest) {
            *latest = offset;
        } else if self.offsets.len() < self.keys_max {
            self.offsets.insert(digest, offset);
        } else {
            return false;
        }
        true
    }

    pub fn get(&self, key: &[u8]) -> Option<Offset> {
        self.offsets.get(&self.digest(key)).copied()
    }

    fn digest(&self, key: &[u8]) -> [u64; 2] {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(key))
    }
}
