//! The last offset of each key, in bounded memory however long the keys are.
//!
//! Every time that the map fills costs a rewrite of the log, so it is a flat table of 16-byte
//! slots. A `HashMap` grows by doubling, and holds a quarter as many keys in the same memory.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use crate::types::Offset;

const SLOTS_MIN: u64 = 8;

/// Three words of digest, then the offset's distance from the first, plus one. Empty if all zero.
type Slot = [u32; 4];

/// A key stands here as 128 bits of SipHash under secret keys, so nobody can craft two that meet.
/// 32 of the bits choose where its search starts, and its slot holds the others.
pub struct LatestOffsets {
    slots: Vec<Slot>,
    hashers: [RandomState; 2],
    first: Offset,
    /// An eighth of the slots stay empty, so that a search soon meets one.
    room: usize,
}

impl LatestOffsets {
    /// For the keys of the records at `offsets`.
    pub fn new(memory_bytes: u64, offsets: Range<Offset>) -> Self {
        let records = offsets.end.0.saturating_sub(offsets.start.0);
        let slots = (memory_bytes / size_of::<Slot>() as u64).min(records.saturating_mul(2));
        let slots = slots.clamp(SLOTS_MIN, u32::MAX.into()) as usize;
        Self {
            slots: vec![[0; 4]; slots],
            hashers: Default::default(),
            first: offsets.start,
            room: slots - slots / 8,
        }
    }

    /// `false` if there is no room for a new key, or the offset is too far from the first.
    pub fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let Ok(distance) = u32::try_from(offset.0 - self.first.0 + 1) else {
            return false;
        };
        let (index, [a, b, c]) = self.search(key);
        if self.slots[index][3] == 0 {
            let Some(room) = self.room.checked_sub(1) else {
                return false;
            };
            self.room = room;
        }
        self.slots[index] = [a, b, c, distance];
        true
    }

    pub fn get(&self, key: &[u8]) -> Option<Offset> {
        let distance = self.slots[self.search(key).0][3].checked_sub(1)?;
        Some(self.first + distance.into())
    }

    /// The key's slot, or the empty one that it would get, and its digest.
    fn search(&self, key: &[u8]) -> (usize, [u32; 3]) {
        let [low, high] = self.hashers.each_ref().map(|hasher| hasher.hash_one(key));
        let digest = [low as u32, (low >> 32) as u32, high as u32];
        let start = (((high >> 32) * self.slots.len() as u64) >> 32) as usize;
        let index = (start..self.slots.len()).chain(0..start).find(|&index| {
            let [stored @ .., distance] = self.slots[index];
            distance == 0 || stored == digest
        });
        (index.expect("some slots stay empty"), digest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seven_eighths_of_the_memory_hold_keys_and_those_can_still_move_on() {
        let (first, keys) = (Offset(5 << 40), 896_u64);
        let mut latest = LatestOffsets::new(16 << 10, first..Offset::MAX);
        for round in [0, keys] {
            assert!((0..keys).all(|key| latest.insert(&key.to_le_bytes(), first + round + key)));
            assert!(!latest.insert(b"one more", first + round + keys));
        }
        for key in 0..2 * keys {
            let expected = (key < keys).then_some(first + keys + key);
            assert_eq!(latest.get(&key.to_le_bytes()), expected, "key {key}");
        }
    }

    #[test]
    fn a_short_log_has_room_for_a_key_in_every_record() {
        for records in 0..100_u64 {
            let mut latest = LatestOffsets::new(1 << 30, Offset(0)..Offset(records));
            assert!((0..records).all(|key| latest.insert(&key.to_le_bytes(), Offset(key))));
            assert!(latest.slots.len() <= 200);
        }
    }

    #[test]
    fn an_offset_that_a_slot_cannot_hold_is_refused() {
        let mut latest = LatestOffsets::new(1 << 10, Offset(7)..Offset::MAX);
        let furthest = Offset(7) + (u64::from(u32::MAX) - 1);
        assert!(latest.insert(b"key", furthest));
        assert!(!latest.insert(b"key", furthest + 1));
        assert_eq!(latest.get(b"key"), Some(furthest));
    }
}
