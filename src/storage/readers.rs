//! Where a log's consumers stand, so that its tail keeps what they have yet to read and no more.
//!
//! A read does not say whose it is. One that starts where another ended is taken for the same
//! consumer's, and a wrong guess costs only some memory or a read from the file.

use crate::types::Offset;

/// A consumer is forgotten after this many turns of [`Readers::age`] without a read.
const TURNS: u8 = 2;

const PLACES_MAX: usize = 16;

#[derive(Default)]
pub struct Readers {
    /// Each with the turns that it has left.
    places: Vec<(Offset, u8)>,
    /// The turns left to consumers whose place is not known.
    unplaced: u8,
}

impl Readers {
    /// A consumer has read the tail from `from` to `next`, which may be the same.
    pub fn note(&mut self, from: Offset, next: Offset) {
        if let Some(place) = self.places.iter_mut().find(|(at, _)| *at == from) {
            *place = (next, TURNS);
        } else if self.places.len() < PLACES_MAX {
            self.places.reserve_exact(1);
            self.places.push((next, TURNS));
        } else {
            self.note_unplaced();
        }
    }

    /// A consumer may come to any part of the tail, as one that is still reading the file will.
    pub fn note_unplaced(&mut self) {
        self.unplaced = TURNS;
    }

    /// No consumer wants anything before this.
    pub fn floor(&self) -> Offset {
        match self.unplaced {
            0 => (self.places.iter().map(|(at, _)| *at).min()).unwrap_or(Offset::MAX),
            _ => Offset::ZERO,
        }
    }

    pub fn age(&mut self) {
        self.unplaced = self.unplaced.saturating_sub(1);
        self.places.retain_mut(|(_, turns)| {
            *turns -= 1;
            *turns > 0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_follows_the_slowest_consumer_until_it_is_forgotten() {
        let mut readers = Readers::default();
        assert_eq!(readers.floor(), Offset::MAX);
        for (from, next, floor) in [(0, 0, 0), (0, 5, 5), (0, 5, 5), (5, 9, 5), (9, 12, 5)] {
            readers.note(Offset(from), Offset(next));
            assert_eq!(readers.floor(), Offset(floor), "after {from}..{next}");
        }
        readers.age();
        readers.note(Offset(12), Offset(12));
        readers.age();
        assert_eq!(readers.floor(), Offset(12));
    }

    #[test]
    fn consumers_past_counting_keep_everything() {
        let mut readers = Readers::default();
        (0..=PLACES_MAX).for_each(|_| readers.note(Offset(3), Offset(7)));
        assert_eq!(readers.floor(), Offset::ZERO);
    }
}
