//! The open and the aborted transactions of one log.
//!
//! A checkpoint holds the open ones and the latest aborts. Earlier aborts move to files, a
//! [`Chunk`] at a time, so that neither memory nor a checkpoint grows with each of them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::layout::{Era, Stem};
use crate::record::{Header, Marker, Outcome};
use crate::types::{Offset, ProducerId};

/// Aborts in one file. Tests take few, so that a short workload has many files.
const CHUNK_ABORTS: usize = if cfg!(test) { 3 } else { 2048 };

/// A transaction that has records here and no marker yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Open {
    pub epoch: i16,
    pub first: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aborted {
    pub producer: ProducerId,
    pub first: Offset,
    pub marker: Offset,
    /// No transaction that is aborted later begins before this, which ends a search early.
    horizon: Offset,
}

/// What a file of aborts spans. The file is named after `last_marker`, and never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    first: Offset,
    last_marker: Offset,
    era: Era,
}

impl Chunk {
    pub fn stem(&self) -> Stem {
        let (offset, era) = (self.last_marker, self.era);
        Stem { offset, era }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transactions {
    open: BTreeMap<ProducerId, Open>,
    /// The first offset of each that is open.
    firsts: BTreeSet<Offset>,
    /// From first offset to marker, for those whose markers may be above the high watermark.
    #[serde(skip)]
    closing: VecDeque<Range<Offset>>,
    /// Both in the order of their markers, the chunks first.
    chunks: Vec<Chunk>,
    recent: Vec<Aborted>,
    /// An abort whose marker lies before this is forgotten: its records are gone.
    floor: Offset,
}

impl Transactions {
    /// Notes a transactional batch that has its place in the log.
    pub fn record(&mut self, header: Header<'_>, marker: Option<Marker>, high_watermark: Offset) {
        let Some(producer) = header.producer() else {
            return;
        };
        let at = header.base_offset();
        let Some(marker) = marker else {
            // A marker that compaction has emptied.
            if header.is_control() {
                return;
            }
            self.open.entry(producer.id).or_insert_with(|| {
                self.firsts.insert(at);
                let epoch = producer.epoch;
                Open { epoch, first: at }
            });
            return;
        };
        let Some(Open { first, .. }) = self.open.remove(&producer.id) else {
            return;
        };
        self.firsts.remove(&first);
        while (self
            .closing
            .pop_front_if(|closing| closing.end < high_watermark))
        .is_some()
        {}
        self.closing.push_back(first..at);
        if marker.outcome == Outcome::Abort {
            self.recent.push(Aborted {
                producer: producer.id,
                first,
                marker: at,
                horizon: self.firsts.first().copied().unwrap_or(at),
            });
        }
    }

    pub fn open(&self) -> &BTreeMap<ProducerId, Open> {
        &self.open
    }

    /// A transaction holds readers back until its marker is below the high watermark.
    pub fn last_stable(&self, high_watermark: Offset) -> Offset {
        let closing = self.closing.iter().rev();
        let closing = closing.take_while(|closing| closing.end >= high_watermark);
        let firsts = closing.map(|closing| closing.start);
        (firsts.chain(self.firsts.first().copied())).fold(high_watermark, Offset::min)
    }

    /// No aborted record lies at or after this.
    pub fn aborted_end(&self) -> Offset {
        let recent = self.recent.last().map(|aborted| aborted.marker);
        let stored = self.chunks.last().map(|chunk| chunk.last_marker);
        recent.or(stored).unwrap_or(Offset::ZERO)
    }

    pub fn floor(&self) -> Offset {
        self.floor
    }

    /// The aborts in memory that overlap `range`, and the chunks that may hold more.
    pub fn aborted_in(&self, range: &Range<Offset>) -> (Vec<Aborted>, Vec<Chunk>) {
        let passed = (self.chunks).partition_point(|chunk| chunk.last_marker < range.start);
        let chunks = self.chunks[passed..].iter().copied();
        let chunks = chunks.filter(|chunk| chunk.first < range.end);
        (overlapping(&self.recent, range), chunks.collect())
    }

    /// Forgets the aborts whose markers lie before `floor`, and says whether a file is now unused.
    pub fn forget_before(&mut self, floor: Offset) -> bool {
        self.floor = self.floor.max(floor);
        let aborts = self.recent.partition_point(|abort| abort.marker < floor);
        self.recent.drain(..aborts);
        let chunks = (self.chunks).partition_point(|chunk| chunk.last_marker < floor);
        self.chunks.drain(..chunks);
        chunks > 0
    }

    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    /// The first chunk with a marker at or after `offset`.
    pub fn chunk_from(&self, offset: Offset) -> Option<Chunk> {
        let before = (self.chunks).partition_point(|chunk| chunk.last_marker < offset);
        self.chunks.get(before).copied()
    }

    /// Undoes all from `end` on. `reopened` are open there, and `stored` is what the first chunk
    /// that goes had held.
    pub fn truncate(
        &mut self,
        end: Offset,
        reopened: &BTreeMap<ProducerId, Open>,
        stored: Vec<Aborted>,
    ) {
        self.open.retain(|_, open| open.first < end);
        for (producer, open) in reopened {
            self.open.entry(*producer).or_insert(*open);
        }
        self.firsts = self.open.values().map(|open| open.first).collect();
        self.closing.retain(|closing| closing.end < end);
        self.chunks.retain(|chunk| chunk.last_marker < end);
        self.floor = self.floor.min(end);
        self.recent.splice(..0, stored);
        (self.recent).retain(|abort| (self.floor..end).contains(&abort.marker));
    }

    /// The oldest aborts in memory, if there are enough for a file.
    pub fn next_chunk(&self, era: Era) -> Option<(Chunk, Vec<Aborted>)> {
        let aborts = self.recent.get(..CHUNK_ABORTS)?;
        let chunk = Chunk {
            first: aborts.iter().map(|aborted| aborted.first).min()?,
            last_marker: aborts.last()?.marker,
            era,
        };
        Some((chunk, aborts.to_vec()))
    }

    /// Lets go of the aborts that `chunk`'s file now holds.
    pub fn adopt(&mut self, chunk: Chunk) {
        let stored = (self.recent).partition_point(|abort| abort.marker <= chunk.last_marker);
        self.recent.drain(..stored);
        self.recent.shrink_to(2 * self.recent.len());
        self.chunks.push(chunk);
    }

    pub fn has_chunk(&self, stem: Stem) -> bool {
        (self.chunk_from(stem.offset)).is_some_and(|chunk| chunk.stem() == stem)
    }
}

/// Those of `aborts`, which are in the order of their markers, that overlap `range`.
pub fn overlapping(aborts: &[Aborted], range: &Range<Offset>) -> Vec<Aborted> {
    let mut found = Vec::new();
    for aborted in &aborts[aborts.partition_point(|aborted| aborted.marker < range.start)..] {
        if aborted.first < range.end {
            found.push(*aborted);
        }
        if aborted.horizon >= range.end {
            break;
        }
    }
    found
}
